"""A net and its plans, put into the words, tables and grids that `explain` and the page show."""
