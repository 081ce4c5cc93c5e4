"""Running sums of float64 values in a fixed order, for values too far apart to share an integer scale.

Blocks are totalled, the totals get running sums in the same way, and each block continues from its own.
"""

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array, Steps

BLOCK = 32


def running_sums(backend: Backend, values: Array) -> tuple[Array, Steps]:
    """For `values` (lanes, count): an array whose [lane, n] sums the first n, and the steps that fill it."""
    xp, (lanes, count), blocks = backend.xp, values.shape, values.shape[1] // BLOCK
    steps: Steps = []
    if blocks:
        totals = xp.empty((lanes, blocks))
        bases, sum_totals = running_sums(backend, totals)
        steps = [backend.map(_total, (blocks, lanes), values, totals, cost=BLOCK), sum_totals]
    else:
        bases = xp.zeros((lanes, 1))
    sums = xp.empty((lanes, count + 1))
    return sums, [steps, backend.map(_continue, (blocks + 1, lanes), values, bases, sums, cost=BLOCK)]


def _total(block: int, lane: int, values: Array, totals: Array) -> None:
    total = 0.0
    for index in range(BLOCK):
        total += values[lane, block * BLOCK + index]
    totals[lane, block] = total


def _continue(block: int, lane: int, values: Array, bases: Array, sums: Array) -> None:
    first, total = block * BLOCK, bases[lane, block]
    sums[lane, first] = total
    for index in range(min(BLOCK - 1, values.shape[1] - first)):
        total += values[lane, first + index]
        sums[lane, first + index + 1] = total
