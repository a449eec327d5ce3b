"""The keys that a case may have after its vars are put in, as pydantic models.

The JSON schema is generated from them.
"""
