"""The script that the chosen Python runs: `bootstrap.py MODULE ARGS` calls `MODULE.main(*ARGS)`.

It makes this one package importable, and not the folder around it. Under `--python` that folder
holds another MindSpore and another numpy.
"""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this folder, whose modules would hide others of the same name
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        sys.exit("it is Python " + sys.version.split()[0] + ", and workers need 3.10 to 3.12")

    from importlib import import_module, util
    from pathlib import Path

    spec = util.spec_from_file_location("shardcase", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["shardcase"] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["shardcase"])
    import_module(sys.argv[1]).main(*sys.argv[2:])
