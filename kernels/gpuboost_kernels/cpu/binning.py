"""Turns values into codes, a cache-sized patch at a time.

A search picks a group of thresholds, and then one in the group. A *ladder* takes the first step for a cache
line of values at once: each value has a column of it, with the ends of its feature's groups as the rungs. A
feature with less than one group of thresholds puts those on the rungs, and needs no second step.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import I32, atomic_add, count_below, element, prefetch, scratch, types
from gpuboost_kernels.portable.binning import GROUP, Coding, Tile, coder, group_coder, is_unsampled, recorder
from gpuboost_kernels.portable.layout import MISSING, Bins
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.sources import Intrinsic
from gpuboost_kernels.steps import Array, Function, Scalar

PATCH_ROWS = 256
SHORT_ROW = 128  # values; each longer row takes cache lines and pages of its own
LOW_PATCH_ROWS = 64  # so a patch has fewer of those
LINE_BYTES = 64
RUNGS = GROUP - 1
FEWEST_CLIMBING_ROWS = 8  # for fewer, building the ladder costs more than it saves
I8 = ir.IntType(8)


@Intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Replaces a shared int64 if it equals `old`, and returns what was there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "monotonic"), 0)

    return types.int64(array, index, types.int64, types.int64), generate


code_of, code_in_group = coder(count_below), group_coder(count_below)
record_unsampled = recorder(compare_and_swap, atomic_add)


@Intrinsic
def climb(typing: Any, ladder: Any, values: Any, origin: Any, codes: Any, first: Any) -> Any:
    """Codes for a cache line of values, by binary searches side by side: each in its column of the ladder."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes, integer = 8 * LINE_BYTES // values.dtype.bitwidth, ir.IntType(values.dtype.bitwidth)
        floats, integers, octets = (
            ir.VectorType(kind, lanes) for kind in (context.get_value_type(values.dtype), integer, I8)
        )
        data = context.make_array(ladder)(context, builder, args[0]).data
        rungs = builder.bitcast(data, floats.as_pointer())
        source, target = (element(context, builder, signature, args, at) for at in (1, 3))
        line = builder.load(builder.bitcast(source, floats.as_pointer()), align=1)
        code = builder.select(builder.fcmp_ordered("==", line, line), integers(1), integers(MISSING))
        left = [builder.load(builder.gep(rungs, [I32(rung)])) for rung in range(RUNGS)]
        while left:
            half = len(left) // 2
            is_below = builder.fcmp_ordered("<", left[half], line)
            code = builder.select(is_below, builder.add(code, integers(half + 1)), code)
            left = [builder.select(is_below, left[half + 1 + at], left[at]) for at in range(half)]
        builder.store(builder.trunc(code, octets), builder.bitcast(target, octets.as_pointer()), align=1)

    return types.void(ladder, values, origin, codes, first), generate


def _fill_ladder(thresholds: Array, ladder: Array, first: int, columns: int) -> bool:
    """Gives those columns a feature's only group; or, returning True, the ends of its groups."""
    has_groups = thresholds[0] < np.inf
    for rung in range(RUNGS):
        threshold = thresholds[U(rung if has_groups else GROUP + rung)]
        for column in range(columns):
            ladder[rung, U(first + column)] = threshold
    return has_groups


def _bin_by_row(task: Task, tile: Tile, coding: Coding, rows: Array, ladder: Array) -> None:
    """From rows to rows, with no strided copy. A patch is one cache line wide, so its thresholds fit too."""
    (first, last), line, unfinished = span(task, tile.rows), ladder.shape[1], scratch(GROUP, np.uint64)
    for start in range(first, last, LOW_PATCH_ROWS):
        end = min(start + LOW_PATCH_ROWS, last)
        for patch in range(0, tile.features, line):
            left = min(patch, tile.features - line)  # the last patch overlaps the one before
            feature = U(tile.first_feature + left)
            thresholds, count = coding.thresholds[feature:], 0
            for at in range(line):
                unfinished[U(count)] = at
                count += _fill_ladder(thresholds[at], ladder, at, 1)
            for row in range(start, end):
                origin, codes = U(row * tile.row_stride + left), rows[U(tile.first_row + row)]
                prefetch(tile.values, origin + U(2 * line))
                climb(ladder, tile.values, origin, codes, feature)
            for at in unfinished[:count]:
                own, values = thresholds[at], tile.values[U(left) + at :]
                for row in range(start, end):
                    codes = rows[U(tile.first_row + row)]
                    group = np.int64(codes[feature + at]) - 1
                    codes[feature + at] = code_in_group(own, group, values[U(row * tile.row_stride)])


