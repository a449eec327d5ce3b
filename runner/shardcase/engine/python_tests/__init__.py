"""Runs users' pytest tests on the virtual devices, and traces them for `import`."""
