"""The best constant to add to the offsets, by Newton's method on exact sums."""

from functools import cache
from typing import Any

import numpy as np

from gpuboost.losses.examples import Examples, PerRow, Rows, weight_of
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Function, Scalar

MOST_STEPS = 100
TOLERANCE = 2.0**-22  # of a step: about what a float32 score can resolve


def solve_intercept(examples: Examples, derivatives: PerRow, guess: np.ndarray) -> np.ndarray:
    """Where each output's weighted gradients sum to zero, or the nearest that any trial came.

    Hessians may be far off, so a step is kept within a radius that halves when the gradient changes
    sign, and is stretched while the gradient hardly falls.
    """
    backend, scores = examples.backend, examples.rows.scores
    offsets, shift = scores.copy(), backend.xp.empty(len(scores), F)
    limbs = backend.xp.empty((2 * len(scores), exact_sum.LIMBS), np.int64)
    term = _weighted_derivative(derivatives.item)
    measure = backend.record(
        [
            backend.map(_shift, scores.shape[::-1], offsets, shift, scores),
            derivatives.before,
            backend.sum(term, examples.count, limbs, examples.rows, derivatives.args),
        ],
        replayed=False,
    )
    trial, step, previous = guess.astype(np.float64), np.zeros(len(scores)), np.zeros(len(scores))
    radius, growth, stretch = np.ones_like(step), np.full_like(step, 2), np.ones_like(step)
    best, least = trial, np.inf
    for _ in range(MOST_STEPS):
        shift[...] = backend.to_device(trial.astype(F))
        limbs.fill(0)
        measure(1)
        sums = np.array([exact_sum.total(lane) for lane in backend.to_host(limbs)])
        if not np.isfinite(sums).all():
            break
        gradient, hessian = sums[0::2], np.maximum(sums[1::2], np.finfo(F).tiny)
        if np.abs(gradient).max() < least:
            best, least = trial, np.abs(gradient).max()
        crossed = gradient * previous < 0
        slow = (gradient * previous > 0) & (np.abs(gradient) > 0.75 * np.abs(previous))
        growth[crossed] = 1.25
        radius = np.where(crossed, np.abs(step) / 2, np.maximum(radius, growth * np.abs(step)))
        stretch = np.where(slow, 2 * stretch, np.maximum(stretch / 2, 1))
        step, previous = np.clip(-stretch * gradient / hessian, -radius, radius), gradient
        trial = trial + step
        if (np.abs(step) <= TOLERANCE * np.maximum(np.abs(trial), 1)).all():
            best = trial
            break
    scores[...] = offsets
    return best


def _shift(row: int, output: int, offsets: Array, shift: Array, scores: Array) -> None:
    scores[output, row] = offsets[output, row] + shift[output]


@cache
def _weighted_derivative(derivatives: Function) -> Function:
    def term(row: int, lane: int, rows: Rows, args: Any) -> Scalar:
        gradient, hessian = derivatives(row, lane >> 1, rows, *args)
        return weight_of(rows, row) * (F(hessian) if lane & 1 else F(gradient))

    return term
