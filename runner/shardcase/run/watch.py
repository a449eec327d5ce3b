"""Watch mode: which cases a saved file has changed."""

import hashlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from shardcase.case.case import Case, InvalidCase
