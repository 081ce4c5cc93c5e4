"""Losses, by the names that `objective` takes."""

from collections.abc import Mapping
from typing import Any

from gpuboost.losses.base import Loss
from gpuboost.losses.log_loss import BinaryLogLoss, SoftmaxLogLoss
from gpuboost.losses.squared_error import SquaredError


def classification_loss(params: Mapping[str, Any], classes: int) -> Loss:
    _require(params["objective"], ["log_loss"])
    return SoftmaxLogLoss(outputs=classes) if classes > 2 else BinaryLogLoss()


def regression_loss(params: Mapping[str, Any], columns: int) -> Loss:
    _require(params["objective"], ["squared_error"])
    return SquaredError(outputs=columns)


def _require(objective: object, names: list[str]) -> None:
    if objective not in names:
        raise ValueError(f"objective must be one of {', '.join(map(repr, names))}, not {objective!r}")
