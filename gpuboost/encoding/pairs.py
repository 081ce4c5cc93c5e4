"""Greedily chooses the pairs of columns that predict held-out rows beyond what single columns do."""

import math
from itertools import combinations

import numpy as np

from gpuboost.data import Block, Schema
from gpuboost.data.edges import SAMPLE_ROWS, sample_rows
from gpuboost.encoding.cells import Side, key_of, sides_of
from gpuboost.encoding.held_out import HeldOut
from gpuboost.encoding.residuals import Residuals
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost_kernels.portable.hashing import U, mix
from gpuboost_kernels.steps import Array

FEW_LEVELS = 16  # trees tell so many apart on any table
FEW_CODES = 64  # a numeric column with no more may be a side of a pair
MOST_COLUMNS = 128  # are measured singly
MOST_SIDES = 16
MOST_PAIRS = 8
MOST_LANES = 3
ROW_VISITS = 1 << 23  # about the work of a search: a narrow table gets a larger sample
LEAST_GAIN = 0.005  # of the variance
NOISE = 32  # chance alone very seldom explains this many rows' worth of variance

Columns = tuple[int, ...]


def choose_pairs(examples: Examples, loss: Loss, buckets: Array) -> list[Columns]:
    schema = examples.dataset.schema
    eligible = schema.is_categorical | (schema.widths <= FEW_CODES)
    if eligible.sum() < 2:
        return []
    columns = np.lexsort((~eligible, ~schema.is_categorical))[:MOST_COLUMNS].tolist()
    passes = math.comb(min(int(eligible.sum()), MOST_SIDES), 2) + 4 * len(columns)
    sample = _Sample(examples, loss, buckets, max(SAMPLE_ROWS, ROW_VISITS // passes))
    singly = {column: sample.gain((column,)) for column in columns}
    columns.sort(key=lambda column: -singly[column])
    sides = [column for column in columns if eligible[column]][:MOST_SIDES]
    # Small columns go first: they explain with less noise whatever they share with large ones.
    known = sorted({*sides, *columns[:MOST_SIDES]}, key=lambda column: (_keys(schema, (column,)), column))
    for column in known + known[::-1]:  # twice, since correlated columns undo each other's work
        sample.take_out((column,))
    left = {column: max(sample.gain((column,)), 0.0) for column in sides}  # which any pair would take up
    least = max(LEAST_GAIN, NOISE / sample.count)
    hurdles: dict[Columns, float] = {}
    for pair in combinations(sorted(sides), 2):
        # Trees can part numbers and few levels in any way, so they find such a pair by themselves if
        # the effects of its columns alone lead them to it.
        easy = all(len(schema.levels[column] or ()) <= FEW_LEVELS for column in pair)
        led = singly[pair[0]] + singly[pair[1]] if easy else 0.0
        hurdles[pair] = max(least, led) + left[pair[0]] + left[pair[1]]
    return _greedily(sample, hurdles)


def _greedily(sample: "_Sample", hurdles: dict[Columns, float]) -> list[Columns]:
    """A choice leaves less to explain, so a pair that once fails its hurdle is not measured again."""
    chosen: list[Columns] = []
    while len(chosen) < MOST_PAIRS:
        gains = {pair: gain for pair in hurdles if (gain := sample.gain(pair)) > hurdles[pair]}
        if not gains:
            break
        chosen.append(best := max(gains, key=gains.__getitem__))
        sample.take_out(best)
        hurdles = {pair: hurdles[pair] for pair in gains if pair != best}
    return chosen


def _keys(schema: Schema, columns: Columns) -> int:
    first, second = sides_of(schema, columns)
    return first.size * second.size


class _Sample:
    """Some rows, with what is still unexplained of their residuals."""

    def __init__(self, examples: Examples, loss: Loss, buckets: Array, most: int) -> None:
        backend, dataset = examples.backend, examples.dataset
        rows = backend.to_device(np.r_[dataset.shard.own(sample_rows(dataset.shard.total, most))])
        self.count, self._backend, self._schema = min(dataset.shard.total, most), backend, dataset.schema
        self._block, self._rows = Block(dataset.rows, dataset.level_codes), rows
        self._buckets, self._cells = buckets.take(rows), backend.xp.empty(len(rows), np.int32)
        self._lanes = Residuals(examples, loss, most_outputs=MOST_LANES).values.take(rows, axis=2)

    def gain(self, columns: Columns) -> float:
        return math.fsum(each.gain for each in self._held_out(columns)) / len(self._lanes)

    def take_out(self, columns: Columns) -> None:
        for each in self._held_out(columns):
            each.take_out()

    def _held_out(self, columns: Columns) -> list[HeldOut]:
        backend, keys = self._backend, _keys(self._schema, columns)
        size, sides = min(keys, 2 * self.count), sides_of(self._schema, columns)
        args = self._block, self._rows, sides, size, keys > size, self._cells
        backend.run(backend.map(_hash_key, len(self._rows), *args))
        return [
            HeldOut(backend, values, self._buckets, self._cells, size, self.count) for values in self._lanes
        ]


def _hash_key(
    index: int, block: Block, rows: Array, sides: tuple[Side, Side], size: int, hashed: bool, cells: Array
) -> None:
    """Keys that collide only make a pair look a little worse than it is."""
    key = key_of(block, sides, rows[index])
    cells[index] = np.int64(((mix(0, key) >> U(32)) * U(size)) >> U(32)) if hashed else key
