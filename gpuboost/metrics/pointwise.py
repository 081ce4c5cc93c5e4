"""Metrics that are a weighted mean over rows."""

import math

import numpy as np

from gpuboost.losses.base import Loss, PerRow, elementwise
from gpuboost.losses.examples import Examples, Rows
from gpuboost.losses.log_loss import softmax_normalisers
from gpuboost.metrics.base import Measurement, mean_of
from gpuboost_kernels.portable.maths import F, softplus
from gpuboost_kernels.steps import Array, Scalar


def _square(target: Scalar, score: Scalar) -> Scalar:
    return (score - target) * (score - target)


def rmse(examples: Examples, loss: Loss) -> Measurement:
    scale = examples.units.scale
    return mean_of(examples, PerRow(elementwise(_square)), loss.outputs, lambda mean: scale * math.sqrt(mean))


def _binary_surprise(target: Scalar, score: Scalar) -> Scalar:
    return softplus(-score if target > F(0.5) else score)


def _class_surprise(row: int, lane: int, rows: Rows, normalisers: Array) -> Scalar:
    return normalisers[row] - rows.scores[np.int64(rows.targets[0, row]), row]


def log_loss(examples: Examples, loss: Loss) -> Measurement:
    if loss.outputs == 1:
        return mean_of(examples, PerRow(elementwise(_binary_surprise)), 1)
    normalisers, update = softmax_normalisers(examples)
    return mean_of(examples, PerRow(_class_surprise, (normalisers,), update), 1)
