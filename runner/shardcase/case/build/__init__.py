"""The data of one case to a checked `Case`."""
