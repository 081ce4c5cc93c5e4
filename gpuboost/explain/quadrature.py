"""Gauss-Legendre rules from `+ - * /` alone, because a linear algebra library's last bits vary by machine."""

from functools import cache

import numpy as np


@cache
def gauss_legendre(count: int) -> np.ndarray:
    """(2, count): points in (0, 1) and their weights, exact for polynomials of degree below 2 * count."""
    roots: list[float] = []
    for _ in range(count):
        roots.append(_largest_other_root(count, roots))
    slopes = [_legendre(count, root)[1] for root in roots]
    weights = [1 / ((1 - root * root) * slope * slope) for root, slope in zip(roots, slopes, strict=True)]
    return np.array([[(1 + root) / 2 for root in roots], weights])


def _largest_other_root(degree: int, found: list[float]) -> float:
    """Newton's method, with the `found` roots divided out, falls steadily from above to the next one."""
    x = found[-1] - 0.1 / (degree * degree) if found else 1.0
    while True:
        value, slope = _legendre(degree, x)
        for root in found:
            slope -= value / (x - root)
        if (lower := x - value / slope) >= x:
            return x
        x = lower


def _legendre(degree: int, x: float) -> tuple[float, float]:
    """The polynomial's value and slope."""
    before, value, slope = 0.0, 1.0, 0.0
    for n in range(1, degree + 1):
        before, value, slope = value, ((2 * n - 1) * x * value - (n - 1) * before) / n, n * value + x * slope
    return value, slope
