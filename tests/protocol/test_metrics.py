import pytest
from pydantic import TypeAdapter, ValidationError

from shardcase.case import load_text
from shardcase.case.grammar.expect_keys import _budget_field
from shardcase.case.rewrite.measured import readings
from shardcase.protocol.answers import Compiled
from shardcase.protocol.metrics import COMM_BYTES, BudgetKey, measured_budgets, missed_budgets
from shardcase.protocol.plan import Collective, Plan
from shardcase.search.trials import Trials
from shardcase.verdict.expectations import misses

SUM = Collective("AllReduce", (0, 1), 100, "forward", "y")
DYNAMIC = Collective("AllGather", (0, 1), None, "backward", "y", uncounted="dynamic_shape")
KNOWN = Plan(0, collectives=(SUM,), comm_bytes=100, param_bytes=40)
PARTLY_KNOWN = Plan(1, collectives=(SUM, DYNAMIC), comm_bytes=None, param_bytes=0)


def case_with(expect):
    net = "inputs: {x: [8, 8]}\nlayers: {y: {op: ReLU, args: [x]}}\n"
    (case,) = load_text(f"{net}expect: {expect}\n", "f.yaml")
    return case


@pytest.mark.parametrize(
    ("limits", "missed"),
    [
        ({"max_comm_bytes": 100, "max_param_bytes": 40}, []),
        ({"max_comm_bytes": 99}, ["max_comm_bytes"]),
        ({"max_comm_bytes": 0, "max_param_bytes": 0}, ["max_param_bytes", "max_comm_bytes"]),
    ],
)
def test_a_budget_holds_up_to_its_limit(limits, missed):
    assert [key for key, _ in missed_budgets(limits, KNOWN)] == missed


def test_one_unknown_rank_makes_the_highest_value_unknown():
    assert COMM_BYTES.highest([KNOWN, PARTLY_KNOWN]) is None
    assert COMM_BYTES.measure(PARTLY_KNOWN).parts == {"forward": 100, "backward": None}
    assert measured_budgets([KNOWN, PARTLY_KNOWN]) == {"max_param_bytes": 40}
    assert measured_budgets([Plan(0)]) == {"max_comm_bytes": 0}


@pytest.mark.parametrize(
    ("limit", "outcome", "in_sweep", "in_update"),
    [
        (99, "failed", "over `max_comm_bytes`", "the plan needs at least 100"),
        (100, "unverified", "the bytes can't be counted, so `max_comm_bytes` can't be checked", ""),
    ],
)
def test_verdict_sweep_and_update_agree_on_a_partly_known_value(
    limit, outcome, in_sweep, in_update
):
    case, plans = case_with(f"{{max_comm_bytes: {limit}}}"), (PARTLY_KNOWN,)
    assert [found for found, _ in misses(case, plans)] == [outcome]
    assert Trials(None, case, (), 1).read((), Compiled(plans)).reason == in_sweep
    (reading,) = readings(case, plans)
    assert reading.obstacle.removeprefix("a budget is yours to raise, and ") == in_update


def test_a_program_reads_the_byte_budgets_as_attributes():
    (block,) = case_with("{max_comm_bytes: 0}").expect.plans
    assert (block.max_comm_bytes, block.max_param_bytes) == (0, None)


def test_a_budget_may_be_written_as_text_if_its_row_can_read_it():
    budget = BudgetKey(name="n", description="", from_text=lambda text: int(text.rstrip("K")) << 10)
    limit = TypeAdapter(_budget_field(budget)[0])
    assert [limit.validate_python(each, strict=True) for each in ("2K", 2)] == [2048, 2]
    for wrong in ("many", "-1K"):
        with pytest.raises(ValidationError):
            limit.validate_python(wrong, strict=True)
