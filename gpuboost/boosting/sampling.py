"""Row sampling. A row's draw is a hash of the seed, the round and its number."""

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.hashing import ROWS, draw_key, uniform
from gpuboost_kernels.portable.waves import LEFT_OUT, SAMPLED
from gpuboost_kernels.steps import Array, Steps


def uniform_sample(
    backend: Backend, rows: int, share: float, seed: int, clock: Array
) -> tuple[Array | None, Steps]:
    """The sample as the grower takes it, and the step that draws it."""
    if share == 1:
        return None, []
    sample = backend.xp.empty((1, rows), np.uint8)
    return sample, backend.map(_draw, rows, sample, np.float32(share), seed, clock)


def _draw(row: int, sample: Array, share: float, seed: int, clock: Array) -> None:
    sample[0, row] = SAMPLED if uniform(draw_key(seed, clock[0].round, ROWS), row) < share else LEFT_OUT
