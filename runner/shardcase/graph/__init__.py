"""A final graph as data, and what is read from it. It does not need MindSpore."""
