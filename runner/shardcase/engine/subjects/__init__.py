"""The things whose sharding a case can test."""
