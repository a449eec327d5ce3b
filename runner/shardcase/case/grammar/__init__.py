"""The keys that a case file may have, as pydantic models."""
