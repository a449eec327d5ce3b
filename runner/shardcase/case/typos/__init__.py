"""Finds the typing mistake behind an error: wrong indentation, or a full-width character."""
