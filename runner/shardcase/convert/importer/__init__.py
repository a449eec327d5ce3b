"""`import`: Python tests to case files."""
