"""What early stopping watches under `eval_metric="auto"`, where the loss's usual metric would mislead it.

Both measures compare with the scores that the examples have when they are built: those before any tree.
"""

import copy
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuboost.losses.base import Loss, PerRow
from gpuboost.losses.examples import Examples, Rows
from gpuboost.metrics.base import Measurement, mean_of
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Function, Scalar

POINTS = 8  # of the midpoint rule, which a loss with kinks disturbs less than it would Gauss's


def loss_change(examples: Examples, loss: Loss) -> Measurement | None:
    """A user's loss gives no value, so its gradient is integrated from the first scores to the present.

    None if the function fails on these rows, as one that holds an array of the training rows does.
    """
    backend, scores, probe = examples.backend, examples.rows.scores, copy.copy(examples)
    first, probe.rows = scores.copy(), examples.rows._replace(scores=scores.copy())
    slopes = loss.derivatives(probe)
    try:
        backend.run(slopes.before)
    except Exception:
        return None
    term = PerRow(_along_path(slopes.item), (first, probe.rows, slopes.args), slopes.before)
    mean = mean_of(examples, term, len(scores), lambda total: total / POINTS)
    size, shares = scores.shape[::-1], (np.arange(POINTS, dtype=F) + F(0.5)) / F(POINTS)
    moves = [backend.map(_between, size, first, scores, share, probe.rows.scores) for share in shares]
    return mean._replace(steps=[(move, mean.steps) for move in moves])


def _between(row: int, output: int, first: Array, last: Array, share: Scalar, out: Array) -> None:
    out[output, row] = first[output, row] + share * (last[output, row] - first[output, row])


@cache
def _along_path(derivatives: Function) -> Function:
    def slope(row: int, output: int, rows: Rows, first: Array, probe: Rows, args: Any) -> Scalar:
        gradient, _ = derivatives(row, output, probe, *args)
        return F(gradient) * (rows.scores[output, row] - first[output, row])

    return slope


def relative_loss(
    examples: Examples, training: Examples, pool: Callable[[Examples], Measurement]
) -> Measurement:
    """The mean over targets of the share of its first loss that each has left, so units do not matter.

    A rare target's first loss may be near 0 on these rows, so its loss in training is a floor.
    """

    def by_target(limbs: np.ndarray, rows: Examples = examples) -> np.ndarray:
        return np.array([*map(exact_sum.total, limbs)]) / rows.total_weight

    def first_losses(rows: Examples) -> np.ndarray:
        rows.backend.run((pooled := pool(rows)).steps)
        return by_target(rows.backend.to_host(pooled.totals), rows)

    first = np.maximum(first_losses(examples), first_losses(training))
    first[first <= 0] = np.inf  # a constant target has no say
    return pool(examples)._replace(finish=lambda limbs: math.fsum(by_target(limbs) / first) / len(first))
