"""Kernels that make sparse bins, and rearrange them."""

from typing import NamedTuple

from gpuboost_kernels.portable.layout import MISSING
from gpuboost_kernels.portable.maths import U32, U
from gpuboost_kernels.portable.sparse import Entries, filter_probe
from gpuboost_kernels.portable.team import fetch_add, owner
from gpuboost_kernels.steps import Array


class Edges(NamedTuple):
    """The edges of all features, end to end."""

    values: Array  # float64, with one to spare
    starts: Array  # int64 (features + 1,)
    depth: int  # of a binary search among the most edges that a feature has


def bin_row(row: int, values: Array, edges: Edges, entries: Entries) -> None:
    """Turns the row's `entries.cells` from features into cells, and fills its filter, which starts at 0.

    Its searches take each step together, so that their cache misses overlap. Meanwhile a cell holds
    the feature, above a byte that counts the edges known to be below the value.
    """
    cells = entries.cells[entries.starts[row] : entries.starts[row + 1]]
    own = values[entries.starts[row] :]
    for at in range(len(cells)):
        word, bits = filter_probe(entries, cells[at])
        entries.filters[word, U32(row)] |= bits
        cells[at] <<= 8
    for depth in range(edges.depth):
        step = 1 << (edges.depth - 1 - depth)
        for at in range(len(cells)):
            feature = U(cells[at] >> 8)
            probe, end = edges.starts[feature] + (cells[at] & 255) + step - 1, edges.starts[feature + U(1)]
            cells[at] += step * ((probe < end) & (edges.values[U(min(probe, end))] < own[at]))
    for at in range(len(cells)):
        code = 1 + (cells[at] & 255) if own[at] == own[at] else MISSING
        cells[at] = entries.offsets[U(cells[at] >> 8)] + code


def copy_row(row: int, picked: Array, source: Entries, target: Entries) -> None:
    shift = source.starts[picked[row]] - target.starts[row]
    for at in range(target.starts[row], target.starts[row + 1]):
        target.cells[at] = source.cells[at + shift]


def spread_row(row: int, entries: Entries, rows: Array) -> None:
    """Writes the row's stored codes into dense ones."""
    for at in range(entries.starts[row], entries.starts[row + 1]):
        feature = owner(entries.offsets, len(entries.offsets), entries.cells[at])
        rows[row, feature] = entries.cells[at] - entries.offsets[feature]


def count_cells(item: int, counts: Array, entries: Entries, stride: int) -> None:
    for at in range(entries.starts[item * stride], entries.starts[item * stride + 1]):
        fetch_add(counts, entries.cells[at], 1)


def fill_columns(row: int, entries: Entries, targets: Array) -> None:
    """A cell's target is its feature's place in `entries.columns`, above its code; or is negative."""
    for at in range(entries.starts[row], entries.starts[row + 1]):
        target = targets[entries.cells[U(at)]]
        if target >= 0:
            entries.columns[U32(target >> 8), U32(row)] = target & 255
