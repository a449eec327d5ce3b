"""Which strategies to suggest for a refused layer: only those with which the case compiles."""

from collections.abc import Iterable, Sequence

from shardcase.program.model import Strategy
from shardcase.verdict.refusal.site import Entry, Site
from shardcase.verdict.refusal.trial_compiles import TrialCompiles
from shardcase.words import listed, written

_MOST = 3


def suggestion(site: Site, candidates: Iterable[Strategy], trials: TrialCompiles) -> str:
    """The advice to try the candidates that compile, or an empty string if none does."""
    found: list[Strategy] = []
    for strategy in dict.fromkeys(candidates):
        unsplit = all(slices == 1 for splits in strategy for slices in splits)
        near = len(_changes(site, strategy)) == 1
        if len(found) == _MOST or (found and unsplit and not near):
            continue
        layer = site.rewritten(strategy) if strategy and strategy != site.strategy else None
        if layer and trials.compiles(site.program_with(layer)):
            found.append(strategy)
    return _in_words(site, found)


def _in_words(site: Site, working: Sequence[Strategy]) -> str:
    if not working:
        return ""
    changes = [_changes(site, strategy) for strategy in working]
    one_entry = len({entry for change in changes for entry in change}) == 1 and all(changes)
    if site.layer.layout is not None:
        layers = (site.rewritten(strategy) for strategy in working)
        return f"try `layout: {written(next(layer.layout for layer in layers if layer))}`"
    if site.is_written and one_entry:
        return f"try {listed(sorted(n for change in changes for n in change.values()), 'or')}"
    if site.code:
        return f"try `.shard({working[0]})`"
    if site.is_written:
        return f"try {listed([written(strategy) for strategy in working[:2]], 'or')}"
    return f"try `strategy: {written({site.inner: working[0]} if site.inner else working[0])}`"


def _changes(site: Site, strategy: Strategy) -> dict[Entry, int]:
    """The entries that differ from the refused strategy. Empty if the lengths differ."""
    old = site.strategy or ()
    if [len(splits) for splits in old] != [len(splits) for splits in strategy]:
        return {}
    return {
        (operand, dimension): new
        for operand, splits in enumerate(strategy)
        for dimension, new in enumerate(splits)
        if new != old[operand][dimension]
    }
