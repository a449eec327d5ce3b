"""Whether a mistake comes from a key that stands on the wrong level of the file."""

import typing
from itertools import dropwhile, islice, takewhile
from typing import Any

from shardcase.case.grammar.editor_schema import FileModel
from shardcase.case.grammar.validate import inner_forms, is_model, keys_of
from shardcase.case.yaml.positions import YamlNode
from shardcase.problem import Keys
from shardcase.words import closest

_MOST_KEYS = 2_000
"""A larger map was generated, and searching it for each mistake would be slow."""
_NEIGHBOURS = 50
"""How far to look for the key that a misplaced one belongs under."""


class Level:
    """A value as it was written, and the forms that the format allows in its place."""

    def __init__(self, data: Any, node: YamlNode, forms: list[Any], keys: Keys = ()) -> None:
        self.data, self.node, self.forms, self.keys = data, node, forms, keys

    def child(self, step: str | int) -> "Level | None":
        node = self.node.children.get(str(step))
        if node is None or not isinstance(self.data, dict | list):
            return None
        key: Any = str(step) if isinstance(self.data, dict) else int(step)
        forms = inner_forms(self.forms, key)
        if self.keys[-1:] == ("matrix",) and key == "where":
            forms = [Any]
        return Level(self.data[key], node, forms, (*self.keys, key))

    def has_key(self, name: str) -> bool:
        """Whether the format has a key of this name here."""
        if self.keys[-1:] == ("matrix",):
            return name == "where"
        return name in _format_keys(self.forms)

    def takes(self, name: str, value: Any) -> bool:
        is_where = name == "where" and self.has_key(name)
        return is_where or _fits(value, inner_forms(self.forms, name))

    def __str__(self) -> str:
        return f"`{next(key for key in reversed(self.keys) if isinstance(key, str))}`"


def indentation_fix(data: Any, root: YamlNode, keys: Keys) -> str:
    """Advice for a mistake at these keys of a document. It is empty if no key is misplaced."""
    levels = [Level(data, root, [FileModel])]
    for step in keys:
        if (level := levels[-1].child(step)) is None:
            return _missing_key_fix(levels, step)
        if isinstance(levels[-1].data, dict) and (fix := _misplaced_key_fix(levels, str(step))):
            return fix
        levels.append(level)
    if len(levels) > 1 and levels[-1].data is None and isinstance(levels[-2].data, dict):
        later = dropwhile(str(keys[-1]).__ne__, islice(levels[-2].data, _MOST_KEYS))
        for name in islice(later, 1, 2):
            return _misplaced_key_fix(levels[:-1], name)  # it may belong in the empty key
    return ""


def _misplaced_key_fix(levels: list[Level], name: str) -> str:
    here = levels[-1]
    value = here.data[name]
    needs_value = value is None and here.keys[-1:] != ("cases",)
    if here.has_key(name) or (here.takes(name, value) and not needs_value):
        return ""
    is_unknown = not inner_forms(here.forms, name)
    above = _blocks_above(here, name)
    verb = "move" if here.node.flow else "indent"

    def belongs_in(level: Level) -> bool:
        return level.has_key(name) and (level.takes(name, value) or (is_unknown and level in above))

    if is_unknown and (fix := _twice_misplaced_key_fix(here, name)):
        return fix
    for level in above:
        if belongs_in(level):
            return f"{verb} `{name}` under {level}"
    for level in reversed(levels[:-1]):
        if belongs_in(level) and name not in level.data:
            return _outdent_fix(name, here, level)
    words = _format_keys(here.forms)
    for word in words:
        is_near = word in ("parallel", "expect") or word in here.data
        if is_near and name in _format_keys(inner_forms(here.forms, word)):
            return f"put it under `{word}`" + ("" if here.node.flow else ", indented")
    is_foreign = is_unknown and not closest(name, words)  # it is no misspelt key of this level
    for level in above:
        is_likely = level.data is None or is_foreign
        is_named_map = any(typing.get_origin(form) is dict for form in level.forms)
        is_empty_map = is_foreign and level.data is None and is_named_map
        if value is not None and (is_empty_map or (is_likely and level.takes(name, value))):
            return f"{verb} `{name}` under {level}"
    if is_foreign and isinstance(value, dict) and value:
        for level in levels[-2:-1]:
            if level.takes(name, value):
                return _outdent_fix(name, here, level)
    return ""


def _twice_misplaced_key_fix(here: Level, name: str) -> str:
    """Advice for a key such as a layer's `op`, if that layer has lost its indentation too."""
    earlier = list(takewhile(name.__ne__, islice(here.data, _MOST_KEYS)))[::-1]
    empty = [key for key in earlier[:_NEIGHBOURS] if here.data[key] is None]
    outer = next((key for key in earlier if here.has_key(key)), None)
    if outer is None or outer not in empty[1:]:
        return ""
    if name not in _format_keys(inner_forms(inner_forms(here.forms, outer), empty[0])):
        return ""
    return f"indent `{name}` under `{empty[0]}`, and `{empty[0]}` under `{outer}`"


def _outdent_fix(name: str, here: Level, right: Level) -> str:
    where = f"directly under {right}" if right.keys else "at the top level"
    action = "move it there" if here.node.flow else "indent it less"
    return f"`{name}` belongs {where}, not under {here}: {action}"


def _blocks_above(here: Level, name: str) -> list[Level]:
    """The blocks that end just above this key, from the outermost to the innermost."""
    names = list(here.data) if len(here.data) <= _MOST_KEYS else [name]
    found: list[Level] = []
    for earlier in islice(reversed(names[: names.index(name)]), _NEIGHBOURS):
        level = here.child(earlier)
        if level and level.forms and _fits(level.data, level.forms):  # or it is misplaced too
            while level and (level.data is None or level.node.is_block):
                found.append(level)
                level = level.child(next(reversed(level.node.children), ""))
            if found or here.has_key(earlier):
                break
    return found


def _missing_key_fix(levels: list[Level], missing: str | int) -> str:
    """Advice if a missing key is indented into a map that takes any name, such as `vars`."""
    here = levels[-1]
    if not (isinstance(missing, str) and isinstance(here.data, dict) and here.has_key(missing)):
        return ""
    for name, value in here.data.items():
        may_hold_it = name != "cases" and isinstance(value, dict)
        if may_hold_it and here.takes(missing, value.get(missing, ())):
            return f"`{missing}` stands under `{name}`: indent it less"
    for name in here.data:
        fix = _misplaced_key_fix(levels, name)
        if fix.endswith(f"`{missing}`"):
            return fix
    return ""


def _format_keys(forms: list[Any]) -> list[str]:
    return [word for form in forms if is_model(form) for word in keys_of(form)]


def _fits(value: Any, forms: list[Any], depth: int = 3) -> bool:
    """Whether the value roughly has one of these forms. Its details may still be wrong."""
    if not forms or isinstance(value, tuple):
        return False
    if value is None or Any in forms or not depth or (isinstance(value, str) and "$" in value):
        return True
    kinds = [dict if is_model(form) else typing.get_origin(form) for form in forms]
    if not isinstance(value, dict | list):
        return any(kind not in (dict, list) for kind in kinds)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return type(value) in kinds and all(
        key == "where" or _fits(item, inner_forms(forms, key), depth - 1)
        for key, item in islice(items, 3)
    )
