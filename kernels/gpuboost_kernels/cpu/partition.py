"""Moves the rows of each node of a wave to its children's ranges."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import I32, atomic_add, count_ones, element, scratch, types
from gpuboost_kernels.portable.layout import IN_ORDER, Growth
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.routing import IS_SET, column_of, is_member, passes_threshold
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.sources import Intrinsic
from gpuboost_kernels.steps import Array, Function, Scalar

TILE_ROWS = 2048
LOW_BITS = 0x0102040810204080  # a product with it gathers the low bits of 8 bytes in its top byte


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
            moved = _separate(source, codes, count, lefts, rights)
            taken = atomic_add(growth.cursors[at], place, ((count - moved) << 32) | moved)
            target = growth.rows[at, np.int64(node.buffer == 0), node.begin : node.begin + node.count]
            _copy(lefts, moved, target[taken & 0xFFFFFFFF :])
            _copy(rights, count - moved, target[node.count - (taken >> 32) - (count - moved) :])

    return partition


def _separate(rows: Array, goes_left: Array, count: Scalar, lefts: Array, rights: Array) -> Scalar:
    """Deals `rows` out by `goes_left`, which is 0 or 1, and counts the `lefts`. `rights` may be `rows`."""
    left, groups = U(0), goes_left.view(np.uint64)
    for group in range(count // 8):
        marks = groups[group] * U(LOW_BITS) >> U(56)
        _keep_marked(lefts, left, rows, 8 * group, marks)
        _keep_marked(rights, U(8 * group) - left, rows, 8 * group, marks ^ U(255))
        left += count_ones(marks)
    for index in range(count // 8 * 8, count):
        lefts[left] = rights[U(index) - left] = rows[index]
        left += goes_left[index]
    return np.int64(left)


@Intrinsic
def _keep_marked(typing: Any, target: Any, at: Any, source: Any, first: Any, marks: Any) -> Any:
    """`target[at:][:8]` becomes `source[first:][:8]`, with the uint32 whose bits are in `marks` first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, small = ir.VectorType(I32, 8), ir.VectorType(ir.IntType(8), 8)
        is_marked = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
        orders = np.argsort(1 - is_marked, kind="stable").astype(np.uint8)
        table = context.insert_const_bytes(builder.module, orders.tobytes(), "marked_first")
        line = builder.gep(builder.bitcast(table, small.as_pointer()), [args[4]])
        into, origin = (
            builder.bitcast(element(context, builder, signature, args, place), vector.as_pointer())
            for place in (0, 2)
        )
        order, values = builder.zext(builder.load(line, align=1), vector), builder.load(origin, align=4)
        moved = vector(ir.Undefined)
        for lane in map(I32, range(8)):  # LLVM makes these one permutation
            value = builder.extract_element(values, builder.extract_element(order, lane))
            moved = builder.insert_element(moved, value, lane)
        builder.store(moved, into, align=4)

    return types.void(target, at, source, first, types.uint64), generate


def _copy(source: Array, count: Scalar, target: Array) -> None:
    for index in range(count):
        target[index] = source[index]
