"""One round of gradient boosting."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from gpuboost.boosting.grower import Grower, Shape
from gpuboost.boosting.journal import Journal
from gpuboost.boosting.sampling import uniform_sample
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost_kernels.portable.fixed_point import EXPONENTS, exponent_of
from gpuboost_kernels.portable.layout import Search
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Function, Scalar, Steps


def gradient_round(
    params: Mapping[str, Any], loss: Loss, shape: Shape, train: Examples, others: Sequence[Examples]
) -> tuple[Steps, Journal]:
    """The steps grow one tree per output on `train`, and add them to its scores and to the `others`'."""
    backend, search, trees = train.backend, shape.search, loss.outputs
    journal = Journal(backend, trees, shape.settings.max_splits, 1, search.sets)
    shelf, clock = journal.shelf, journal.clock
    statistics = backend.xp.empty((trees, train.count, search.planes), F)
    exponents = backend.xp.zeros((trees, 2, EXPONENTS), np.int64)
    derivatives = loss.derivatives(train)
    write = _statistics_writer(derivatives.item, search)
    sample, draw_sample = uniform_sample(
        backend, train.count, params["subsample"], shape.settings.seed, clock
    )
    steps = [
        derivatives.before,
        backend.tally(
            write, train.count, exponents, train.rows, statistics.reshape(trees, -1), derivatives.args
        ),
        draw_sample,
        Grower(backend, train.dataset.bins, shape, trees).grow(statistics, exponents, sample, shelf, clock),
        [
            backend.add_trees(each.dataset.bins, shelf.forest, shelf.starts, each.rows.scores)
            for each in (train, *others)
        ],
    ]
    return steps, journal


@cache
def _statistics_writer(derivatives: Function, search: Search) -> Function:
    counted, planes = search.counted, search.planes

    def write(row: int, output: int, rows: Rows, statistics: Array, args: Any) -> tuple[Scalar, Scalar]:
        gradient, hessian = derivatives(row, output, rows, *args)
        gradient, hessian = F(gradient) * weight_of(rows, row), F(hessian) * weight_of(rows, row)
        flat = statistics[output]  # with a stride that the compiler knows, the loop over rows vectorises
        flat[planes * row], flat[planes * row + 1] = hessian, gradient
        if counted:
            flat[planes * row + 2], flat[planes * row + 3] = 1, 0
        return exponent_of(hessian), exponent_of(gradient)

    return write
