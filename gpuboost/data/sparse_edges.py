"""The edges that a sparse table would get if it were dense, at a cost that follows its stored values."""

from typing import Any

import numpy as np

from gpuboost.data import edges
from gpuboost.data.columns import Rows
from gpuboost.data.reader import TILE_BYTES, Reader
from gpuboost.data.shards import Shard
from gpuboost.data.tables import Table
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend

NO_EDGES = np.empty(0)


def learn_sparse_edges(
    matrix: Any, rows: Rows, max_bin: int, backend: Backend, workers: Workers
) -> list[np.ndarray]:
    """`matrix` is CSR. Only columns that need quantiles are made dense: their sample, a few at a time."""
    columns = matrix.tocsc()
    sample = columns if isinstance(rows, slice) else matrix[rows].tocsc()
    found, varied = [NO_EDGES] * matrix.shape[1], []
    for feature in np.flatnonzero(np.diff(columns.indptr)).tolist():
        if len(sampled := _distinct(sample, feature)) > max_bin:
            varied.append(feature)
        else:
            values = sampled if sample is columns else _distinct(columns, feature)
            mended = edges.mended_edges(sampled, values, max_bin)
            found[feature] = edges.midpoints(sampled[:-1], sampled[1:]) if mended is None else mended
    for part in spans(0, len(varied), max(1, TILE_BYTES // (sample.shape[0] * sample.dtype.itemsize))):
        block = sample[:, varied[part]].toarray()
        with Reader(Table(None, block.shape[1], range(len(block)), block), {}, backend, workers) as reader:
            quantiles = edges.sample_quantiles(reader, Shard.whole(len(block)), slice(0, len(block)), max_bin)
        for feature, own in zip(varied[part], quantiles.edges, strict=True):
            found[feature] = own
    return found


def _distinct(columns: Any, feature: int) -> np.ndarray:
    """The values of a column of a CSC matrix, in order and without NaN."""
    stored = columns.data[columns.indptr[feature] : columns.indptr[feature + 1]]
    values = np.zeros(min(len(stored) + 1, columns.shape[0]), stored.dtype)
    values[: len(stored)] = stored
    values.sort()
    is_new = values == values
    is_new[1:] &= values[1:] != values[:-1]
    return values[is_new]
