"""Mean Poisson, gamma and Tweedie deviances. They are NaN if a prediction is not positive."""

import numpy as np

from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Rows
from gpuboost.losses.tweedie import require_support
from gpuboost.math import expm1
from gpuboost.metrics.base import Linked, Measurement, Option, Subject, linked_term, mean_of, metric
from gpuboost.metrics.errors import has_point_predictions, target_of
from gpuboost_kernels.portable.maths import F, exp, log, log1p
from gpuboost_kernels.steps import Scalar


def _box_cox(logarithm: Scalar, power: Scalar) -> Scalar:
    """(x^power - 1) / power from log x, and its limit where the power is 0."""
    return expm1(power * logarithm) / power if power != F(0) else logarithm


def _deviance(row: int, lane: int, rows: Rows, linked: Linked, power: Scalar) -> Scalar:
    """Written in the ratio of target to mean, so that little cancels where they are close."""
    target, mean = target_of(row, lane, rows, linked), linked.values[row, lane]
    ratio, excess = F(target) / F(mean), F(target - mean) / F(mean)
    logarithm = log1p(excess) if excess > F(-0.25) else log(ratio)
    if power < F(1.5):
        half = (ratio * _box_cox(logarithm, F(1) - power) - excess) / (F(2) - power)
    else:
        half = (excess - _box_cox(logarithm, F(2) - power)) / (power - F(1))
    half = half if ratio > F(0) else F(1) / (F(2) - power)
    return F(2) * half * exp((F(2) - power) * log(mean)) if mean > 0.0 else F(np.nan)


def _mean_deviance(subject: Subject, power: float, name: str) -> Measurement:
    require_support(subject.examples, power, name)
    return mean_of(
        subject.examples, linked_term(subject, _deviance, F(power)), len(subject.examples.rows.targets)
    )


def _suits(loss: Loss) -> bool:
    return loss.task == "regression" and has_point_predictions(loss)


@metric("poisson_deviance", _suits)
def poisson_deviance(subject: Subject) -> Measurement:
    return _mean_deviance(subject, 1, "poisson_deviance")


@metric("gamma_deviance", _suits)
def gamma_deviance(subject: Subject) -> Measurement:
    return _mean_deviance(subject, 2, "gamma_deviance")


@metric("tweedie_deviance", _suits, Option("a power from 1 to 2", lambda power: 1 <= power <= 2))
def tweedie_deviance(subject: Subject, power: float | None = None) -> Measurement:
    """At the loss's own power, or else at 1.5."""
    return _mean_deviance(subject, power or getattr(subject.loss, "power", 1.5), "tweedie_deviance")
