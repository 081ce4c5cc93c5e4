"""Weighted quantiles on the device, for losses whose best constant is one."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.maths import F, from_sort_key, nearest, sort_key
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

KEY_BITS = 32
WEIGHT_SCALE = F(2.0**24)  # weights have a mean of 1
MOST_GROUPS_FOR_BYTES = 2048  # more groups take narrower digits, to keep their tables small


class LineSearch(NamedTuple):
    """A leaf's value is a quantile of its rows' residuals."""

    levels: tuple[float, ...]  # by output
    then_newton: bool = False  # from there, take one step with the loss's derivatives


class Selection(NamedTuple):
    """By lane and group."""

    found: Array  # int64: the leading digits of the quantile's sort key
    wanted: Array  # int64: the weight still to pass among the values that begin with them
    result: Array  # float32


def quantiles(
    backend: Backend,
    count: int,
    levels: tuple[float, ...],
    groups: int,
    item: Function,
    *args: Any,
    upper: bool = False,
) -> tuple[Array, Steps]:
    """An array (lanes, groups), and the steps that fill it with each group's quantile at its lane's level.

    `item(row, lane, *args)` gives (group, value, weight). The quantile is the least value at which the
    running weight reaches its share, or with `upper` passes it; an empty group's is 0. It is found a
    digit of its sort key at a time, from integer sums of weights, so nothing is sorted.
    """
    xp, shape = backend.xp, (len(levels), groups)
    bits = 8 if len(levels) * groups <= MOST_GROUPS_FOR_BYTES else 4
    table, shares = xp.zeros((*shape, 1 << bits), np.int64), backend.to_device(np.array(levels, float))
    state = Selection(xp.zeros(shape, np.int64), xp.zeros(shape, np.int64), xp.zeros(shape, F))
    steps: list[Steps] = [backend.clear(state.found)]
    for shift in range(KEY_BITS - bits, -1, -bits):
        steps += [
            backend.scatter(_digit_weigher(item), count, table.reshape(-1), state.found, shift, bits, args),
            backend.map(_narrow, shape[::-1], table, state, shares, shift, bits, upper, cost=1 << bits),
        ]
    return state.result, steps


@cache
def _digit_weigher(item: Function) -> Function:
    def weigh_digit(row: int, table: Array, found: Array, shift: int, bits: int, args: Any) -> None:
        for lane in range(len(found)):
            group, value, weight = item(row, lane, *args)
            digits = sort_key(value) >> shift
            if digits >> bits == found[lane, np.uint32(group)] and weight > 0:
                cell = ((lane * found.shape[1] + group) << bits) | (digits & ((1 << bits) - 1))
                fetch_add(table, np.uint64(cell), max(nearest(weight * WEIGHT_SCALE), 1))

    return weigh_digit


def _narrow(
    group: int, lane: int, table: Array, state: Selection, levels: Array, shift: int, bits: int, upper: bool
) -> None:
    weights, total = table[lane, group], 0
    for weight in weights:
        total += weight
    wanted = state.wanted[lane, group]
    if shift + bits == KEY_BITS:
        whole = np.int64(levels[lane] * total)
        wanted = min(whole + (upper or whole < levels[lane] * total), total)
    digit = 0
    while weights[digit] < wanted:
        wanted -= weights[digit]
        digit += 1
    found = (state.found[lane, group] << bits) | digit
    state.found[lane, group], state.wanted[lane, group] = found, wanted
    state.result[lane, group] = from_sort_key(found << shift) if total else F(0)
    for digit in range(len(weights)):
        weights[digit] = 0


def residual(rows: Rows, row: int, output: int) -> Scalar:
    return rows.targets[min(output, len(rows.targets) - 1), row] - rows.scores[output, row]


def _weighted_residual(row: int, output: int, rows: Rows) -> tuple[int, Scalar, Scalar]:
    return 0, residual(rows, row, output), weight_of(rows, row)


def residual_quantiles(examples: Examples, levels: tuple[float, ...]) -> np.ndarray:
    """By output. Where a whole interval would do, as for the median of an even count, its middle."""
    backend, ends = examples.backend, []
    for upper in (False, True):
        result, steps = quantiles(
            backend, examples.count, levels, 1, _weighted_residual, examples.rows, upper=upper
        )
        backend.run(steps)
        ends.append(backend.to_host(result)[:, 0].astype(float))
    return (ends[0] + ends[1]) / 2
