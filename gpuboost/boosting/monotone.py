"""Makes finished trees monotone, when their leaves were not bounded as they grew."""

import numpy as np

from gpuboost.boosting.leaves import stretch_of, tree_and_column
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.finishing import Shelf
from gpuboost_kernels.portable.layout import record
from gpuboost_kernels.portable.maths import F, clip
from gpuboost_kernels.portable.routing import feature_of, threshold_of
from gpuboost_kernels.steps import Array, Launch

SUBTREE = record(mean="f4", lower="f4", upper="f4")


def keep_monotone(backend: Backend, shelf: Shelf, features: np.ndarray, outputs: int, clock: Array) -> Launch:
    subtrees = backend.records((outputs, stretch_of(shelf)), SUBTREE)
    return backend.map(_bound_leaves, outputs, shelf, backend.to_device(features), subtrees, clock)


def _bound_leaves(output: int, shelf: Shelf, features: Array, all_subtrees: Array, clock: Array) -> None:
    """Under a constrained split, the two subtrees keep to their sides of a value between their means."""
    (tree, column), subtrees = tree_and_column(shelf, output), all_subtrees[output]
    start, size = shelf.starts[tree], shelf.sizes[clock[0].entry, tree]
    links, values, weights = (
        shelf.forest.links[start:],
        shelf.forest.values[start:],
        shelf.forest.weights[start:],
    )
    for place in range(size - 1, -1, -1):
        left, own = links[place, 1], subtrees[place]
        if left == place:
            own.mean = values[place, column]
        else:
            share = weights[left] / weights[place] if weights[place] > 0 else F(0.5)
            own.mean = share * subtrees[left].mean + (F(1) - share) * subtrees[left + 1].mean
    subtrees[0].lower, subtrees[0].upper = -np.inf, np.inf
    for place in range(size):
        own = subtrees[place]
        if links[place, 1] == place:
            values[place, column] = clip(values[place, column], own.lower, own.upper)
            continue
        left, right = subtrees[links[place, 1]], subtrees[links[place, 1] + 1]
        left.lower = right.lower = own.lower
        left.upper = right.upper = own.upper
        feature = features[feature_of(links[place, 0])]
        separates_values = threshold_of(links[place, 0]) < feature.width - 1
        direction = feature.direction if separates_values else 0
        in_order = direction * (right.mean - left.mean) >= 0
        middle = clip(F(0.5) * (left.mean + right.mean) if in_order else own.mean, own.lower, own.upper)
        if direction > 0:
            left.upper = right.lower = middle
        elif direction < 0:
            left.lower = right.upper = middle
