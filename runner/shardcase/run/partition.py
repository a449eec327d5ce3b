"""Splitting a run among the jobs of a CI matrix."""

import hashlib
from typing import NamedTuple


class Partition(NamedTuple):
    """Part `number` of `total`, counted from 1."""

    number: int
    total: int

    def holds(self, case_id: str) -> bool:
        """Only the id counts, so a case stays in its partition when others come and go."""
        digest = hashlib.sha256(case_id.encode(errors="surrogatepass")).digest()
        return int.from_bytes(digest[:8], "big") % self.total == self.number - 1
