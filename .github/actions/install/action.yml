name: Install shardcase
description: >-
  Installs the checkout without MindSpore, whose wheel is large. That is enough for `check`,
  `matrix`, `merge` and `diff`, and for `run --python`.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - shell: python
      run: |
        import subprocess, sys, tomllib

        with open("pyproject.toml", "rb") as file:
            wanted = tomllib.load(file)["project"]["dependencies"]
        install = [sys.executable, "-m", "pip", "install"]
        subprocess.check_call([*install, *(x for x in wanted if not x.startswith("mindspore"))])
        subprocess.check_call([*install, "--no-deps", "."])
