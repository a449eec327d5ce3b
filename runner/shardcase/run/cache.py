"""Replies kept on disk."""

from dataclasses import replace

from shardcase.protocol import decode, encode
from shardcase.protocol.answers import Compiled, Crash, Refusal, Reply, Timeout
from shardcase.protocol.notes import Reads
from shardcase.run.read_state import changed_since, fingerprint_of_reads
from shardcase.run.store import Store


class Cache(Store):
    def may_keep(self, reply: Reply) -> bool:
        """Crashes and time-outs depend on the machine. A Dask worker's variables may differ."""
        is_passing = isinstance(reply.answer, Crash | Timeout)
        return not is_passing and reply.environment in ("", self.environment)

    def get(self, key: str) -> Reply | None:
        content = self.read(key)
        return None if content is None else replace(decode(content), cached=True)

    def put(self, key: str, reply: Reply) -> None:
        if self.may_keep(reply):
            self.write(key, encode(replace(reply, log=())).encode())

    def get_with_reads(self, key: str) -> tuple[Reply, Reads] | None:
        """The reply to a job that reads files, if all that it read is as it was."""
        if (content := self.read(key)) is None:
            return None
        reply, reads, fingerprint = decode(content)
        is_current = fingerprint == fingerprint_of_reads(reads)
        return (replace(reply, cached=True), reads) if is_current else None

    def put_with_reads(self, key: str, reply: Reply, reads: Reads, started_ns: int) -> None:
        if reads.complete and isinstance(reply.answer, Compiled | Refusal):
            fingerprint = fingerprint_of_reads(reads)
            if not changed_since(reads, started_ns):
                self.write(key, encode((replace(reply, log=()), reads, fingerprint)).encode())
