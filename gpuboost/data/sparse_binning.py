"""Turns a sparse table into codes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.data.sparse_codes import dense_rows
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable import sparse_filling
from gpuboost_kernels.portable.binning import count_up_to
from gpuboost_kernels.portable.layout import MISSING, cell_offsets, row_bytes
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.sparse import ENTRIES_PER_FILTER_WORD, Entries, SparseRows
from gpuboost_kernels.portable.sparse_filling import Edges
from gpuboost_kernels.steps import Array

DENSE_SHARE = 0.1  # a table that stores this share of its cells gets dense bins
ENTRY_BYTES = 32  # while it is binned: a copy of it, its cell, and its part of a filter


class SparseCoding(NamedTuple):
    """A schema's edges as `bin_row` searches them, and the fields of `Entries` that follow from them."""

    edges: Edges
    offsets: np.ndarray
    zero_codes: np.ndarray

    @classmethod
    def of(cls, edges: Sequence[np.ndarray], widths: np.ndarray) -> "SparseCoding":
        joined, starts = np.concatenate([*edges, [np.inf]]), np.cumsum([0, *map(len, edges)])
        negatives = np.diff(np.append(0, np.cumsum(joined < 0))[starts])
        offsets, zero_codes = cell_offsets(widths).astype(np.uint32), (1 + negatives).astype(np.uint8)
        return cls(Edges(joined, starts, max(map(len, edges)).bit_length()), offsets, zero_codes)


class Stored(NamedTuple):
    """Compressed rows. The first of them begins at `starts[0]`, and so do `columns` and `values`."""

    starts: Array
    columns: Array
    values: Array
    places: Array  # of each column among the features, or -1
    zero_words: Array  # the codes of a row of zeros, as uint64


def bin_sparse(matrix: Any, coding: SparseCoding, backend: Backend) -> Array:
    """The codes of a CSR matrix, as `Bins.rows`."""
    (rows, features), per_row = matrix.shape, matrix.nnz // matrix.shape[0] + 1
    entries = Entries(
        backend.to_device(matrix.indptr.astype(np.int64)),
        backend.to_device(matrix.indices.astype(np.uint32)),
        backend.xp.zeros((-(-per_row // ENTRIES_PER_FILTER_WORD), rows), np.uint32),
        backend.to_device(coding.offsets),
        backend.to_device(coding.zero_codes),
        backend.xp.empty((0, rows), np.uint8),
        backend.xp.empty(0, np.int32),
    )
    values, edges = backend.to_device(matrix.data), _edges_on(backend, coding.edges)
    backend.run(backend.map(sparse_filling.bin_row, rows, values, edges, entries, cost=4 * per_row))
    codes = SparseRows(entries)
    return dense_rows(codes, backend) if matrix.nnz >= DENSE_SHARE * rows * features else codes


def bin_picked(
    compressed: Sequence[np.ndarray], places: np.ndarray, coding: SparseCoding, backend: Backend
) -> Array:
    """Dense `Bins.rows` for some columns of CSR arrays (see `PickedSparse`). `coding` is of those alone."""
    rows, zeros = len(compressed[0]) - 1, np.zeros(row_bytes(len(coding.zero_codes)), np.uint8)
    zeros[: len(coding.zero_codes)] = coding.zero_codes
    codes = backend.xp.empty((rows, len(zeros)), np.uint8)
    stored = Stored(*map(backend.to_device, (*compressed, places, zeros.view(np.uint64))))
    args = stored, _edges_on(backend, coding.edges), codes.view(np.uint64), codes
    backend.run(backend.map(_bin_picked_row, rows, *args, cost=1 + len(stored.values) // rows))
    return codes


def _bin_picked_row(row: int, stored: Stored, edges: Edges, words: Array, codes: Array) -> None:
    for word in range(len(stored.zero_words)):
        words[U(row), word] = stored.zero_words[word]
    for at in range(stored.starts[row] - stored.starts[0], stored.starts[row + 1] - stored.starts[0]):
        feature = stored.places[U(stored.columns[U(at)])]
        if feature >= 0:
            value, first, end = (stored.values[U(at)], edges.starts[U(feature)], edges.starts[U(feature + 1)])
            code = 1 + count_up_to(edges.values, first, end, value, False) - first
            codes[U(row), U(feature)] = code if value == value else MISSING


def _edges_on(backend: Backend, edges: Edges) -> Edges:
    return Edges(backend.to_device(edges.values), backend.to_device(edges.starts), edges.depth)
