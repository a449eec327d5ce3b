"""A case, and what the compiler made of it, give an outcome and its explanation."""

from shardcase.verdict.judge import Rules, judge

__all__ = ["Rules", "judge"]
