"""Ordered statistics: rows are hashed into buckets, and each row sees only the earlier buckets."""

from typing import NamedTuple

import numpy as np

from gpuboost.encoding.residuals import MASS, RESIDUAL
from gpuboost.encoding.sums import MOST_GAIN, ONE, PRIORS, add_row, held_out_gain, shrunk
from gpuboost.losses.examples import Examples, number_of
from gpuboost.losses.queries import Queries
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.hashing import draw_key, uniform
from gpuboost_kernels.portable.layout import CODES
from gpuboost_kernels.portable.maths import F, U, sqrt
from gpuboost_kernels.steps import Array, Scalar

BUCKETS = 32
TABLE_BYTES = 32 << 20
HOST_CELLS = 1 << 16  # whose gains are worked out at a time
ORDER = 1 << 16  # the purpose of the hash


class Grouped(NamedTuple):
    """One lane of the training rows' residuals, in cells."""

    values: Array
    buckets: Array
    cells: Array  # each row's
    size: int  # how many cells there are


class Slots(NamedTuple):
    """A cell's entries in a table. Bucket b has the slot `(b & mask) - first`, if there is one."""

    first: int
    width: int
    mask: int = BUCKETS - 1


HALVES = Slots(0, 2, mask=1)


class Statistics(NamedTuple):
    by_cell: np.ndarray  # from all its rows
    prior: float  # the one under which each half of the buckets best predicts the other
    gain: float  # the fall in their squared error, in rows' worth of variance


def buckets_of(
    examples: Examples, seed: int, keys: np.ndarray | None = None, groups: np.ndarray | None = None
) -> Array:
    """Each row's bucket. A query's rows share one, since each one's gradient tells of the others' labels.

    So do rows with the same one of the `keys_of_copies`, and above all those with the same `group_keys`.
    """
    backend, shard = examples.backend, examples.dataset.shard
    if examples.dataset.qid is not None:
        grouped = Queries(examples.of_all_peers()[0])
        queries = np.empty(len(grouped.order), np.uint32)
        queries[grouped.order] = grouped.owners
        keys = queries[shard.numbers()]
    if groups is not None:
        keys = np.where(groups < 0, shard.numbers() if keys is None else keys.astype(np.int64), groups)
    numbers = examples.numbers if keys is None else backend.to_device(keys.astype(np.uint32))
    buckets = backend.xp.empty(examples.count, np.uint8)
    backend.run(backend.map(_draw_bucket, examples.count, numbers, seed, buckets))
    return buckets


def cell_statistics(backend: Backend, grouped: Grouped) -> Statistics:
    table = backend.xp.zeros(grouped.size * HALVES.width * 2, np.int64)
    backend.run(backend.scatter(_add_to_slot, len(grouped.cells), table, grouped, HALVES))
    even, odd = backend.to_host(table).reshape(-1, 2, 2).transpose(1, 2, 0)
    gains, priors = np.zeros(len(PRIORS), np.int64), np.array(PRIORS)[:, None]
    shared = np.flatnonzero(np.minimum(even[MASS], odd[MASS]))
    for cells in np.array_split(shared, 1 + len(shared) // HOST_CELLS):
        own = held_out_gain(even[:, cells].astype(F), odd[:, cells].astype(F), priors)
        gains += own.clip(-MOST_GAIN, MOST_GAIN).astype(np.int64).sum(axis=1)
    gain, prior = max(zip((gains / float(ONE)).tolist(), PRIORS, strict=True))
    return Statistics(shrunk((even + odd).astype(F), prior).astype(np.float64), prior, gain)


def write_ordered(
    backend: Backend, grouped: Grouped, prior: float, edges: np.ndarray, rows: Array, feature: int
) -> None:
    """Gives each row the code of the statistic of its cell's earlier buckets.

    The cell x bucket table has as many buckets at a time as fit, beside the sums of all earlier ones.
    """
    xp, size = backend.xp, grouped.size
    step = -(-BUCKETS // -(-BUCKETS // max(1, TABLE_BYTES // (16 * size) - 1)))
    padded = np.full(CODES, np.inf, F)
    padded[: len(edges)] = edges
    coding = F(prior), backend.to_device(padded)
    earlier, codes = xp.zeros((size, 2), np.int64), xp.empty((size, step), np.uint8)
    for first in range(0, BUCKETS, step):
        table, slots = xp.zeros(size * step * 2, np.int64), Slots(first, step)
        backend.run(
            backend.scatter(_add_to_slot, len(rows), table, grouped, slots),
            backend.map(_code_slots, size, table.reshape(size, step, 2), earlier, *coding, codes, cost=step),
            backend.map(_write_code, len(rows), codes.reshape(-1), grouped, slots, rows, feature),
        )


def _draw_bucket(row: int, numbers: Array, seed: int, buckets: Array) -> None:
    """Early buckets are smaller, so that few rows see next to nothing."""
    draw = uniform(draw_key(seed, 0, ORDER), number_of(numbers, row))
    buckets[row] = min(np.int32(F(BUCKETS) * sqrt(draw)), BUCKETS - 1)


def _entry_of(grouped: Grouped, slots: Slots, row: int) -> Scalar:
    """Or -1."""
    slot = (grouped.buckets[row] & slots.mask) - slots.first
    return grouped.cells[row] * slots.width + slot if 0 <= slot < slots.width else -1


def _add_to_slot(row: int, table: Array, grouped: Grouped, slots: Slots) -> None:
    entry = _entry_of(grouped, slots, row)
    if entry >= 0:
        add_row(table, entry, grouped.values, row)


def _code_slots(cell: int, table: Array, earlier: Array, prior: Scalar, edges: Array, codes: Array) -> None:
    """A slot's code is that of the statistic of the buckets before it."""
    residual, mass, below, changed = earlier[cell, RESIDUAL], earlier[cell, MASS], 0, True
    for slot in range(table.shape[1]):
        if changed:
            statistic, below = shrunk((F(residual), F(mass)), prior), 0
            for bit in range(7, -1, -1):
                below += (edges[U(below + (1 << bit) - 1)] < statistic) << bit
        codes[cell, slot], own = 1 + below, table[cell, slot]
        residual, mass, changed = residual + own[RESIDUAL], mass + own[MASS], (own[RESIDUAL] | own[MASS]) != 0
    earlier[cell, RESIDUAL], earlier[cell, MASS] = residual, mass


def _write_code(row: int, codes: Array, grouped: Grouped, slots: Slots, rows: Array, feature: int) -> None:
    entry = _entry_of(grouped, slots, row)
    if entry >= 0:
        rows[row, feature] = codes[U(entry)]
