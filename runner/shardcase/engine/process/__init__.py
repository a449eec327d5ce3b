"""The warm parent and its workers."""
