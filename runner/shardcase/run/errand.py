"""One job on its way to a worker, as the one who asked for it sees it."""

from collections.abc import Callable

from shardcase.protocol.notes import Note, Phase, Reads


class Stopped(KeyboardInterrupt):
    """The session was stopped before this job ended, which callers treat as they do Ctrl-C."""


class Withdrawn(Exception):
    """The job was ended early, because nobody needs its answer any more."""


class Errand:
    def __init__(self, label: str = "", on_note: Callable[[Note], None] | None = None) -> None:
        self.label = label
        """The job in the user's words, such as "train.yaml, rank 4"."""
        self.started: float | None = None
        """When a worker took the job, by `time.monotonic`. None while no worker has it."""
        self.phase = ""
        self.reads: Reads | None = None
        self.withdrawn = False
        """Set it to end the job. The call that asked for it then raises Withdrawn."""
        self._on_note = on_note

    def hear(self, note: Note) -> None:
        if isinstance(note, Phase):
            self.phase = note.text
        elif isinstance(note, Reads):
            self.reads = note
        if self._on_note:
            self._on_note(note)
