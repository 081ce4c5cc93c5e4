"""Walks trees over sparse bins."""

from functools import cache

import numpy as np

from gpuboost_kernels.portable.layout import Forest
from gpuboost_kernels.portable.maths import U32, U
from gpuboost_kernels.portable.routing import child_for, feature_of
from gpuboost_kernels.portable.sparse import Entries, filter_probe, sparse_code
from gpuboost_kernels.steps import Array, Function, Scalar


@cache
def tree_adder(run: int) -> Function:
    """An item takes `run` rows, 64 at most."""

    def add_trees(item: int, entries: Entries, forest: Forest, starts: Array, scores: Array) -> None:
        first, width, output = item * run, forest.values.shape[1], 0
        count = min(run, scores.shape[1] - first)
        for start in starts:
            common, strays = _follow_zeros(entries, forest, start, first, count) if run > 1 else (0, -1)
            for place in range(count):
                row = U32(first + place)
                leaf = _leaf_of(entries, forest, start, row) if (strays >> place) & 1 else common
                for column in range(width):
                    scores[U(output + column), row] += forest.values[U(start + leaf), column]
            output = output + width if output + width < len(scores) else 0

    return add_trees


def _follow_zeros(
    entries: Entries, forest: Forest, start: Scalar, first: int, count: int
) -> tuple[int, Scalar]:
    """The leaf of a row of zeros, and a bit for each of these rows that may leave the way there."""
    node, strays = 0, np.int64(0)
    while forest.links[U(start + node), 1] != node:
        feature = U32(feature_of(forest.links[U(start + node), 0]))
        word, bits = filter_probe(entries, feature)
        filters = entries.filters[word, first:]
        for place in range(count):
            strays |= np.int64(filters[place] & bits == bits) << place
        node = child_for(forest, U(start + node), entries.zero_codes[feature])
    return node, strays


def _leaf_of(entries: Entries, forest: Forest, start: Scalar, row: Scalar) -> int:
    node = 0
    while forest.links[U(start + node), 1] != node:
        feature = U32(feature_of(forest.links[U(start + node), 0]))
        node = child_for(forest, U(start + node), sparse_code(entries, row, feature))
    return node
