"""A node with few rows keeps no histograms: each feature is summed just before it is scanned.

Clearing, subtracting and storing every bin would cost more than the rows do, and a feature that the
node may not use is never summed.
"""

from functools import cache

import numpy as np

from gpuboost_kernels.cpu.histogram import WORD, Batch, Block, Source, row_copiers
from gpuboost_kernels.cpu.intrinsics import add_lanes, scratch
from gpuboost_kernels.cpu.lifting import fill
from gpuboost_kernels.portable.layout import Growth, Search
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.steps import Array, Function, Record, Scalar


def few_rows(block: Block) -> Scalar:
    """One for each bin of an average feature; half that for a lone one, so that the list fits in its room."""
    return (block.last_cell - block.first_cell) // max(block.last - block.first, 2)


@cache
def few_row_summers(search: Search) -> tuple[Function, Function]:
    planes, (set_scales, copy_row) = search.planes, row_copiers(search)

    def list_rows(listed: Array, growth: Growth, source: Source, block: Block, at: int, node: Record) -> None:
        """Writes a `Batch`'s values, and then its words."""
        count, words = np.int64(node.count), range(block.first // WORD, -(-block.last // WORD))
        batch = Batch(count, listed[planes * count :].view(np.uint64), listed, scratch(planes, np.float32))
        set_scales(batch, growth.trees[at])
        for index in range(count):
            copy_row(
                batch, index, source, at, np.int64(growth.rows[at, node.buffer, node.begin + index]), words, 1
            )

    def sum_feature(cells: Array, listed: Array, count: int, column: int) -> None:
        """Makes `cells` the histogram of the block's `column`."""
        own = scratch(planes, np.int64)
        fill(cells, 0)
        for index in range(count):
            for plane in range(planes):
                own[plane] = listed[U(index * planes + plane)]
            codes = listed[U((planes + column // WORD) * count + index)]
            add_lanes(cells, 0, (codes >> (8 * (column % WORD))) & 255, own, planes)

    return list_rows, sum_feature
