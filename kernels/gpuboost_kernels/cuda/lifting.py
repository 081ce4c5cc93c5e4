"""Kernels that lift a portable function over items: the GPU's `map`, `sum` and the like."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.team import WHOLE_WARP, block_team, warp_sum
from gpuboost_kernels.portable.exact_sum import LIMBS, limb_and_digits
from gpuboost_kernels.portable.fixed_point import EXPONENTS
from gpuboost_kernels.steps import Array, Function, Scalar

MAX_GRID_HEIGHT = 65535
COUNTERS = 2 * EXPONENTS


def first_item() -> Scalar:
    """Plainly not negative, so that indices are not tested for wrapping around.

    Kernels stride from here with `while`, because a `range` with a step costs a 64-bit division.
    """
    return np.int64(np.uint32(cuda.grid(1)))


def stride() -> Scalar:
    return np.int64(np.uint32(cuda.gridsize(1)))


@cache
def map_kernel(item: Function, paired: bool) -> Function:
    def map_items(count: int, lanes: int, args: Any) -> None:
        lane = np.int64(np.uint32(cuda.blockIdx.y))
        while lane < lanes:
            index = first_item()
            while index < count:
                if paired:
                    item(index, lane, *args)
                else:
                    item(index, *args)
                index += stride()
            lane += np.uint32(cuda.gridDim.y)

    return map_items


@cache
def sum_kernel(item: Function) -> Function:
    def sum_items(count: int, limbs: Array, args: Any) -> None:
        own, lane = cuda.local.array(LIMBS, np.int64), np.int64(cuda.blockIdx.y)
        while lane < len(limbs):
            for limb in range(LIMBS):
                own[limb] = 0
            index = first_item()
            while index < count:
                limb, digits = limb_and_digits(item(index, lane, *args))
                own[limb] += digits
                index += stride()
            for limb in range(LIMBS):
                if cuda.any_sync(WHOLE_WARP, own[limb] != 0):
                    total = warp_sum(own[limb])
                    if cuda.threadIdx.x & 31 == 0:
                        cuda.atomic.add(limbs[lane], limb, total)
            lane += cuda.gridDim.y

    return sum_items


@cache
def maximum_kernel(item: Function) -> Function:
    def find_maximum(count: int, peak: Array, args: Any) -> None:
        index, own = first_item(), peak[0]
        while index < count:
            own = max(own, item(index, *args))
            index += stride()
        for bit in range(5):
            own = max(own, cuda.shfl_xor_sync(WHOLE_WARP, own, 1 << bit))
        if cuda.threadIdx.x & 31 == 0:
            cuda.atomic.max(peak, 0, own)

    return find_maximum


@cache
def tally_kernel(item: Function) -> Function:
    def tally_items(count: int, counts: Array, args: Any) -> None:
        own, lane = cuda.shared.array(COUNTERS, np.int32), np.int64(cuda.blockIdx.y)
        for counter in range(cuda.threadIdx.x, COUNTERS, cuda.blockDim.x):
            own[counter] = 0
        cuda.syncthreads()
        index = first_item()
        while index < count:
            first, second = item(index, lane, *args)
            cuda.atomic.add(own, np.uint32(first), np.int32(1))
            cuda.atomic.add(own, np.uint32(EXPONENTS + second), np.int32(1))
            index += stride()
        cuda.syncthreads()
        for counter in range(cuda.threadIdx.x, COUNTERS, cuda.blockDim.x):
            if own[counter]:
                cuda.atomic.add(
                    counts[lane, counter // EXPONENTS], counter % EXPONENTS, np.int64(own[counter])
                )

    return tally_items


@cache
def scatter_kernel(item: Function) -> Function:
    def scatter_items(count: int, tables: Array, args: Any) -> None:
        table = tables[np.uint32(cuda.threadIdx.x) % np.uint32(len(tables))]
        index = first_item()
        while index < count:
            item(index, table, *args)
            index += stride()

    return scatter_items


@cache
def team_kernel(work: Function) -> Function:
    def run_team(args: Any) -> None:
        work(block_team(cuda.blockIdx.x), *args)

    return run_team
