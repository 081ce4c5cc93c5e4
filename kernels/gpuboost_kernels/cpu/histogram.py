"""Sums rows into the histograms of a block of features."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import add_lanes, prefetch, scratch
from gpuboost_kernels.cpu.lifting import fill
from gpuboost_kernels.portable.eligibility import may_interact, place_in_tree
from gpuboost_kernels.portable.fixed_point import plane_scale, to_fixed
from gpuboost_kernels.portable.layout import IN_ORDER, Growth, Search
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function, Record, Scalar

BLOCK_FEATURES = 64  # a cache line of each row, and histograms that stay in the L2 cache
WORD = 8  # features, whose histograms stay in the L1 cache while a batch of rows passes
BLOCK_WORDS = BLOCK_FEATURES // WORD
BATCH_VALUES = 2000  # the statistics of a batch; a power of two would put its words in one cache set
LOOKAHEAD = 48  # rows: summing them takes longer than a fetch from memory
SMALLEST_PIECE = 2048  # rows


class Block(NamedTuple):
    """A run of features, and their run of a histogram."""

    first: int
    last: int
    first_cell: Scalar
    last_cell: int


class Source(NamedTuple):
    codes: Array  # Bins.rows
    words: Array  # the same, as uint64
    statistics: Array  # float32 (trees, rows, planes)


class Batch(NamedTuple):
    """Rows that are summed a word of codes at a time."""

    size: int
    words: Array  # by word of the block, and then by row
    values: Array  # fixed-point, by row and plane
    coming: Array  # where the next batch's rows are among all the words


def block_of(features: Array, number: int, blocks: int) -> Block:
    words = -(-len(features) // WORD)
    first, last = (
        WORD * (words * number // blocks),
        min(WORD * (words * (number + 1) // blocks), len(features)),
    )
    end = features[last - 1].offset + features[last - 1].width
    return Block(first, last, np.int64(features[first].offset), end)


def pieces_of(offsets: Array, fresh: int, place: int, most: int) -> tuple[int, int]:
    """The first of the pieces that a fresh node's rows are cut into, and how many; none if they are few."""
    size = piece_rows(offsets[fresh], most)
    pieces = (offsets[place + 1] - offsets[place]) // size
    return offsets[place] // size, pieces if most and pieces > 1 else 0


def piece_rows(total: int, most: int) -> int:
    return max(total // max(most, 1), SMALLEST_PIECE, total // (most + 1) + 1)


def _list_features(growth: Growth, block: Block, at: int, node: Record, columns: Array, starts: Array) -> int:
    """Writes the column and first cell, within the block, of each feature that the node uses. Counts them."""
    features, used = growth.features, 0
    for feature in range(block.first, block.last):
        columns[used], starts[used] = feature - block.first, features[feature].offset - block.first_cell
        # The root needs any feature for its totals. Below it, what a node may not use, no child may.
        if node.depth == 0 or may_interact(growth, at, node, feature):
            used += place_in_tree(growth.settings, growth.trees[at], features[feature]) >= 0
    return used


@cache
def row_summer(search: Search) -> Function:
    planes, gradients = search.planes, search.gradients
    batch = max(BATCH_VALUES // planes, 8)
    batch_values, batch_words = batch * planes, batch * BLOCK_WORDS

    def add_word(
        target: Array, starts: Array, rows: Batch, turn: int, source: Array, word: int, width: int
    ) -> None:
        """Also fetches that `word` of the next batch from the `source`."""
        own = scratch(planes, np.int64)
        for at in range(rows.size):
            prefetch(source, rows.coming[U(at)] + word)
            codes = rows.words[U(turn * batch + at)]
            for plane in range(planes):
                own[plane] = rows.values[U(at * planes + plane)]
            for k in range(WORD):
                if k < width:
                    code = (codes >> U(8 * k)) & U(255)
                    add_lanes(target, starts[U(turn * WORD + k)] * planes, code, own, planes)

    def sum_rows(
        target: Array,
        growth: Growth,
        source: Source,
        block: Block,
        at: int,
        node: Record,
        begin: int,
        end: int,
        sign: int,
    ) -> None:
        """Adds the node's rows from `begin` to `end`, times `sign`, to `target`, the block's histograms.

        A batch's codes are copied out and summed a word at a time. If only some features are used, they
        are summed as each row is read.
        """
        codes, words, statistics = source.codes, source.words, source.statistics[at]
        rows, in_order = growth.rows[at, node.buffer & 1], node.buffer == IN_ORDER
        fixed, scales = scratch(planes, np.int64), scratch(planes, np.float32)
        columns, starts = scratch(BLOCK_FEATURES, np.uint32), scratch(BLOCK_FEATURES, np.uint32)
        buffers = scratch(batch_words, np.uint64), scratch(batch_values, np.int64), scratch(batch, np.int64)
        for plane in range(planes):
            scales[plane] = plane_scale(growth.trees[at], plane, gradients)
        used = _list_features(growth, block, at, node, columns, starts)
        uses_all, first_word = used == block.last - block.first, block.first // WORD
        turns = -(-used // WORD) if uses_all else 0
        for first in range(max(begin, 0), end if used else 0, batch):
            own = Batch(min(batch, end - first), *buffers)
            for index in range(own.size):
                place, ahead = first + index, min(first + index + LOOKAHEAD, end - 1)
                row = place if in_order else np.int64(rows[U(place)])
                coming = ahead if in_order else np.int64(rows[U(ahead)])
                prefetch(codes, coming * codes.shape[1] + block.first)
                prefetch(codes, coming * codes.shape[1] + block.last - 1)
                prefetch(statistics, coming * planes)
                for plane in range(planes):
                    fixed[plane] = sign * to_fixed(statistics[U(row), plane], scales[plane], plane)
                if turns:
                    later = min(place + batch, end - 1)
                    own.coming[index] = (later if in_order else np.int64(rows[U(later)])) * words.shape[1]
                    for plane in range(planes):
                        own.values[U(index * planes + plane)] = fixed[plane]
                    for turn in range(turns):
                        own.words[U(turn * batch + index)] = words[U(row), U(first_word + turn)]
                else:
                    line = codes[U(row), U(block.first) :]
                    for k in range(used):
                        add_lanes(target, 0, starts[k] + line[columns[k]], fixed, planes)
            for turn in range(turns):
                if turn < used // WORD:  # apart, so that the width is a constant
                    add_word(target, starts, own, turn, words, first_word + turn, WORD)
                else:
                    add_word(target, starts, own, turn, words, first_word + turn, used % WORD)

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
            fill(target, 0)
            sum_rows(target, growth, source, block, at, node, node.begin + begin, node.begin + end, 1)

    return sum_pieces
