"""The proof that the virtual devices work with a MindSpore, for `doctor` and new releases."""

import logging
from collections.abc import Callable
from importlib import resources

from shardcase.case import load_text
from shardcase.case.case import Case
from shardcase.engine.virtual.support import INSTALL, TRIED, UnsupportedError
from shardcase.verdict.result import Result


def proof_cases() -> list[Case]:
    text = resources.files(__package__).joinpath("proof.yaml").read_text("utf-8")
    cases = list(load_text(text, "proof.yaml"))
    valid = [case for case in cases if isinstance(case, Case)]
    assert len(valid) == len(cases)
    return valid


def prove_untried_release(version: str, judge: Callable[[Case], Result]) -> None:
    """Warns if the proof holds, and raises UnsupportedError if it does not."""
    untried = f"shardcase has not been tried with MindSpore {version}, only with {TRIED}"
    for case in proof_cases():
        result = judge(case)
        if not result.outcome.good:
            reasons = "".join(f"\n  {problem.message}" for problem in result.problems)
            raise UnsupportedError(
                f"{untried}, and the virtual devices do not work with it. It does not hold that "
                f"{case.description}:{reasons}\nRun: {INSTALL}"
            )
    logging.getLogger("shardcase").warning(
        "warning: %s. The checks of `shardcase doctor` hold, so the run goes on.", untried
    )
