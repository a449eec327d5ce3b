"""Splits a file into variants, and checks that it does not hold too many cases."""

from collections.abc import Iterable, Iterator
from typing import Any

from shardcase.case import limits
from shardcase.case.expand.casefile import CaseFile, Includes
from shardcase.case.expand.merging import fill_variant
from shardcase.case.expand.variants import CODE_KEYS, KIND_KEYS, Variant, is_library, printable
from shardcase.case.expand.work_counter import size
from shardcase.case.findings import UNKNOWN, Abandoned, Findings, Unreadable
from shardcase.problem import Problem


def variants(file: CaseFile, includes: Includes) -> Iterable[Variant]:
    """The variants of a file. Cases are counted first, so a file beyond a limit runs none."""
    file.case_count = sum(len(_cases(document.data)) or 1 for document in file.documents)
    _check_count(file, file.case_count, limits.CASES, "cases")
    if not any(_has_matrix(document.data) for document in file.documents):
        return _variants(file, includes)
    found = []
    combinations = cases = 0
    for variant in file.work.limited(_variants(file, includes), lambda: file.case_count, "cases"):
        found.append(variant)
        combinations += variant.combinations
        cases += 0 if variant.where else variant.combinations
        _check_count(file, cases, limits.CASES, "cases")
        _check_count(file, combinations, limits.COMBINATIONS, "combinations before `where`")
    filtered = [variant for variant in found if variant.where and not variant.abandoned]
    count = sum(variant.combinations for variant in filtered)
    for is_admitted in file.work.limited(_apply_where(filtered), lambda: count, "combinations"):
        cases += is_admitted
        _check_count(file, cases, limits.CASES, "cases")
    file.case_count = sum(variant.case_count() for variant in found)
    return found


def _check_count(file: CaseFile, count: int, limit: int, noun: str) -> None:
    if count > limit:
        message = f"the file holds more than the limit of {limit:,} {noun}"
        raise Unreadable(Problem(message, file.text.place(0, 0), "split it over several files"))


def _has_matrix(data: Any) -> bool:
    parts = [data, *_cases(data).values()]
    return any(isinstance(part, dict) and "matrix" in part for part in parts)


def _apply_where(filtered: list[Variant]) -> Iterator[bool]:
    """Yields for each combination whether it is a case. If `where` has a mistake, it is one."""
    for variant in filtered:
        admitted = []
        for choice in variant.choices():
            findings = Findings()
            try:
                is_admitted = variant.admits(variant.scope(choice, findings))
            except Abandoned:
                is_admitted = True
            variant.file.work.spend(findings.steps + len(choice) // 4)
            if is_admitted:
                admitted.append(choice)
            yield is_admitted
        variant.admitted = admitted or None
        if not admitted:
            message = "no combination of the matrix meets `where`, so there is no case"
            fix = "loosen a condition, or add values"
            variant.findings.error(("matrix", "where"), message, fix)
            variant.abandoned, variant.axes = True, {}


def _variants(file: CaseFile, includes: Includes) -> Iterator[Variant]:
    holding_cases = [doc for doc in file.documents if not is_library(doc.data)]
    numbers = {id(document): number for number, document in enumerate(holding_cases, 1)}
    taken: set[str] = set()
    for document in file.documents:
        number = numbers.get(id(document), 0)
        own_label = str(number) if len(numbers) > 1 and number else None
        kinds_differ = isinstance(document.data, dict) and _kinds_differ(document.data)
        shared_size = _shared_size(document.data)
        for name in _cases(document.data) or [None]:
            label = own_label if name is None else name
            while label in taken:
                label = f"{number}.{label}"
            variant = Variant(file, document, file.text.file, name, kinds_differ)
            variant.size = shared_size + size(variant.overrides)
            if label is not None:
                taken.add(label)
                variant.id += f"::{printable(label)}"
            try:
                fill_variant(variant, includes)
            except Abandoned:
                variant.abandoned, variant.axes = True, {}
            file.work.spend(variant.size + variant.findings.steps)
            yield variant


def _shared_size(data: Any) -> int:
    if not isinstance(data, dict) or data.keys().isdisjoint(("cases", "matrix")):
        return 0  # it is read only once
    return size({key: value for key, value in data.items() if key not in ("cases", "matrix")})


def _kinds_differ(data: Any) -> bool:
    overridden = any(list(_kind_values(case)) for case in _cases(data).values() if case)
    shared = {key: value for key, value in data.items() if key not in CODE_KEYS}
    return overridden or any(isinstance(v, str) and "$" in v for v in _kind_values(shared))


def _kind_values(data: Any) -> Iterator[Any]:
    for keys in KIND_KEYS:
        value = data
        for key in keys:
            value = value.get(key, UNKNOWN) if isinstance(value, dict) else value
        if value is not UNKNOWN:
            yield value


def _cases(data: Any) -> dict[str, Any]:
    cases = data.get("cases") if isinstance(data, dict) else None
    return cases if isinstance(cases, dict) else {}
