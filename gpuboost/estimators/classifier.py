"""Classification."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from gpuboost.boosting.training import Labelled
from gpuboost.data import Dataset
from gpuboost.estimators.base import Encoder, GradientBoosting, estimator
from gpuboost.estimators.labels import class_numbers, find_classes, labels_of
from gpuboost.losses import loss_for
from gpuboost.losses.base import Loss
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array


@estimator
class GPUBoostClassifier(ClassifierMixin, GradientBoosting):
    """Gradient-boosted trees for two or more classes. See docs/parameters.md."""

    objective: Any = "log_loss"

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend
    ) -> tuple[Loss, Encoder, np.ndarray]:
        classes = find_classes(_labels(dataset), backend.xp)

        def encode(each: Dataset) -> Labelled:
            numbers = class_numbers(each, _labels(each), classes, backend.xp)
            return Labelled(each, numbers[:, None], each.sample_weight)

        return loss_for("classification", params, len(classes)), encode, classes

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Array:
        """(rows, classes), in the order of `classes_`."""
        return self._predict(X, base_margin)[:, : len(self.classes_)]

    def decision_function(self, X: Any, *, base_margin: Any = None) -> Array:
        return self.predict_raw(X, base_margin=base_margin)

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        scores = self.predict_raw(X, base_margin=base_margin)
        numbers = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)
        return labels_of(numbers, self.classes_, self._backend().xp)


def _labels(dataset: Dataset) -> Array:
    if dataset.y.ndim == 2:
        if dataset.y.shape[1] != 1:
            raise ValueError(f"y must have one label per row, but its shape is {dataset.y.shape}")
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return dataset.y.reshape(-1)
