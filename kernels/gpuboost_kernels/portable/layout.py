"""The named groups of arrays that kernels work on."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.steps import Array

MISSING = 0  # the code of a missing value; the others run from 1 to 255
CODES = 256
SET_WORDS = CODES // 32  # a set of codes is this many uint32


def record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


class Bins(NamedTuple):
    """A table as one uint8 code per cell, stored both ways; or as `sparse.SparseRows` in both places."""

    rows: Array  # (rows, row_bytes(features)), padded with zeros: for histograms and tree walks
    columns: Array  # (features, rows): for the partition; of no features where memory is short

    @classmethod
    def of_rows(cls, rows: Array) -> "Bins":
        return cls(rows, rows[:0])


def row_bytes(features: int) -> int:
    """Rows are read eight codes at a time, and long ones in whole 32-byte sectors."""
    unit = 32 if features > 64 else 8
    return -(-features // unit) * unit


def cell_offsets(widths: np.ndarray) -> np.ndarray:
    """Where each feature's cells begin in a histogram, and where the last one's end.

    Offsets are even, so that pairs of cells share a memory sector.
    """
    return np.append(0, np.cumsum((widths + 1) // 2 * 2))


class Forest(NamedTuple):
    """Trees, one after another, with a row for each node. A tree's first node is its root."""

    links: Array  # int32 (nodes, 2): the rule, and the left child's place in the tree; the right one is next
    members: Array  # uint32 (nodes, SET_WORDS): the codes that a set rule sends left; no rows without sets
    values: Array  # float32 (nodes, outputs per leaf); 0 where a node splits
    gains: Array  # float32 (nodes,)
    weights: Array  # float32 (nodes,): the sum of Hessians


class Search(NamedTuple):
    """What the split search is compiled for. A histogram cell holds `planes` sums.

    Plane 0 is the Hessian, then come the gradients, then the row count if `counted`.
    """

    gradients: int = 1
    counted: bool = False
    bounded: bool = False  # leaf values have limits: monotone constraints or a largest step
    sets: bool = False  # some features are split by sets of categories
    symmetric: bool = False  # the gain of every candidate is reported, for a whole level to choose from

    @property
    def planes(self) -> int:
        """Rounded up, because planes are summed in pairs."""
        return (self.gradients + self.counted + 2) // 2 * 2

    @property
    def count_plane(self) -> int:
        """0 unless rows are counted."""
        return self.counted * (self.gradients + 1)


class Settings(NamedTuple):
    """What stays the same throughout a fit."""

    seed: int
    max_depth: int
    max_splits: int
    l1: float
    l2: float
    min_split_gain: float
    min_child_weight: float
    min_child_samples: int
    max_step: float
    features: int  # of the table, whether or not they are searched
    features_by_tree: int  # how many features each tree, level and node samples from the one above
    features_by_level: int
    features_by_node: int
    random_thresholds: bool  # a numeric feature offers a node just one
    tile_rows: int
    stored_slots: int  # histograms that are kept for subtraction; further slots last for one wave


CLOCK = record(
    round="i8",
    entry="i8",  # rounds since the host last read the results back
    rate="f8",
    diverged="i8",  # set once a gradient or a Hessian is not finite
)
FEATURE = record(
    column="i4",  # its number in the bins, in draws and in the model; a node's rule has its place here
    offset="i4",  # of its first cell in a histogram
    width="i4",  # its codes, the missing one included
    is_set="i4",
    direction="i4",  # of its monotone constraint
)
TREE = record(
    key="u8",  # seeds its random draws
    gradient_scale="f4",
    hessian_scale="f4",
    fresh="i8",  # the nodes from here to `size` were made by the last wave
    size="i8",
    splits="i8",  # the length of the order
    settled="i8",  # how much of the order's start is expanded, and final
)

# Node 0 holds every row. Its children are the root, and the rows that sampling left out.
ALL_ROWS, ROOT = 0, 1
IN_ORDER = 2  # a node's rows are in buffer 0 or 1, or are simply 0, 1, 2, ...


def _split_fields(planes: int) -> dict[str, object]:
    return {"gain": "f8", "left_sums": ("i8", (planes,)), "members": ("u4", (SET_WORDS,)), "rule": "i4"}


@cache
def candidate_record(planes: int) -> np.dtype:
    return record(**_split_fields(planes))


@cache
def node_record(planes: int) -> np.dtype:
    return record(
        **_split_fields(planes),
        parent="i4",
        left="i4",  # 0 until the node is expanded
        depth="i4",
        rank="i4",  # its place in the order, or -1
        buffer="i4",
        begin="i4",
        count="i4",
        slot="i4",  # of its histogram
        searched="?",  # it may split, so its histogram is scanned
        built="?",  # its histogram is summed from its rows
        derived="?",  # its slot holds its parent's histogram, less its sibling's once scanned
        waiting="?",  # it has a split, but its children are not yet in the table
        path="u8",  # a hash of the way here, which does not depend on how nodes are numbered
        weakest="f8",  # the least gain on that way, its own included
        lower="f8",  # limits on its leaves, in fixed-point units
        upper="f8",
        sums=("i8", (planes,)),
    )


class Growth(NamedTuple):
    """The state of the trees being grown. From `trees` on, the first axis is the tree."""

    settings: Settings
    features: Array  # FEATURE (features,): those that are searched, in order and from column 0
    interactions: Array  # uint64 (features, words): a bit for each group that has the feature
    trees: Array  # TREE
    nodes: Array  # node_record (trees, capacity); siblings are neighbours
    order: Array  # int32 (trees, 2, max_splits): the nodes that split, first to last; and scratch
    wave: Array  # int32 (trees, width): the nodes being expanded
    wave_sizes: Array  # int64 (trees,)
    cursors: Array  # int64 (trees, width): rows sent left, and above them rows sent right
    offsets: Array  # int64 (trees, many): the work queue of the next kernel, as prefix sums
    candidates: Array  # candidate_record (trees, 2 * width, feature blocks), by fresh node
    gains: Array  # float32 (trees, 2 * width, 2 * cells): by missing side and cell; only if symmetric
    histograms: Array  # int64 (trees, slots, cells * planes)
    rows: Array  # uint32 (trees, 2, rows)
