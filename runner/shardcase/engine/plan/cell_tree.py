"""Collects from a subject's Cells what is needed to give each node of a graph its layer."""

from typing import Any

from shardcase.engine.subjects.subject import Subject
from shardcase.engine.virtual.patches.callers import no_inline_callers
from shardcase.engine.virtual.patches.morphs import scope_of_morph
from shardcase.graph.scopes import Scopes, child_path, is_inside


def scopes_of(subject: Subject) -> Scopes:
    """Call it after the compile, which is what gives Cells their scopes."""
    scopes = Scopes(
        layers={path: layer.code for path, layer in subject.layers.items()},
        parameters={parameter.name: path for path, parameter in subject.parameters.items()},
        aliases=subject.aliases,
        lazy_layers=subject.lazy_layers,
    )
    scopes.folder, scopes.layer_at = subject.folder, subject.layer_at
    first_paths: dict[int, str] = {}
    for path, layer in subject.layers.items():
        if not layer.with_children:
            scopes.attributes[path] = vars(layer.tree).keys()
        elif layer.tree is not None:
            _add_tree(scopes, layer.tree, path, first_paths)
        scopes.add(layer.cell.get_scope(), path)
    for later, first in subject.aliases.items():
        scopes.later_uses[first].append(later)
    for callers in no_inline_callers.values():
        owner, *others = map(scopes.path, callers)
        scopes.other_callers[owner or ""] += filter(None, others)
    return scopes


def _add_tree(scopes: Scopes, cell: Any, path: str, first_paths: dict[int, str]) -> None:
    """MindSpore's `cells_and_names` would not do: it leaves out the second use of a Cell."""
    first = first_paths.setdefault(id(cell), path)
    if first != path:
        if not is_inside(path, first):  # or else it is a child's link back to its parent
            scopes.later_uses[first].append(path)
        return
    scopes.add(cell.get_scope(), path)
    scopes.attributes[path] = vars(cell).keys()
    for name, attribute in vars(cell).items():
        scopes.add(scope_of_morph(attribute) or "", child_path(path, name))
    if "lazy_inline" in (key := str(getattr(cell, "cell_init_args", ""))):
        scopes.lazy_in_trees[path] = f"{type(cell)}{key}"
    for name, child in cell._cells.items():
        if child is not None:
            _add_tree(scopes, child, child_path(path, name), first_paths)
