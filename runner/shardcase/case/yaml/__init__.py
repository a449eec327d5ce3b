"""Text to plain data with positions, and plain data back to text."""
