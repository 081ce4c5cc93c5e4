"""Huber's loss: squared error for residuals up to delta, and absolute error beyond."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.losses.absolute_error import AbsoluteError
from gpuboost.losses.base import Loss, PerRow, objective
from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost.losses.line_search import LineSearch, quantiles, residual
from gpuboost.losses.settings import number
from gpuboost_kernels.portable.maths import F, clip
from gpuboost_kernels.steps import Array, Scalar

INLIERS = 0.9  # Friedman's choice
BISECTIONS = 48


def huber(row: int, output: int, rows: Rows, deltas: Array) -> tuple[Scalar, Scalar]:
    """Where nearly all rows are fitted exactly, the delta of 0 gives way to the typical size of a target."""
    delta = deltas[output, 0] if deltas[output, 0] > 0 else F(1)
    return -clip(residual(rows, row, output), -delta, delta), F(1)


def _size(row: int, output: int, rows: Rows) -> tuple[int, Scalar, Scalar]:
    return 0, abs(residual(rows, row, output)), weight_of(rows, row)


def _pull(row: int, output: int, rows: Rows, starts: Array, delta: Scalar) -> Scalar:
    return weight_of(rows, row) * clip(residual(rows, row, output) - starts[output], -delta, delta)


@dataclass(frozen=True, kw_only=True)
class Huber(AbsoluteError):
    """Without a `delta`, each round takes the size that 90% of the residuals are within."""

    delta: float | None = None

    def derivatives(self, examples: Examples) -> PerRow:
        backend, levels = examples.backend, (INLIERS,) * self.outputs
        if self.delta is None:
            deltas, update = quantiles(backend, examples.count, levels, 1, _size, examples.rows)
            return PerRow(huber, (deltas,), update)
        return PerRow(huber, (backend.xp.full((self.outputs, 1), self.delta / examples.units.scale, F),))

    def start(self, examples: Examples) -> np.ndarray:
        """The median, as in Friedman's method. With a fixed delta the optimum is within delta of it."""
        start = super().start(examples)
        if self.delta is not None:
            delta = step = self.delta / examples.units.scale
            for _ in range(BISECTIONS):
                starts, step = examples.backend.to_device(start.astype(F)), step / 2
                start += step * np.sign(examples.sums(_pull, self.outputs, starts, F(delta)))
        return start

    def line_search(self, examples: Examples) -> LineSearch:
        return LineSearch((0.5,) * self.outputs, then_newton=True)


@objective("regression", "huber", "huber_delta")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    if str(params["huber_delta"]) == "auto":
        return Huber(outputs=columns)
    delta = number(params, "huber_delta", "a positive number or 'auto'", lambda value: 0 < value < math.inf)
    return Huber(outputs=columns, delta=delta)
