"""Run YAML test cases on MindSpore's real parallel compiler, with no accelerator."""

__version__ = "0.1.0"
