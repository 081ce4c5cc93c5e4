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
    """Copies of some rows, laid out to be summed a word of codes at a time."""

    room: Scalar  # in rows
    words: Array  # by word of the block, and then by row
    values: Array  # fixed-point, by row and plane
    scales: Array  # by plane


def block_of(features: Array, number: int, blocks: int) -> Block:
    words = -(-len(features) // WORD)
    first, last = (
        WORD * (words * number // blocks),
        min(WORD * (words * (number + 1) // blocks), len(features)),
    )
    end = features[last - 1].offset + features[last - 1].width
    return Block(first, last, np.int64(features[first].offset), end)


def pieces_of(offsets: Array, fresh: int, place: int, most: int) -> tuple[int, int]:
    """The first of the pieces that a fresh node's rows are cut into, and how many; 0 if it stays whole."""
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


def _list_rows(growth: Growth, at: int, node: Record, first: int, count: int, out: Array) -> None:
    rows, in_order = growth.rows[at, node.buffer & 1, U(first) :], node.buffer == IN_ORDER
    for index in range(count):
        out[index] = first + index if in_order else rows[index]


@cache
def row_copiers(search: Search) -> tuple[Function, Function]:
    planes, gradients = search.planes, search.gradients

    def set_scales(batch: Batch, tree: Record) -> None:
        for plane in range(planes):
            batch.scales[plane] = plane_scale(tree, plane, gradients)

    def copy_row(
        batch: Batch, index: int, source: Source, at: int, row: Scalar, words: range, sign: int
    ) -> None:
        for plane in range(planes):
            value = source.statistics[at].flat[U(row * planes + plane)]
            batch.values[U(index * planes + plane)] = sign * to_fixed(value, batch.scales[plane], plane)
        for turn in range(BLOCK_WORDS):  # a constant, so that the loop is unrolled
            if turn >= words.stop - words.start:
                break
            batch.words[U(turn * batch.room + index)] = source.words[U(row), U(words.start + turn)]

    return set_scales, copy_row


@cache
def row_summer(search: Search) -> Function:
    planes, (set_scales, copy_row) = search.planes, row_copiers(search)
    room = max(BATCH_VALUES // planes, 8)
    room_for_words, room_for_values, room_for_rows = room * BLOCK_WORDS, room * planes, room + LOOKAHEAD

    def add_word(
        target: Array,
        starts: Array,
        batch: Batch,
        size: int,
        turn: int,
        width: int,
        source: Array,
        later: Array,
    ) -> None:
        """Also fetches that word of the `later` rows from the `source`."""
        own, firsts = scratch(planes, np.int64), scratch(WORD, np.int64)
        for k in range(WORD):  # into registers
            firsts[k] = starts[U(turn * WORD + k)] * planes
        for index in range(size):
            prefetch(source, later[index] + turn)
            codes = batch.words[U(turn * room + index)]
            for plane in range(planes):
                own[plane] = batch.values[U(index * planes + plane)]
            for k in range(WORD):
                if k < width:
                    add_lanes(target, firsts[k], (codes >> U(8 * k)) & U(255), own, planes)

    def add_columns(
        target: Array, starts: Array, columns: Array, batch: Batch, size: int, codes: Array, rows: Array
    ) -> None:
        own = scratch(planes, np.int64)
        for index in range(size):
            line = codes[rows[index]]
            for plane in range(planes):
                own[plane] = batch.values[U(index * planes + plane)]
            for k in range(len(columns)):
                add_lanes(target, 0, starts[k] + line[columns[k]], own, planes)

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
        are read where they are.
        """
        columns, starts = scratch(BLOCK_FEATURES, np.uint32), scratch(BLOCK_FEATURES, np.uint32)
        rows, later = scratch(room_for_rows, np.uint32), scratch(room, np.int64)
        buffers = scratch(room_for_words, np.uint64), scratch(room_for_values, np.int64)
        batch, stride = Batch(room, *buffers, scratch(planes, np.float32)), source.words.shape[1]
        set_scales(batch, growth.trees[at])
        used = _list_features(growth, block, at, node, columns, starts)
        first_word, last_word = block.first // WORD, (block.last - 1) // WORD
        turns = -(-used // WORD) if used == block.last - block.first else 0
        for first in range(max(begin, 0), end if used else 0, room):
            size = min(room, end - first)
            _list_rows(growth, at, node, min(first + room, end - size), size, rows)  # first the next batch's
            for index in range(size):  # a product of 32-bit numbers vectorises
                later[index] = U(rows[index]) * U(np.uint32(stride)) + U(first_word)
            fill(rows[size : size + LOOKAHEAD], 0)
            _list_rows(growth, at, node, first, min(size + LOOKAHEAD, end - first), rows)
            for index in range(size):
                coming = np.int64(rows[index + LOOKAHEAD])
                prefetch(source.words, coming * stride + first_word)
                prefetch(source.words, coming * stride + last_word)
                prefetch(source.statistics[at], coming * planes)
                copy_row(
                    batch,
                    index,
                    source,
                    at,
                    np.int64(rows[index]),
                    range(first_word, first_word + turns),
                    sign,
                )
            if not turns:
                add_columns(target, starts, columns[:used], batch, size, source.codes[:, block.first :], rows)
            for turn in range(turns):
                if turn < used // WORD:  # apart, so that the width is a constant
                    add_word(target, starts, batch, size, turn, WORD, source.words, later)
                else:
                    add_word(target, starts, batch, size, turn, used % WORD, source.words, later)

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
