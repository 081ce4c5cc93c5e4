"""Finds out whether a table repeats its rows, as one that was oversampled or joined carelessly does.

A copy would give away its row's label, to early stopping and to target statistics.
"""

import numpy as np

from gpuboost.data.arrays import on_host
from gpuboost.data.dataset import Dataset
from gpuboost.data.edges import SAMPLE_ROWS
from gpuboost.data.schema import Schema
from gpuboost_kernels.portable.hashing import mix
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.sparse import Entries, SparseRows
from gpuboost_kernels.steps import Array

FEWEST_COPIES = 0.01  # of the rows
BEYOND_CHANCE = 4  # times the share of the possible rows that the table could fill
MOST_COPIES = 10  # of the typical row
MOST_DISCORD = 0.1  # of the share of unrelated rows whose targets differ


def keys_of_copies(dataset: Dataset, targets: Array) -> np.ndarray | None:
    """A number for each row, which its copies share; None if there are hardly any copies.

    Equal rows are no copies if new rows will equal them too. The signs of that are columns that allow few
    different rows, targets that differ, or that most rows come again and again, as a catalogue's items do.
    """
    shard = dataset.shard
    least = max(FEWEST_COPIES, BEYOND_CHANCE * shard.total / _possible_rows(dataset.schema))
    if least >= 1:
        return None
    keys = row_keys(dataset)
    rows = np.flatnonzero(keys <= U(2**64 - 1) // U(-(-shard.total // SAMPLE_ROWS)))  # with all their copies
    parts = shard.peers.gather((keys[rows], shard.numbers()[rows], on_host(targets[rows])))
    sampled, numbers, labels = map(np.concatenate, zip(*parts, strict=True))
    counts = np.unique_counts(sampled).counts
    if not 1 < len(counts) < (1 - least) * len(sampled):
        return None
    if np.median(counts) > MOST_COPIES * np.gcd.reduce(counts):  # the whole table may have been repeated
        return None
    order = np.lexsort((numbers, sampled))
    is_repeat = sampled[order[1:]] == sampled[order[:-1]]
    differs = (labels[order[1:]] != labels[order[:-1]]).any(axis=1)
    return keys if differs[is_repeat].mean() <= MOST_DISCORD * differs[~is_repeat].mean() else None


def _possible_rows(schema: Schema) -> int:
    """Or more than any table has."""
    product = 1
    for levels, width in zip(schema.levels, schema.widths.tolist(), strict=True):
        product *= max(len(levels or ()), width - 1)
        if product >> 64:
            break
    return product


def row_keys(dataset: Dataset) -> np.ndarray:
    """A hash of each row's codes. It starts as a weighted sum, which sparse rows can give too."""
    backend, rows, widths = dataset.backend, dataset.rows, dataset.schema.widths
    with np.errstate(over="ignore"):
        weights = mix(0, np.arange(len(widths) + len(dataset.level_codes), dtype=U))
    keys = backend.xp.empty(len(dataset), U)
    if isinstance(rows, SparseRows):
        offsets, zeros = map(backend.to_host, (rows.entries.offsets, rows.entries.zero_codes))
        features = np.repeat(np.arange(len(widths)), np.diff(offsets))
        changes = (np.arange(len(features)) - offsets[features] - zeros[features]).astype(U)
        args = rows.entries, backend.to_device(changes * weights[features]), (zeros * weights).sum()
        backend.run(backend.map(_hash_sparse_row, len(keys), *args, keys))
    else:
        args = rows, dataset.level_codes, backend.to_device(weights)
        backend.run(backend.map(_hash_row, len(keys), *args, keys, cost=len(widths) // 8 + 1))
    return backend.to_host(keys)


def _hash_row(row: int, codes: Array, level_codes: Array, weights: Array, keys: Array) -> None:
    total, features = U(0), len(weights) - len(level_codes)
    for feature in range(features):
        total += U(codes[row, feature]) * weights[feature]
    for wide in range(len(level_codes)):
        total += U(level_codes[wide, row]) * weights[features + wide]
    keys[row] = mix(total, 0)


def _hash_sparse_row(row: int, entries: Entries, changes: Array, of_zeros: np.uint64, keys: Array) -> None:
    """`changes` are by cell: what it adds to the sum of a row of zeros."""
    total = of_zeros
    for at in range(entries.starts[row], entries.starts[row + 1]):
        total += changes[entries.cells[at]]
    keys[row] = mix(total, 0)
