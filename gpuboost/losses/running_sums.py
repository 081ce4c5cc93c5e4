"""Running sums of float64 values in a fixed order, for values too far apart to share an integer scale.

Level 0 holds running sums within blocks of RADIX values, level 1 the same for the blocks' totals, and
so on. The sum of the first n values then takes one entry for each digit of n.
"""

from functools import cache
from typing import Any

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

DIGIT_BITS = 5
RADIX = 1 << DIGIT_BITS


def running_sums(backend: Backend, item: Function, count: int, lanes: int, *args: Any) -> tuple[Array, Steps]:
    """A table for `sum_before`, and the steps that fill it from `item(index, lane, *args)`."""
    sizes = [count >> shift for shift in range(0, count.bit_length(), DIGIT_BITS)]
    table = backend.xp.empty((lanes, sum(sizes)), np.float64)
    steps, first = [backend.map(_writer(item), (count, lanes), table, args)], 0
    for size in sizes:
        steps.append(backend.map(_accumulate, (-(-size // RADIX), lanes), table, first, size, cost=RADIX))
        first += size
    return table, steps


def sum_before(table: Array, lane: int, count: int, end: Scalar) -> Scalar:
    """The sum of the first `end` of the `count` values."""
    total, first = 0.0, 0
    while end:
        if end & (RADIX - 1):
            total += table[lane, first + end - 1]
        first, count, end = first + count, count >> DIGIT_BITS, end >> DIGIT_BITS
    return total


@cache
def _writer(item: Function) -> Function:
    def write(index: int, lane: int, table: Array, args: Any) -> None:
        table[lane, index] = item(index, lane, *args)

    return write


def _accumulate(block: int, lane: int, table: Array, first: int, size: int) -> None:
    total, end = 0.0, (block + 1) * RADIX
    for index in range(first + end - RADIX, first + min(end, size)):
        total += table[lane, index]
        table[lane, index] = total
    if end <= size:
        table[lane, first + size + block] = total
