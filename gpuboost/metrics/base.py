"""What a metric is: steps that leave integer sums on the device, and a formula for the host."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.losses.base import PerRow
from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.steps import Array, Function, Scalar, Steps


class Measurement(NamedTuple):
    """One metric on one set of examples."""

    steps: Steps  # add to `totals`, which the scheduler reads and zeroes after every round
    totals: Array  # int64, of any shape
    finish: Callable[[np.ndarray], float]  # from the host's copy of `totals`
    higher_is_better: bool = False


@cache
def _weighted(item: Function) -> Function:
    def weighted(row: int, lane: int, rows: Rows, *args: Any) -> Scalar:
        return weight_of(rows, row) * item(row, lane, rows, *args)

    return weighted


def mean_of(
    examples: Examples, term: PerRow, lanes: int, finish: Callable[[float], float] = float
) -> Measurement:
    """The weighted mean of a term over rows and lanes."""
    backend = examples.backend
    limbs = backend.xp.zeros((lanes, exact_sum.LIMBS), np.int64)
    steps = term.before, backend.sum(_weighted(term.item), examples.count, limbs, examples.rows, *term.args)
    weight = examples.total_weight * lanes
    return Measurement(steps, limbs, lambda sums: finish(math.fsum(map(exact_sum.total, sums)) / weight))
