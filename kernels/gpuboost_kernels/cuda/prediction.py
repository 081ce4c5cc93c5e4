"""Walks rows down trees."""

from typing import Any

from gpuboost_kernels.portable.layout import Bins, Forest
from gpuboost_kernels.portable.routing import leaf_of
from gpuboost_kernels.steps import Array, Steps


def add_scalar_leaves(
    row: int, output: int, rows: Array, forest: Forest, starts: Array, scores: Array
) -> None:
    score, tree = scores[output, row], output
    while tree < len(starts):
        score += forest.values[starts[tree] + leaf_of(forest, starts[tree], rows[row]), 0]
        tree += len(scores)
    scores[output, row] = score


def add_vector_leaves(row: int, rows: Array, forest: Forest, starts: Array, scores: Array) -> None:
    for start in starts:
        values = forest.values[start + leaf_of(forest, start, rows[row])]
        for output in range(len(values)):
            scores[output, row] += values[output]


def tree_steps(backend: Any, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
    """A vector leaf holds every output."""
    rows = bins.rows
    if forest.values.shape[1] > 1:
        return backend.map(add_vector_leaves, len(rows), rows, forest, starts, scores)
    return backend.map(add_scalar_leaves, (len(rows), len(scores)), rows, forest, starts, scores)
