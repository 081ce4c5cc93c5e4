"""Exact sums of float32 values, which therefore cannot depend on order.

A value is a 24-bit integer times a power of two. Each run of eight exponents has one int64 limb,
so up to 2**32 values fit. The last limb counts infinities and NaNs.
"""

import math

import numpy as np

from gpuboost_kernels.steps import Array, Scalar

LIMBS = 33


def limb_and_digits(value: Scalar) -> tuple[Scalar, Scalar]:
    bits: Scalar = np.float32(value).view(np.int32)
    exponent = (bits >> 23) & 255
    digits = ((bits & 0x7FFFFF) | (0x800000 if exponent else 0)) << (max(exponent, 1) & 7)
    if exponent == 255:
        return LIMBS - 1, 1
    return exponent >> 3, -digits if bits < 0 else digits


def total(limbs: Array) -> float:
    """The sum as a float64, on the host or in a kernel; NaN if any value was not finite."""
    result, unit = 0.0, 2.0**-150
    for limb in range(LIMBS - 1):
        result += float(limbs[limb]) * unit
        unit *= 256.0
    return math.nan if limbs[LIMBS - 1] else result
