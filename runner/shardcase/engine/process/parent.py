"""The warm parent: it imports MindSpore once, and forks a worker whenever it is asked to.

It never runs a kernel, after which its children would hang. When its control socket closes, for
whatever reason, it ends its workers, removes their files and exits.
"""

import contextlib
import gc
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from shardcase.engine.process import user_variables
from shardcase.engine.virtual.support import INSTALL, UnsupportedError, check_release
from shardcase.protocol import control


def main(control_fd: str, scratch: str) -> NoReturn:
    parent = _Parent(socket.socket(fileno=int(control_fd)), Path(scratch))
    signal.signal(signal.SIGTERM, lambda *_: parent.exit())
    try:
        parent.start()
        parent.serve()
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        parent.exit()


class _Parent:
    def __init__(self, connection: socket.socket, scratch: Path) -> None:
        self._control, self._scratch = connection, scratch
        self._workers: set[int] = set()

    def start(self) -> None:
        import fcntl  # not above: Windows lacks both, and must get as far as the platform check
        import resource

        # Nothing is sent to us before we are ready, so any input means that the socket has closed.
        signal.signal(signal.SIGIO, lambda *_: self.exit())
        fcntl.fcntl(self._control, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._control, fcntl.F_SETFL, os.O_ASYNC)
        if select.select([self._control], [], [], 0)[0]:
            self.exit()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            self._scratch.mkdir(0o700)
            os.chdir(self._scratch)
            user_variables.set_aside()
            _load_mindspore()
        except (UnsupportedError, OSError) as error:
            self._control.send(str(error).encode(errors="replace")[: control.MAX_BYTES])
            self.exit()
        fcntl.fcntl(self._control, fcntl.F_SETFL, 0)
        signal.signal(signal.SIGIO, signal.SIG_DFL)
        self._control.send(control.READY)

    def serve(self) -> None:
        while True:
            request, descriptors, _, _ = socket.recv_fds(self._control, control.MAX_BYTES, 2)
            match request.split():
                case [control.FORK]:
                    number = self._fork(*descriptors)
                case [control.END, pid]:
                    number = self._end(int(pid))
                case _:
                    return
            self._control.send(b"%d" % number)

    def exit(self) -> NoReturn:
        try:
            for pid in list(self._workers):
                self._end(pid)
            shutil.rmtree(self._scratch, ignore_errors=True)
        finally:
            os._exit(0)  # MindSpore's own clean-up takes most of a second

    def _fork(self, connection: int, log: int) -> int:
        from shardcase.engine.process import worker

        parent = os.getpid()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # our handler is not the child's
        pid = os.fork()
        if pid == 0:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            self._control.close()
            worker.main(connection, log, self._scratch / str(os.getpid()), parent)
        self._workers.add(pid)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.close(connection)
        os.close(log)
        return pid

    def _end(self, pid: int) -> int:
        """Until now the worker stays unreaped, so its pid can't have passed to another process."""
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)  # what imported code has started
        self._workers.remove(pid)
        _, status = os.waitpid(pid, 0)
        shutil.rmtree(self._scratch / str(pid), ignore_errors=True)
        return os.waitstatus_to_exitcode(status)


def _load_mindspore() -> None:
    from shardcase.engine.process import worker  # noqa: F401 - once here, not in every fork
    from shardcase.engine.virtual.patches import speed, targets

    gc.disable()  # an import makes no garbage worth looking for
    speed.prefer_native_protobuf()
    try:
        import mindspore

        check_release(mindspore.__version__)
        from shardcase.engine.virtual import devices, native
    except UnsupportedError:
        raise
    except Exception as error:
        raise UnsupportedError(
            f"{sys.executable} can't import MindSpore ({type(error).__name__}: {error}). "
            f"Run: {INSTALL}"
        ) from None
    devices.attach()
    # Workers use these later. If one is missing, say so once here, and not for every case.
    native.scope_reader()
    for target in targets.NEEDED_FOR_PLANS:
        target.get()
    speed.prepare()
    sys.dont_write_bytecode = True  # next to the user's own modules
    gc.freeze()  # each compile collects garbage, which would scan and copy all that is here
    gc.enable()
