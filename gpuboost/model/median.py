"""AdaBoost.R2's prediction: the weighted median of its trees."""

from typing import Any

import numpy as np

from gpuboost.model.model import Model
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.portable.maths import from_sort_key, sort_key
from gpuboost_kernels.steps import Array

CELLS_AT_ONCE = 1 << 22
VOTES = 2.0**40  # weights become integers that are at most this


def weighted_medians(model: Model, weights: np.ndarray, table: Any, backend: Backend) -> Array:
    """Of the first `len(weights)` trees: the least prediction at which their weight reaches half."""
    trees, step = model.trees.first(len(weights)), max(1, CELLS_AT_ONCE // len(weights))
    with backend.active():
        xp, blocks = backend.xp, model.schema.blocks(table, backend)
        result = (xp if blocks.on_gpu else np).empty(blocks.n_rows)
        forest, starts = trees.on(backend), backend.to_device(trees.starts)
        votes = np.rint(weights / weights.max() * VOTES).astype(np.int64)
        rule = (
            backend.to_device(votes),
            int(votes.sum()),
            model.start[0],
            model.units.shift[0],
            model.units.scale,
        )
        for first, block in blocks:
            codes = model.encoding.apply(backend, *block)
            for offset in range(0, len(codes), step):
                rows = codes[offset : offset + step]
                each, out = xp.zeros((len(weights), len(rows)), np.float32), xp.empty(len(rows))
                backend.run(
                    backend.add_trees(Bins(rows, rows[:0]), forest, starts, each),
                    backend.map(_median, len(rows), each, *rule, out, cost=len(weights)),
                )
                result[first + offset :][: len(rows)] = out if blocks.on_gpu else backend.to_host(out)
    return result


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
    out[row] = shift + scale * np.float64(start + from_sort_key(low))
