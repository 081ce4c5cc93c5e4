"""Least absolute deviation: |score - target|."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.data.shards import Shard
from gpuboost.losses.base import Loss, PerRow, elementwise, objective
from gpuboost.losses.examples import Examples, Units
from gpuboost.losses.line_search import LEAST_LEAF, LineSearch, residual_quantiles
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Scalar


def absolute_error(target: Scalar, score: Scalar) -> tuple[Scalar, Scalar]:
    """It has no curvature, so trees are least-squares fits and a leaf is its median residual.

    An exact fit has no gradient. Otherwise all rows would look alike where a target is mostly its minimum.
    """
    return F(score > target) - F(score < target), F(1)


@dataclass(frozen=True, kw_only=True)
class AbsoluteError(Loss):
    metric, least_leaf = "mae", LEAST_LEAF

    def units(self, targets: Array, shard: Shard) -> Units:
        return Units.of(targets, shard, shifted=True)

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(absolute_error))

    def start(self, examples: Examples) -> np.ndarray:
        return residual_quantiles(examples, (0.5,) * self.outputs)

    def line_search(self, examples: Examples) -> LineSearch:
        return LineSearch((0.5,) * self.outputs)


@objective("regression", "absolute_error")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    return AbsoluteError(outputs=columns)
