"""The edges that a sparse table would get if it were dense, at a cost that follows its stored values."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from gpuboost.data import edges
from gpuboost.data.columns import Rows
from gpuboost.data.reader import TILE_BYTES, Reader
from gpuboost.data.shards import Shard
from gpuboost.data.tables import Table
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend

NO_EDGES = np.empty(0)
GROUP_ENTRIES = 1 << 16


def learn_sparse_edges(
    matrix: Any, rows: Rows, max_bin: int, backend: Backend, workers: Workers
) -> list[np.ndarray]:
    """`matrix` is CSR. Only columns that need quantiles are made dense: their sample, a few at a time."""
    columns = matrix.tocsc()
    sample = columns if isinstance(rows, slice) else matrix[rows].tocsc()
    found, varied = [NO_EDGES] * matrix.shape[1], []
    for features in _groups(columns):
        every = _Distinct.of(columns, features)
        for place, own in every.edges(max_bin):
            found[features[place]] = own
        others = np.flatnonzero(every.counts > max_bin)
        seen = _Distinct.of(sample, features[others])
        varied += features[others[seen.counts > max_bin]].tolist()
        for place, own in seen.edges(max_bin):
            mended = edges.mended_edges(seen.column(place), every.column(others[place]), max_bin)
            found[features[others[place]]] = own if mended is None else mended
    for part in spans(0, len(varied), max(1, TILE_BYTES // (sample.shape[0] * sample.dtype.itemsize))):
        block = sample[:, varied[part]].toarray()
        with Reader(Table(None, block.shape[1], range(len(block)), block), {}, backend, workers) as reader:
            quantiles = edges.sample_quantiles(reader, Shard.whole(len(block)), slice(0, len(block)), max_bin)
        for feature, own in zip(varied[part], quantiles.edges, strict=True):
            found[feature] = own
    return found


def _groups(columns: Any) -> list[np.ndarray]:
    """The columns of a CSC matrix that store anything, in runs of about `GROUP_ENTRIES`."""
    stored = np.flatnonzero(np.diff(columns.indptr))
    return np.split(stored, 1 + np.flatnonzero(np.diff(columns.indptr[stored] // GROUP_ENTRIES)))


class _Distinct(NamedTuple):
    """The values of some columns, end to end. Each column's are in order and without NaN."""

    values: np.ndarray
    starts: np.ndarray  # (columns + 1,)

    @classmethod
    def of(cls, columns: Any, features: np.ndarray) -> Self:
        picked = columns[:, features]
        has_zero = np.diff(picked.indptr) < columns.shape[0]
        values = np.insert(picked.data, picked.indptr[1:][has_zero], 0)
        starts = picked.indptr + np.append(0, has_zero.cumsum())
        for first, last in pairwise(starts.tolist()):
            values[first:last].sort()
        is_new = np.ones(len(values), bool)
        is_new[1:], is_new[starts[:-1]] = values[1:] != values[:-1], True
        kept = np.flatnonzero(is_new & (values == values))
        return cls(values[kept], kept.searchsorted(starts))

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def column(self, place: int) -> np.ndarray:
        return self.values[self.starts[place] : self.starts[place + 1]]

    def edges(self, most: int) -> Iterator[tuple[int, np.ndarray]]:
        """The place of each column that has at most so many values, and an edge between each two of them."""
        chosen = self.counts <= most
        values, ends = self.values[np.repeat(chosen, self.counts)], self.counts[chosen].cumsum().tolist()
        with np.errstate(invalid="ignore"):  # where one column's end meets the next one's start
            between = edges.midpoints(values[:-1], values[1:])
        for place, (first, last) in zip(np.flatnonzero(chosen).tolist(), pairwise([0, *ends]), strict=True):
            yield place, between[first : max(last - 1, first)]
