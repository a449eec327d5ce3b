"""The type of an option that takes a count."""

from collections.abc import Callable


def count_up_to(most: int = 2**31 - 1) -> Callable[[str | int], int]:
    """Used in place of click's IntRange, which puts formulas such as `[x>=1]` into --help."""

    def parse(text: str | int) -> int:
        try:
            count = int(text)
        except ValueError:
            count = 0
        if count < 1:
            raise ValueError(f"{text!r} is not a whole number of 1 or more")
        if count > most:
            raise ValueError(f"{count} is too large; the limit is {most:,}")
        return count

    return parse
