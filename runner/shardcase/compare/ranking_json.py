"""A comparison as JSON. docs/choosing-a-layout.md lists the fields."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from shardcase.case.case import Case
from shardcase.compare.ranking_text import reason_of
from shardcase.compare.row import Row, Standing

FORMAT = 1


def ranking_as_json(rows: Sequence[Row], mindspore: str, interrupted: bool) -> str:
    has_winner = bool(rows) and not interrupted and rows[0].standing is Standing.FITS
    data = {
        "format": FORMAT,
        "best": rows[0].result.id if has_winner and rows[0].seconds is not None else None,
        "mindspore": mindspore,
        "interrupted": interrupted,
        "ranking": list(map(_row, rows)),
    }
    return json.dumps(data, indent=1) + "\n"


def _row(row: Row) -> dict[str, Any]:
    result = row.result
    data: dict[str, Any] = {"id": result.id, "standing": row.standing.value}
    data["warnings"] = list(map(dataclasses.asdict, result.warnings))
    if not row.compiled:
        problems = list(map(dataclasses.asdict, result.problems))
        return data | {"outcome": result.outcome, "reason": reason_of(row), "problems": problems}
    assert isinstance(result.case, Case)
    data |= {"devices": result.case.program.device_num, "extrapolated": row.extrapolated}
    data |= {"cached": result.cached, **_figures(row)}
    return data | ({"shortlisted_as": _figures(row.shortlisted_as)} if row.shortlisted_as else {})


def _figures(row: Row) -> dict[str, Any]:
    fit = row.fit
    known = fit if fit and not fit.why_unknown else None
    return {
        "fits": row.fits,
        "peak": known and known.peak,
        "peak_at_least": fit and fit.peak,
        "peak_at_most": known.peak if known else fit and fit.at_most,
        "why_peak_is_unknown": fit.why_unknown if fit else "",
        "rank": fit and fit.rank,
        "limit": fit and fit.limit,
        "headroom": row.headroom,
        "estimated_step_time": row.time and dataclasses.asdict(row.time),
        "tokens_per_second": row.a_second(row.batch.tokens),
        "samples_per_second": row.a_second(row.batch.samples),
        "comm_bytes": row.sent,
    }
