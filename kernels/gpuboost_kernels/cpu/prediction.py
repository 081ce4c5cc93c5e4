"""Adds trees to scores: by sweeps where they pay (see `sweeping`), and otherwise by a branch-free walk."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import scratch
from gpuboost_kernels.cpu.sweeping import SHORT_TILE, TILE, VECTOR, Plans, label_rows, plan_trees, transpose
from gpuboost_kernels.portable.layout import Bins, Forest
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.routing import feature_of, next_node, passes_threshold
from gpuboost_kernels.steps import Array, Launch, Steps

FEWEST_SWEPT_ROWS = 16  # for fewer, sweeping a tree costs more than walking it
FEWEST_PLANNED_ROWS = 56  # and for fewer, planning and sweeping it do
CODES_PER_TREE = 128  # sweeping a tree saves more than it costs to transpose this many codes of a row
LONGEST_TRANSPOSED_ROW = 1 << 14  # bounds a thread's memory for a block
TREES_AT_ONCE = 2048  # bounds the memory for plans
BLOCK_BYTES = 1 << 17  # of codes: they stay in the cache while every tree visits them
MOST_BLOCK_TILES = 4


class Walkers(NamedTuple):
    """Up to `TILE` pairs of a row and a tree, and the node that each has reached."""

    rows: Array
    starts: Array
    nodes: Array


class Table(NamedTuple):
    bins: Bins
    words: Array  # `bins.rows` as uint64
    blocks: Array  # uint8 (workers, codes, rows + VECTOR): transposed rows, unless there are `bins.columns`


def walk(walkers: Walkers, count: int, forest: Forest, rows: Array) -> None:
    """Takes the first `count` walkers to their leaves. They step side by side, so their loads overlap."""
    if not len(forest.members) and not _march(walkers, count, forest, rows):
        return
    moving = scratch(TILE, np.uint32)
    for walker in range(count):
        moving[walker] = walker
    while count:
        kept = 0
        for at in range(count):
            own = moving[at]
            start = walkers.starts[own]
            node = next_node(forest, start, walkers.nodes[own], rows[walkers.rows[own]])
            walkers.nodes[own], moving[U(kept)] = node, own
            kept += forest.links[U(start + node), 1] != node
        count = kept


def _march(walkers: Walkers, count: int, forest: Forest, rows: Array) -> int:
    """While many move, stepping them all is cheaper than listing those. Returns how many last moved."""
    moved = count
    while 4 * moved >= count > 0:
        moved = 0
        for own in range(count):
            node = walkers.nodes[own]
            at = U(walkers.starts[own] + node)
            rule, left = forest.links[at, 0], forest.links[at, 1]
            code = rows[walkers.rows[own], np.uint32(feature_of(rule))]
            walkers.nodes[own] = left + 1 - passes_threshold(rule, code)
            moved += left != node
    return moved


def walk_trees(task: Task, rows: Array, forest: Forest, starts: Array, scores: Array) -> None:
    """The fewer the rows, the more trees are walked at once."""
    walkers = Walkers(scratch(TILE, np.uint64), scratch(TILE, np.int64), scratch(TILE, np.uint32))
    (first, last), width = span(task, len(rows)), forest.values.shape[1]
    for base in range(first, last, TILE):
        count, output = min(TILE, last - base), 0
        for group in range(0, len(starts), TILE // count):
            together = starts[group : group + TILE // count]
            for row in range(count):
                for tree in range(len(together)):
                    own = U(tree * count + row)
                    walkers.rows[own], walkers.starts[own], walkers.nodes[own] = base + row, together[tree], 0
            walk(walkers, len(together) * count, forest, rows)
            for tree in range(len(together)):
                for row in range(count):
                    leaf = U(together[tree] + walkers.nodes[U(tree * count + row)])
                    for column in range(width):
                        scores[U(output + column), U(base + row)] += forest.values[leaf, column]
                output = output + width if output + width < len(scores) else 0


def sweep_trees(
    task: Task, table: Table, forest: Forest, starts: Array, skipped: int, plans: Plans, scores: Array
) -> None:
    """`skipped` trees came before these."""
    walkers = Walkers(scratch(TILE, np.uint64), scratch(TILE, np.int64), scratch(TILE, np.uint32))
    labels, width, transposes = scratch(TILE, np.uint8), forest.values.shape[1], not len(table.bins.columns)
    columns = table.blocks[task.worker] if transposes else table.bins.columns
    (first, last), size = span(task, -(-len(table.words) // TILE)), table.blocks.shape[2] - VECTOR
    for block in range(first * TILE, last * TILE, size):
        end, origin = min(block + size, last * TILE, len(table.words)), block if transposes else 0
        if transposes:
            transpose(table.words, block, end - block, columns)
        for tree in range(len(starts)):
            values, places = forest.values[starts[tree] :], plans.places[tree]
            output = (skipped + tree) * width % len(scores)
            for base in range(block, end, TILE):
                count = min(TILE, end - base)
                overlap = 0 if transposes else max(base + TILE - len(table.words), 0)  # with the tile before
                label_rows(plans, tree, columns, base - origin - overlap, overlap + count, labels)
                own = labels[overlap:]
                for row in range(count):
                    walkers.nodes[row] = places[own[row]]
                if not plans.trees[tree].is_whole:
                    for row in range(count):
                        walkers.rows[row], walkers.starts[row] = base + row, starts[tree]
                    walk(walkers, count, forest, table.bins.rows)
                for column in range(width):
                    target = scores[output + column, base:]
                    for row in range(count):
                        target[row] += values[walkers.nodes[row], column]


def tree_steps(
    backend: Any, bins: Bins, forest: Forest, starts: Array, scores: Array, ready: Plans | None = None
) -> Steps:
    """`ready` has the plans of all the trees. Otherwise the steps make them, each time that they run."""
    (rows, row_bytes), trees = bins.rows.shape, len(starts)
    columns, (tasks,) = bins.columns if rows >= TILE else bins.columns[:0], backend.tasks(rows * trees)
    worth_transposing = row_bytes <= min(CODES_PER_TREE * trees, LONGEST_TRANSPOSED_ROW)
    fewest_rows = FEWEST_SWEPT_ROWS if ready else FEWEST_PLANNED_ROWS
    if rows < fewest_rows or not (len(columns) or worth_transposing):
        return Launch(walk_trees, (min(tasks, max(rows, 1)),), (bins.rows, forest, starts, scores))
    tiles = min(max(BLOCK_BYTES // (TILE * row_bytes), 1), MOST_BLOCK_TILES)
    size = tiles * TILE if rows > SHORT_TILE else SHORT_TILE
    # The spare vector keeps a block's columns out of each other's cache sets.
    blocks = aligned((backend.threads, 0 if len(columns) else row_bytes, size + VECTOR))
    table = Table(Bins(bins.rows, columns), bins.rows.view(np.uint64), blocks)
    grid = (min(tasks, -(-rows // TILE)),)
    if ready:
        return Launch(sweep_trees, grid, (table, forest, starts, 0, ready, scores))
    plans = Plans.empty(min(trees, TREES_AT_ONCE))
    return [
        (
            planning(backend, forest, some, plans),
            Launch(sweep_trees, grid, (table, forest, some, first, plans, scores)),
        )
        for first in range(0, trees, TREES_AT_ONCE)
        for some in [starts[first : first + TREES_AT_ONCE]]
    ]


def planning(backend: Any, forest: Forest, starts: Array, plans: Plans) -> Launch:
    return Launch(plan_trees, backend.tasks(64 * len(starts)), (forest, starts, plans))


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Bytes that begin on a cache line: a vector that straddles two costs two loads."""
    memory = np.empty(math.prod(shape) + VECTOR, np.uint8)
    return memory[-memory.ctypes.data % VECTOR :][: math.prod(shape)].reshape(shape)