def _bin_each(task: Task, tile: Tile, coding: Coding, rows: Array) -> None:
    """From rows to rows, if they are too few or too short for a ladder."""
    first, last = span(task, tile.rows)
    for row in range(first, last):
        for column in range(tile.features):
            feature, value = (U(tile.first_feature + column), tile.values[U(row * tile.row_stride + column)])
            rows[U(tile.first_row + row), feature] = code_of(coding.thresholds[feature], value)


def _bin_column(thresholds: Array, values: Array, count: int, codes: Array, ladder: Array) -> None:
    """The arrays are whole cache lines of values long."""
    line = ladder.shape[1]
    if line == GROUP and thresholds[0] < np.inf:  # a group is one vector, so a ladder would save nothing
        for row in range(count):
            codes[row] = code_of(thresholds, values[row])
        return
    has_groups = _fill_ladder(thresholds, ladder, 0, line)
    for row in range(0, count, line):
        climb(ladder, values, row, codes, row)
    for row in range(count if has_groups else 0):
        codes[row] = code_in_group(thresholds, np.int64(codes[row]) - 1, values[row])


def _store_word(word: Scalar, codes: Array, first: Scalar) -> None:
    for byte in range(8):  # they become one store
        codes[first + U(byte)] = word >> U(8 * byte)


def binning_kernel(tile: Tile, coding: Coding, bins: Bins) -> Function:
    by_row, by_column = _kernels(tile.values.dtype.type)
    return (
        by_row
        if tile.feature_stride == 1 and not len(bins.columns) and not len(coding.expected)
        else by_column
    )


@cache
def _kernels(precision: type) -> tuple[Function, Function]:
    line = LINE_BYTES // np.dtype(precision).itemsize  # values in a cache line
    cells = RUNGS * line

    def bin_rows(task: Task, tile: Tile, coding: Coding, bins: Bins) -> None:
        if tile.features >= line and tile.rows >= FEWEST_CLIMBING_ROWS:
            _bin_by_row(task, tile, coding, bins.rows, scratch(cells, precision, RUNGS))
        else:
            _bin_each(task, tile, coding, bins.rows)

    def bin_columns(task: Task, tile: Tile, coding: Coding, bins: Bins) -> None:
        ladder = scratch(cells, precision, RUNGS)
        values, codes = scratch(PATCH_ROWS, precision), scratch(PATCH_ROWS, np.uint8)
        words = scratch(PATCH_ROWS, np.uint64)  # scattering single codes to their rows would cost the most
        is_long = tile.row_stride > SHORT_ROW
        height = LOW_PATCH_ROWS if is_long else PATCH_ROWS
        first, last = span(task, tile.rows)
        for start in range(first, last, height):
            count, first_row = min(height, last - start), tile.first_row + start
            for column in range(tile.features):
                feature = U(tile.first_feature + column)
                origin = start * tile.row_stride + column * tile.feature_stride
                if is_long:
                    for row in range(column % line, count, line):  # the rows take turns
                        prefetch(tile.values, origin + row * tile.row_stride + 2 * line)
                elif tile.row_stride == 1:
                    for row in range(0, count, line):
                        prefetch(tile.values, origin + tile.feature_stride + row)
                for row in range(count):
                    values[row] = tile.values[U(origin + row * tile.row_stride)]
                _bin_column(coding.thresholds[feature], values, count, codes, ladder)
                for row in range(count):
                    words[row] = words[row] >> U(8) | U(codes[row]) << U(56)
                byte = U(column % 8)
                if byte == 7 or column == tile.features - 1:
                    for row in range(count):
                        word = words[row] >> U(56 - 8 * byte)
                        _store_word(word, bins.rows[U(first_row + row)], feature - byte)
                if len(bins.columns):
                    for row in range(count):
                        bins.columns[feature, U(first_row + row)] = codes[row]
                if coding.watched[feature]:
                    expected = coding.expected[feature]
                    for row in range(count):
                        if is_unsampled(expected, codes[row], values[row]):
                            record_unsampled(coding, first_row + row, feature, values[row])

    return bin_rows, bin_columns
