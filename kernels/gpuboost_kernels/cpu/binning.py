"""Turns values into codes, a cache-sized patch at a time."""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import element, scratch
from gpuboost_kernels.portable.binning import TREE_DEPTH, Coding, Tile, code_at, descend, watcher
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Function

PATCH_ROWS = 256
U = np.uint64  # an unsigned index needs no test for wrapping


@intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Replaces a shared int64 if it equals `old`, and returns what was there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "monotonic"), 0)

    return types.int64(array, index, types.int64, types.int64), generate


watch = watcher(compare_and_swap)


@cache
def binning_kernel(precision: type) -> Function:
    def bin_values(task: Task, tile: Tile, coding: Coding, bins: Bins) -> None:
        values, nodes = scratch(PATCH_ROWS, precision), scratch(PATCH_ROWS, np.uint32)
        first, last = span(task, tile.rows)
        for start in range(first, last, PATCH_ROWS):
            count, first_row = min(PATCH_ROWS, last - start), tile.first_row + start
            for column in range(tile.features):
                feature = U(tile.first_feature + column)
                origin = start * tile.row_stride + column * tile.feature_stride
                for row in range(count):
                    values[row], nodes[row] = tile.values[U(origin + row * tile.row_stride)], 1
                thresholds = coding.thresholds[feature]
                for _ in range(TREE_DEPTH):
                    for row in range(count):
                        nodes[row] = descend(thresholds, nodes[row], values[row])
                for row in range(count):
                    nodes[row] = code_at(nodes[row], values[row])
                for row in range(count):
                    bins.rows[U(first_row + row), feature] = nodes[row]
                for row in range(count if len(bins.columns) else 0):
                    bins.columns[feature, U(first_row + row)] = nodes[row]
                for row in range(count if coding.watched[feature] else 0):
                    watch(coding, feature, nodes[row], values[row])

    return bin_values
