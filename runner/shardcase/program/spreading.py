"""Spreads the copies of `repeat` over the stages of a pipeline."""


def spread(copies: int, stages: int, chunks: int = 1) -> tuple[int, ...]:
    """The stage of each copy. The data passes through all stages `chunks` times.

    The copies that are left over go to the chunks before the last one, from the end backwards: the
    last stage also has the loss, and the first stages hold the most activations.
    """
    parts = stages * chunks
    size, left_over = divmod(copies, parts)
    larger = range(parts - 1 - left_over, parts - 1)
    return tuple(part % stages for part in range(parts) for _ in range(size + (part in larger)))
