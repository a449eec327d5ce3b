"""`expect`, checked against the net: each expectation must be able to hold, and to fail."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

from shardcase.case import limits
from shardcase.case.build.build_parallel import check_rank
from shardcase.case.build.build_patterns import PatternBuilder
from shardcase.case.build.build_sharding import strategy
from shardcase.case.build.pattern_size import pattern_size
from shardcase.case.case import ErrorExpectation, Expectations, PlanExpectation
from shardcase.case.expected import CollectivePattern, CountedSearch
from shardcase.case.findings import Findings
from shardcase.case.grammar.case_keys import CaseModel
from shardcase.case.grammar.expect_keys import (
    BlockModel,
    LogModel,
    PatternModel,
    PlanModel,
    ToleranceModel,
)
from shardcase.case.grammar.net_keys import Mesh
from shardcase.case.known_paths import Paths, paths_of
from shardcase.case.typos.lookalikes import is_smart_quoted, retype
from shardcase.case.yaml.scalars import reads_as_boolean
from shardcase.problem import Keys
from shardcase.program.model import Program
from shardcase.program.paths import for_every_copy, is_wildcard, matches
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.metrics import BUDGETS, MAX_MEMORY
from shardcase.protocol.plan import COLLECTIVES
from shardcase.words import quoted

_PLAN_KEYS = tuple(PlanModel.model_fields)


def build_expectations(
    case: CaseModel,
    calls: tuple[Any, ...],
    program: Program,
    findings: Findings,
    knows_names: bool = True,
) -> Expectations:
    """The names in a script or a config are not known here. The verdict checks them."""
    if (model := case.expect) is None:
        return Expectations(calls=calls)
    reader = _ExpectReader(program, case.mesh or {}, findings, knows_names)
    reader.block(model, ("expect",))
    for index, block in enumerate(model.when):
        keys = ("expect", "when", index)
        if block.if_:
            if block.model_fields_set == {"if_"} and findings.intact(keys):
                message = "this `when` expects nothing"
                findings.error(keys, message, "add an expectation beside `if`")
            reader.block(block, keys)
    reader.check_conflicts(calls)
    errors, plans = tuple(reader.errors), tuple(reader.plans)
    return Expectations(errors, plans, reader.numerics, calls, reader.warnings)


class _ExpectReader:
    def __init__(self, program: Program, mesh: Mesh, findings: Findings, knows_names: bool) -> None:
        self._knows_names = knows_names and program.mode != "pynative"
        self.errors: list[ErrorExpectation] = []
        self.plans: list[PlanExpectation] = []
        self.numerics: Tolerance | None = None
        self.warnings: dict[Keys, str] = {}
        self._patterns = PatternBuilder(program, mesh, findings, self._check_any_path)
        self._need_a_plan: list[Keys] = []  # the keys that only a compiled case can satisfy
        self._pattern_parts = 0
        self._program = program
        self._findings = findings

    @cached_property
    def _paths(self) -> Paths:
        return paths_of(self._program)

    def block(self, model: BlockModel, keys: Keys) -> None:
        if model.error is not None:
            self._add_error(model.error.rstrip("\n"), keys)
        if isinstance(model.numerics, ToleranceModel):
            self.numerics = Tolerance(model.numerics.rtol, model.numerics.atol)
        elif model.numerics is not None:
            self.numerics = Tolerance() if model.numerics else None
        if model.numerics:
            self._need_a_plan.append((*keys, "numerics"))
        for index, text in enumerate(model.warnings or ()):
            self.warnings[(*keys, "warnings", index)] = text.strip()
            if not text.strip():
                message, fix = (
                    "an empty text would match any warning",
                    "quote a part of the warning",
                )
                self._findings.error((*keys, "warnings", index), message, fix)
        self._add_plan(model, keys, None)
        for written, plan in (model.ranks or {}).items():
            inner = (*keys, "ranks", written)
            if re.fullmatch("[0-9]{1,18}", written):
                rank = int(written)
                check_rank(rank, self._program.device_num, inner, self._findings, at_key=True)
                self._add_plan(plan, (*keys, "ranks", rank), rank)
            else:
                fix = "for example `ranks: {4: {slices: {w: null}}}`"
                self._findings.error(inner, f"`{written}` is not a rank", fix, at_key=True)

    def check_conflicts(self, calls: tuple[Any, ...]) -> None:
        if self._program.mode == "pynative":
            for keys in self._need_a_plan:
                message = (
                    f"`{keys[-1]}` can't be checked in `pynative` mode, which compiles nothing"
                )
                self._findings.error(keys, message, "put `expect` on a call", at_key=True)
        elif self.errors:
            for keys in self._need_a_plan:
                message = f"`{keys[-1]}` can't hold beside `error`: a refused case has no plan"
                fix = "remove one of them, or put each under its own `when`"
                self._findings.error(keys, message, fix, at_key=True)
        if self.errors and (expected := [i for i, call in enumerate(calls) if call is not None]):
            message = "a call's `expect` can't hold beside `error`: a refused case has no results"
            self._findings.error(("calls", expected[0], "expect"), message, "remove one of them")

    def _add_error(self, pattern: str, keys: Keys) -> None:
        findings, keys = self._findings, (*keys, "error")
        fix = "quote a part of MindSpore's reason"
        self._check_regex("error", pattern, keys, fix)
        if not pattern.strip():
            findings.error(keys, "an empty `error` would match any refusal", fix)
        elif reads_as_boolean(pattern):
            message = f"`error` would search for the text `{pattern}`: it is not true or false"
            findings.error(keys, message, f"{fix}, or remove `error` if the case must compile")
        elif is_smart_quoted(pattern):
            message = "these quotes are a part of the pattern, so MindSpore must say them too"
            findings.warn(keys, message, retype(pattern[0] + pattern[-1]))
        self.errors.append(ErrorExpectation(keys, pattern))

    def _check_regex(self, name: str, pattern: str, keys: Keys, fix: str) -> None:
        findings = self._findings
        try:
            parts = pattern_size(pattern)
        except ValueError as error:
            parts = len(pattern)
            brackets = r"write `\(` and `\[` for plain brackets"
            findings.error(keys, f"`{name}` {error}", fix if "limit" in str(error) else brackets)
        else:
            self._pattern_parts += parts
        if self._pattern_parts > limits.PATTERN_PARTS:
            message = (
                f"with all repeats written out, the `{name}` patterns of this case are larger than"
                f" the limit of {limits.PATTERN_PARTS:,} parts"
            )
            raise findings.abandon(keys, message, "use `*` in place of large or nested counts")
        findings.spend(parts, keys)

    def _add_plan(self, model: PlanModel, keys: Keys, rank: int | None) -> None:
        for name in sorted(model.model_fields_set):
            empty: tuple[object, ...] = (None, []) if name == "collectives" else (None, [], {})
            turns_off = name == MAX_MEMORY and not self._knows_names  # a config has a default
            if getattr(model, name) in empty and name not in ("numerics", "when") and not turns_off:
                self._report_empty((*keys, name))
        given = [name for name in _PLAN_KEYS if getattr(model, name) is not None]
        if not given and rank is None:
            return
        self._need_a_plan += [(*keys, name) for name in given]
        strategies, slices = model.strategies or {}, model.slices or {}
        for path in strategies:
            self._check_path(path, "layer", [self._paths.layers], (*keys, "strategies", path))
        for path in slices:
            self._check_path(path, "parameter", [self._paths.params], (*keys, "slices", path))
        layouts, operators = model.layouts or {}, enumerate(model.operators or ())
        for path in layouts:
            self._check_any_path(path, (*keys, "layouts", path))
        self.plans.append(
            PlanExpectation(
                keys,
                rank,
                {path: strategy(splits) for path, splits in strategies.items()},
                {path: None if shape is None else tuple(shape) for path, shape in slices.items()},
                self._collectives(model.collectives, (*keys, "collectives")),
                {name: getattr(model, name) for name in given if name in BUDGETS},
                tuple(self._patterns.operator(e, (*keys, "operators", i)) for i, e in operators),
                tuple(self._log(e, (*keys, "log", i)) for i, e in enumerate(model.log or ())),
                {p: self._patterns.layout(e, (*keys, "layouts", p)) for p, e in layouts.items()},
            )
        )

    def _report_empty(self, keys: Keys) -> None:
        if self._findings.intact(keys):
            none = "write `collectives: {}` to expect none"
            fix = none if keys[-1] == "collectives" else "fill it in, or remove it"
            message = f"`{keys[-1]}` is empty, so it checks nothing"
            self._findings.error(keys, message, fix, at_key=True)

    def _collectives(
        self, written: dict[str, int] | list[PatternModel] | None, keys: Keys
    ) -> dict[str, int] | tuple[CollectivePattern, ...] | None:
        if isinstance(written, list):
            return tuple(
                self._pattern(entry, (*keys, index)) for index, entry in enumerate(written)
            )
        for op in written or ():
            self._check_op(op, (*keys, op))
        return written

    def _pattern(self, model: PatternModel, keys: Keys) -> CollectivePattern:
        if model.op is not None:
            self._check_op(model.op, (*keys, "op"))
        for index, rank in enumerate(model.ranks or ()):
            check_rank(rank, self._program.device_num, (*keys, "ranks", index), self._findings)
        return self._patterns.collective(model, keys)

    def _log(self, model: LogModel | str, keys: Keys) -> CountedSearch:
        pattern, at = (model, keys) if isinstance(model, str) else (model.line, (*keys, "line"))
        fix = "quote a part of the line"
        self._check_regex("log", pattern, at, fix)
        if not pattern.strip():
            self._findings.error(at, "an empty pattern would match any line", fix)
        return self._patterns.log_line(model, keys)

    def _check_any_path(self, pattern: str, keys: Keys) -> None:
        known = [self._paths.layers, self._paths.params, self._paths.others]
        self._check_path(pattern, "layer or parameter", known, keys)

    def _check_op(self, op: str, keys: Keys) -> None:
        if op not in COLLECTIVES:
            fix = self._findings.suggest(op, COLLECTIVES, f"there are {quoted(COLLECTIVES, 20)}")
            self._findings.error(keys, f"unknown collective `{op}`", fix, at_key=keys[-1] == op)

    def _check_path(
        self, pattern: str, noun: str, known: list[dict[str, None]], keys: Keys
    ) -> None:
        if not self._knows_names or any(pattern in paths for paths in known):
            return
        names = [path for paths in known for path in paths]
        self._findings.spend(len(names) * (10 + len(pattern)) // 200, keys)
        if is_wildcard(pattern) and any(matches(pattern, path) for path in names):
            return
        net = ("layers", "params", "cells")
        if self._paths.may_be_inside(pattern) or not all(self._findings.intact((k,)) for k in net):
            return
        message = f"`{pattern}` {'matches' if is_wildcard(pattern) else 'names'} no {noun}"
        fix = self._advice(pattern, names)
        self._findings.error(keys, message, fix, at_key=keys[-1] == pattern)

    def _advice(self, pattern: str, names: Collection[str]) -> str:
        for name in names:
            if name.startswith(f"{pattern}.") or name.endswith(f".{pattern}"):
                return f"did you mean `{for_every_copy(name)}`?"
        return self._findings.suggest(pattern, names, f"the net has {quoted(names) or 'none'}")
