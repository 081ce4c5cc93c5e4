"""Bins that store only some cells of each row. Any other cell has the code of 0 in its feature."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.binning import count_up_to
from gpuboost_kernels.portable.layout import Growth
from gpuboost_kernels.portable.maths import U32, U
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


def filter_probe(entries: Entries, feature: Scalar) -> tuple[Scalar, Scalar]:
    """The word of a row's filter that a feature uses, and its three bits there."""
    hashed = U32(U32(feature) * U32(0x9E3779B1))
    bits = (1 << (hashed & 31)) | (1 << ((hashed >> 5) & 31)) | (1 << ((hashed >> 10) & 31))
    return U32((U(hashed) * U(U32(len(entries.filters)))) >> U(32)), U32(bits)


def sparse_code(entries: Entries, row: Scalar, feature: Scalar) -> Scalar:
    if len(entries.places) and entries.places[feature] >= 0:
        return entries.columns[U32(entries.places[feature]), row]
    word, bits = filter_probe(entries, feature)
    if entries.filters[word, row] & bits == bits:
        first, end = entries.offsets[feature], entries.starts[row + 1]
        at = count_up_to(entries.cells, entries.starts[row], end, first, False)
        if at < end and entries.cells[at] < entries.offsets[feature + 1]:
            return np.uint8(entries.cells[at] - first)
    return entries.zero_codes[feature]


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
                rest = sums[U(offsets[len(offsets) - 1] * planes + plane)]
                for cell in range(first, last):
                    rest -= sums[U(cell * planes + plane)]
                sums[U((first + entries.zero_codes[U(feature)]) * planes + plane)] += rest

    return complete_zero_bins
