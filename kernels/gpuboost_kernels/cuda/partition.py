"""Moves the rows of each node of a wave to its children's ranges."""

from functools import cache

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.team import WARP, WHOLE_WARP
from gpuboost_kernels.portable.layout import IN_ORDER, Growth
from gpuboost_kernels.portable.maths import U32
from gpuboost_kernels.portable.routing import column_of, goes_left
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function

LANE_ROWS = 16
TILE_ROWS = WARP * LANE_ROWS


@cache
def partition_kernel(code: Function) -> Function:
    """`code` is that of `reading.code_reader`."""

    def partition(growth: Growth, table: Array) -> None:
        """One pass. A warp takes a tile, and reserves room at both ends of its node with one atomic.

        The order of rows within a node is arbitrary, which integer sums cannot see.
        """
        rows, codes = cuda.local.array(LANE_ROWS, np.uint32), cuda.local.array(LANE_ROWS, np.uint32)
        at, lane = U32(cuda.blockIdx.y), U32(cuda.threadIdx.x & 31)
        offsets, size, below = growth.offsets[at], growth.wave_sizes[at], U32((1 << lane) - 1)
        tile = cuda.grid(1) >> 5
        while tile < offsets[size]:
            place = owner(offsets, size, tile)
            node = growth.nodes[at, growth.wave[at, place]]
            rule, buffer, begin, end = node.rule, node.buffer, node.begin, node.begin + node.count
            base, feature = begin + (tile - offsets[place]) * TILE_ROWS, column_of(growth.features, rule)
            source, target = growth.rows[at, U32(buffer & 1)], growth.rows[at, U32(buffer == 0)]
            first, last = U32(base + lane), U32(end - 1)
            # The turns in which this lane has a row.
            turns = np.int32((min(TILE_ROWS, end - base) - lane + WARP - 1) >> 5)
            for turn in range(LANE_ROWS):
                index = min(U32(first + WARP * turn), last)
                rows[turn] = index if buffer == IN_ORDER else source[index]
            for turn in range(LANE_ROWS):
                codes[turn] = code(table, rows[turn], feature)
            flags = U32(0)
            for turn in range(LANE_ROWS):
                flags = U32(flags | (goes_left(rule, node.members, codes[turn]) << turn))
            flags = U32(flags & ((1 << turns) - 1))
            lefts = np.int32(cuda.popc(flags))
            for bit in range(5):
                lefts = np.int32(lefts + cuda.shfl_xor_sync(WHOLE_WARP, lefts, 1 << bit))
            rights, taken = min(TILE_ROWS, end - base) - lefts, 0
            if lane == 0:
                taken = cuda.atomic.add(growth.cursors[at], place, (rights << 32) | lefts)
            taken = cuda.shfl_sync(WHOLE_WARP, taken, 0)
            left, right = U32(begin + (taken & 0xFFFFFFFF)), U32(end - (taken >> 32) - rights)
            for turn in range(LANE_ROWS):
                is_left = (flags >> turn) & 1 == 1
                ballot = U32(cuda.ballot_sync(WHOLE_WARP, is_left))
                rank, moved = cuda.popc(U32(ballot & below)), cuda.popc(ballot)
                if turn < turns:
                    target[U32(left + rank if is_left else right + lane - rank)] = rows[turn]
                left, right = U32(left + moved), U32(right + WARP - moved)
            tile += cuda.gridsize(1) >> 5

    return partition
