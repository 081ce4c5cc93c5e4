"""Gradients and Hessians become integers before they are summed, so that order cannot matter."""

import numpy as np

from gpuboost_kernels.portable.maths import nearest, power_of_two
from gpuboost_kernels.steps import Array, Record, Scalar

EXPONENTS = 256
TYPICAL_BITS = 24  # given to the 99th percentile of the non-zero magnitudes
TOTAL_BITS = 62
NOT_FINITE = EXPONENTS - 1


def exponent_of(value: Scalar) -> Scalar:
    """The biased exponent e: the magnitude is below 2**(e - 126). It is 0 for zero."""
    return (np.float32(value).view(np.int32) >> 23) & 255


def scale_for(counts: Array) -> Scalar:
    """The power of two to multiply values by, given how many have each exponent.

    Scaling by the peak instead would let one huge value round all the others to zero.
    """
    rows, bound, magnitude = 0, 0.0, 2.0**-125
    for exponent in range(1, NOT_FINITE):
        rows += counts[exponent]
        bound += counts[exponent] * magnitude
        magnitude *= 2.0
    if rows == 0:
        return np.float32(1)
    typical, above = 0, rows
    for exponent in range(1, NOT_FINITE):
        typical += 100 * above > rows
        above -= counts[exponent]
    bound_bits = (np.float64(bound).view(np.int64) >> 52) - 1022
    return power_of_two(max(-126, min(TYPICAL_BITS + 126 - typical, TOTAL_BITS - bound_bits, 127)))


def plane_scale(tree: Record, plane: Scalar, gradients: int) -> Scalar:
    """Plane 0 holds Hessians, the next ones gradients, and any other is a count or padding."""
    if plane > gradients:
        return np.float32(1)
    return tree.gradient_scale if plane else tree.hessian_scale


def to_fixed(value: Scalar, scale: Scalar, plane: Scalar) -> Scalar:
    return floored(nearest(value * scale), plane)


def floored(fixed: Scalar, plane: Scalar) -> Scalar:
    """A Hessian is at least 1, so a bin is empty exactly when its Hessian is 0."""
    return fixed if plane else max(fixed, 1)
