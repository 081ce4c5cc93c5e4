"""Regression, and what it shares with the other estimators whose targets are numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpuboost.boosting.training import Labelled
from gpuboost.data import Dataset
from gpuboost.estimators.base import Encoder, GradientBoosting, estimator
from gpuboost.estimators.targets import numeric_targets, target_columns
from gpuboost.losses import loss_for
from gpuboost.losses.base import Loss
from gpuboost.losses.normal import Normal
from gpuboost.losses.quantile import Quantile
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array


class NumericTargets(GradientBoosting):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _numeric_problem(
        self, task: str, params: Mapping[str, Any], columns: int
    ) -> tuple[Loss, Encoder, None]:
        return (
            loss_for(task, params, columns, type(self)),
            lambda each: Labelled(each, numeric_targets(each, columns), each.sample_weight),
            None,
        )

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """(rows,), or (rows, columns) for several targets, several quantiles, or a mean and a variance."""
        return self._predict(X, base_margin)

    def _measure(self, metric: str, table: Any, **columns: Any) -> float:
        return self.evaluate(table, metrics=metric, **columns)[metric]


@estimator
class GPUBoostRegressor(RegressorMixin, NumericTargets):
    """Gradient-boosted trees for one or more numeric targets. See docs/parameters.md."""

    objective: Any = "squared_error"
    quantile: Any = 0.5
    huber_delta: float | str = "auto"
    tweedie_power: float = 1.5

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.objective not in ("normal", "quantile")
        return tags

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None = None
    ) -> tuple[Loss, Encoder, None]:
        return self._numeric_problem("regression", params, target_columns(dataset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """The coefficient of determination; under the normal loss, that of the mean."""
        from sklearn.metrics import r2_score  # slow to import

        predictions = self.predict(X, base_margin=base_margin)
        if isinstance(self.model_.loss, Quantile) and predictions.ndim == 2:
            raise ValueError("score takes one prediction a row; for several quantiles, use evaluate")
        means = predictions[:, 0] if isinstance(self.model_.loss, Normal) else predictions
        return self._scored(r2_score, means, y, sample_weight)
