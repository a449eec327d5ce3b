"""Every patch of MindSpore."""
