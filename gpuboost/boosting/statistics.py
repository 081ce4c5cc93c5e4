"""The per-row numbers that histograms sum: Hessians, gradients and, if need be, a count."""

from functools import cache
from typing import Any

import numpy as np

from gpuboost.losses.examples import Rows, weight_of
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.fixed_point import EXPONENTS, exponent_of
from gpuboost_kernels.portable.layout import Search
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Function, Scalar, Steps


class Statistics:
    """`values` is float32 (lanes, rows, planes), and `exponents` counts them for `scale_for`."""

    def __init__(self, backend: Backend, lanes: int, rows: int, search: Search) -> None:
        self._backend, self._search = backend, search
        self.values = backend.xp.zeros((lanes, rows, search.planes), F)
        self.exponents = backend.xp.zeros((lanes, 2, EXPONENTS), np.int64)
        if search.counted:
            self.values[:, :, search.count_plane] = 1

    def fill(self, item: Function, *args: Any) -> Steps:
        """`item(row, lane, *args)` gives (gradient, Hessian)."""
        flat = self.values.reshape(len(self.values), -1)
        return self.fill_planes(_pair_writer(item, self._search.planes), flat, args)

    def fill_planes(self, item: Function, *args: Any) -> Steps:
        """`item(row, lane, *args)` writes a row's planes itself, and gives `exponents_of` them."""
        return self._backend.tally(item, self.values.shape[1], self.exponents, *args)


def exponents_of(hessian: Scalar, gradient: Scalar) -> tuple[Scalar, Scalar]:
    """With several gradient planes, `gradient` is the largest."""
    return exponent_of(hessian), exponent_of(gradient)


@cache
def _pair_writer(item: Function, planes: int) -> Function:
    def write_pair(row: int, lane: int, flat: Array, args: Any) -> tuple[Scalar, Scalar]:
        gradient, hessian = item(row, lane, *args)
        # With a stride that the compiler knows, the loop over rows vectorises.
        flat[lane, planes * row], flat[lane, planes * row + 1] = hessian, gradient
        return exponents_of(hessian, gradient)

    return write_pair


@cache
def weighted(derivatives: Function) -> Function:
    def weighted_pair(row: int, output: int, rows: Rows, *args: Any) -> tuple[Scalar, Scalar]:
        gradient, hessian = derivatives(row, output, rows, *args)
        return F(gradient) * weight_of(rows, row), F(hessian) * weight_of(rows, row)

    return weighted_pair
