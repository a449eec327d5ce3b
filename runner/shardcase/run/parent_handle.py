"""Our end of the warm parent, which is engine/process/parent.py."""

import contextlib
import shutil
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence

from shardcase.engine.virtual.support import INSTALL, UnsupportedError
from shardcase.protocol import control
from shardcase.run import environment, scratch, worker_python
from shardcase.run.log import Log

_START_SECONDS = 600
_EXIT_SECONDS = 5


class ParentLostError(Exception):
    """The parent died, and its workers with it. Their jobs are not to blame."""


class Parent:
    """Thread-safe. Creating one does not wait for MindSpore's import; the first request does."""

    def __init__(self, executable: str) -> None:
        self._lock = threading.Lock()
        self._ready = False
        self._failure = ""
        self.lost = False
        self.environment = environment.fingerprint()
        self.scratch = scratch.choose()
        self._log = Log()
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        arguments = (str(theirs.fileno()), str(self.scratch))
        with theirs:
            self._process = subprocess.Popen(
                worker_python.command(executable, "shardcase.engine.process.parent", *arguments),
                env=environment.for_parent(),
                stdin=subprocess.DEVNULL,
                stdout=self._log.fd,
                stderr=self._log.fd,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for us: a worker's death by it is no crash
            )

    def fork(self, connection: socket.socket, log: Log) -> int:
        """The new worker's pid. Raises UnsupportedError if MindSpore could not be set up."""
        return self._request(control.FORK, [connection.fileno(), log.fd])

    def end(self, pid: int) -> int:
        """Kill a worker, if it still lives, and return its exit status."""
        return self._request(b"%s %d" % (control.END, pid))

    def hang_up(self) -> None:
        """Make the parent end its workers and exit. This wakes every thread that waits for one."""
        self.lost = True
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        with self._lock:
            if self._control.fileno() < 0:
                return
            if not self._ready:  # it has no workers, and may be deep in a library's loading
                self._process.kill()
            self._wait()
            self._control.close()
            self._log.close()
            shutil.rmtree(self.scratch, ignore_errors=True)

    def _wait(self) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        return self._process.wait()

    def _request(self, request: bytes, descriptors: Sequence[int] = ()) -> int:
        with self._lock:
            if not (self._ready or self._failure or self.lost):
                self._await_start()
            if self._failure:
                raise UnsupportedError(self._failure)
            try:
                socket.send_fds(self._control, [request], descriptors)
                return int(self._control.recv(control.MAX_BYTES))
            except (OSError, ValueError):
                self.lost = True
                raise ParentLostError from None
            except KeyboardInterrupt:  # the next request would get this one's answer
                self.hang_up()
                raise

    def _await_start(self) -> None:
        self._control.settimeout(_START_SECONDS)
        try:
            message = self._control.recv(control.MAX_BYTES)
        except OSError:
            message = b""
        self._control.settimeout(None)
        if message == control.READY:
            self._ready = True
        elif message:
            self._failure = message.decode(errors="replace")
        elif not self.lost:
            ending = describe_status(self._wait())
            summary = f"the process that loads MindSpore {ending}. Try a fresh one: {INSTALL}"
            self._failure = "\n  ".join([summary, *self._log.take()[-10:]])


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    meaning = (signal.strsignal(-status) or "").lower()
    return f"died of {names.get(-status, f'signal {-status}')} ({meaning})"
