"""Moves the rows of each node of a wave to its children's ranges."""

from functools import cache

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import atomic_add, scratch
from gpuboost_kernels.portable.layout import IN_ORDER, Growth
from gpuboost_kernels.portable.routing import IS_SET, column_of, is_member, passes_threshold
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function, Scalar

TILE_ROWS = 2048


@cache
def partition_kernel(code: Function) -> Function:
    """`code` is that of `reading.code_reader`."""

    def partition(task: Task, growth: Growth, table: Array, trees: int) -> None:
        """A tile is sorted on the stack without a branch, then reserves room at both ends of its node."""
        lefts, rights, codes = (
            scratch(TILE_ROWS, np.uint32),
            scratch(TILE_ROWS, np.uint32),
            scratch(TILE_ROWS, np.uint8),
        )
        at, part = divmod(task.number, task.total // trees)
        offsets, size = growth.offsets[at], growth.wave_sizes[at]
        first, last = span(Task(part, task.total // trees, task.worker), offsets[size])
        for tile in range(first, last):
            place = owner(offsets, size, tile)
            node = growth.nodes[at, growth.wave[at, place]]
            rule, begin = node.rule, node.begin + (tile - offsets[place]) * TILE_ROWS
            count, feature = min(TILE_ROWS, node.begin + node.count - begin), column_of(growth.features, rule)
            source = rights if node.buffer == IN_ORDER else growth.rows[at, node.buffer, begin:]
            if node.buffer == IN_ORDER:
                for index in range(count):
                    source[index] = begin + index
            for index in range(count):  # on its own, so that many cache misses overlap
                codes[index] = code(table, source[index], feature)
            if rule & IS_SET:
                for index in range(count):
                    codes[index] = is_member(node.members, codes[index])
            else:
                for index in range(count):
                    codes[index] = passes_threshold(rule, codes[index])
            left = np.uint64(0)
            for index in range(count):
                lefts[left] = rights[np.uint64(index) - left] = source[index]
                left += codes[index]
            moved = np.int64(left)
            taken = atomic_add(growth.cursors[at], place, ((count - moved) << 32) | moved)
            target = growth.rows[at, np.int64(node.buffer == 0), node.begin : node.begin + node.count]
            _copy(lefts, moved, target[taken & 0xFFFFFFFF :])
            _copy(rights, count - moved, target[node.count - (taken >> 32) - (count - moved) :])

    return partition


def _copy(source: Array, count: Scalar, target: Array) -> None:
    for index in range(count):
        target[index] = source[index]
