"""Walks rows down trees: a thread takes one row down several trees at a time, so that their loads overlap.

A node is one 8-byte load. With many trees, a block first copies its rows' codes to shared memory, as
`THREADS` bytes for each feature. A warp's lanes own a byte in each of 32 neighbouring words, so they
hit 32 different banks whichever features they ask for. Rows too long for that are read by column,
where the lanes that ask for the same feature share a sector.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.lifting import MAX_GRID_HEIGHT, first_item, stride
from gpuboost_kernels.portable.layout import Bins, Forest
from gpuboost_kernels.portable.maths import U32, U
from gpuboost_kernels.portable.routing import IS_SET, MISSING_LEFT, feature_of, is_member
from gpuboost_kernels.steps import Array, Function, Launch, Scalar, Steps

THREADS = 256
IN_FLIGHT = 4  # trees
LONGEST_SHARED_ROW = (64 << 10) // THREADS  # fills the shared memory of an sm_75
CODES_PER_TREE = 4  # a row is worth rearranging if it has at most this many codes for each tree
LONGEST_PLAIN_ROW = 64  # a tree reads fewer bytes of a longer row through the columns
BY_ROW, BY_COLUMN, SHARED = range(3)


class Nodes(NamedTuple):
    links: Array  # uint64: the rule in the low half, and the left child in the high one
    members: Array
    values: Array


@cache
def tree_kernel(layout: int, in_flight: int, sets: bool, vectors: bool) -> Function:
    def code_of(codes: Array, tile: Array, row: int, own: Scalar, feature: Scalar) -> Scalar:
        if layout == SHARED:
            return tile[U32(feature * THREADS + own)]
        return codes[feature, row] if layout == BY_COLUMN else codes[row, feature]

    def descend(
        nodes: Nodes, codes: Array, tile: Array, row: int, own: Scalar, roots: Array, at: Array
    ) -> None:
        """Moves `at` down to leaves. A leaf leads to itself, so a short walk runs on with the longest."""
        links = cuda.local.array(in_flight, np.uint64)
        while True:
            unfinished = U32(0)
            for flight in range(in_flight):
                links[flight] = nodes.links[at[flight]]
                left = U32(roots[flight] + U32(links[flight] >> U(32)))
                unfinished = U32(unfinished | (left ^ at[flight]))
            if not unfinished:
                return
            for flight in range(in_flight):
                rule = U32(links[flight])
                code = code_of(codes, tile, row, own, U32(feature_of(rule)))
                if sets and rule & IS_SET:
                    is_left = is_member(nodes.members[at[flight]], code)
                else:
                    is_left = _passes_threshold(rule, code)
                at[flight] = U32(roots[flight] + U32(links[flight] >> U(32))) + U32(not is_left)

    def add_trees(codes: Array, nodes: Nodes, starts: Array, scores: Array) -> None:
        """A lane is a row of the grid: it takes one output's trees, or every tree if leaves are vectors."""
        tile, thread = cuda.shared.array(0, np.uint8), U32(cuda.threadIdx.x)
        roots, at = cuda.local.array(in_flight, np.uint32), cuda.local.array(in_flight, np.uint32)
        own, row = U32(4 * (thread % (THREADS // 4)) + thread // (THREADS // 4)), first_item()
        lanes, width = U32(1 if vectors else len(scores)), len(scores) if vectors else 1
        last = U32(len(starts) - 1)
        while row < scores.shape[1]:
            if layout == SHARED:
                for word in range(codes.shape[1]):
                    _spread(codes[row, word], tile, U32(8 * THREADS * word + own), THREADS)
            lane = U32(cuda.blockIdx.y)
            while lane < lanes:
                tree = lane
                while tree <= last:
                    for flight in range(in_flight):
                        at[flight] = roots[flight] = starts[min(U32(tree + flight * lanes), last)]
                    descend(nodes, codes, tile, row, own, roots, at)
                    for column in range(width):
                        score = scores[U32(lane + column), U(row)]
                        for flight in range(in_flight):
                            if U32(tree + flight * lanes) <= last:
                                score += nodes.values[at[flight], column]
                        scores[U32(lane + column), U(row)] = score
                    tree = U32(tree + in_flight * lanes)
                lane = U32(lane + cuda.gridDim.y)
            row += stride()

    return add_trees


def _passes_threshold(rule: Scalar, code: Scalar) -> Scalar:
    """`routing.passes_threshold` as one 32-bit comparison with the rule's low bits, in half the instructions.

    Where missing values go right, their code wraps around to the top.
    """
    return U32(4 * code - (~rule & MISSING_LEFT)) <= U32(rule & 1023)


def _spread(word: Scalar, target: Array, first: Scalar, step: Scalar) -> None:
    for byte in range(8):
        target[U(first + byte * step)] = word >> U(8 * byte)


def _transpose(row: int, word: int, words: Array, columns: Array) -> None:
    _spread(words[row, word], columns, 8 * word * len(words) + row, len(words))


def tree_steps(backend: Any, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
    """A vector leaf holds every output."""
    (rows, row_bytes), vectors = bins.rows.shape, forest.values.shape[1] > 1
    if not rows or not len(starts):
        return []
    lanes = 1 if vectors else len(scores)
    per_lane = len(starts) // lanes
    layout, codes, before = BY_ROW, bins.rows, []
    if per_lane >= IN_FLIGHT and row_bytes <= min(CODES_PER_TREE * per_lane, LONGEST_SHARED_ROW):
        layout, codes = SHARED, bins.rows.view(np.uint64)
    elif row_bytes > LONGEST_PLAIN_ROW and len(bins.columns):
        layout, codes = BY_COLUMN, bins.columns
    elif LONGEST_PLAIN_ROW < row_bytes <= CODES_PER_TREE * len(starts):
        layout, codes = BY_COLUMN, backend.xp.empty((row_bytes, rows), np.uint8)
        before = [
            backend.map(_transpose, (rows, row_bytes // 8), bins.rows.view(np.uint64), codes.reshape(-1))
        ]
    kernel = tree_kernel(layout, IN_FLIGHT if per_lane >= IN_FLIGHT else 1, len(forest.members) > 0, vectors)
    nodes = Nodes(forest.links.view(np.uint64).reshape(-1), forest.members, forest.values)
    grid, shared_bytes = (
        backend.grid(rows, min(lanes, MAX_GRID_HEIGHT), THREADS),
        row_bytes * THREADS * (layout == SHARED),
    )
    return [*before, Launch(kernel, grid, (codes, nodes, starts, scores), THREADS, shared_bytes)]
