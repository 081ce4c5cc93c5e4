"""Fixed-point sums of residuals and masses by cell, and what follows from them.

`shrunk` and `held_out_gain` take numbers in a kernel, and arrays on the host.
"""

import numpy as np

from gpuboost.encoding.residuals import MASS, RESIDUAL
from gpuboost_kernels.portable.maths import F, U
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Scalar

ONE = F(1 << 24)  # in fixed point. Residuals and masses average 1 at most, so their sums cannot overflow
PRIORS = 1.0, 4.0, 16.0, 64.0, 256.0  # in rows; a tie goes to the greatest
MOST_GAIN = F(2.0**62)  # gains are summed as integers, and beyond this, processors convert differently

Sums = tuple[Scalar, Scalar]  # float32, by RESIDUAL and MASS


def add_row(table: Array, entry: Scalar, values: Array, row: int) -> None:
    """An entry of the flat table is a sum of residuals and a sum of masses."""
    residual, mass = np.int64(values[RESIDUAL, row] * ONE), np.int64(values[MASS, row] * ONE)
    fetch_add(table, U(2 * entry + RESIDUAL), residual)
    fetch_add(table, U(2 * entry + MASS), mass)


def sums_at(table: Array, entry: Scalar) -> Sums:
    return F(table[U(2 * entry + RESIDUAL)]), F(table[U(2 * entry + MASS)])


def shrunk(sums: Sums, prior: Scalar) -> Scalar:
    return sums[RESIDUAL] / (sums[MASS] + F(prior) * ONE)


def held_out_gain(even: Sums, odd: Sums, prior: Scalar) -> Scalar:
    """The fall in squared error when each half of a cell's buckets is predicted from the other."""
    return _gain(shrunk(even, prior), odd) + _gain(shrunk(odd, prior), even)


def _gain(step: Scalar, sums: Sums) -> Scalar:
    return step * (F(2) * sums[RESIDUAL] - step * sums[MASS])
