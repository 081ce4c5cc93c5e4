"""Cooperation within a warp and within a block, and the GPU's versions of portable functions."""

import numpy as np
from numba import cuda
from numba.cuda import libdevice

from gpuboost_kernels.portable import maths
from gpuboost_kernels.portable import team as portable
from gpuboost_kernels.portable.team import Team
from gpuboost_kernels.steps import Array, Function, Scalar

I32 = np.int32
WARP = 32
WHOLE_WARP = 0xFFFFFFFF
TEAM_THREADS = 512


def block_team(number: Scalar) -> Team:
    """The compiler knows its size, so a lane's share of a range costs no division."""
    return Team(np.int64(number), np.int64(cuda.threadIdx.x), TEAM_THREADS)


def warp_sum(value: Scalar) -> Scalar:
    for bit in range(5):
        value += cuda.shfl_xor_sync(WHOLE_WARP, value, 1 << bit)
    return value


def warp_running_sum(value: Scalar, kind: type) -> Scalar:
    """The sum over this lane and those below it."""
    for bit in range(5):
        lower = cuda.shfl_up_sync(WHOLE_WARP, value, 1 << bit)
        if cuda.threadIdx.x & 31 >= 1 << bit:
            value = kind(value + lower)
    return value


def barrier() -> None:
    cuda.syncthreads()


def fetch_add(array: Array, index: int, value: Scalar) -> Scalar:
    return cuda.atomic.add(array, index, value)


def prefix_sum(team: Team, sizes: Array, count: int) -> None:
    warp_totals = cuda.shared.array(WARP, I32)
    lane, warp, start, carried = team.lane & 31, team.lane >> 5, 0, I32(0)
    cuda.syncthreads()
    while start <= count:
        index, start = start + team.lane, start + team.lanes
        size = I32(sizes[index] if index < count else 0)
        running = warp_running_sum(size, I32)
        if count >= WARP:
            if lane == WARP - 1:
                warp_totals[warp] = running
            cuda.syncthreads()
            own = warp_totals[lane] if lane < team.lanes >> 5 else I32(0)
            warps = warp_running_sum(own, I32)
            running = I32(running + carried + cuda.shfl_sync(WHOLE_WARP, I32(warps - own), warp))
            carried = I32(carried + cuda.shfl_sync(WHOLE_WARP, warps, WARP - 1))
        if index <= count:
            sizes[index] = I32(running - size)
        cuda.syncthreads()


def nearest(value: Scalar) -> Scalar:
    return libdevice.float2ll_rn(np.float32(value))


OVERRIDES: dict[Function, Function] = {
    maths.nearest: nearest,
    portable.barrier: barrier,
    portable.fetch_add: fetch_add,
    portable.prefix_sum: prefix_sum,
}
