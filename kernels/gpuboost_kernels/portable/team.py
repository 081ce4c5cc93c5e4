"""Cooperation inside portable code.

A team is one CUDA block, or one CPU thread with a single lane. The definitions here are the CPU's;
the CUDA backend overrides `barrier`, `fetch_add` and `prefix_sum`.
"""

from typing import NamedTuple

from gpuboost_kernels.steps import Array, Scalar


class Team(NamedTuple):
    number: Scalar
    lane: Scalar
    lanes: Scalar


def share(team: Team, first: int, last: int) -> range:
    """This lane's part of `range(first, last)`."""
    return range(first + team.lane, last, team.lanes)


def barrier() -> None:
    """Waits for every lane of the team, and makes their writes visible."""


def fetch_add(array: Array, index: Scalar, value: Scalar) -> Scalar:
    """Adds, safely among the lanes of a team, and returns the old value."""
    old = array[index]
    array[index] = old + value
    return old


def prefix_sum(team: Team, sizes: Array, count: int) -> None:
    """Turns `sizes[:count]` into offsets, with the total, which is below 2**31, at `count`.

    It acts as a barrier at both ends.
    """
    total = 0
    for index in range(count):
        size = sizes[index]
        sizes[index] = total
        total += size
    sizes[count] = total


def owner(offsets: Array, count: int, position: int, gap: int = 0) -> int:
    """The last index below `count` whose offset, plus `gap` times the index, is at most `position`."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) >> 1
        if offsets[middle] + gap * middle <= position:
            low = middle
        else:
            high = middle
    return low
