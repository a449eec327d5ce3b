"""Sends notes to the user's process while a job runs."""

import os
import socket
import threading

from shardcase.protocol import encode
from shardcase.protocol.notes import Note

_lock = threading.Lock()
_connections: dict[int, socket.socket] = {}
"""By process id, so that a process which the worker forks sends nothing."""


def connect(connection: socket.socket) -> None:
    _connections[os.getpid()] = connection


def tell(note: Note) -> None:
    """Outside a worker, this does nothing."""
    if connection := _connections.get(os.getpid()):
        with _lock:
            connection.sendall(encode(note).encode() + b"\n")
