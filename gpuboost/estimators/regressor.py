"""Regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpuboost.boosting.training import Labelled
from gpuboost.data import Dataset
from gpuboost.estimators.base import Encoder, GradientBoosting, estimator
from gpuboost.losses import loss_for
from gpuboost.losses.base import Loss
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array


@estimator
class GPUBoostRegressor(RegressorMixin, GradientBoosting):
    """Gradient-boosted trees for one or more numeric targets. See docs/parameters.md."""

    objective: Any = "squared_error"
    quantile: Any = 0.5
    huber_delta: float | str = "auto"

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend
    ) -> tuple[Loss, Encoder, None]:
        columns = dataset.y.size // len(dataset)
        return (
            loss_for("regression", params, columns),
            lambda each: Labelled(each, numeric_targets(each, columns), each.sample_weight),
            None,
        )

    def _predictions_from(self, linked: Array) -> Array:
        return linked

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        return self._predictions_from(self._predict(X, base_margin))


def numeric_targets(dataset: Dataset, columns: int) -> Array:
    targets = dataset.y.reshape(len(dataset), -1)
    if targets.shape[1] != columns:
        raise ValueError(f"y has {targets.shape[1]} columns where {columns} are expected")
    if targets.dtype.kind in "biuf":
        return targets
    if targets.dtype != object or any(isinstance(value, str | bytes) for value in targets.flat):
        raise ValueError(f"y must be numeric, but it has values like {targets.flat[0]!r}")
    return targets.astype(np.float64)
