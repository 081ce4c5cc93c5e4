"""Random numbers as a hash of (seed, round, purpose, index): there is no state to save or to shard."""

import numpy as np

from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.steps import Scalar

# Purposes, so that one round's draws are independent of each other.
ROWS, COLUMNS_BY_TREE, COLUMNS_BY_LEVEL, COLUMNS_BY_NODE, EDGE_SAMPLE, THRESHOLDS, SKETCH, HOLDOUT = range(8)


def mix(key: Scalar, index: Scalar) -> Scalar:
    """64 random bits for this index under this key: the SplitMix64 generator's output function."""
    x = U(key) + (U(index) + U(1)) * U(0x9E3779B97F4A7C15)  # a signed operand would make a float
    x = (x ^ (x >> U(30))) * U(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> U(27))) * U(0x94D049BB133111EB)
    return x ^ (x >> U(31))


def draw_key(seed: int, round_: int, purpose: int) -> Scalar:
    return mix(mix(mix(0, seed), round_), purpose)


def uniform(key: Scalar, index: Scalar) -> Scalar:
    """A float32 in [0, 1)."""
    return np.float32(np.int32(mix(key, index) >> U(40))) * np.float32(2.0**-24)


def shuffled(key: Scalar, index: int, count: int) -> int:
    """Where a random permutation of `range(count)` sends `index`.

    A rotation makes every place equally likely. Then a Feistel network permutes a grid that is barely
    larger than the range, and walking its cycle comes back into it.
    """
    bits = 2
    while 4 << (2 * bits) < count:
        bits += 1
    mask = (1 << bits) - 1
    height, index = max((count + mask) >> bits, 2), _rotated(mix(key, 0), index, count)
    while True:
        high, low = index >> bits, index & mask
        for stage in range(2):
            low ^= int(np.int64(mix(key, 4 * high + 2 * stage + 1))) & mask
            high = _rotated(mix(key, 4 * low + 2 * stage + 2), high, height)
        index = (high << bits) | low
        if index < count:
            return index


def _rotated(draw: Scalar, index: int, count: int) -> int:
    """`(index + random) % count`, without a division."""
    index += int(np.int64(draw >> U(33))) * count >> 31
    return index - count if index >= count else index
