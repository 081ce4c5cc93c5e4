"""Gradients and Hessians become integers before they are summed, so that order cannot matter."""

import numpy as np

from gpuboost_kernels.portable.maths import U, nearest, power_of_two
from gpuboost_kernels.steps import Array, Record, Scalar

EXPONENTS = 256
TYPICAL_BITS = 24  # given to the 99th percentile of the non-zero magnitudes
TOTAL_BITS = 62
NOT_FINITE = EXPONENTS - 1
RUN = 16


def exponent_of(value: Scalar) -> Scalar:
    """The biased exponent e: the magnitude is below 2**(e - 126). It is 0 for zero."""
    return (np.float32(value).view(np.int32) >> 23) & 255


def _range_in_use(counts: Array) -> tuple[Scalar, Scalar]:
    """Covers the exponents of the finite values other than 0. A GPU loads a run of counts at once."""
    first, last = NOT_FINITE - 1, 0
    for start in range(0, EXPONENTS, RUN):
        seen = 0
        for step in range(RUN):
            seen |= counts[U(start + step)] * (start + step > 0)
        if seen:
            first, last = min(first, max(start, 1)), min(start + RUN, NOT_FINITE)
    return first, last


def scale_for(counts: Array) -> Scalar:
    """The power of two to multiply values by, given how many have each exponent.

    Scaling by the peak instead would let one huge value round all the others to zero.
    """
    first, last = _range_in_use(counts)
    rows, bound, magnitude = 0, 0.0, np.float64(power_of_two(first - 127)) * 2.0
    for exponent in range(first, last):
        rows += counts[exponent]
        bound += counts[exponent] * magnitude
        magnitude *= 2.0
    if rows == 0:
        return np.float32(1)
    typical, above = first - 1, rows
    for exponent in range(first, last):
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
