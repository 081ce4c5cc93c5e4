"""Least squares: (score - target)^2 / 2."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.data.shards import Shard
from gpuboost.losses.base import Loss, PerRow, elementwise, objective
from gpuboost.losses.examples import Examples, Units
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Scalar


def squared_error(target: Scalar, score: Scalar) -> tuple[Scalar, Scalar]:
    return score - target, F(1)


@dataclass(frozen=True, kw_only=True)
class SquaredError(Loss):
    metric = "rmse"

    def units(self, targets: Array, shard: Shard) -> Units:
        return Units.of(targets, shard, shifted=True)

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(squared_error))

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        return examples.mean_targets()


@objective("regression", "squared_error")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    return SquaredError(outputs=columns)
