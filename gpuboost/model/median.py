"""AdaBoost.R2's prediction: the weighted median of its trees."""

from typing import Any

import numpy as np

from gpuboost.model.batches import Batch, Batches, Work
from gpuboost.model.model import Model
from gpuboost.model.predictor import leaf_values
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.maths import from_sort_key, sort_key
from gpuboost_kernels.steps import Array

VOTES = 2.0**40  # weights become integers that are at most this


def weighted_medians(model: Model, weights: np.ndarray, table: Any, backend: Backend) -> Array:
    """Of the first `len(weights)` trees: the least prediction at which their weight reaches half."""
    with backend.active():
        batches = Batches(model.encoding, table, backend, 4 * len(weights))
        return batches.gather(median_predictor(model, weights, backend))[:, 0]


def median_predictor(model: Model, weights: np.ndarray, backend: Backend) -> Work:
    values_of = leaf_values(model.trees.first(len(weights)), backend)
    votes = np.rint(weights / weights.max(initial=0) * VOTES).astype(np.int64)
    rule = backend.to_device(votes), int(votes.sum()), model.start[0], model.units.shift[0], model.units.scale

    def medians(batch: Batch) -> Array:
        out = backend.xp.empty((len(batch.codes), 1))
        backend.run(backend.map(_median, len(out), values_of(batch), *rule, out, cost=len(votes)))
        return out

    return medians


def _median(
    row: int, each: Array, votes: Array, total: int, start: float, shift: float, scale: float, out: Array
) -> None:
    """Bisects between the values, moving each end onto a value."""
    low, high = 0, (1 << 32) - 1
    while low < high:
        middle, below, nearest_below, nearest_above = (low + high) >> 1, 0, low, high
        for tree in range(len(each)):
            key = sort_key(each[tree, row])
            below += votes[tree] if key <= middle else 0
            nearest_below = max(nearest_below, key) if key <= middle else nearest_below
            nearest_above = nearest_above if key <= middle else min(nearest_above, key)
        low, high = (low, nearest_below) if 2 * below >= total else (nearest_above, high)
    out[row, 0] = shift + scale * np.float64(start + from_sort_key(low) if len(each) else start)
