"""Focal loss (Lin et al. 2017): -(1 - p)^gamma log p, where p is the probability of the true class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpuboost.losses.base import Loss, PerRow, elementwise, objective
from gpuboost.losses.examples import Examples, Rows
from gpuboost.losses.log_loss import (
    SMALLEST_HESSIAN,
    BinaryLogLoss,
    MultiLabelLogLoss,
    SoftmaxLogLoss,
    binary_surprise,
    class_surprise,
    softmax_normalisers,
)
from gpuboost.losses.settings import number
from gpuboost.math import expm1
from gpuboost_kernels.portable.maths import F, exp, larger, log
from gpuboost_kernels.steps import Array, Scalar

LEAST_SURPRISE = F(1e-30)


def _focus(surprise: Scalar, gamma: Scalar) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """From -log p: p, q = 1 - p, the loss's slope in -log p, and q times its curvature where positive."""
    surprise = larger(surprise, LEAST_SURPRISE)
    p, q = exp(-surprise), -expm1(-surprise)
    damping, ratio = exp(gamma * log(q)), surprise / q
    bend = gamma * p * damping * (F(2) - ratio * (q - (gamma - F(1)) * p))
    return p, q, damping * (F(1) + gamma * p * ratio), larger(bend, F(0))


def _damped(surprise: Scalar, gamma: Scalar) -> Scalar:
    return surprise * exp(gamma * log(-expm1(-surprise)))


def binary_focal(target: Scalar, score: Scalar, gamma: Scalar) -> tuple[Scalar, Scalar]:
    p, q, slope, bend = _focus(binary_surprise(target, score), gamma)
    return (F(1) - F(2) * target) * slope * q, larger(q * (bend + slope * p), SMALLEST_HESSIAN)


def _binary_value(target: Scalar, score: Scalar, gamma: Scalar) -> Scalar:
    return _damped(binary_surprise(target, score), gamma)


def softmax_focal(
    row: int, output: int, rows: Rows, normalisers: Array, gamma: Scalar
) -> tuple[Scalar, Scalar]:
    """The error's size stands in for p (1 - p), as in `log_loss.softmax`."""
    _, q, slope, bend = _focus(class_surprise(row, 0, rows, normalisers), gamma)
    own = exp(rows.scores[output, row] - normalisers[row])
    error = -q if rows.targets[0, row] == F(output) else own
    hessian = bend * error * (error / q) + slope * abs(error)
    return slope * error, larger(hessian, SMALLEST_HESSIAN)


def _softmax_value(row: int, lane: int, rows: Rows, normalisers: Array, gamma: Scalar) -> Scalar:
    return _damped(class_surprise(row, lane, rows, normalisers), gamma)


@dataclass(frozen=True, kw_only=True)
class Focal(Loss):
    metric = "focal_loss"
    gamma: float

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(binary_focal), (F(self.gamma),))

    def values(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(_binary_value), (F(self.gamma),))

    def closed_form_start(self, examples: Examples) -> Any:
        return None


@dataclass(frozen=True, kw_only=True)
class BinaryFocal(Focal, BinaryLogLoss):
    pass


@dataclass(frozen=True, kw_only=True)
class MultiLabelFocal(Focal, MultiLabelLogLoss):
    pass


@dataclass(frozen=True, kw_only=True)
class SoftmaxFocal(Focal, SoftmaxLogLoss):
    def derivatives(self, examples: Examples) -> PerRow:
        normalisers, update = softmax_normalisers(examples)
        return PerRow(softmax_focal, (normalisers, F(self.gamma)), update)

    def values(self, examples: Examples) -> PerRow:
        return self.derivatives(examples)._replace(item=_softmax_value)


def _gamma(params: Mapping[str, Any]) -> float:
    return number(params, "focal_gamma", "a number of at least 0", lambda value: 0 <= value < math.inf)


@objective("classification", "focal", "focal_gamma")
def build(params: Mapping[str, Any], classes: int) -> Loss:
    gamma = _gamma(params)
    return SoftmaxFocal(outputs=classes, gamma=gamma) if classes > 2 else BinaryFocal(gamma=gamma)


@objective("multilabel", "focal", "focal_gamma")
def build_multilabel(params: Mapping[str, Any], labels: int) -> Loss:
    return MultiLabelFocal(outputs=labels, gamma=_gamma(params))
