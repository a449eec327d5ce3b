"""A worker: a fork of the warm parent that answers jobs, a line each, until its socket closes."""

import contextlib
import gc
import os
import socket
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from shardcase.engine.process import libc, telling, user_variables
from shardcase.engine.process.dispatch import answer
from shardcase.engine.process.reads import ReadRecorder
from shardcase.protocol import decode, encode
from shardcase.protocol.code_jobs import CodeJob


def main(connection: int, log: int, folder: Path, parent: int) -> NoReturn:
    status = 1
    try:
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        _end_with(parent)
        _move_to(folder)
        _serve(socket.socket(fileno=connection))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)  # never return into the parent's loop


def _end_with(parent: int) -> None:
    os.setpgid(0, 0)  # so that whatever we start can be ended with us
    libc.die_with_parent()
    if os.getppid() != parent:
        os._exit(1)
    # If the whole machine runs out of memory, the kernel should kill a worker.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _move_to(folder: Path) -> None:
    """MindSpore writes into the working directory, and more after a refusal."""
    folder.mkdir()
    os.chdir(folder)
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder)


def _serve(connection: socket.socket) -> None:
    connection.set_inheritable(False)
    telling.connect(connection)
    for line in connection.makefile("rb"):
        job = decode(line)
        if job.runs_user_code:
            user_variables.show_to_user_code()
        recorder = ReadRecorder() if isinstance(job, CodeJob) else None
        text = encode(answer(job))
        if recorder:
            telling.tell(recorder.finish())
        sys.stdout.flush()
        sys.stderr.flush()
        libc.flush_native_output()
        connection.sendall(text.encode() + b"\n")
        # Each compile calls gc.collect(). Make it skip what earlier jobs left behind, such as the
        # parser's syntax trees.
        gc.collect()
        gc.freeze()
