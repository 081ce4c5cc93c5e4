"""Which leaf of the newest trees each training row is in."""

from typing import NamedTuple

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.finishing import Shelf
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array, Scalar, Steps


class Leaves(NamedTuple):
    shelf: Shelf
    places: Array  # float32 (trees, rows)


def locate_leaves(backend: Backend, shelf: Shelf, bins: Bins) -> tuple[Leaves, Steps]:
    """The tuned tree walk does the work, on a forest in which each node's value is its own place."""
    places = backend.xp.empty((len(shelf.starts), len(bins.rows)), np.float32)
    numbers = np.tile(np.arange(stretch_of(shelf), dtype=np.float32), shelf.sizes.size)
    forest = shelf.forest._replace(values=backend.to_device(numbers[:, None]))
    return Leaves(shelf, places), [
        backend.clear(places),
        backend.add_trees(bins, forest, shelf.starts, places),
    ]


def stretch_of(shelf: Shelf) -> int:
    return len(shelf.forest.links) // shelf.sizes.size


def tree_and_column(shelf: Shelf, output: int) -> tuple[int, int]:
    """There is either a tree for each output, or one tree for all."""
    return (output, 0) if len(shelf.starts) > 1 else (0, output)


def place_of(leaves: Leaves, row: Scalar, output: int) -> Scalar:
    return np.int64(np.uint32(leaves.places[tree_and_column(leaves.shelf, output)[0], row]))


def value_of(leaves: Leaves, row: int, output: Scalar) -> Scalar:
    tree, column = tree_and_column(leaves.shelf, output)
    return leaves.shelf.forest.values[
        np.uint64(leaves.shelf.starts[tree] + place_of(leaves, row, output)), column
    ]


def add_leaves(row: int, output: int, leaves: Leaves, scores: Array) -> None:
    scores[output, row] += value_of(leaves, row, output)


def is_live_leaf(shelf: Shelf, clock: Array, tree: int, place: int) -> bool:
    """Whether this place of the newest tree's stretch is in use, and holds a leaf."""
    in_use = place < shelf.sizes[clock[0].entry, tree]
    return in_use and shelf.forest.links[shelf.starts[tree] + place, 1] == place
