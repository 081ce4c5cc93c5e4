"""Shapley values: a thread takes one row through one part of the trees.

All threads of a block take the same walk, so they never diverge, each node is one broadcast load,
and their frames, codes and credits are neighbours in memory. They need no atomics or barriers.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.lifting import first_item
from gpuboost_kernels.portable.shapley import TILE_ROWS, Lanes, Stack, Tiles, Walks, frame_record, part_walker
from gpuboost_kernels.steps import Function, Launch

THREADS = 128
FEWEST_LEVELS = 16  # frames are local memory, whose size is compiled in; powers of two from here on


@cache
def credit_kernel(levels: int, interactions: bool) -> Function:
    walk_part, frame = part_walker(interactions), frame_record(1)

    def credit_rows(walks: Walks, tiles: Tiles) -> None:
        frames, row, part = cuda.local.array(levels, frame), first_item(), np.int64(cuda.blockIdx.y)
        if row < tiles.rows:
            tile = row // TILE_ROWS
            lanes = Lanes(row % TILE_ROWS, 1, tiles.codes[tile], tiles.credits[tile, part])
            walk_part(walks, part, lanes, Stack(frames, frames))

    return credit_rows


def credit_launch(backend: Any, walks: Walks, tiles: Tiles, depth: int, interactions: bool) -> Launch:
    kernel = credit_kernel(max(FEWEST_LEVELS, 1 << depth.bit_length()), interactions)
    return Launch(kernel, (-(-tiles.rows // THREADS), len(walks.parts) - 1), (walks, tiles), THREADS)
