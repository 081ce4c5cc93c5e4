"""Measures how much of some rows' residuals each grouping of them explains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuboost.data import Block, Dataset
from gpuboost.data.edges import sample_rows
from gpuboost.encoding.cells import NO_SIDE, Side, level_of
from gpuboost.encoding.residuals import MASS, RESIDUAL
from gpuboost.encoding.sums import MOST_GAIN, ONE, PRIORS, add_row, held_out_gain, shrunk, sums_at
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.maths import U, clip
from gpuboost_kernels.portable.team import Team, barrier, fetch_add, share
from gpuboost_kernels.steps import Array, Scalar

GOLDEN = U(0x9E3779B97F4A7C15)

Columns = tuple[int, ...]


class Rows(NamedTuple):
    levels: Array  # int32 (columns + 1, rows): level codes, and then zeros, for a single column's second side
    buckets: Array
    values: Array  # (lanes, 2, rows): what is still unexplained of the residuals, and the masses


class Grouping(NamedTuple):
    """As a kernel sees it. A row of `described` is the same, with the sides' places in `Rows.levels`."""

    first: Array  # level codes
    second: Array
    stride: Scalar
    cells: Scalar
    is_hashed: Scalar  # there are more keys than cells


class Sample:
    """Every peer holds all of it, which costs less than exchanging the sums of each grouping."""

    def __init__(
        self, backend: Backend, dataset: Dataset, columns: list[int], values: Array, buckets: Array, most: int
    ) -> None:
        shard, picked = dataset.shard, sample_rows(dataset.shard.total, most)
        own, block = backend.to_device(np.r_[shard.own(picked)]), Block(dataset.rows, dataset.level_codes)
        sides = np.array([*(Side.of(dataset.schema, column) for column in columns), NO_SIDE])
        levels = backend.xp.empty((len(sides), len(own)), np.int32)
        args = block, own, backend.to_device(sides), levels
        backend.run(backend.map(_copy_level, (len(own), len(sides)), *args))
        parts = levels, buckets.take(own), values.take(own, axis=2)
        self._rows = Rows._make(backend.to_device(shard.joined(part, picked, axis=-1)) for part in parts)
        self.count, self._backend = len(self._rows.buckets), backend
        self._places = {column: place for place, column in enumerate(columns)}
        self._sizes = sides[:, -1]

    def gains(self, groupings: Sequence[Columns]) -> dict[Columns, float]:
        """The fall in held-out squared error that each would bring, as a share of the original variance."""
        return dict(zip(groupings, self._measure(groupings, takes_out=False), strict=True))

    def take_out(self, groupings: Sequence[Columns]) -> None:
        """Leaves only what they do not explain, one after another."""
        self._measure(groupings, takes_out=True)

    def _measure(self, groupings: Sequence[Columns], takes_out: bool) -> list[float]:
        backend, lanes = self._backend, len(self._rows.values)
        places = np.array([[*map(self._places.get, columns), -1][:2] for columns in groupings])
        keys = self._sizes[places].prod(axis=1)
        cells = np.minimum(keys, 2 * self.count)
        described = np.column_stack([places, self._sizes[places[:, 1]], cells, keys > cells])
        entries = 4 * int(cells.max())
        side_by_side = backend.wave_limits(8 * entries * lanes, 1, 1)[1]  # as for trees with such histograms
        at_once = 1 if takes_out else min(len(groupings), side_by_side)
        tables = backend.xp.empty((at_once * lanes, entries), np.int64)
        gains = backend.xp.zeros((lanes, len(groupings), len(PRIORS)), np.int64)
        args = self._rows, backend.to_device(described), takes_out, tables, gains
        backend.run(backend.team(_measure_in_turn, len(tables), *args))
        by_lane = backend.to_host(gains).max(axis=2) / float(ONE)
        return [math.fsum(own) / (lanes * self.count) for own in by_lane.T.tolist()]


def _copy_level(index: int, place: int, block: Block, rows: Array, sides: Array, levels: Array) -> None:
    levels[place, index] = level_of(block, Side(sides[place, 0], sides[place, 1], 0), rows[index])


def _measure_in_turn(
    team: Team, rows: Rows, described: Array, takes_out: bool, tables: Array, gains: Array
) -> None:
    """A team has one lane of the residuals, and a table of sums by cell and half that stays in the cache."""
    lanes, table = len(rows.values), tables[team.number]
    values = rows.values[team.number % lanes]
    for number in range(team.number // lanes, len(described), len(tables) // lanes):
        own, by_prior = described[number], gains[team.number % lanes, number]
        grouping = Grouping(rows.levels[own[0]], rows.levels[own[1]], own[2], own[3], own[4])
        for index in share(team, 0, 4 * grouping.cells):
            table[U(index)] = 0
        barrier()
        for row in share(team, 0, len(rows.buckets)):
            add_row(table, 2 * _cell_of(grouping, row) + (rows.buckets[row] & 1), values, row)
        barrier()
        for cell in share(team, 0, grouping.cells):
            _add_gains(by_prior, table, cell)
        barrier()
        if takes_out:
            _take_out(team, values, grouping, table, by_prior)
        barrier()


def _cell_of(grouping: Grouping, row: int) -> Scalar:
    """Keys that collide only make a pair look a little worse than it is."""
    key = grouping.first[row] * grouping.stride + grouping.second[row]
    if grouping.is_hashed:
        return np.int64((((U(key) * GOLDEN) >> U(32)) * U(grouping.cells)) >> U(32))
    return key


def _add_gains(by_prior: Array, table: Array, cell: int) -> None:
    """Most cells of a large table have an empty half, and so gain nothing."""
    if min(table[U(4 * cell + MASS)], table[U(4 * cell + 2 + MASS)]):
        even, odd = sums_at(table, 2 * cell), sums_at(table, 2 * cell + 1)
        for at in range(len(PRIORS)):
            gain = held_out_gain(even, odd, PRIORS[at])
            fetch_add(by_prior, at, np.int64(clip(gain, -MOST_GAIN, MOST_GAIN)))


def _take_out(team: Team, values: Array, grouping: Grouping, table: Array, by_prior: Array) -> None:
    best = 0
    for at in range(len(PRIORS)):
        best = at if by_prior[at] >= by_prior[best] else best
    for row in share(team, 0, values.shape[1]):
        cell = _cell_of(grouping, row)
        even, odd = sums_at(table, 2 * cell), sums_at(table, 2 * cell + 1)
        step = shrunk((even[RESIDUAL] + odd[RESIDUAL], even[MASS] + odd[MASS]), PRIORS[best])
        values[RESIDUAL, row] -= step * values[MASS, row]
