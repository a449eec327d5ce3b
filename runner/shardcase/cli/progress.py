"""Says what the workers are doing while a job takes long."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shardcase.report.escape import safe
from shardcase.report.terminal import echo, is_terminal

if TYPE_CHECKING:
    from shardcase.run.errand import Errand
    from shardcase.run.session import Session

_SECONDS_BEFORE_STATUS = 3
# In a log, a job gets its first line after this long. The pauses then double, up to the longest.
_FIRST_PAUSE, _LONGEST_PAUSE = 15, 120
_MOST_NAMED = 3


@contextmanager
def showing_progress(
    session: "Session", on_bar: Callable[[str], None] | None = None
) -> Iterator[None]:
    """On a terminal this keeps one line up to date. A log gets a line now and then.

    If the command has a progress bar, `on_bar` puts the line there.
    """
    live = on_bar or (_rewrite_line if is_terminal(sys.stderr) else None)
    ended = threading.Event()

    def show() -> None:
        shown, pause, due = "", _FIRST_PAUSE, 0.0
        while not ended.wait(1):
            errands, now = session.errands(), time.monotonic()
            if live and (text := status_text(errands, now, _SECONDS_BEFORE_STATUS)) != shown:
                live(shown := text)
            elif not live and now >= due and (text := status_text(errands, now, _FIRST_PAUSE)):
                echo(f"Still working on {text}", err=True)
                pause = min(2 * pause, _LONGEST_PAUSE)
                due = now + pause
        if live and shown:
            live("")

    thread = threading.Thread(target=show, name="shardcase-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def status_text(errands: list["Errand"], now: float, least_seconds: float) -> str:
    """The running jobs, oldest first. Empty unless one has run for `least_seconds`."""
    jobs = [(started, errand) for errand in errands if (started := errand.started) is not None]
    jobs.sort(key=lambda job: job[0])
    if not jobs or now - jobs[0][0] < least_seconds:
        return ""
    parts = []
    for started, errand in jobs[:_MOST_NAMED]:
        minutes, seconds = divmod(int(now - started), 60)
        facts = ", ".join(filter(None, [errand.phase, f"{minutes}:{seconds:02}"]))
        parts.append(f"{errand.label or 'a compile'} ({facts})")
    if more := len(errands) - len(parts):
        parts.append(f"{more} more to finish")
    return safe("; ".join(parts))


def _rewrite_line(text: str) -> None:
    # Wrapping is turned off, so that a wide line can still be erased.
    width = shutil.get_terminal_size().columns - 1
    sys.stderr.write(f"\r\x1b[K\x1b[?7l{text[:width]}\x1b[?7h\r")
    sys.stderr.flush()
