"""Compiles a subject, and reads its plan from what the compiler leaves behind."""
