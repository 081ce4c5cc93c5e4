"""Sums the stored cells of sparse rows, and the rows' totals, with 64-bit atomics in global memory.

Such histograms are too large for shared memory, and have enough cells that atomics seldom queue.
"""

from functools import cache

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.lifting import first_item, stride
from gpuboost_kernels.cuda.team import WARP
from gpuboost_kernels.portable.fixed_point import plane_scale, to_fixed
from gpuboost_kernels.portable.layout import IN_ORDER, Growth, Search
from gpuboost_kernels.portable.maths import U32, U
from gpuboost_kernels.portable.sparse import Entries
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function

SMALLEST_SHARE = 4  # rows


@cache
def sparse_histogram_kernel(search: Search) -> Function:
    planes, gradients, pairs = search.planes, search.gradients, search.planes // 2

    def sparse_histogram(growth: Growth, entries: Entries, statistics: Array) -> None:
        """Warps take equal shares of all the rows to be summed, and a row of the grid is a pair of planes.

        Two neighbouring lanes add an entry's two planes, which share a memory sector.
        """
        at, lane = U32(cuda.blockIdx.y // pairs), np.int64(cuda.threadIdx.x & 31)
        plane = 2 * np.int64(cuda.blockIdx.y % pairs) + (lane & 1)
        tree, offsets, warps = growth.trees[at], growth.offsets[at], stride() // WARP
        fresh, scale = tree.size - tree.fresh, plane_scale(tree, plane, gradients)
        size = max((offsets[fresh] + warps - 1) // warps, SMALLEST_SHARE)
        position = first_item() // WARP * size
        stop = min(position + size, offsets[fresh])
        while position < stop:
            place = owner(offsets, fresh, position)
            node, end = growth.nodes[at, tree.fresh + place], min(stop, offsets[place + 1])
            target, rows = growth.histograms[at, node.slot], growth.rows[at, U32(node.buffer & 1)]
            in_order, shift, total = node.buffer == IN_ORDER, node.begin - offsets[place], 0
            for index in range(position + shift, end + shift):
                row = U32(index) if in_order else rows[U32(index)]
                value = to_fixed(statistics[at, row, U32(plane)], scale, plane)
                entry, last = entries.starts[row] + (lane >> 1), entries.starts[row + 1]
                while entry < last:
                    cuda.atomic.add(target, U(entries.cells[U(entry)] * planes + plane), value)
                    entry += WARP // 2
                total += value
            if lane < 2:
                cuda.atomic.add(target, U(entries.offsets[len(entries.offsets) - 1] * planes + plane), total)
            position = end

    return sparse_histogram
