"""Running totals of integer weights along a sorted order, which the metrics that count pairs share."""

from typing import Any

import numpy as np

from gpuboost.losses.examples import Rows, weight_of
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, OnHost, Scalar


def weight_unit(count: int) -> Scalar:
    """What a weight of 1 becomes, so that twice the total of `count` with a mean of 1 fits in an int64."""
    return F(1 << (61 - count.bit_length()))


def whole_weight(rows: Rows, row: int, unit: Scalar) -> Scalar:
    return max(np.int64(weight_of(rows, row) * unit), 1)


def running_totals(backend: Any, lanes: int, count: int) -> tuple[Array, Array, OnHost]:
    """`terms` (lanes, count) to fill, `totals` (lanes, count + 1), and the step that sums one into the other.

    A lane's terms from i up to j add up to `totals[lane, j] - totals[lane, i]`.
    """
    xp = backend.xp
    terms, totals = xp.empty((lanes, count), np.int64), xp.zeros((lanes, count + 1), np.int64)

    def accumulate() -> None:
        for lane in range(lanes):
            xp.cumsum(terms[lane], out=totals[lane, 1:])

    return terms, totals, OnHost(accumulate)
