"""What the patterns in `expect` match in a plan. The verdict and `--update` must agree on it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from shardcase.case.case import CollectivePattern
from shardcase.case.known_paths import Paths
from shardcase.program.paths import lies_in, matches
from shardcase.protocol.plan import ANY_PART, Collective


def matching_paths(paths: Collection[str], pattern: str) -> list[str]:
    """If a path is spelled exactly as the pattern, the pattern is not read as a wildcard."""
    return [pattern] if pattern in paths else [path for path in paths if matches(pattern, path)]


def matching_collectives(
    collectives: Iterable[Collective], pattern: CollectivePattern
) -> tuple[list[Collective], list[Collective]]:
    """The collectives that surely match, and those that may match.

    A collective may match if the graph does not show which of several layers caused it.
    """
    sure, unsure = [], []
    for item in collectives:
        layers = [layer.removesuffix(ANY_PART) for layer in item.possible_layers]
        alternatives = [replace(item, layer=layer) for layer in layers] or [item]
        matched = [_fits(alternative, pattern) for alternative in alternatives]
        if all(matched):
            sure.append(item)
        elif any(matched) or (
            _fits(item, replace(pattern, layer=None))
            and may_name_a_part(pattern.layer or "", item.possible_layers)
        ):
            unsure.append(item)
    return sure, unsure


def may_name_a_part(pattern: str, layers: Iterable[str]) -> bool:
    """Whether the pattern could name a Cell inside one of the layers that end in ANY_PART."""
    whole = [layer.removesuffix(ANY_PART) for layer in layers if layer.endswith(ANY_PART)]
    return Paths(opaque=dict.fromkeys(whole)).may_be_inside(pattern)


def _fits(collective: Collective, pattern: CollectivePattern) -> bool:
    return (
        pattern.op in (None, collective.op)
        and pattern.direction in (None, collective.direction)
        and (pattern.ranks is None or sorted(pattern.ranks) == sorted(collective.ranks))
        and (pattern.layer is None or lies_in(pattern.layer, collective.layer or ""))
    )
