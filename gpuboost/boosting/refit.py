"""Finds the leaves' values again, for trees that were grown on something other than the loss itself."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.boosting.leaves import Leaves, is_live_leaf, place_of, stretch_of, tree_and_column
from gpuboost.boosting.method import Setup
from gpuboost.boosting.sampling import Sample, factor_of
from gpuboost.boosting.statistics import Statistics
from gpuboost.losses.base import PerRow
from gpuboost.losses.examples import Rows, weight_of
from gpuboost.losses.line_search import LineSearch, quantiles, residual
from gpuboost_kernels.portable.criterion import leaf_value, terms_at, value_unit
from gpuboost_kernels.portable.fixed_point import EXPONENTS, NOT_FINITE, scale_for, to_fixed
from gpuboost_kernels.portable.layout import TREE, Search, Settings
from gpuboost_kernels.portable.maths import F, clip
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Function, Scalar, Steps


class Refit(NamedTuple):
    """A leaf's value is its quantile plus a Newton step. Either may stay 0."""

    quantiles: Array  # float32 (outputs, places)
    sums: Array  # int64 (outputs, places, 2): Hessians and gradients
    scales: Array  # TREE (outputs,)


class Limits(NamedTuple):
    lower: float
    upper: float


def refit_leaves(
    setup: Setup,
    leaves: Leaves,
    sample: Sample,
    derivatives: PerRow,
    statistics: Statistics,
    search: LineSearch | None,
    clock: Array,
) -> Steps:
    """`statistics` are each output's own, and are used only if the loss has no line `search`."""
    backend, rows, count = setup.backend, setup.train.examples.rows, setup.train.examples.count
    xp, shape = backend.xp, (setup.loss.outputs, stretch_of(leaves.shelf))
    refit = Refit(xp.zeros(shape, F), xp.zeros((*shape, 2), np.int64), backend.records(shape[:1], TREE))
    refit.scales.storage[:] = backend.to_device(np.ones(shape[:1], TREE)).storage
    steps: list[Steps] = []
    if search is not None:
        found, select = quantiles(backend, count, search.levels, shape[1], _residual, rows, leaves, sample)
        refit, steps = refit._replace(quantiles=found), [select]
    if search is not None and search.then_newton:
        statistics, moved = (
            Statistics(backend, shape[0], count, Search()),
            rows._replace(scores=xp.empty_like(rows.scores)),
        )
        steps += [
            backend.map(_move_scores, (count, shape[0]), rows.scores, leaves, refit.quantiles, moved.scores),
            statistics.fill(_sampled(derivatives.item), moved, sample, derivatives.args),
        ]
    if search is None or search.then_newton:
        run = backend.run_length
        summands = run, statistics.values, leaves, sample, refit
        steps += [
            backend.map(_choose_scales, shape[0], statistics.exponents, refit.scales, clock, cost=EXPONENTS),
            backend.scatter(
                _sum_rows, -(-count // run), refit.sums.reshape(-1), *summands, cost=run * shape[0]
            ),
        ]
    return steps, backend.map(_write_leaf, shape[::-1], leaves.shelf, refit, setup.shape.settings, clock)


def _residual(
    row: int, output: int, rows: Rows, leaves: Leaves, sample: Sample
) -> tuple[int, Scalar, Scalar]:
    return (
        place_of(leaves, row, output),
        residual(rows, row, output),
        weight_of(rows, row) * factor_of(sample, row),
    )


def _move_scores(row: int, output: int, scores: Array, leaves: Leaves, steps: Array, out: Array) -> None:
    out[output, row] = scores[output, row] + steps[output, place_of(leaves, row, output)]


@cache
def _sampled(derivatives: Function) -> Function:
    def sampled_pair(row: int, output: int, rows: Rows, sample: Sample, args: Any) -> tuple[Scalar, Scalar]:
        gradient, hessian = derivatives(row, output, rows, *args)
        weight = weight_of(rows, row) * factor_of(sample, row)
        return gradient * weight, hessian * weight

    return sampled_pair


def _choose_scales(output: int, exponents: Array, scales: Array, clock: Array) -> None:
    counts = exponents[output]
    scales[output].hessian_scale, scales[output].gradient_scale = scale_for(counts[0]), scale_for(counts[1])
    if counts[0, NOT_FINITE] or counts[1, NOT_FINITE]:
        clock[0].diverged = 1
    for exponent in range(EXPONENTS):
        counts[0, exponent] = counts[1, exponent] = 0


def _sum_rows(
    item: int, table: Array, run: int, values: Array, leaves: Leaves, sample: Sample, refit: Refit
) -> None:
    """An item takes a run of rows through one output at a time, so that the CPU reads memory in order."""
    first = np.uint64(item * run)
    for output in range(len(values)):
        scales, cells = refit.scales[output], table[np.uint64(2 * output * refit.sums.shape[1]) :]
        hessian_scale, gradient_scale = scales.hessian_scale, scales.gradient_scale
        for index in range(min(run, values.shape[1] - item * run)):
            row = first + np.uint64(index)
            if factor_of(sample, row):
                cell = 2 * place_of(leaves, row, output)
                fetch_add(cells, np.uint64(cell), to_fixed(values[output, row, 0], hessian_scale, 0))
                fetch_add(cells, np.uint64(cell + 1), to_fixed(values[output, row, 1], gradient_scale, 1))


def _write_leaf(place: int, output: int, shelf: Any, refit: Refit, settings: Settings, clock: Array) -> None:
    (tree, column), sums, scales = (
        tree_and_column(shelf, output),
        refit.sums[output, place],
        refit.scales[output],
    )
    if is_live_leaf(shelf, clock, tree, place):
        terms = terms_at(settings, scales, Limits(-np.inf, np.inf))
        value = refit.quantiles[output, place] + leaf_value(sums[1], sums[0], terms) * value_unit(scales)
        value = clip(value, -settings.max_step, settings.max_step)
        shelf.forest.values[shelf.starts[tree] + place, column] = value * clock[0].rate
    sums[0] = sums[1] = 0
