"""One case of a file: from its data to a `Case`, or to all that is wrong with it."""

import copy

from shardcase.case.build.build_expect import build_expectations
from shardcase.case.build.build_hardware import build_hardware
from shardcase.case.build.build_net import NetBuilder
from shardcase.case.build.build_parallel import default_ranks
from shardcase.case.build.build_program import ProgramBuilder
from shardcase.case.build.marks import build_mark
from shardcase.case.build.tags import build_tags, meant_tags
from shardcase.case.case import Case, InvalidCase
from shardcase.case.expand.variants import CODE_KEYS, Variant
from shardcase.case.findings import Abandoned, Findings, Unreadable
from shardcase.case.grammar.case_keys import FILE_KEYS, CaseModel
from shardcase.case.grammar.validate import keys_of, validate
from shardcase.case.source import CaseSource
from shardcase.problem import Place, Problem

_STEPS_OF_A_PROBLEM = 30


def build_case(
    variant: Variant, choice: tuple[int, ...], case_id: str, allow_import: bool
) -> Case | InvalidCase | None:
    """Builds one case. None for a valid document that only holds cells and vars."""
    source = CaseSource(variant, choice)
    findings = copy.deepcopy(variant.findings) if variant.findings.any else Findings()
    findings.steps = 0
    case = None
    in_other_files: tuple[Problem, ...] = ()
    try:
        if variant.is_library and not variant.abandoned:
            _check_library(variant, findings)
        elif not variant.abandoned:
            case = _build(source, case_id, findings, allow_import)
    except Abandoned:
        pass
    except Unreadable as error:
        in_other_files = error.problems
    except RecursionError:  # each limit on nesting is safe alone, but not all of them at once
        findings.abandon((), "vars, cells and lists are nested too deeply together", "flatten some")
    problems = [*_flaws(variant), *variant.included.problems, *map(source.mistake, findings.errors)]
    problems += in_other_files
    reported = len(problems) + len(findings.warnings)
    variant.file.work.spend(variant.size + findings.steps + _STEPS_OF_A_PROBLEM * reported)
    if not problems:
        return case
    tags = meant_tags(list(case.tags) if case else variant.data.get("tags"))  # for --tag
    text = variant.file.text
    return InvalidCase(
        case_id, text.file, _in_order(problems), tags, text.written, unreadable=not variant.data
    )


def _build(source: CaseSource, case_id: str, findings: Findings, allow_import: bool) -> Case:
    variant = source.variant
    scope = variant.scope(source.choice, findings)
    variant.admits(scope)  # reports the mistakes in `where`
    data = {key: value for key, value in variant.data.items() if key not in FILE_KEYS}
    if variant.file.has_vars:
        data = scope.substitute(data, ())
    model = validate(CaseModel, data, (), findings)
    if any(data.get(key) is not None and getattr(model, key) is None for key in CODE_KEYS):
        raise Abandoned  # the subject's mistake is reported, and the other keys depend on it
    builder, code = ProgramBuilder(model, data, variant, scope, findings), None
    if model.script is None and model.mindformers is None:
        program = builder.build(allow_import)
        ranks = default_ranks(model.parallel, findings)
    else:
        from shardcase.case.build.build_code import CodeBuilder  # most cases do not need it

        builder = CodeBuilder(model, data, variant, scope, findings)
        builder.source = source
        program = builder.build(allow_import)
        code, ranks = builder.code, builder.ranks
    source.program = program
    source.has_layer_vars, source.unused_keys = builder.nets.has_layer_vars, builder.unused_keys
    hardware = build_hardware(model.hardware, model.soc, findings)
    calls = builder.expected_results
    expect = build_expectations(model, calls, program, findings, knows_names=not code)
    expect = builder.with_default_expectations(expect)
    if ranks:
        ranks += [plan.rank for plan in expect.plans if plan.rank is not None]
    findings.spend(len(ranks), ("parallel",))
    builder.nets.check_unused(variant.own("cells"), scope)
    if variant.file.has_vars:
        # Other cases, and layers, may define what a var that is unused here needs.
        lenient = variant.name is not None or bool(variant.data["cells"])
        scope.check_unused(variant.own("vars"), lenient)
        for index in variant.unmet_whens:
            message = "this `when` has no effect: no case of the matrix meets its condition"
            findings.warn(("expect", "when", index, "if"), message, "fix or remove it")
    _warn_of_keys_under_vars(variant, findings)
    return Case(
        case_id,
        variant.file.text.file,
        program,
        tuple(sorted(set(ranks))),
        source,
        model.description.strip(),
        build_tags(model.tags, findings),
        expect,
        build_mark(model.skip, "skip", variant.data.get("skip"), findings),
        build_mark(model.xfail, "xfail", variant.data.get("xfail"), findings),
        model.timeout,
        _in_order(
            [
                *variant.file.text.warnings,
                *builder.warnings,
                *map(source.problem, findings.warnings),
            ]
        ),
        code,
        hardware,
    )


def _warn_of_keys_under_vars(variant: Variant, findings: Findings) -> None:
    """`vars` takes any name and value, so an `expect` indented into it would check nothing."""
    for name in variant.own("vars") if variant.data["vars"] else ():
        is_key = name in FILE_KEYS or name in keys_of(CaseModel)
        is_absent_key = is_key and not variant.data.get(name)
        if is_absent_key and not any(name in file.used_vars for file in variant.files):
            message = f"`{name}` stands under `vars`, and nothing uses `${name}`"
            findings.warn(("vars", name), message, "indent it less, or remove it")


def _check_library(variant: Variant, findings: Findings) -> None:
    nets = NetBuilder(variant.data["cells"], {}, findings)
    scope = variant.scope((), findings)
    nets.check_unused(variant.own("cells"), scope)
    scope.check_unused(variant.own("vars"), lenient=True)


def _flaws(variant: Variant) -> list[Problem]:
    """The mistakes in the document's YAML, except those under another entry of `cases`."""
    return [
        problem
        for keys, problem in variant.document.flaws
        if keys[:1] != ("cases",) or keys[1:2] in ((), (variant.name,))
    ]


def _in_order(problems: list[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(dict.fromkeys(problems), key=lambda found: found.place or Place("", 0, 0)))
