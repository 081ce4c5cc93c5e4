"""Turns values into codes, a cache-sized patch at a time."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import I32, I64, element, prefetch, scratch, types
from gpuboost_kernels.portable.binning import GROUP, Coding, Tile, coder, is_unsampled, recorder
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.sources import Intrinsic
from gpuboost_kernels.steps import Array, Function

PATCH_ROWS = 256
SHORT_ROW = 128  # values; each longer row takes cache lines and pages of its own
LOW_PATCH_ROWS = 64  # so a patch has fewer of those
U = np.uint64  # an unsigned index needs no test for wrapping


@Intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Replaces a shared int64 if it equals `old`, and returns what was there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "monotonic"), 0)

    return types.int64(array, index, types.int64, types.int64), generate


@Intrinsic
def count_below(typing: Any, array: Any, first: Any, value: Any) -> Any:
    """How many of `array[first:first + GROUP]` are below the value: a vector comparison and a bit count."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(args[2].type, GROUP)
        group = builder.bitcast(element(context, builder, signature, args), vector.as_pointer())
        single = builder.insert_element(vector(ir.Undefined), args[2], I32(0))
        repeated = builder.shuffle_vector(single, single, ir.VectorType(I32, GROUP)(None))
        below = builder.fcmp_ordered("<", builder.load(group, align=4), repeated)
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(GROUP)), I64))

    return types.int64(array, first, array.dtype), generate


code_of, record_unsampled = coder(count_below), recorder(compare_and_swap)


def _bin_by_row(task: Task, tile: Tile, coding: Coding, rows: Array, line: int) -> None:
    """From rows to rows, with no strided copy. A patch is one cache line wide, so its thresholds fit too."""
    first, last = span(task, tile.rows)
    for start in range(first, last, LOW_PATCH_ROWS):
        for left in range(0, tile.features, line):
            width, feature = min(line, tile.features - left), U(tile.first_feature + left)
            for row in range(start, min(start + LOW_PATCH_ROWS, last)):
                origin, codes = U(row * tile.row_stride + left), rows[U(tile.first_row + row)]
                prefetch(tile.values, origin + U(2 * line))
                for at in range(width):
                    codes[feature + U(at)] = code_of(
                        coding.thresholds[feature + U(at)], tile.values[origin + U(at)]
                    )


@cache
def binning_kernel(precision: type) -> Function:
    line = 64 // np.dtype(precision).itemsize  # values in a cache line

    def bin_values(task: Task, tile: Tile, coding: Coding, bins: Bins) -> None:
        if tile.feature_stride == 1 and not len(bins.columns) and not len(coding.expected):
            _bin_by_row(task, tile, coding, bins.rows, line)
            return
        values, codes = scratch(PATCH_ROWS, precision), scratch(PATCH_ROWS, np.uint8)
        is_long = tile.row_stride > SHORT_ROW
        height = LOW_PATCH_ROWS if is_long else PATCH_ROWS
        first, last = span(task, tile.rows)
        for start in range(first, last, height):
            count, first_row = min(height, last - start), tile.first_row + start
            for column in range(tile.features):
                feature = U(tile.first_feature + column)
                origin = start * tile.row_stride + column * tile.feature_stride
                for row in range(column % line, count if is_long else 0, line):  # the rows take turns
                    prefetch(tile.values, origin + row * tile.row_stride + 2 * line)
                for row in range(count):
                    values[row] = tile.values[U(origin + row * tile.row_stride)]
                thresholds = coding.thresholds[feature]
                for row in range(count):
                    codes[row] = code_of(thresholds, values[row])
                for row in range(count):
                    bins.rows[U(first_row + row), feature] = codes[row]
                for row in range(count if len(bins.columns) else 0):
                    bins.columns[feature, U(first_row + row)] = codes[row]
                if coding.watched[feature]:
                    expected = coding.expected[feature]
                    for row in range(count):
                        if is_unsampled(expected, codes[row], values[row]):
                            record_unsampled(coding, feature, values[row])

    return bin_values
