"""Between Python tests and case files, in both directions."""
