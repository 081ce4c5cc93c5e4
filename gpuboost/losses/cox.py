"""Cox's partial likelihood, with Breslow's rule for tied times. The score is a log hazard ratio."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuboost.losses.base import Loss, PerRow, objective, stored_derivatives
from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost.losses.log_loss import SMALLEST_HESSIAN
from gpuboost.losses.running_sums import running_sums, sum_before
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


def _risk_from_last(index: int, lane: int, rows: Rows, timeline: Timeline) -> Scalar:
    row = timeline.rows[len(timeline.rows) - 1 - index]
    return np.float64(weight_of(rows, row)) * exp(rows.scores[0, row])


def _at_risk(place: int, timeline: Timeline, risks: Array) -> Scalar:
    """The total risk of the rows that last until this place's time."""
    count = len(timeline.rows)
    return sum_before(risks, 0, count, count - timeline.earlier[place])


def _hazard_step(place: int, lane: int, rows: Rows, timeline: Timeline, risks: Array) -> Scalar:
    """An event's weight over the total at risk; in lane 1, over its square."""
    if not timeline.events[place]:
        return 0.0
    total = _at_risk(place, timeline, risks)
    return weight_of(rows, timeline.rows[place]) / (total * total if lane else total)


def _differentiate(place: int, rows: Rows, timeline: Timeline, hazards: Array, out: Array) -> None:
    row, count, end = timeline.rows[place], len(timeline.rows), np.int64(timeline.through[place])
    risk = np.float64(exp(rows.scores[0, row]))
    expected = risk * sum_before(hazards, 0, count, end)
    hessian = expected - weight_of(rows, row) * risk * risk * sum_before(hazards, 1, count, end)
    out[row, 0], out[row, 1] = expected - timeline.events[place], larger(F(hessian), SMALLEST_HESSIAN)


def _surprise(place: int, rows: Rows, timeline: Timeline, risks: Array, out: Array) -> None:
    row = timeline.rows[place]
    out[row] = (
        log(_at_risk(place, timeline, risks) / exp(rows.scores[0, row])) if timeline.events[place] else 0
    )


def _stored_value(row: int, lane: int, rows: Rows, values: Array) -> Scalar:
    return values[row]


def _risk_sets(examples: Examples) -> tuple[Timeline, Array, Steps]:
    timeline = _timeline(examples)
    return timeline, *running_sums(
        examples.backend, _risk_from_last, examples.count, 1, examples.rows, timeline
    )


@dataclass(frozen=True, kw_only=True)
class Cox(SurvivalLoss):
    metric = "cox_nll"

    def derivatives(self, examples: Examples) -> PerRow:
        backend, count, rows = examples.backend, examples.count, examples.rows
        timeline, risks, sum_risks = _risk_sets(examples)
        hazards, sum_hazards = running_sums(backend, _hazard_step, count, 2, rows, timeline, risks)
        out = backend.xp.empty((count, 2), F)
        differentiate = backend.map(_differentiate, count, rows, timeline, hazards, out, cost=4)
        return stored_derivatives(out, [sum_risks, sum_hazards, differentiate])

    def values(self, examples: Examples) -> PerRow:
        backend, out = examples.backend, examples.backend.xp.empty(examples.count, F)
        timeline, risks, sum_risks = _risk_sets(examples)
        write = backend.map(_surprise, examples.count, examples.rows, timeline, risks, out, cost=4)
        return PerRow(_stored_value, (out,), [sum_risks, write])

    def start(self, examples: Examples) -> np.ndarray:
        """Adding a constant to every score changes nothing."""
        return np.zeros(1)


@objective("survival", "cox")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    return Cox()
