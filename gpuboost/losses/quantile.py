"""The pinball loss, for one quantile or several."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.data.shards import Shard
from gpuboost.losses.base import Loss, PerRow, objective, unscaled
from gpuboost.losses.examples import Examples, Rows, Units
from gpuboost.losses.line_search import LEAST_LEAF, LineSearch, residual, residual_quantiles
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Function, Scalar


def pinball(row: int, output: int, rows: Rows, levels: Array) -> tuple[Scalar, Scalar]:
    """Like `absolute_error`, it has no curvature, and no gradient at an exact fit."""
    miss = residual(rows, row, output)
    return F(miss < 0) - levels[output] * F(miss != 0), F(1)


def in_order(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    """Sorting a row's quantiles keeps them from crossing, and never raises their summed loss."""
    unscaled(row, scores, shifts, scale, out)
    for end in range(1, len(scores)):
        for at in range(end, 0, -1):
            if out[row, at] < out[row, at - 1]:
                out[row, at], out[row, at - 1] = out[row, at - 1], out[row, at]


@dataclass(frozen=True, kw_only=True)
class Quantile(Loss):
    metric, target_columns, least_leaf = "pinball", 1, LEAST_LEAF
    levels: tuple[float, ...]

    def units(self, targets: Array, shard: Shard) -> Units:
        return Units.of(targets, shard, shifted=True)

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(pinball, (examples.backend.to_device(np.array(self.levels, F)),))

    def start(self, examples: Examples) -> np.ndarray:
        return residual_quantiles(examples, self.levels)

    def line_search(self, examples: Examples) -> LineSearch:
        return LineSearch(self.levels)

    def link(self) -> tuple[Function, int]:
        return in_order, self.outputs


@objective("regression", "quantile", "quantile")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    given = params["quantile"]
    levels = list(given) if np.iterable(given) else [given]
    if not levels or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise ValueError(f"quantile must be a number between 0 and 1, or a list of them, not {given!r}")
    if levels != sorted(set(levels)):
        raise ValueError(f"quantile must increase, since predictions are sorted, but it is {given!r}")
    if columns != 1:
        raise ValueError(f"the quantile objective takes one target, but y has {columns} columns")
    return Quantile(outputs=len(levels), levels=tuple(map(float, levels)))
