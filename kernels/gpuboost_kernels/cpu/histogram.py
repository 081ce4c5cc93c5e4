"""Sums rows into the histograms of a block of features."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import add_lanes, prefetch, scratch
from gpuboost_kernels.cpu.lifting import fill
from gpuboost_kernels.portable.eligibility import place_in_tree
from gpuboost_kernels.portable.fixed_point import plane_scale, to_fixed
from gpuboost_kernels.portable.layout import IN_ORDER, Growth, Search
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function, Record, Scalar

BLOCK_FEATURES = 64  # a cache line of each row, and histograms that stay in the L2 cache
LOOKAHEAD = 16  # rows
SMALLEST_PIECE = 2048  # rows


class Block(NamedTuple):
    """A run of features, and their run of a histogram."""

    first: int
    last: int
    first_cell: Scalar
    last_cell: int


class Source(NamedTuple):
    codes: Array  # Bins.rows
    statistics: Array  # float32 (trees, rows, planes)


def block_of(features: Array, number: int, blocks: int) -> Block:
    first, last = len(features) * number // blocks, len(features) * (number + 1) // blocks
    end = features[last - 1].offset + features[last - 1].width
    return Block(first, last, np.int64(features[first].offset), end)


def pieces_of(offsets: Array, fresh: int, place: int, most: int) -> tuple[int, int]:
    """The first of the pieces that a fresh node's rows are cut into, and how many; none if they are few."""
    size = piece_rows(offsets[fresh], most)
    pieces = (offsets[place + 1] - offsets[place]) // size
    return offsets[place] // size, pieces if most and pieces > 1 else 0


def piece_rows(total: int, most: int) -> int:
    return max(total // max(most, 1), SMALLEST_PIECE, total // (most + 1) + 1)


@cache
def row_summer(search: Search) -> Function:
    planes, gradients = search.planes, search.gradients

    def sum_rows(
        target: Array,
        growth: Growth,
        source: Source,
        block: Block,
        at: int,
        node: Record,
        begin: int,
        end: int,
    ) -> None:
        """Makes `target` the block's histograms of the node's rows from `begin` to `end`."""
        settings, features, tree = growth.settings, growth.features, growth.trees[at]
        codes, statistics = source.codes, source.statistics[at]
        rows, in_order = growth.rows[at, node.buffer & 1], node.buffer == IN_ORDER
        fixed, scales = scratch(planes, np.int64), scratch(planes, np.float32)
        columns, starts = scratch(BLOCK_FEATURES, np.uint32), scratch(BLOCK_FEATURES, np.uint32)
        for plane in range(planes):
            scales[plane] = plane_scale(tree, plane, gradients)
        used = 0
        for feature in range(block.first, block.last):
            columns[used], starts[used] = feature - block.first, features[feature].offset - block.first_cell
            used += place_in_tree(settings, tree, feature, len(features)) >= 0
        fill(target, 0)
        stride = codes.shape[1]
        for index in range(max(begin, 0), end if used else 0):
            ahead = min(index + LOOKAHEAD, end - 1)
            row = index if in_order else np.int64(rows[np.uint64(index)])
            coming = ahead if in_order else np.int64(rows[np.uint64(ahead)])
            prefetch(codes, coming * stride + block.first)
            prefetch(codes, coming * stride + block.last - 1)
            prefetch(statistics, coming * planes)
            for plane in range(planes):
                fixed[plane] = to_fixed(statistics[np.uint64(row), plane], scales[plane], plane)
            own = codes[np.uint64(row), np.uint64(block.first) :]
            if used == block.last - block.first:
                for k in range(used):
                    add_lanes(target, (starts[k] + own[k]) * planes, fixed, 0, planes)
            else:
                for k in range(used):
                    add_lanes(target, (starts[k] + own[columns[k]]) * planes, fixed, 0, planes)

    return sum_rows


@cache
def piece_summer(search: Search) -> Function:
    planes, sum_rows = search.planes, row_summer(search)

    def sum_pieces(task: Task, growth: Growth, source: Source, partials: Array) -> None:
        """Large nodes are cut up between threads. `partials` is (trees, blocks, pieces, cells * planes)."""
        _, blocks, most, _ = partials.shape
        at, number, piece = task.number // (blocks * most), task.number // most % blocks, task.number % most
        tree, offsets = growth.trees[at], growth.offsets[at]
        fresh = tree.size - tree.fresh
        last_row = (piece + 1) * piece_rows(offsets[fresh], most) - 1
        if last_row >= offsets[fresh]:
            return
        place = owner(offsets, fresh, last_row)
        first, pieces = pieces_of(offsets, fresh, place, most)
        if piece - first < pieces:
            node, block = growth.nodes[at, tree.fresh + place], block_of(growth.features, number, blocks)
            target = partials[at, number, piece, : (block.last_cell - block.first_cell) * planes]
            begin, end = span(Task(piece - first, pieces, task.worker), node.count)
            sum_rows(target, growth, source, block, at, node, node.begin + begin, node.begin + end)

    return sum_pieces
