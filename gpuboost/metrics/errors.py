"""Metrics of the difference between predictions and targets. A class's target is 1 for its own rows."""

import math
from functools import cache
from typing import Any

import numpy as np

from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Rows
from gpuboost.metrics.base import Linked, Measurement, Option, Subject, linked_term, mean_of, metric
from gpuboost_kernels.portable.maths import F, larger
from gpuboost_kernels.steps import Array, Function, Scalar


def target_of(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
    """In the user's units. One target column may serve every prediction."""
    column = min(lane, len(rows.targets) - 1)
    return linked.shifts[column] + linked.scale * np.float64(rows.targets[column, row])


def _value_error(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
    return F((linked.values[row, lane] - target_of(row, lane, rows, linked)) * (1.0 / linked.scale))


def _class_error(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
    return F(linked.values[row, lane] - (1.0 if rows.targets[0, row] == F(lane) else 0.0))


@cache
def _size_of(error: Function, squared: bool) -> Function:
    def size(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
        value = error(row, lane, rows, linked)
        return value * value if squared else abs(value)

    return size


def _mean_error(subject: Subject, squared: bool, finish: Any) -> Measurement:
    error, lanes = _value_error, len(subject.examples.rows.targets)
    if subject.loss.task == "classification":
        error, lanes = _class_error, subject.loss.link()[1]
    return mean_of(subject.examples, linked_term(subject, _size_of(error, squared)), lanes, finish)


def has_point_predictions(loss: Loss) -> bool:
    """Whether there is one prediction to hold against each target."""
    return (
        loss.task in ("regression", "classification", "multilabel") and len(getattr(loss, "levels", ())) < 2
    )


@metric("rmse", has_point_predictions)
def rmse(subject: Subject) -> Measurement:
    scale = subject.examples.units.scale
    return _mean_error(subject, True, lambda mean: scale * math.sqrt(mean))


@metric("mae", has_point_predictions)
def mae(subject: Subject) -> Measurement:
    scale = subject.examples.units.scale
    return _mean_error(subject, False, lambda mean: scale * mean)


def _pinball(row: int, lane: int, rows: Rows, linked: Linked, levels: Array) -> Scalar:
    error, level = _value_error(row, lane, rows, linked), levels[min(lane, len(levels) - 1)]
    return larger((F(1) - level) * error, -level * error)


@metric(
    "pinball", lambda loss: loss.task == "regression", Option("a level between 0 and 1", lambda q: 0 < q < 1)
)
def pinball(subject: Subject, level: float | None = None) -> Measurement:
    """At the loss's own levels, or else at the median."""
    examples, scale = subject.examples, subject.examples.units.scale
    levels = getattr(subject.loss, "levels", (0.5,))
    if level is not None and len(levels) > 1:
        raise ValueError("eval_metric must be plain 'pinball' with several quantiles: it averages over them")
    term = linked_term(subject, _pinball, subject.backend.to_device(np.array(level or levels, F, ndmin=1)))
    return mean_of(examples, term, max(len(levels), len(examples.rows.targets)), lambda mean: scale * mean)
