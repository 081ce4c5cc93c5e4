"""Int64 sums in fewer bytes. Where sending costs most beside summing, most bins are empty or small.

Each group of 32 numbers is a mask of those that are not 0, a mask of those that need more than 32 bits,
and then just the 32-bit words that the masks call for.
"""

import numpy as np

from gpuboost_kernels.cpu.backend import CpuBackend
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.steps import Array, Scalar

GROUP = 32
HOST = CpuBackend(1)


def most_words(count: int) -> int:
    """For that many numbers. The loops have no branches, so they touch two words past the last."""
    return 2 * count + 2 * -(-count // GROUP) + 2


def packed(values: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The start of `room`, which is int32."""
    used = np.zeros(1, np.int64)
    HOST.run(HOST.map(_pack, 1, values, room, used))
    return room[: used[0]]


def add_packed(words: np.ndarray, totals: np.ndarray) -> None:
    HOST.run(HOST.map(_add_packed, 1, words, totals))


def _pack(_: int, values: Array, words: Array, used: Array) -> None:
    at = 0
    for first in range(0, len(values), GROUP):
        masks, at, present, wide = at, at + 2, 0, 0
        for place in range(min(GROUP, len(values) - first)):
            value = values[U(first + place)]
            high = (value + (1 << 31)) >> 32  # the low word is signed
            words[U(at)], words[U(at + 1)] = value, high
            present, wide = present | ((value != 0) << place), wide | ((high != 0) << place)
            at += np.int64(value != 0) + (high != 0)
        words[U(masks)], words[U(masks + 1)] = present, wide
    used[0] = at + 2


def _add_packed(_: int, words: Array, totals: Array) -> None:
    at: Scalar = 0
    for first in range(0, len(totals), GROUP):
        present, wide, at = np.int64(words[U(at)]), np.int64(words[U(at + 1)]), at + 2
        for place in range(min(GROUP, len(totals) - first)):
            has_low, has_high = (present >> place) & 1, (wide >> place) & 1
            totals[U(first + place)] += has_low * words[U(at)] + ((has_high * words[U(at + 1)]) << 32)
            at += has_low + has_high
