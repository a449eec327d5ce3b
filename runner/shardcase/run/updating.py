"""`--update`: write what was measured into each file, and judge its cases as they then stand."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace

from shardcase.case import Case, InvalidCase
from shardcase.case.rewrite.update import Update, update_expectations
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.run.session import Session
from shardcase.verdict.result import Result


def run_and_update(
    session: Session,
    cases: Iterable[Case | InvalidCase],
    load: Callable[[str], Iterable[Case | InvalidCase]],
    show: Callable[[Update], None],
) -> Generator[Result, None, None]:
    def updated(results: list[Result]) -> Iterable[Result]:
        update = update_expectations((r.case, r.plans) for r in results if isinstance(r.case, Case))
        show(update)
        if not update.changed:
            return results
        now = {case.id: case for case in load(results[0].file)}

        def as_it_stands(result: Result) -> Result:
            case = now.get(result.id, result.case)
            same = case == result.case and result.outcome.good
            return replace(result, case=case) if same else session.judge(case)

        return session.map(as_it_stands, results)

    of_file: list[Result] = []
    try:
        for result in session.run(cases):
            if of_file and result.file != of_file[0].file:
                finished, of_file = of_file, [result]
                yield from updated(finished)
            else:
                of_file.append(result)
    except (KeyboardInterrupt, UnsupportedError):
        yield from of_file  # their file stays as it was
        raise
    yield from updated(of_file)
