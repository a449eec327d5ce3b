"""Reading a JSON report, which may be damaged, edited, or something else altogether."""

import gc
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from shardcase.problem import Problem
from shardcase.report.contents import Entry, Report, ReportError, Run
from shardcase.report.escape import safe
from shardcase.report.json_report import FORMAT
from shardcase.report.wording import entry_message
from shardcase.verdict.result import Outcome

T = TypeVar("T", Run, Entry)

_MOST_MISTAKES = 5
_MAKE_ONE = "`shardcase run --json FILE` writes one."

_Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Positive = Annotated[int, Field(ge=1)]


@dataclass(frozen=True, kw_only=True)
class _Case(Entry):
    """An entry as the file has it. These are the keys that differ from an entry's fields."""

    file: str | None = None  # type: ignore[assignment]
    message: str = ""
    warnings: tuple[str, ...] = ()  # type: ignore[assignment]
    warning_problems: tuple[Problem, ...] = ()
    seconds: _Seconds = 0.0


@dataclass
class _Partition:
    index: _Positive
    count: _Positive

    def __post_init__(self) -> None:
        if self.index > self.count:
            raise ValueError(f"there is no partition {self.index} of {self.count}")


@dataclass
class _Report:
    cases: list[_Case]
    mindspore: str | None = None
    selected: Annotated[int, Field(ge=0)] | None = None
    partition: _Partition | None = None
    selection: str | None = None
    numerics: bool = False
    strict: bool = False
    interrupted: bool = False
    seconds: _Seconds = 0.0
    sources: dict[str, str] = field(default_factory=dict)


_ADAPTER = TypeAdapter(_Report)


def read_report(path: Path) -> Report:
    """Keys that this version does not know are ignored. Raises `ReportError`."""
    # A large report has millions of objects and no cycles. Garbage collection doubles the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _read_report(path, safe(str(path)))
    finally:
        gc.freeze()  # or each later collection would go through them all
        if collecting:
            gc.enable()


def _read_report(path: Path, name: str) -> Report:
    data = _read_json(path, name)
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise ReportError(f'{name} is no shardcase report: it lacks `"format": 1`. {_MAKE_ONE}')
    if data["format"] > FORMAT:
        raise ReportError(
            f"{name} has format {data['format']}, and this shardcase reads format {FORMAT}."
            " Upgrade shardcase."
        )
    try:
        written = _ADAPTER.validate_python(data)
    except ValidationError as error:
        raise ReportError(_mistakes(name, error)) from None
    partition = (part.index, part.count) if (part := written.partition) else None
    run = _converted(written, Run, mindspore=written.mindspore or "", partition=partition)
    return Report(run, [_entry(case) for case in written.cases], written.sources)


def _converted(written: object, target: type[T], **changed: Any) -> T:
    """A `target` with the `changed` fields. Its other fields are copied from `written`."""
    known = target.__dataclass_fields__
    return target(**{key: value for key, value in vars(written).items() if key in known} | changed)


def _read_json(path: Path, name: str) -> object:
    try:
        content = path.read_bytes()
        if not content.strip():
            raise ReportError(f"{name} is empty. It should be a report: {_MAKE_ONE}")
        return json.loads(content)
    except OSError as error:
        raise ReportError(f"can't read {name}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise ReportError(
            f"{name}:{error.lineno}:{error.colno} is not valid JSON ({error.msg})."
            f" It was cut short, or it is not a report: {_MAKE_ONE}"
        ) from None
    except (ValueError, RecursionError):
        raise ReportError(f"{name} is not JSON, so it is not a report. {_MAKE_ONE}") from None


def _mistakes(name: str, error: ValidationError) -> str:
    lines = [f"{name} is not a valid report. Run the cases again to replace it."]
    for mistake in error.errors(include_input=False)[:_MOST_MISTAKES]:
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in mistake["loc"])
        what = "is missing" if mistake["type"] == "missing" else mistake["msg"]
        what = what.removeprefix("Input ").removeprefix("Value error, ")
        if mistake["type"] == "dataclass_type":
            what = "should be an object"
        lines.append(safe(f"  {where.lstrip('.')}: {what}".replace("valid tuple", "valid list")))
    if error.error_count() > _MOST_MISTAKES:
        lines.append(f"  and {error.error_count() - _MOST_MISTAKES} more")
    return "\n".join(lines)


def _entry(case: _Case) -> Entry:
    """Uses `message` and `warnings` where the detailed keys are missing or disagree with them."""
    problems, reason, warnings = case.problems, case.reason, case.warning_problems
    detailed = entry_message(Entry("", "", case.outcome, problems, reason=reason))
    if case.message and case.message != detailed:
        skipped = case.outcome is Outcome.SKIPPED
        problems, reason = ((), case.message) if skipped else ((Problem(case.message),), "")
    if len(warnings) != len(case.warnings):
        warnings = tuple(map(Problem, case.warnings))
    file = case.id.partition("::")[0] if case.file is None else case.file
    return _converted(case, Entry, file=file, problems=problems, warnings=warnings, reason=reason)
