"""Log loss: a log-odds score for two classes or for each of several labels, and softmax for more."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.losses.base import Loss, PerRow, elementwise, logs, objective
from gpuboost.losses.examples import Examples, Rows
from gpuboost_kernels.portable.maths import F, exp, larger, log, log1p, softplus
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

SMALLEST_HESSIAN = F(1e-16)  # keeps Newton steps finite once classes are separated


def logistic(target: Scalar, score: Scalar) -> tuple[Scalar, Scalar]:
    odds = exp(-score)
    positive = F(1) / (F(1) + odds)
    negative = odds * positive  # 1 - positive would round to 0 first
    return positive * (F(1) - target) - negative * target, larger(positive * negative, SMALLEST_HESSIAN)


def binary_surprise(target: Scalar, score: Scalar) -> Scalar:
    """Minus the log of the true class's probability."""
    return softplus(-score if target > F(0.5) else score)


def both_chances(log_odds: Scalar) -> tuple[Scalar, Scalar]:
    """The float64 probabilities of the first class and of the second."""
    odds = np.float64(exp(-log_odds))
    return odds / (1.0 + odds), 1.0 / (1.0 + odds)


def two_probabilities(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    out[row, 0], out[row, 1] = both_chances(scores[0, row])


@dataclass(frozen=True, kw_only=True)
class BinaryLogLoss(Loss):
    metric, task = "log_loss", "classification"

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(logistic))

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        return np.diff(logs(examples.class_shares(2)))

    def link(self) -> tuple[Function, int]:
        return two_probabilities, 2


def label_probabilities(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    for output in range(len(scores)):
        out[row, output] = 1.0 / (1.0 + np.float64(exp(-scores[output, row])))


@dataclass(frozen=True, kw_only=True)
class MultiLabelLogLoss(Loss):
    metric, task = "log_loss", "multilabel"

    def check(self, examples: Examples) -> None:
        valid = (examples.targets == 0) | (examples.targets == 1)
        examples.require(valid, "has several columns, so it must hold only 0 and 1")

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(logistic))

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        shares = examples.mean_targets()
        return logs(shares) - logs(1 - shares)

    def link(self) -> tuple[Function, int]:
        return label_probabilities, self.outputs


def _peak(scores: Array, row: int) -> Scalar:
    peak = scores[0, row]
    for output in range(1, len(scores)):
        peak = larger(scores[output, row], peak)
    return peak


def _log_sum_exp(item: int, run: int, scores: Array, all_peaks: Array, out: Array) -> None:
    """An item takes a run of rows through one class at a time, which the CPU vectorises."""
    first = np.uint64(item * run)
    peaks, totals, count = all_peaks[first:], out[first:], min(run, len(out) - item * run)
    for row in range(count):
        peaks[row], totals[row] = -np.inf, 0
    for output in range(len(scores)):
        own = scores[output, first:]
        for row in range(count):
            peaks[row] = larger(own[row], peaks[row]) + F(0)  # or else it is a masked store, which is slow
    for output in range(len(scores)):
        own = scores[output, first:]
        for row in range(count):
            totals[row] += exp(own[row] - peaks[row])
    for row in range(count):
        totals[row] = peaks[row] + log(totals[row])


def softmax_normalisers(examples: Examples) -> tuple[Array, Steps]:
    """Each row's log of the sum of exp(score), and the step that brings it up to date."""
    backend, scores, run = examples.backend, examples.rows.scores, examples.backend.run_length
    peaks, out = backend.xp.empty(examples.count, F), backend.xp.empty(examples.count, F)
    items = -(-examples.count // run)
    return out, backend.map(_log_sum_exp, items, run, scores, peaks, out, cost=run * len(scores))


def softmax(row: int, output: int, rows: Rows, normalisers: Array) -> tuple[Scalar, Scalar]:
    """The gradient's size stands in for the Hessian: it is at least p (1 - p), and keeps steps within 1."""
    probability = exp(rows.scores[output, row] - normalisers[row])
    gradient = probability - (F(1) if rows.targets[0, row] == F(output) else F(0))
    return gradient, larger(abs(gradient), SMALLEST_HESSIAN)


def class_surprise(row: int, lane: int, rows: Rows, normalisers: Array) -> Scalar:
    return normalisers[row] - rows.scores[np.int64(rows.targets[0, row]), row]


def class_log_odds(row: int, output: int, scores: Array, normalisers: Array) -> Scalar:
    """Of one class against the rest. Only a likely class needs their own sum."""
    log_chance = scores[output, row] - normalisers[row]
    if log_chance < F(-0.5):
        return log_chance - log1p(-exp(log_chance))
    peak, total = F(-np.inf), F(0)
    for other in range(len(scores)):
        peak = peak if other == output else larger(scores[other, row], peak)
    for other in range(len(scores)):
        total += F(0) if other == output else exp(scores[other, row] - peak)
    return scores[output, row] - peak - log(total)


def class_probabilities(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    peak, total = _peak(scores, row), 0.0
    for output in range(len(scores)):
        out[row, output] = exp(scores[output, row] - peak)
        total += out[row, output]
    for output in range(len(scores)):
        out[row, output] /= total


@dataclass(frozen=True, kw_only=True)
class SoftmaxLogLoss(Loss):
    metric, task = "log_loss", "classification"

    def derivatives(self, examples: Examples) -> PerRow:
        normalisers, update = softmax_normalisers(examples)
        return PerRow(softmax, (normalisers,), update)

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        return logs(examples.class_shares(self.outputs))

    def link(self) -> tuple[Function, int]:
        return class_probabilities, self.outputs


@objective("classification", "log_loss")
def build(params: Mapping[str, Any], classes: int) -> Loss:
    return SoftmaxLogLoss(outputs=classes) if classes > 2 else BinaryLogLoss()


@objective("multilabel", "log_loss")
def build_multilabel(params: Mapping[str, Any], labels: int) -> Loss:
    return MultiLabelLogLoss(outputs=labels)
