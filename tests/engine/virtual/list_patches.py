"""Applies every patch, and writes what changed in MindSpore and what went through a `Target`.

Run it with the Python of a new MindSpore release to see whether each target is still there.
"""

import inspect
import json
import sys
from importlib import import_module
from multiprocessing import Pipe
from pathlib import Path

from shardcase.engine import devices
from shardcase.engine.eager.eager_rank import become_rank
from shardcase.engine.python_tests import harness
from shardcase.engine.python_tests.missing_results import MissingResults
from shardcase.engine.python_tests.trace import captured, run_tests
from shardcase.engine.virtual.patches import callers, speed, targets


def functions_of_shardcase():
    """Each place in MindSpore's modules, classes and tables that holds a function of ours."""
    owners = [module for name, module in sys.modules.items() if name.startswith("mindspore")]
    seen = set()
    for owner in owners:
        for name, value in list((owner if type(owner) is dict else vars(owner)).items()):
            is_class = issubclass(type(value), type) and "mindspore" in type.__repr__(value)
            if (is_class or type(value) is dict) and id(value) not in seen:
                seen.add(id(value))
                owners.append(value)
            function = value.__func__ if type(value) is staticmethod else value
            is_function = type(function) is type(functions_of_shardcase)
            if is_function and function.__globals__.get("__name__", "").startswith("shardcase"):
                yield id(owner), name


def listed_targets():
    """Those of every table. The functions in a table list what differs between releases."""
    for file in Path(targets.__file__).parent.glob("*targets.py"):
        table = import_module(f"{targets.__package__}.{file.stem}")
        for name, value in list(vars(table).items()):
            is_list = inspect.isgeneratorfunction(value) and not name.startswith("_")
            yield from targets_in(tuple(value()) if is_list else value)


def targets_in(value):
    if isinstance(value, targets.Target):
        yield value
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from targets_in(item)


def main():
    listed = list(listed_targets())
    for target in listed:
        target.get()
    replace, places, paths = targets.Target.replace, set(), set()

    def noting_replace(target, value):
        owner, name, _ = target._find()
        replace(target, value)
        places.add((id(owner), name))
        paths.add(target.path)

    targets.Target.replace = noting_replace
    devices.attach()
    devices.become(3, {"device_num": 8}, "ascend910b")
    communication = sys.modules["mindspore.communication"]
    communication.create_group("odd", [1, 3, 5, 7])
    answers = [communication.get_rank(), communication.get_group_size()]
    answers += [communication.get_rank("odd"), communication.get_group_size("odd")]
    answers += [targets.HCCL.get().get_world_rank_from_group_rank("odd", 2)]
    speed.prepare()
    callers.parse_functions_for_each_caller()
    harness.install()
    captured.start()
    MissingResults()
    run_tests._Catcher(None)
    become_rank(3, 8, "ascend910b", Pipe()[0])  # with the patches for scripts
    found = list(functions_of_shardcase())
    unlisted = [name for owner, name in found if (owner, name) not in places]
    report = {"found": len(found), "unlisted": unlisted, "paths": sorted(paths), "answers": answers}
    report["listed"] = sorted({target.path for target in listed})
    Path(sys.argv[1]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
