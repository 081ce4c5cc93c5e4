"""Groups rows into cells: the levels of one column, or the pairs of levels of two."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpuboost.data import Block, Schema
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Scalar

DENSE_KEYS = 1 << 20  # a table with a place for every key is cheaper than sorting, up to this size


class Side(NamedTuple):
    """Where a block has a column's level codes."""

    column: int
    wide: int  # its place in `level_codes`, or -1 if the bins hold them
    size: int  # how many there are, the missing one included

    @classmethod
    def of(cls, schema: Schema, column: int) -> Self:
        levels, wide = schema.levels[column], schema.wide_categoricals
        size = int(schema.widths[column]) if levels is None else len(levels) + 1
        return cls(column, wide.index(column) if column in wide else -1, size)


NO_SIDE = Side(-1, -1, 1)


def sides_of(schema: Schema, columns: tuple[int, ...]) -> tuple[Side, Side]:
    return Side.of(schema, columns[0]), Side.of(schema, columns[1]) if columns[1:] else NO_SIDE


def level_of(block: Block, side: Side, row: Scalar) -> Scalar:
    if side.wide >= 0:
        return np.int64(block.level_codes[side.wide, row])
    return np.int64(block.rows[row, side.column]) if side.column >= 0 else 0


def key_of(block: Block, sides: tuple[Side, Side], row: Scalar) -> Scalar:
    return level_of(block, sides[0], row) * sides[1].size + level_of(block, sides[1], row)


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells that training rows fell in. Cell i has `keys[i]`, and `len(keys)` stands for all others.

    A category's level code is its number in `Schema.numberings`, and a numeric column's is its bin
    code; 0 is missing or unseen. One column's key is its level code, and a pair's is
    `first * stride + second`.
    """

    columns: tuple[int, ...]
    stride: int  # 1 for one column
    keys: np.ndarray  # int64, increasing

    def __len__(self) -> int:
        return len(self.keys)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Cells)
            and (self.columns, self.stride) == (other.columns, other.stride)
            and np.array_equal(self.keys, other.keys)
        )

    @classmethod
    def found_in(
        cls, backend: Backend, schema: Schema, block: Block, columns: tuple[int, ...]
    ) -> tuple[Self, np.ndarray]:
        """The cells of these rows and the peers', and how many rows each has."""
        xp, count, sides = backend.xp, len(block.rows), sides_of(schema, columns)
        if (space := sides[0].size * sides[1].size) <= max(DENSE_KEYS, min(backend.peers.gather(count))):
            table = xp.zeros(space, np.int64)
            backend.run(backend.scatter(_count_key, count, table, block, sides))
            keys = np.flatnonzero(counts := backend.to_host(table))
            return cls(columns, sides[1].size, keys), counts[keys]
        keys = xp.empty(count, np.int64)
        backend.run(backend.map(_write_key, count, block, sides, keys))
        found = backend.peers.gather([*map(backend.to_host, xp.unique(keys, return_counts=True))])
        keys, counts = found[0] if len(found) == 1 else _merged(*np.hstack(found))
        return cls(columns, sides[1].size, keys), counts

    def of_rows(self, backend: Backend, schema: Schema, block: Block) -> Array:
        """Each row's cell, as int32."""
        cells, sides = backend.xp.empty(len(block.rows), np.int32), sides_of(schema, self.columns)
        tables = backend.to_device(self.keys), backend.to_device(self._starts)
        backend.run(backend.map(_find_cell, len(cells), block, sides, *tables, self._shift, cells, cost=4))
        return cells

    @property
    def _shift(self) -> int:
        """Keys that agree above this bit form a run, and there are a few runs for each key at most."""
        return (int(self.keys[-1]) // (4 * len(self))).bit_length()

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(np.bincount(self.keys >> self._shift))]).astype(np.int32)


def _merged(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts).astype(np.int64)


def _count_key(row: int, seen: Array, block: Block, sides: tuple[Side, Side]) -> None:
    fetch_add(seen, U(key_of(block, sides, row)), 1)


def _write_key(row: int, block: Block, sides: tuple[Side, Side], keys: Array) -> None:
    keys[row] = key_of(block, sides, row)


def _find_cell(
    row: int, block: Block, sides: tuple[Side, Side], keys: Array, starts: Array, shift: int, cells: Array
) -> None:
    key = key_of(block, sides, row)
    run = min(key >> shift, len(starts) - 2)
    low, high = np.int64(starts[U(run)]), np.int64(starts[U(run + 1)])
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if keys[U(middle)] <= key else (low, middle)
    cells[row] = low if keys[U(low)] == key else len(keys)
