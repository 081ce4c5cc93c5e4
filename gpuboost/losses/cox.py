"""Cox's partial likelihood, with Breslow's rule for tied times. The score is a log hazard ratio."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuboost.losses.base import Loss, PerRow, across_rows, objective, stored_derivatives
from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost.losses.log_loss import SMALLEST_HESSIAN
from gpuboost.losses.running_sums import running_sums
from gpuboost.losses.survival import SurvivalLoss, events_of, times_of
from gpuboost_kernels.portable.maths import F, exp, larger, log
from gpuboost_kernels.steps import Array, Scalar, Steps


class Timeline(NamedTuple):
    """The rows by increasing time. A row's place is its position in that order."""

    rows: Array  # by place
    events: Array  # by place
    earlier: Array  # by place: how many times are before this one
    through: Array  # by place: how many are not after it


def _timeline(examples: Examples) -> Timeline:
    xp, times = examples.backend.xp, times_of(examples)
    order = xp.argsort(times, kind="stable")
    times = times[order]
    earlier, through = (xp.searchsorted(times, times, side).astype(np.uint32) for side in ("left", "right"))
    return Timeline(order.astype(np.uint32), events_of(examples)[order].view(np.uint8), earlier, through)


class Risks(NamedTuple):
    """Both run from the last place to the first."""

    own: Array  # (1, rows): weight times exp(score)
    sums: Array  # (1, rows + 1)


def _write_risk(place: int, rows: Rows, timeline: Timeline, own: Array) -> None:
    row = timeline.rows[place]
    own[0, len(timeline.rows) - 1 - place] = np.float64(weight_of(rows, row)) * exp(rows.scores[0, row])


def _at_risk(place: int, timeline: Timeline, risks: Risks) -> Scalar:
    """The total risk of the rows that last until this place's time."""
    return risks.sums[0, len(timeline.rows) - timeline.earlier[place]]


def _write_jumps(place: int, rows: Rows, timeline: Timeline, risks: Risks, jumps: Array) -> None:
    """An event's weight over the total at risk, and over its square."""
    share = 1.0 / _at_risk(place, timeline, risks)
    jump = timeline.events[place] * share * weight_of(rows, timeline.rows[place])
    jumps[0, place], jumps[1, place] = jump, jump * share


def _differentiate(
    place: int, rows: Rows, timeline: Timeline, risks: Risks, hazards: Array, out: Array
) -> None:
    row, end = timeline.rows[place], timeline.through[place]
    weighted = risks.own[0, len(timeline.rows) - 1 - place]
    risk = weighted / weight_of(rows, row)
    expected = risk * hazards[0, end]
    out[row, 0] = expected - timeline.events[place]
    out[row, 1] = larger(F(expected - weighted * risk * hazards[1, end]), SMALLEST_HESSIAN)


def _surprise(place: int, rows: Rows, timeline: Timeline, risks: Risks, out: Array) -> None:
    row = timeline.rows[place]
    risk = risks.own[0, len(timeline.rows) - 1 - place] / weight_of(rows, row)
    out[row] = F(timeline.events[place]) * log(_at_risk(place, timeline, risks) / risk)


def _stored_value(row: int, lane: int, rows: Rows, values: Array) -> Scalar:
    return values[row]


def _risk_sets(examples: Examples) -> tuple[Timeline, Risks, Steps]:
    backend, timeline, own = (
        examples.backend,
        _timeline(examples),
        examples.backend.xp.empty((1, examples.count)),
    )
    sums, accumulate = running_sums(backend, own)
    write = backend.map(_write_risk, examples.count, examples.rows, timeline, own)
    return timeline, Risks(own, sums), [write, accumulate]


@dataclass(frozen=True, kw_only=True)
class Cox(SurvivalLoss):
    metric, max_step = "cox_nll", 2.0

    @across_rows
    def derivatives(self, examples: Examples) -> PerRow:
        backend, count, rows = examples.backend, examples.count, examples.rows
        timeline, risks, sum_risks = _risk_sets(examples)
        jumps, out = backend.xp.empty((2, count)), backend.xp.empty((count, 2), F)
        hazards, sum_jumps = running_sums(backend, jumps)
        steps = [
            sum_risks,
            backend.map(_write_jumps, count, rows, timeline, risks, jumps),
            sum_jumps,
            backend.map(_differentiate, count, rows, timeline, risks, hazards, out),
        ]
        return stored_derivatives(out, steps)

    @across_rows
    def values(self, examples: Examples) -> PerRow:
        backend, out = examples.backend, examples.backend.xp.empty(examples.count, F)
        timeline, risks, sum_risks = _risk_sets(examples)
        write = backend.map(_surprise, examples.count, examples.rows, timeline, risks, out)
        return PerRow(_stored_value, (out,), [sum_risks, write])

    def start(self, examples: Examples) -> np.ndarray:
        """Adding a constant to every score changes nothing."""
        return np.zeros(1)


@objective("survival", "cox")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    return Cox()
