"""Sums the stored cells of sparse rows, and the rows' totals, into the histogram slots.

Threads take equal shares of all the rows to be summed. A share that begins inside a node sums that
part into a spare histogram, which is then added to the node's.
"""

from functools import cache
from typing import Any

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import add_lanes, prefetch, scratch
from gpuboost_kernels.cpu.lifting import fill
from gpuboost_kernels.portable.fixed_point import plane_scale, to_fixed
from gpuboost_kernels.portable.layout import IN_ORDER, Growth, Search
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.sparse import Entries
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function, Launch, Record, Steps

SPARE_BYTES = 512 << 20
LOOKAHEAD = 4  # rows
PREFETCHED_LINES, CELLS_PER_LINE = 4, 16  # of each row; in a longer one the processor takes over


def spare_histograms(threads: int, growth: Growth) -> Array:
    """(trees, shares - 1, cells * planes)."""
    trees, _, size = growth.histograms.shape
    return np.empty((trees, min(-(-threads // trees) - 1, SPARE_BYTES // (8 * trees * size)), size), np.int64)


def building_steps(
    backend: Any, search: Search, growth: Growth, entries: Entries, statistics: Array, spares: Array
) -> Steps:
    spares, (trees, rows, _) = spares[: len(statistics)], statistics.shape
    stripes = backend.tasks(spares.shape[2])
    fewest = 1 + rows * spares.shape[2] // max(len(entries.cells), 1)  # to be worth a spare histogram
    grid, args = (trees * (spares.shape[1] + 1),), (growth, entries, statistics, spares, fewest)
    return [
        Launch(_clear_histograms, stripes, (growth, trees)),
        Launch(_share_summer(search), grid, args),
        Launch(_add_spares, stripes, (growth, spares, fewest)) if spares.size else [],
    ]


def _clear_histograms(task: Task, growth: Growth, trees: int) -> None:
    first, last = span(task, growth.histograms.shape[2])
    for at in range(trees):
        for index in range(growth.trees[at].fresh, growth.trees[at].size):
            if growth.nodes[at, index].built:
                fill(growth.histograms[at, growth.nodes[at, index].slot, first:last], 0)


def _share_of(growth: Growth, at: int, number: int, shares: int, fewest: int) -> tuple[int, int]:
    total = growth.offsets[at, growth.trees[at].size - growth.trees[at].fresh]
    size = max(-(-total // shares), fewest)
    return number * size, min(number * size + size, total)


@cache
def _share_summer(search: Search) -> Function:
    planes, gradients = search.planes, search.gradients

    def add_rows(
        target: Array, entries: Entries, statistics: Array, tree: Record, rows: Array, begin: int, end: int
    ) -> None:
        """`rows` is empty if they are in order."""
        fixed, scales = scratch(planes, np.int64), scratch(planes, np.float32)
        starts, cells, totals = entries.starts, entries.cells, entries.offsets[-1] * planes
        for plane in range(planes):
            scales[plane] = plane_scale(tree, plane, gradients)
        for index in range(begin, end):
            row = np.int64(rows[U(index)]) if len(rows) else index
            if len(rows):
                further = rows[U(min(index + 2 * LOOKAHEAD, end - 1))]
                prefetch(starts, further)
                prefetch(statistics, further * planes)
                coming = starts[rows[U(min(index + LOOKAHEAD, end - 1))]]
                for line in range(PREFETCHED_LINES):
                    prefetch(cells, coming + line * CELLS_PER_LINE)
            for plane in range(planes):
                fixed[plane] = to_fixed(statistics[U(row), plane], scales[plane], plane)
            add_lanes(target, totals, 0, fixed, planes)
            for entry in range(starts[U(row)], starts[U(row + 1)]):
                add_lanes(target, 0, cells[U(entry)], fixed, planes)

    def sum_share(
        task: Task, growth: Growth, entries: Entries, statistics: Array, spares: Array, fewest: int
    ) -> None:
        at, number = divmod(task.number, spares.shape[1] + 1)
        tree, offsets = growth.trees[at], growth.offsets[at]
        position, stop = _share_of(growth, at, number, spares.shape[1] + 1, fewest)
        while position < stop:
            place = owner(offsets, tree.size - tree.fresh, position)
            node, end = growth.nodes[at, tree.fresh + place], min(stop, offsets[place + 1])
            target, shift = growth.histograms[at, node.slot], node.begin - offsets[place]
            if position > offsets[place]:
                target = spares[at, number - 1]
                fill(target, 0)
            rows = growth.rows[at, node.buffer & 1, : 0 if node.buffer == IN_ORDER else end + shift]
            add_rows(target, entries, statistics[at], tree, rows, position + shift, end + shift)
            position = end

    return sum_share


def _add_spares(task: Task, growth: Growth, spares: Array, fewest: int) -> None:
    first, last = span(task, spares.shape[2])
    for at in range(len(spares)):
        tree, offsets = growth.trees[at], growth.offsets[at]
        for spare in range(spares.shape[1]):
            position, stop = _share_of(growth, at, spare + 1, spares.shape[1] + 1, fewest)
            place = owner(offsets, tree.size - tree.fresh, position)
            if offsets[place] < position < stop:
                target = growth.histograms[at, growth.nodes[at, tree.fresh + place].slot, first:last]
                source = spares[at, spare, first:last]
                for cell in range(last - first):
                    target[cell] += source[cell]
