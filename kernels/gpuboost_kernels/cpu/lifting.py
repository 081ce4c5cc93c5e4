"""Loops that lift a portable function over items: the CPU's `map`, `sum` and the like.

Loops count up from 0, from a start that is plainly not negative. Otherwise Numba tests every index
for wrapping around, and the loop is not vectorised.
"""

from functools import cache
from typing import Any

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import atomic_add, atomic_max, scratch
from gpuboost_kernels.portable.exact_sum import LIMBS, limb_and_digits
from gpuboost_kernels.portable.fixed_point import EXPONENTS
from gpuboost_kernels.portable.team import Team
from gpuboost_kernels.steps import Array, Function

BATCH = 512  # items are evaluated a batch at a time, in a loop that can be vectorised, and then counted
COPIES = 4  # of each counter, so that neighbouring items do not wait for each other's stores
LIMB_COUNTERS, EXPONENT_COUNTERS = COPIES * LIMBS, COPIES * 2 * EXPONENTS


@cache
def map_kernel(item: Function, paired: bool) -> Function:
    def map_items(task: Task, count: int, lanes: int, args: Any) -> None:
        first, last = span(task, count)
        for lane in range(lanes):
            for at in range(last - first):
                if paired:
                    item(first + at, lane, *args)
                else:
                    item(first + at, *args)

    return map_items


@cache
def sum_kernel(item: Function) -> Function:
    def sum_items(task: Task, count: int, limbs: Array, args: Any) -> None:
        values, own = scratch(BATCH, np.float32), scratch(LIMB_COUNTERS, np.int64)
        first, last = span(task, count)
        for lane in range(len(limbs)):
            fill(own, 0)
            for start in range(first, last, BATCH):
                for at in range(min(BATCH, last - start)):
                    values[at] = item(max(start, 0) + at, lane, *args)
                for index in range(min(BATCH, last - start)):
                    limb, digits = limb_and_digits(values[index])
                    own[np.uint64(limb * COPIES + index % COPIES)] += digits
            _publish(own, limbs[lane])

    return sum_items


@cache
def maximum_kernel(item: Function) -> Function:
    def find_maximum(task: Task, count: int, peak: Array, args: Any) -> None:
        (first, last), own = span(task, count), peak[0]
        for at in range(last - first):
            own = max(own, item(first + at, *args))
        atomic_max(peak, 0, own)

    return find_maximum


@cache
def tally_kernel(item: Function) -> Function:
    def tally_items(task: Task, count: int, counts: Array, args: Any) -> None:
        firsts, seconds = scratch(BATCH, np.int32), scratch(BATCH, np.int32)
        own = scratch(EXPONENT_COUNTERS, np.int32)
        first, last = span(task, count)
        for lane in range(len(counts)):
            fill(own, 0)
            for start in range(first, last, BATCH):
                for at in range(min(BATCH, last - start)):
                    firsts[at], seconds[at] = item(max(start, 0) + at, lane, *args)
                for index in range(min(BATCH, last - start)):
                    own[np.uint64(firsts[index] * COPIES + index % COPIES)] += 1
                    own[np.uint64((EXPONENTS + seconds[index]) * COPIES + index % COPIES)] += 1
            _publish(own, counts[lane])

    return tally_items


@cache
def scatter_kernel(item: Function) -> Function:
    def scatter_items(task: Task, count: int, tables: Array, args: Any) -> None:
        first, last = span(task, count)
        for at in range(last - first):
            item(first + at, tables[task.number], *args)

    return scatter_items


@cache
def team_kernel(work: Function) -> Function:
    def run_team(task: Task, args: Any) -> None:
        work(Team(task.number, 0, 1), *args)

    return run_team


def fill(array: Array, value: int) -> None:
    for index in range(len(array)):
        array[index] = value


def _publish(own: Array, shared: Array) -> None:
    for index in range(shared.size):
        total = 0
        for copy in range(COPIES):
            total += own[index * COPIES + copy]
        if total:
            atomic_add(shared, index, total)
