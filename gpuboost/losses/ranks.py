"""Sorts groups of scores, highest first, for the ranking losses and the metrics that need an order.

A group is a run of slots. A key holds a score in its high half and the slot in its low half, so keys
are distinct, and tied scores keep the order of their slots on every device.
"""

from typing import NamedTuple

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import count_up_to
from gpuboost_kernels.portable.maths import F, sort_key
from gpuboost_kernels.steps import Array, OnHost, Scalar, Steps

LARGEST_COUNTED = 512  # up to this size, counting the smaller keys beats a sort, and needs no host
SLOT_MASK = 0xFFFFFFFF


class Groups(NamedTuple):
    starts: Array  # int64 (groups + 1,)
    owners: Array  # int32: each slot's group

    @classmethod
    def of(cls, backend: Backend, sizes: np.ndarray) -> "Groups":
        owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return cls(backend.to_device(np.append(0, np.cumsum(sizes))), backend.to_device(owners))


def bounds(groups: Groups, slot: int) -> tuple[int, int]:
    group = groups.owners[slot]
    return groups.starts[group], groups.starts[group + 1]


def key_of(score: Scalar, slot: int) -> Scalar:
    return ((0x7FFFFFFF - sort_key(F(score) + F(0))) << 32) | slot  # adding 0 turns -0 into 0


def first_from(ordered: Array, key: Scalar, low: int, high: int) -> int:
    """The first position from `low` to `high` whose key is at least `key`."""
    return count_up_to(ordered, low, high, key, False)


def ties_begin(ordered: Array, at: int, first: int) -> int:
    """Where the run of scores equal to that at `at` begins, in a group that begins at `first`."""
    least = ordered[at] & ~SLOT_MASK
    return at if at == first or ordered[at - 1] < least else first_from(ordered, least, first, at)


def ends_ties(ordered: Array, at: int, end: int) -> Scalar:
    return at + 1 == end or ordered[at + 1] > ordered[at] | SLOT_MASK


def ties_end(ordered: Array, at: int, end: int) -> int:
    return at + 1 if ends_ties(ordered, at, end) else first_from(ordered, ordered[at] | SLOT_MASK, at, end)


def sort_groups(backend: Backend, sizes: np.ndarray, groups: Groups, keys: Array) -> tuple[Array, Steps]:
    """An array for the keys in order within each group, and the steps that fill it."""
    xp, ordered, large = backend.xp, backend.xp.empty(len(keys), np.int64), sizes > LARGEST_COUNTED
    steps: list[Steps] = []
    if not large.all():
        steps.append(backend.map(_place, len(keys), groups, keys, ordered, cost=8))
    if not large.any():
        return ordered, steps
    slots = slice(None) if large.all() else backend.to_device(np.flatnonzero(np.repeat(large, sizes)))
    if several := large.sum() > 1:
        numbers: np.ndarray = (np.cumsum(large) - large).astype(
            np.min_scalar_type(large.sum())
        )  # for a radix sort
        owners: Array = backend.to_device(np.repeat(numbers, sizes))

    def sort() -> None:
        result = xp.sort(keys[slots])
        ordered[slots] = result[xp.argsort(owners[result & SLOT_MASK], kind="stable")] if several else result

    return ordered, [steps, OnHost(sort)]


def _place(slot: int, groups: Groups, keys: Array, ordered: Array) -> None:
    first, end = bounds(groups, slot)
    if end - first <= LARGEST_COUNTED:
        key, place = keys[slot], first
        for other in range(first, end):
            place += keys[np.uint64(other)] < key  # unsigned, so that it cannot wrap and the loop vectorises
        ordered[place] = key
