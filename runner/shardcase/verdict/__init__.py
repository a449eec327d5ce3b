"""Decides the outcome of a case from what the compiler made of it, and explains it."""

from shardcase.verdict.judge import Rules, judge

__all__ = ["Rules", "judge"]
