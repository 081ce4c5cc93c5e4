"""Bins that store only some cells of each row. Any other cell has the code of 0 in its feature."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.binning import count_up_to
from gpuboost_kernels.portable.layout import MISSING, Forest, Growth
from gpuboost_kernels.portable.routing import feature_of, goes_left
from gpuboost_kernels.steps import Array, Function, Scalar

U32, U64 = np.uint32, np.uint64
ENTRIES_PER_FILTER_WORD = 2  # then about one search in a hundred is in vain
TOTAL_CELLS = 2  # end a histogram of sparse bins: the node's totals, and padding


class Entries(NamedTuple):
    """Compressed rows. An entry is the histogram cell that it adds to: its feature's offset plus its code.

    Most look-ups are for a cell that is not stored. A Bloom filter for each row answers them from
    one word, without a search.
    """

    starts: Array  # int64 (rows + 1,)
    cells: Array  # uint32 (entries,), increasing within a row
    filters: Array  # uint32 (words, rows)
    offsets: Array  # uint32 (features + 1,): see `layout.cell_offsets`
    zero_codes: Array  # uint8 (features,)


@dataclass(frozen=True)
class SparseRows:
    """Stands in for both arrays of `Bins`. Kernels take its `entries`."""

    entries: Entries

    def __len__(self) -> int:
        return len(self.entries.starts) - 1

    def __getitem__(self, rows: slice) -> "SparseRows":
        """A run of rows."""
        first, last, _ = rows.indices(len(self))
        if last - first == len(self):
            return self
        starts, filters = self.entries.starts[first : last + 1], self.entries.filters[:, first:last].copy()
        return SparseRows(self.entries._replace(starts=starts, filters=filters))


class Edges(NamedTuple):
    """The edges of all features, end to end."""

    values: Array  # float64
    starts: Array  # int64 (features + 1,)


def _filter_probe(entries: Entries, feature: Scalar) -> tuple[Scalar, Scalar]:
    """The word of a row's filter that a feature uses, and its three bits there."""
    hashed = U32(U32(feature) * U32(0x9E3779B1))
    bits = (1 << (hashed & 31)) | (1 << ((hashed >> 5) & 31)) | (1 << ((hashed >> 10) & 31))
    return U32((U64(hashed) * U64(U32(len(entries.filters)))) >> U64(32)), U32(bits)


def sparse_code(entries: Entries, row: Scalar, feature: Scalar) -> Scalar:
    word, bits = _filter_probe(entries, feature)
    if entries.filters[word, row] & bits == bits:
        first, end = entries.offsets[feature], entries.starts[row + 1]
        at = count_up_to(entries.cells, entries.starts[row], end, first, False)
        if at < end and entries.cells[at] < entries.offsets[feature + 1]:
            return np.uint8(entries.cells[at] - first)
    return entries.zero_codes[feature]


def column_code(columns: Array, row: Scalar, feature: Scalar) -> Scalar:
    return columns[feature, row]


def code_reader(columns: Array) -> tuple[Function, Array]:
    """`code(table, row, feature)` for any `Bins.columns`, and the table to give it."""
    return (sparse_code, columns.entries) if isinstance(columns, SparseRows) else (column_code, columns)


def bin_row(row: int, values: Array, edges: Edges, entries: Entries) -> None:
    """Turns the row's `entries.cells` from features into cells, and fills its filter, which starts at 0."""
    for at in range(entries.starts[row], entries.starts[row + 1]):
        feature, value = entries.cells[at], np.float64(values[at])
        first, last = edges.starts[feature], edges.starts[feature + 1]
        code = 1 + count_up_to(edges.values, first, last, value, False) - first
        entries.cells[at] = entries.offsets[feature] + (code if value == value else MISSING)
        word, bits = _filter_probe(entries, feature)
        entries.filters[word, row] |= bits


def copy_row(row: int, picked: Array, source: Entries, target: Entries) -> None:
    shift = source.starts[picked[row]] - target.starts[row]
    for at in range(target.starts[row], target.starts[row + 1]):
        target.cells[at] = source.cells[at + shift]


def spread_row(row: int, entries: Entries, rows: Array) -> None:
    """Writes the row's stored codes into dense ones."""
    for at in range(entries.starts[row], entries.starts[row + 1]):
        feature = count_up_to(entries.offsets, 0, len(entries.offsets), entries.cells[at], True) - 1
        rows[row, feature] = entries.cells[at] - entries.offsets[feature]


def add_trees_to_row(row: int, entries: Entries, forest: Forest, starts: Array, scores: Array) -> None:
    width, output = forest.values.shape[1], 0
    for start in starts:
        node = U64(start)
        while U64(start + forest.links[node, 1]) != node:
            rule, left = forest.links[node, 0], U64(start + forest.links[node, 1])
            code = sparse_code(entries, U32(row), U32(feature_of(rule)))
            node = left if goes_left(rule, forest.members[node], code) else left + U64(1)
        for column in range(width):
            scores[U64(output + column), row] += forest.values[node, column]
        output = output + width if output + width < len(scores) else 0


@cache
def zero_bin_completer(planes: int, run: int) -> Function:
    """An item takes `run` features of each histogram that was built from stored cells alone."""

    def complete_zero_bins(item: int, at: int, growth: Growth, entries: Entries) -> None:
        offsets, tree = entries.offsets, growth.trees[at]
        for index in range(tree.fresh, tree.size):
            node = growth.nodes[at, index]
            if not node.built:
                continue
            sums = growth.histograms[at, node.slot]
            for feature in range(item * run, min(item * run + run, len(offsets) - 1)):
                first, last = np.int64(offsets[U64(feature)]), np.int64(offsets[U64(feature + 1)])
                for plane in range(planes):
                    rest = sums[U64(offsets[-1] * planes + plane)]
                    for cell in range(first, last):
                        rest -= sums[U64(cell * planes + plane)]
                    sums[U64((first + entries.zero_codes[U64(feature)]) * planes + plane)] += rest

    return complete_zero_bins
