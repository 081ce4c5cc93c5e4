"""Float32 functions made of correctly rounded operations, so that every device gets the same bits."""

import math

import numpy as np

from gpuboost_kernels.steps import Scalar

F = np.float32  # Numba widens to float64 at the first bare literal
U, U32 = np.uint64, np.uint32  # Numba does not test an unsigned index for wrapping around
LN2_HIGH, LN2_LOW = F(0.693359375), F(-2.12194440e-4)  # their sum is ln 2; k * LN2_HIGH is exact
SQRT_HALF_BITS = 0x3F3504F3


def larger(a: Scalar, b: Scalar) -> Scalar:
    """`b` if `a` is NaN. The built-in `max` and `min` treat NaN differently on the two devices."""
    return a if a > b else b


def smaller(a: Scalar, b: Scalar) -> Scalar:
    return a if a < b else b


def clip(value: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return smaller(larger(value, low), high)


def nearest(value: Scalar) -> Scalar:
    """The int64 nearest to a float32, and the even one in a tie. Each device has its own, faster one."""
    return round(value)


def sort_key(value: Scalar) -> Scalar:
    """An integer from 0 to 2**32 - 1 that sorts as the float32 does."""
    bits = np.int64(F(value).view(np.int32))
    return ~bits if bits < 0 else bits + (1 << 31)


def from_sort_key(key: Scalar) -> Scalar:
    return np.int32(key - (1 << 31) if key >> 31 else ~key).view(np.float32)


def power_of_two(exponent: Scalar) -> Scalar:
    """For exponents from -126 to 127."""
    return np.int32((exponent + 127) << 23).view(np.float32)


def exp(value: Scalar) -> Scalar:
    """Within 3e-7 relative. The argument is clipped to [-80, 80], so the result is finite and positive."""
    x = clip(F(value), F(-80), F(80))
    # Nearest to x / ln 2, by truncating a positive number. As an int64 it would not convert back in vectors.
    k = np.int32(np.int32(x * F(1.442695041) + F(128.5)) - 128)
    r = x - F(k) * LN2_HIGH - F(k) * LN2_LOW
    tail = F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))
    return (F(1) + r * (F(1) + r * (F(0.5) + r * (F(1 / 6) + r * tail)))) * power_of_two(k)


def log(value: Scalar) -> Scalar:
    """Within 3e-7 relative. The argument is clipped to the positive normal float32 numbers."""
    bits = F(clip(F(value), F(1.1754944e-38), F(3.4028235e38))).view(np.int32)
    k = np.int32((bits - SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (k << 23)).view(np.float32)  # from sqrt(1/2) to sqrt(2)
    return F(k) * LN2_HIGH + (F(k) * LN2_LOW + _log_ratio((mantissa - F(1)) / (mantissa + F(1))))


def log1p(value: Scalar) -> Scalar:
    """log(1 + value), accurate near 0."""
    x = F(value)
    return _log_ratio(x / (F(2) + x)) if abs(x) < F(0.25) else log(F(1) + x)


def _log_ratio(s: Scalar) -> Scalar:
    """log((1 + s) / (1 - s)) for |s| < 0.18."""
    q = s * s
    return F(2) * s + s * q * (F(2 / 3) + q * (F(2 / 5) + q * (F(2 / 7) + q * F(2 / 9))))


def sqrt(value: Scalar) -> Scalar:
    return F(math.sqrt(F(value)))


def sigmoid(value: Scalar) -> Scalar:
    return F(1) / (F(1) + exp(-value))


def softplus(value: Scalar) -> Scalar:
    """log(1 + exp(value))."""
    return larger(F(value), F(0)) + log1p(exp(-abs(value)))
