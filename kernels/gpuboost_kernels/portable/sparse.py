"""Bins that store only some cells of each row. Any other cell has the code of 0 in its feature."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.binning import count_up_to
from gpuboost_kernels.portable.layout import MISSING, Bins, Forest, Growth
from gpuboost_kernels.portable.maths import U32, U
from gpuboost_kernels.portable.routing import child_for, feature_of
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Function, Scalar

ENTRIES_PER_FILTER_WORD = 2  # then about one search in a hundred is in vain
TOTAL_CELLS = 2  # end a histogram of sparse bins: the node's totals, and padding


class Entries(NamedTuple):
    """Compressed rows. An entry is the histogram cell that it adds to: its feature's offset plus its code.

    Most look-ups are for a cell that is not stored. A Bloom filter for each row answers them from
    one word, without a search. For training, the features with the most entries have whole columns too.
    """

    starts: Array  # int64 (rows + 1,)
    cells: Array  # uint32 (entries,), increasing within a row
    filters: Array  # uint32 (words, rows)
    offsets: Array  # uint32 (features + 1,): see `layout.cell_offsets`
    zero_codes: Array  # uint8 (features,)
    columns: Array  # uint8 (some features, rows); it may have none
    places: Array  # int32 (features,): in `columns`, or -1; empty if there are no columns


@dataclass(frozen=True)
class SparseRows:
    """Stands in for either array of `Bins`. Kernels take its `entries`."""

    entries: Entries

    def __len__(self) -> int:
        return len(self.entries.starts) - 1

    def __getitem__(self, rows: slice) -> "SparseRows":
        """A run of rows."""
        first, last, _ = rows.indices(len(self))
        if last - first == len(self):
            return self
        whole = self.entries
        filters, columns = whole.filters[:, first:last].copy(), whole.columns[:, first:last].copy()
        starts = whole.starts[first : last + 1]
        return SparseRows(whole._replace(starts=starts, filters=filters, columns=columns))


class Edges(NamedTuple):
    """The edges of all features, end to end."""

    values: Array  # float64, with one to spare
    starts: Array  # int64 (features + 1,)
    depth: int  # of a binary search among the most edges that a feature has


def _filter_probe(entries: Entries, feature: Scalar) -> tuple[Scalar, Scalar]:
    """The word of a row's filter that a feature uses, and its three bits there."""
    hashed = U32(U32(feature) * U32(0x9E3779B1))
    bits = (1 << (hashed & 31)) | (1 << ((hashed >> 5) & 31)) | (1 << ((hashed >> 10) & 31))
    return U32((U(hashed) * U(U32(len(entries.filters)))) >> U(32)), U32(bits)


def sparse_code(entries: Entries, row: Scalar, feature: Scalar) -> Scalar:
    if len(entries.places) and entries.places[feature] >= 0:
        return entries.columns[U32(entries.places[feature]), row]
    word, bits = _filter_probe(entries, feature)
    if entries.filters[word, row] & bits == bits:
        first, end = entries.offsets[feature], entries.starts[row + 1]
        at = count_up_to(entries.cells, entries.starts[row], end, first, False)
        if at < end and entries.cells[at] < entries.offsets[feature + 1]:
            return np.uint8(entries.cells[at] - first)
    return entries.zero_codes[feature]


def column_code(columns: Array, row: Scalar, feature: Scalar) -> Scalar:
    return columns[feature, row]


def row_code(rows: Array, row: Scalar, feature: Scalar) -> Scalar:
    return rows[U(row), U(feature)]


def code_reader(bins: Bins) -> tuple[Function, Array]:
    """`code(table, row, feature)` for any bins, and the table to give it."""
    if isinstance(bins.columns, SparseRows):
        return sparse_code, bins.columns.entries
    return (column_code, bins.columns) if len(bins.columns) else (row_code, bins.rows)


def bin_row(row: int, values: Array, edges: Edges, entries: Entries) -> None:
    """Turns the row's `entries.cells` from features into cells, and fills its filter, which starts at 0.

    Its searches take each step together, so that their cache misses overlap. Meanwhile a cell holds
    the feature, above a byte that counts the edges known to be below the value.
    """
    cells = entries.cells[entries.starts[row] : entries.starts[row + 1]]
    own = values[entries.starts[row] :]
    for at in range(len(cells)):
        word, bits = _filter_probe(entries, cells[at])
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
        feature = count_up_to(entries.offsets, 0, len(entries.offsets), entries.cells[at], True) - 1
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


@cache
def tree_adder(run: int) -> Function:
    """An item takes `run` rows, 64 at most."""

    def add_trees(item: int, entries: Entries, forest: Forest, starts: Array, scores: Array) -> None:
        first, width, output = item * run, forest.values.shape[1], 0
        count = min(run, scores.shape[1] - first)
        for start in starts:
            common, strays = _follow_zeros(entries, forest, start, first, count) if run > 1 else (0, -1)
            for place in range(count):
                row = U32(first + place)
                leaf = _leaf_of(entries, forest, start, row) if (strays >> place) & 1 else common
                for column in range(width):
                    scores[U(output + column), row] += forest.values[U(start + leaf), column]
            output = output + width if output + width < len(scores) else 0

    return add_trees


def _follow_zeros(
    entries: Entries, forest: Forest, start: Scalar, first: int, count: int
) -> tuple[int, Scalar]:
    """The leaf of a row of zeros, and a bit for each of these rows that may leave the way there."""
    node, strays = 0, np.int64(0)
    while forest.links[U(start + node), 1] != node:
        feature = U32(feature_of(forest.links[U(start + node), 0]))
        word, bits = _filter_probe(entries, feature)
        filters = entries.filters[word, first:]
        for place in range(count):
            strays |= np.int64(filters[place] & bits == bits) << place
        node = child_for(forest, U(start + node), entries.zero_codes[feature])
    return node, strays


def _leaf_of(entries: Entries, forest: Forest, start: Scalar, row: Scalar) -> int:
    node = 0
    while forest.links[U(start + node), 1] != node:
        feature = U32(feature_of(forest.links[U(start + node), 0]))
        node = child_for(forest, U(start + node), sparse_code(entries, row, feature))
    return node


@cache
def zero_bin_completer(planes: int, run: int) -> Function:
    """An item takes `run` features of a histogram that was built from stored cells alone."""

    def complete_zero_bins(item: int, lane: int, nodes: int, growth: Growth, entries: Entries) -> None:
        """There are `nodes` lanes for each tree."""
        offsets, at = entries.offsets, lane // nodes
        index = growth.trees[at].fresh + lane % nodes
        if index >= growth.trees[at].size or not growth.nodes[at, index].built:
            return
        sums = growth.histograms[at, growth.nodes[at, index].slot]
        for feature in range(item * run, min(item * run + run, len(offsets) - 1)):
            first, last = np.int64(offsets[U(feature)]), np.int64(offsets[U(feature + 1)])
            for plane in range(planes):
                rest = sums[U(offsets[-1] * planes + plane)]
                for cell in range(first, last):
                    rest -= sums[U(cell * planes + plane)]
                sums[U((first + entries.zero_codes[U(feature)]) * planes + plane)] += rest

    return complete_zero_bins
