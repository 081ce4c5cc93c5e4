"""Turns values into codes, through a patch in shared memory, so that every global access is coalesced.

Values are read along whichever axis is contiguous. The search then gives a warp 32 rows of one
feature: its lanes share that feature's thresholds, about 1 KB that stays in the L1 cache, and write 32
neighbouring bytes of the column. Four features' codes make a word, and the words go through shared
memory again to be written along rows.
"""

from functools import cache

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.team import fetch_add
from gpuboost_kernels.portable.binning import (
    FEATURE_ALIGNMENT,
    GROUP,
    Coding,
    Tile,
    coder,
    is_unsampled,
    recorder,
)
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.steps import Array, Function, Scalar

PATCH_ROWS, PATCH_FEATURES = 128, FEATURE_ALIGNMENT
BINNING_THREADS = 256
CODES_PER_WORD = 4
GROUP_DEPTH = GROUP.bit_length() - 1
VALUES_SHAPE = PATCH_FEATURES, PATCH_ROWS + 1  # an odd pitch spreads either axis over the banks
WORDS_SHAPE = PATCH_ROWS, PATCH_FEATURES // CODES_PER_WORD + 1


def compare_and_swap(array: Array, index: int, old: Scalar, new: Scalar) -> Scalar:
    return cuda.atomic.cas(array, index, old, new)


def count_below(thresholds: Array, first: int, value: Scalar) -> int:
    """A binary search. The last threshold of the group is known not to be below the value."""
    count = 0
    for depth in range(GROUP_DEPTH):
        step = GROUP >> (depth + 1)
        if thresholds[np.uint32(first + count + step - 1)] < value:
            count += step
    return count


code_of, record_unsampled = coder(count_below), recorder(compare_and_swap, fetch_add)


def patches(tile: Tile) -> tuple[int, int]:
    """How many patches cover the tile's rows, and its features."""
    return -(-tile.rows // PATCH_ROWS), -(-tile.features // PATCH_FEATURES)


@cache
def binning_kernel(precision: type) -> Function:
    def bin_values(tile: Tile, coding: Coding, row_words: Array, columns: Array) -> None:
        values = cuda.shared.array(VALUES_SHAPE, precision)
        words = cuda.shared.array(WORDS_SHAPE, np.uint32)
        for left in range(cuda.blockIdx.y * PATCH_FEATURES, tile.features, cuda.gridDim.y * PATCH_FEATURES):
            width, feature = min(PATCH_FEATURES, tile.features - left), tile.first_feature + left
            for top in range(cuda.blockIdx.x * PATCH_ROWS, tile.rows, cuda.gridDim.x * PATCH_ROWS):
                height, row = min(PATCH_ROWS, tile.rows - top), tile.first_row + top
                _load(tile, top * tile.row_stride + left * tile.feature_stride, height, width, values)
                cuda.syncthreads()
                _search(values, height, width, coding, row, feature, columns, words)
                cuda.syncthreads()
                _store(words, height, width, row, feature, row_words)

    return bin_values


def _load(tile: Tile, origin: int, height: int, width: int, values: Array) -> None:
    along_rows = tile.feature_stride == 1
    for cell in range(cuda.threadIdx.x, height * width, BINNING_THREADS):
        slow, fast = _divide(cell, width if along_rows else height)
        row, column = (slow, fast) if along_rows else (fast, slow)
        values[column, row] = tile.values[U(origin + row * tile.row_stride + column * tile.feature_stride)]


def _search(
    values: Array,
    height: int,
    width: int,
    coding: Coding,
    first_row: int,
    first_feature: int,
    columns: Array,
    words: Array,
) -> None:
    for item in range(cuda.threadIdx.x, _words_for(width) * PATCH_ROWS, BINNING_THREADS):
        word, row = _divide(item, PATCH_ROWS)
        packed = np.int64(0)
        for byte in range(CODES_PER_WORD):
            column = np.uint32(word * CODES_PER_WORD + byte)
            if row < height and column < width:
                feature, value = U(first_feature + column), values[column, row]
                code = code_of(coding.thresholds[feature], value)
                packed |= np.int64(code) << (8 * byte)
                if len(columns):
                    columns[feature, U(first_row + row)] = code
                if coding.watched[feature] and is_unsampled(coding.expected[feature], code, value):
                    record_unsampled(coding, first_row + row, feature, value)
        words[row, word] = packed


def _store(words: Array, height: int, width: int, first_row: int, first_feature: int, rows: Array) -> None:
    count = _words_for(width)
    for item in range(cuda.threadIdx.x, height * count, BINNING_THREADS):
        row, word = _divide(item, count)
        rows[U(first_row + row), U(first_feature // CODES_PER_WORD + word)] = words[row, word]


def _words_for(width: int) -> int:
    return (width + CODES_PER_WORD - 1) // CODES_PER_WORD


def _divide(number: int, divisor: int) -> tuple[Scalar, Scalar]:
    """In 32 bits, which is several times as fast as in 64."""
    quotient = np.uint32(np.uint32(number) // np.uint32(divisor))
    return quotient, np.uint32(number - quotient * divisor)
