"""Float32 functions for `@gpuboost.loss`. Unlike a device's own, they give the same bits everywhere."""

from gpuboost_kernels.portable.maths import F, exp, log, log1p, sigmoid, softplus, sqrt
from gpuboost_kernels.steps import Scalar

__all__ = ["exp", "expm1", "log", "log1p", "pow", "sigmoid", "softplus", "sqrt", "tanh"]


def expm1(value: Scalar) -> Scalar:
    """exp(value) - 1, accurate near 0."""
    x = F(value)
    series = x + x * x * (F(0.5) + x * (F(1 / 6) + x * (F(1 / 24) + x * (F(1 / 120) + x * F(1 / 720)))))
    return series if abs(x) < F(0.25) else exp(x) - F(1)


def tanh(value: Scalar) -> Scalar:
    rise = expm1(F(2) * F(value))
    return rise / (rise + F(2))


def pow(base: Scalar, exponent: Scalar) -> Scalar:
    """For a base of at least 0."""
    return F(0) if base == 0 and exponent > 0 else exp(F(exponent) * log(base))
