"""Other arrangements of sparse codes: dense, with whole columns, or of some rows."""

import numpy as np

from gpuboost.data.binning import empty_bins
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable import sparse_filling
from gpuboost_kernels.portable.sparse import SparseRows
from gpuboost_kernels.steps import Array

COLUMN_SHARE = 0.01  # a feature that this share of the rows store gets a whole column
COLUMN_BYTES_PER_ENTRY = 4  # limits those columns
COUNTED_ROWS = 1 << 14  # features are counted in at most this many rows


def dense_rows(codes: Array, backend: Backend) -> Array:
    """Any `Bins.rows`, with a byte for each cell."""
    if not isinstance(codes, SparseRows):
        return codes
    entries, features = codes.entries, len(codes.entries.zero_codes)
    rows = empty_bins(len(codes), features, backend, by_column=False).rows
    rows[:, :features] = entries.zero_codes
    backend.run(backend.map(sparse_filling.spread_row, len(rows), entries, rows, cost=len(entries.filters)))
    return rows


def stored_counts(codes: SparseRows, backend: Backend, stride: int = 1) -> np.ndarray:
    """How many rows store each feature, as estimated from one row in `stride`."""
    offsets = backend.to_host(codes.entries.offsets).astype(np.int64)
    by_cell = backend.xp.zeros(int(offsets[-1]), np.int64)
    backend.run(
        backend.scatter(sparse_filling.count_cells, len(codes) // stride, by_cell, codes.entries, stride)
    )
    return stride * np.add.reduceat(backend.to_host(by_cell), offsets[:-1])


def with_columns(codes: SparseRows, backend: Backend) -> SparseRows:
    """Adds whole columns for the commonest features, where a look-up would often need a search."""
    xp, entries, rows = backend.xp, codes.entries, len(codes)
    offsets, size = backend.to_host(entries.offsets).astype(np.int64), len(entries.cells)
    counts = stored_counts(codes, backend, stride=1 + rows // COUNTED_ROWS)
    commonest = np.argsort(-counts)[: COLUMN_BYTES_PER_ENTRY * size // rows]
    chosen, places = commonest[counts[commonest] >= COLUMN_SHARE * rows], np.full(len(counts), -1, np.int32)
    if not len(chosen):
        return codes
    places[chosen] = np.arange(len(chosen))
    targets = np.repeat(256 * places - offsets[:-1], np.diff(offsets)) + np.arange(offsets[-1])
    columns = xp.empty((len(chosen), rows), np.uint8)
    columns[...] = entries.zero_codes[chosen][:, None]
    entries = entries._replace(columns=columns, places=backend.to_device(places))
    targets = backend.to_device(targets.astype(np.int32))
    backend.run(backend.map(sparse_filling.fill_columns, rows, entries, targets, cost=len(entries.filters)))
    return SparseRows(entries)


def take_rows(codes: SparseRows, picked: Array, backend: Backend) -> SparseRows:
    xp, source = backend.xp, codes.entries
    starts = xp.zeros(len(picked) + 1, np.int64)
    starts[1:] = xp.cumsum(xp.diff(source.starts)[picked])
    cells, filters = xp.empty(int(starts[-1]), np.uint32), source.filters.take(picked, axis=1)
    target = source._replace(starts=starts, cells=cells, filters=filters)
    backend.run(backend.map(sparse_filling.copy_row, len(picked), picked, source, target, cost=len(filters)))
    return SparseRows(target)
