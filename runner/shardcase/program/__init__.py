"""A net as data, and all that follows from it. It needs only the standard library."""
