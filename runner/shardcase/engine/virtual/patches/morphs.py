"""Makes the nodes inside a Morph carry a scope that leads back to it.

MindSpore parses a Morph's function when the Morph is made. Its Cell has no scope yet, so the nodes
would have none. Only the name of their scope changes.
"""

import itertools
from collections.abc import Callable
from functools import wraps
from typing import Any

from shardcase.engine.virtual.patches import script_targets

_SCOPE = "_shardcase_scope"
_numbers = itertools.count()
_being_made: list[str] = []


def give_morphs_scopes() -> None:
    """Call it once, before the user's code runs."""
    script_targets.NEW_MORPH.wrap(_with_scope)
    plain = script_targets.SCOPE_NAME.get()
    script_targets.SCOPE_NAME.replace(lambda owner: plain(owner) or next(iter(_being_made), None))


def scope_of_morph(attribute: Any) -> str | None:
    """None for any other attribute of a Cell."""
    is_morph = type(attribute).__name__ == "Morph"
    return vars(attribute).get(_SCOPE) if is_morph else None


def _with_scope(make: Callable[..., None]) -> Callable[..., None]:
    @wraps(make)
    def make_morph(morph: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
        if not hasattr(fn, "__self__"):  # a plain function is parsed once, for all its Morphs
            return make(morph, fn, *args, **kwargs)
        _being_made.append(f"Default/morph{next(_numbers)}-Morph")
        try:
            make(morph, fn, *args, **kwargs)
        finally:
            vars(morph)[_SCOPE] = _being_made.pop()

    return make_morph
