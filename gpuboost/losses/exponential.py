"""AdaBoost's loss, exp(-y * score) for y = -1 or 1. The score is half the log-odds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.losses.base import Loss, PerRow, elementwise, objective
from gpuboost.losses.examples import Examples
from gpuboost.losses.log_loss import both_chances, logs
from gpuboost_kernels.portable.maths import F, exp
from gpuboost_kernels.steps import Array, Function, Scalar


def sign_of(target: Scalar) -> Scalar:
    return F(2) * target - F(1)


def exponential(target: Scalar, score: Scalar) -> tuple[Scalar, Scalar]:
    loss = exp(-sign_of(target) * score)
    return -sign_of(target) * loss, loss


def doubled_probabilities(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    out[row, 0], out[row, 1] = both_chances(F(2) * scores[0, row])


@dataclass(frozen=True, kw_only=True)
class Exponential(Loss):
    metric = "exponential_loss"
    task = "classification"

    def derivatives(self, examples: Examples) -> PerRow:
        return PerRow(elementwise(exponential))

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        return np.diff(logs(examples.class_shares(2))) / 2

    def link(self) -> tuple[Function, int]:
        return doubled_probabilities, 2


@objective("classification", "exponential")
def build(params: Mapping[str, Any], classes: int) -> Loss:
    if classes > 2:
        raise ValueError(
            f"the exponential objective takes two classes, but y has {classes}; see AdaBoostClassifier"
        )
    return Exponential()
