"""Ordered statistics: rows are hashed into buckets, and each row sees only the earlier buckets."""

from typing import NamedTuple

import numpy as np

from gpuboost.encoding.residuals import MASS, RESIDUAL
from gpuboost.losses.examples import Examples, number_of
from gpuboost.losses.queries import Queries
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.hashing import draw_key, uniform
from gpuboost_kernels.portable.maths import F, sqrt
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Scalar

BUCKETS = 32
TABLE_BYTES = 32 << 20
ONE = F(1 << 24)  # in fixed point. Residuals and masses average 1 at most, so their sums cannot overflow
ORDER = 1 << 16  # the purpose of the hash


class Statistics(NamedTuple):
    """Float32 sums of residuals, over sums of masses plus the prior."""

    by_row: Array  # from the earlier buckets of the row's cell
    by_cell: Array  # from all the buckets


def buckets_of(examples: Examples, seed: int) -> Array:
    """Each row's bucket. A query's rows share one, since each one's gradient tells of the others' labels."""
    backend, numbers = examples.backend, examples.numbers
    if examples.dataset.qid is not None:
        grouped = Queries(examples.of_all_peers()[0])
        queries = np.empty(len(grouped.order), np.uint32)
        queries[grouped.order] = grouped.owners
        numbers = backend.to_device(queries[examples.dataset.shard.numbers()])
    buckets = backend.xp.empty(examples.count, np.uint8)
    backend.run(backend.map(_draw_bucket, examples.count, numbers, seed, buckets))
    return buckets


def ordered_statistics(
    backend: Backend, values: Array, buckets: Array, cells: Array, size: int, prior: float
) -> Statistics:
    """`cells` has each row's cell, which is below `size`.

    The cell x bucket table has as many buckets at a time as fit, after a slot for all earlier ones.
    """
    xp, count = backend.xp, len(cells)
    step = -(-BUCKETS // -(-BUCKETS // max(1, TABLE_BYTES // (16 * size) - 1)))
    table, by_row, by_cell = xp.zeros((size, step + 1, 2), np.int64), xp.empty(count, F), xp.empty(size, F)
    for first in range(0, BUCKETS, step):
        backend.run(
            backend.scatter(_add_to_slot, count, table.reshape(-1), values, cells, buckets, first, step),
            backend.map(_accumulate, size, table, cost=step),
            backend.map(_read_row, count, table, cells, buckets, first, F(prior), by_row),
            backend.map(_carry, size, table, F(prior), by_cell, cost=step),
        )
    return Statistics(by_row, by_cell)


def add_row(table: Array, entry: Scalar, values: Array, row: int) -> None:
    """An entry of the flat table is a sum of residuals and a sum of masses."""
    fetch_add(table, 2 * entry + RESIDUAL, np.int64(values[RESIDUAL, row] * ONE))
    fetch_add(table, 2 * entry + MASS, np.int64(values[MASS, row] * ONE))


def shrunk(residual: Scalar, mass: Scalar, prior: Scalar) -> Scalar:
    """From fixed-point sums."""
    return F(residual) / (F(mass) + prior * ONE)


def _draw_bucket(row: int, numbers: Array, seed: int, buckets: Array) -> None:
    """Early buckets are smaller, so that few rows see next to nothing."""
    draw = uniform(draw_key(seed, 0, ORDER), number_of(numbers, row))
    buckets[row] = min(np.int32(F(BUCKETS) * sqrt(draw)), BUCKETS - 1)


def _add_to_slot(
    row: int, table: Array, values: Array, cells: Array, buckets: Array, first: int, step: int
) -> None:
    slot = np.int64(buckets[row]) - first
    if 0 <= slot < step:
        add_row(table, cells[row] * (step + 1) + slot + 1, values, row)


def _accumulate(cell: int, table: Array) -> None:
    for slot in range(1, table.shape[1]):
        for plane in range(2):
            table[cell, slot, plane] += table[cell, slot - 1, plane]


def _read_row(
    row: int, table: Array, cells: Array, buckets: Array, first: int, prior: Scalar, out: Array
) -> None:
    slot = np.int64(buckets[row]) - first
    if 0 <= slot < table.shape[1] - 1:
        out[row] = shrunk(table[cells[row], slot, RESIDUAL], table[cells[row], slot, MASS], prior)


def _carry(cell: int, table: Array, prior: Scalar, out: Array) -> None:
    last = table.shape[1] - 1
    out[cell] = shrunk(table[cell, last, RESIDUAL], table[cell, last, MASS], prior)
    for plane in range(2):
        table[cell, 0, plane] = table[cell, last, plane]
        for slot in range(1, last + 1):
            table[cell, slot, plane] = 0
