"""Decides the outcome of a case from what the compiler made of it, and explains it."""
