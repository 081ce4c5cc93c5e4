"""Bin edges: quantiles of a sample, mended where the sample missed one of a column's few values."""

from dataclasses import dataclass

import numpy as np

from gpuboost.data.columns import Rows
from gpuboost.data.reader import Reader
from gpuboost.data.shards import Shard
from gpuboost.data.workers import CELLS_PER_THREAD, spans
from gpuboost_kernels.portable.binning import BIN_COUNT, IS_EXHAUSTIVE, VACANT, Cuts, find_cuts
from gpuboost_kernels.portable.hashing import EDGE_SAMPLE, draw_key, mix
from gpuboost_kernels.portable.layout import CODES
from gpuboost_kernels.steps import Array

SAMPLE_ROWS = 1 << 16  # about 256 for each bin
WEIGHED_ROWS = 1 << 19
SAMPLE_SEED = 0
FEW_VALUES = 16
LARGEST = np.finfo(np.float64).max


@dataclass
class Quantiles:
    """What the sample shows. The first axis is the feature."""

    edges: list[np.ndarray]
    values: np.ndarray  # (features, CODES): a value of each code
    counts: np.ndarray  # of bins
    in_doubt: np.ndarray  # each sampled value has its own bin, but other rows may have other values


def sample_rows(n_rows: int, count: int = SAMPLE_ROWS) -> Rows:
    """One row, picked by a hash, from each of `count` even stretches of the table."""
    if n_rows <= count:
        return slice(0, n_rows)
    starts = np.arange(count + 1, dtype=np.uint64) * np.uint64(n_rows) // np.uint64(count)
    with np.errstate(over="ignore"):
        draws = mix(draw_key(SAMPLE_SEED, 0, EDGE_SAMPLE), starts[:-1])
    return (starts[:-1] + draws % np.diff(starts)).astype(np.int64)


def edge_sample(shard: Shard, weights: Array | None) -> Rows:
    """The rows that edges come from. A row of more than the mean weight may be listed several times."""
    rows = sample_rows(shard.total, SAMPLE_ROWS)
    if weights is None:
        return rows
    candidates = sample_rows(shard.total, WEIGHED_ROWS)
    own = shard.sample(weights, candidates).astype(np.float64)
    own /= own.max()
    total = np.cumsum(own)[-1]  # `sum` adds in an order that NumPy may change
    excess = np.cumsum(np.maximum(own - total / len(own), 0)) * (min(shard.total, SAMPLE_ROWS) / total)
    heavy = np.r_[candidates][excess.searchsorted(np.arange(0.5, excess[-1]))]
    return np.sort(np.r_[rows, heavy]) if len(heavy) else rows


def sample_quantiles(reader: Reader, shard: Shard, rows: Rows, max_bin: int) -> Quantiles:
    backend, n_rows, n_features = reader.backend, shard.total, reader.table.n_features
    bounds = backend.xp.zeros((n_features, 2, CODES), reader.precision)
    sizes = backend.xp.zeros((n_features, 3), np.int64)
    for features, own in reader.columns(shard.own(rows)):
        samples = _sorted(backend.to_device(shard.joined(own, rows, axis=1)), reader)
        cuts = Cuts(bounds[features], sizes[features])
        backend.run(backend.team(find_cuts, len(samples), samples, max_bin, cuts))
    bounds, sizes = backend.to_host(bounds), backend.to_host(sizes)
    counts = sizes[:, BIN_COUNT]
    between = midpoints(bounds[:, 1, 1:-1], bounds[:, 0, 2:])
    edges = [row[: max(count - 1, 0)].copy() for row, count in zip(between, counts.tolist(), strict=True)]
    values = np.where(np.arange(CODES) <= counts[:, None], bounds[:, 0], np.nan)
    return Quantiles(edges, values, counts, (sizes[:, IS_EXHAUSTIVE] == 1) & (n_rows > SAMPLE_ROWS))


def mend_edges(quantiles: Quantiles, unsampled: np.ndarray, max_bin: int) -> list[int]:
    """Takes in the values that binning met and the sample had not. Returns the features that changed."""
    changed = []
    for feature in np.flatnonzero((unsampled != VACANT).any(axis=1)).tolist():
        sampled = quantiles.values[feature, 1 : quantiles.counts[feature] + 1].astype(np.float64)
        values = np.union1d(sampled, unsampled[feature][unsampled[feature] != VACANT].view(np.float64))
        if (mended := mended_edges(sampled, values, max_bin)) is not None:
            quantiles.edges[feature] = mended
            changed.append(feature)
    return changed


def mended_edges(sampled: np.ndarray, values: np.ndarray, max_bin: int) -> np.ndarray | None:
    """The edges of a column whose `sampled` values each had a bin, or None if those bins should stay."""
    if len(values) <= max_bin:
        return midpoints(values[:-1], values[1:])
    if len(sampled) > min(FEW_VALUES, (max_bin - 1) // 2):
        return None
    # Too many values to keep, and which of them were recorded depends on timing. The column is
    # nearly all the few sampled values, so each is fenced off from whatever lies beside it.
    fences = np.union1d(np.nextafter(sampled.astype(np.float64), -np.inf), sampled)
    return fences[fences < np.inf] + 0.0


def midpoints(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Float64 edges, with below <= edge < above. An infinity counts as the largest finite number.

    Each is rounded up to a float32 if there is room. Then 1.23, between 1.22 and 1.24, goes the same way
    in either precision.
    """
    below, above = below.astype(np.float64), above.astype(np.float64)
    middle = np.maximum(below, -LARGEST) / 2 + np.minimum(above, LARGEST) / 2
    with np.errstate(over="ignore", under="ignore"):
        narrow = middle.astype(np.float32)
        np.nextafter(narrow, np.float32(np.inf), out=narrow, where=narrow < middle)
    middle = np.where(narrow < middle / 2 + above / 2, narrow, middle)
    return np.where((below <= middle) & (middle < above), middle, below) + 0.0  # adding 0 turns -0 into 0


def codes_between(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of values that are not missing: 1 + the count of edges below each."""
    return (1 + edges.searchsorted(values)).astype(np.uint8)


def _sorted(samples: Array, reader: Reader) -> Array:
    if reader.backend.xp is not np:
        return reader.backend.xp.sort(samples, axis=1)
    groups = spans(0, len(samples), max(1, CELLS_PER_THREAD // samples.shape[1]))
    reader.workers.map(lambda group: samples[group].sort(), groups, samples.size)
    return samples
