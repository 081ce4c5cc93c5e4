"""Accelerated failure time: log(time) = score + scale * noise.

Each distribution of the noise gives, at z, the negative log of its density (for an event) or of its
survival function (for a censored row), with the first and second derivatives.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpuboost.losses.base import Loss, PerRow, objective
from gpuboost.losses.examples import Examples, Rows
from gpuboost.losses.log_loss import SMALLEST_HESSIAN, logistic
from gpuboost.losses.normal import HALF_LOG_TWO_PI
from gpuboost.losses.settings import number
from gpuboost.losses.survival import SurvivalLoss, events_of
from gpuboost_kernels.portable.maths import F, exp, larger, log, log1p, smaller, softplus
from gpuboost_kernels.steps import Array, Function, Scalar

Terms = tuple[Scalar, Scalar, Scalar]
LARGEST_EXTREME = F(40)  # beyond it the extreme-value gradient stops growing, so that sums stay finite


def _hazard_excess(z: Scalar) -> Scalar:
    """The normal hazard minus z, for z >= 0: a Chebyshev interpolant in t, within 1e-5 relative."""
    t = F(4) / (F(4) + z)
    high = F(-0.77388578) + t * (F(1.7778684) + t * (F(-2.7486965) + t * (F(1.9174118) - t * F(0.48407676))))
    high = F(0.12987938) + t * (F(0.25876243) + t * high)
    return t * (F(0.25000028) + t * (F(0.24994392) + t * (F(0.2206766) + t * high)))


def _normal(z: Scalar, observed: Scalar) -> Terms:
    surprise, excess = HALF_LOG_TWO_PI + F(0.5) * z * z, _hazard_excess(abs(z))
    if observed:
        return surprise, z, F(1)
    if z >= F(0):
        return surprise + log(z + excess), z + excess, (z + excess) * excess
    density = exp(-surprise)
    failed = density / (excess - z)
    hazard = density / (F(1) - failed)
    return -log1p(-failed), hazard, hazard * (hazard - z)


def _logistic(z: Scalar, observed: Scalar) -> Terms:
    slope, curvature = logistic(F(0), z)
    if observed:
        return softplus(z) + softplus(-z), F(2) * slope - F(1), F(2) * curvature
    return softplus(z), slope, curvature


def _extreme(z: Scalar, observed: Scalar) -> Terms:
    hazard = exp(smaller(z, LARGEST_EXTREME))
    return (hazard - z, hazard - F(1), hazard) if observed else (hazard, hazard, hazard)


DISTRIBUTIONS = {"normal": _normal, "logistic": _logistic, "extreme": _extreme}


@cache
def _items(distribution: Function) -> tuple[Function, Function]:
    def terms(row: int, rows: Rows, events: Array, scale: Scalar) -> Terms:
        return distribution((log(rows.targets[0, row]) - rows.scores[0, row]) / scale, events[row])

    def derivatives(row: int, output: int, rows: Rows, events: Array, scale: Scalar) -> tuple[Scalar, Scalar]:
        _, slope, curvature = terms(row, rows, events, scale)
        return -slope / scale, larger(curvature / (scale * scale), SMALLEST_HESSIAN)

    def value(row: int, lane: int, rows: Rows, events: Array, scale: Scalar) -> Scalar:
        change_of_variable = log(scale * rows.targets[0, row]) if events[row] else F(0)
        return terms(row, rows, events, scale)[0] + change_of_variable

    return derivatives, value


@dataclass(frozen=True, kw_only=True)
class AcceleratedFailureTime(SurvivalLoss):
    metric, max_step, predicts_risk = "aft_nll", 2.0, False
    distribution: str
    scale: float

    def check(self, examples: Examples) -> None:
        super().check(examples)
        examples.require(examples.targets > 0, "must be positive for the AFT loss")
        examples.require_moderate_targets()

    def derivatives(self, examples: Examples) -> PerRow:
        item, _ = _items(DISTRIBUTIONS[self.distribution])
        return PerRow(item, (events_of(examples).view(np.uint8), F(self.scale)))

    def values(self, examples: Examples) -> PerRow:
        _, item = _items(DISTRIBUTIONS[self.distribution])
        return self.derivatives(examples)._replace(item=item)


@objective("survival", "aft", "aft_distribution", "aft_scale")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    name = params["aft_distribution"]
    if not isinstance(name, str) or name not in DISTRIBUTIONS:
        raise ValueError(f"aft_distribution must be {' or '.join(map(repr, DISTRIBUTIONS))}, not {name!r}")
    scale = number(params, "aft_scale", "a positive number", lambda value: 0 < value < math.inf)
    return AcceleratedFailureTime(distribution=name, scale=scale)
