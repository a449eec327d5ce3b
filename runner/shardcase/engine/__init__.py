"""The worker: the only package that imports MindSpore.

It needs nothing but the standard library, numpy and MindSpore. Importing this file loads neither.
"""
