"""The virtual devices, and every change that we make to MindSpore."""
