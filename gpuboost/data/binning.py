"""Turns a table into codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuboost.data.columns import Rows
from gpuboost.data.edges import mend_edges, sample_quantiles
from gpuboost.data.reader import TRANSPOSE_CELLS, Reader
from gpuboost.data.recoding import recode
from gpuboost.data.room import Room
from gpuboost.data.shards import Shard
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import FEATURE_ALIGNMENT, GROUP, UNSAMPLED_SLOTS, VACANT, Coding
from gpuboost_kernels.portable.layout import CODES, Bins, row_bytes
from gpuboost_kernels.steps import Array

MOST_STRAYS = 1 << 15  # cells with a value that the sample missed


def empty_bins(n_rows: int, n_features: int, backend: Backend, by_column: bool) -> Bins:
    """Unless `by_column`, and there is room for it, the column-major copy is left out."""
    room = Room(backend)
    rows = room.rows(n_rows, row_bytes(n_features))
    return Bins(rows, room.columns(rows, n_features * by_column))


def level_edges(n_levels: int, max_bin: int) -> np.ndarray:
    """Level codes are binned like numbers: each keeps its value, up to `max_bin`."""
    return np.arange(1, min(n_levels, max_bin)) + 0.5


def search_tables(edges: Sequence[np.ndarray], precision: np.dtype) -> np.ndarray:
    """Edges are rounded down, so a value of this precision exceeds the threshold just if it does the edge."""
    padded = np.full((len(edges), CODES), np.inf)
    for row, own in zip(padded, edges, strict=True):
        row[: len(own)] = own
    with np.errstate(over="ignore", under="ignore"):
        rounded = padded.astype(precision)
        np.nextafter(rounded, precision.type(-np.inf), out=rounded, where=rounded > padded)
    return np.concatenate([rounded[:, GROUP - 1 :: GROUP], rounded], axis=1)


def unwatched(thresholds: np.ndarray, xp: Any) -> Coding:
    """A coding that does not look out for values that the sample missed."""
    watch = xp.zeros(len(thresholds), np.int32), xp.empty((0, CODES), thresholds.dtype)
    return Coding(
        xp.asarray(thresholds), *watch, xp.empty((0, UNSAMPLED_SLOTS), np.int64), xp.empty((0, 3), np.int64)
    )


def apply_edges(reader: Reader, thresholds: np.ndarray, bins: Bins, features: slice | None = None) -> None:
    _bin(reader, unwatched(thresholds, reader.backend.xp), bins, features)


def learn_edges(
    reader: Reader, shard: Shard, sample: Rows, fixed: dict[int, np.ndarray], max_bin: int, bins: Bins
) -> list[np.ndarray]:
    """Finds the edges of all but the `fixed` features, and fills the bins.

    The pass that bins the table also looks out for values that the sample missed. Only if there are
    very many is there a second pass, over the features that got new edges.
    """
    backend, quantiles = reader.backend, sample_quantiles(reader, shard, sample, max_bin)
    for feature, edges in fixed.items():
        quantiles.edges[feature], quantiles.in_doubt[feature] = edges, False
    thresholds = search_tables(quantiles.edges, reader.precision)
    if not quantiles.in_doubt.any():
        apply_edges(reader, thresholds, bins)
        return quantiles.edges
    tables = map(backend.to_device, (thresholds, quantiles.in_doubt.astype(np.int32), quantiles.values))
    unsampled = backend.xp.full((len(thresholds), UNSAMPLED_SLOTS), VACANT, np.int64)
    coding = Coding._make([*tables, unsampled, backend.xp.zeros((1 + MOST_STRAYS, 3), np.int64)])
    _bin(reader, coding, bins)
    changed = mend_edges(quantiles, np.hstack(shard.peers.gather(backend.to_host(unsampled))), max_bin)
    if changed and not recode(backend, coding, quantiles, changed, bins):
        first, last = (feature - feature % FEATURE_ALIGNMENT for feature in (changed[0], changed[-1]))
        features = slice(first, min(last + FEATURE_ALIGNMENT, len(thresholds)))
        apply_edges(reader, search_tables(quantiles.edges, reader.precision), bins, features)
    return quantiles.edges


def transposed(rows: Array, n_features: int, room: Room, workers: Workers) -> Array:
    """The column-major copy of row-major codes, if there is room for it."""
    columns = room.columns(rows, n_features)
    if not columns.size:
        return columns

    def copy(piece: slice) -> None:
        columns[:, piece] = rows[piece, :n_features].T

    step = max(64, TRANSPOSE_CELLS // n_features) if room.backend.xp is np else len(rows)
    workers.map(copy, spans(0, len(rows), step), columns.size)
    return columns


def _bin(reader: Reader, coding: Coding, bins: Bins, features: slice | None = None) -> None:
    for tile in reader.tiles(features or slice(0, reader.table.n_features)):
        reader.backend.run(reader.backend.bin_values(tile, coding, bins))
