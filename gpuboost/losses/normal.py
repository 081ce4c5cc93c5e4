"""The normal distribution's negative log-likelihood. The scores are the mean and the log of the variance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.data.shards import Shard
from gpuboost.losses.base import Loss, PerRow, logs, objective
from gpuboost.losses.examples import Examples, Rows, Units, weight_of
from gpuboost_kernels.portable.maths import F, exp, larger, log
from gpuboost_kernels.steps import Array, Function, Scalar

HALF_LOG_TWO_PI = F(0.9189385332046727)
LEAST_LEAF = {"min_child_samples": 50}  # a few rows would be fitted ever more exactly, at a variance near 0
NARROWEST = F(-28)  # the log of the least variance that still counts, relative to the typical one


def normal(row: int, output: int, rows: Rows, typical: Scalar, log_typical: Scalar) -> tuple[Scalar, Scalar]:
    """The mean's derivatives are multiplied by the `typical` variance, to be on least squares' scale.

    The variance's Hessian is halfway between the observed and the expected one, which bounds its step.
    """
    residual = rows.scores[0, row] - rows.targets[0, row]
    precision = exp(-larger(rows.scores[1, row] - log_typical, NARROWEST))
    if output == 0:
        return residual * precision, precision
    surprise = residual * residual / typical * precision
    return F(0.5) * (F(1) - surprise), F(0.25) * (F(1) + surprise)


def _negative_log_likelihood(row: int, lane: int, rows: Rows) -> Scalar:
    deviations = (rows.scores[0, row] - rows.targets[0, row]) * exp(F(-0.5) * rows.scores[1, row])
    return HALF_LOG_TWO_PI + F(0.5) * (rows.scores[1, row] + deviations * deviations)


def _squared_deviation(row: int, lane: int, rows: Rows, mean: Scalar, total_weight: Scalar) -> Scalar:
    deviation = rows.targets[0, row] - mean
    return weight_of(rows, row) / total_weight * deviation * deviation


def mean_and_variance(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    deviation = np.float64(exp(F(0.5) * scores[1, row]))
    out[row, 0], out[row, 1] = shifts[0] + np.float64(scores[0, row]), deviation * deviation


@dataclass(frozen=True, kw_only=True)
class Normal(Loss):
    metric, target_columns, least_leaf = "normal_nll", 1, LEAST_LEAF
    outputs: int = 2

    def units(self, targets: Array, shard: Shard) -> Units:
        """All scores share one scale, which the logarithm cannot take."""
        return Units((*Units.of(targets, shard, shifted=True).shift, 0.0))

    def score_sizes(self, examples: Examples) -> np.ndarray:
        return np.array([examples.spread(), 1.0])

    def check(self, examples: Examples) -> None:
        examples.require_moderate_targets()

    def derivatives(self, examples: Examples) -> PerRow:
        typical = 4 * examples.spread() ** 2
        return PerRow(normal, (F(typical), log(typical)))

    def values(self, examples: Examples) -> PerRow:
        return PerRow(_negative_log_likelihood)

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        mean = examples.mean_targets()
        return np.append(
            mean, logs(examples.sums(_squared_deviation, 1, F(mean[0]), F(examples.total_weight)))
        )

    def link(self) -> tuple[Function, int]:
        return mean_and_variance, 2


@objective("regression", "normal")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    if columns != 1:
        raise ValueError(f"objective='normal' takes one target, but y has {columns} columns")
    return Normal()
