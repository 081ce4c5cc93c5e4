"""Classification."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin

from gpuboost.boosting.training import Labelled
from gpuboost.data import Dataset
from gpuboost.data.row_arrays import row_array
from gpuboost.estimators.base import Encoder, Estimator, GradientBoosting, estimator
from gpuboost.estimators.labels import class_numbers, class_weights, find_classes, labels_of, placed
from gpuboost.estimators.targets import given_targets, numeric_targets, target_columns, warn_of_column
from gpuboost.losses import loss_for
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import floats
from gpuboost.model.predictor import predictor_of
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array


class Classification(ClassifierMixin, Estimator):
    """Labels in and out, for any estimator whose loss links scores to class probabilities."""

    def _loss(self, params: Mapping[str, Any], classes: int) -> Loss:
        raise NotImplementedError

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None = None
    ) -> tuple[Loss, Encoder, np.ndarray]:
        labels = placed(_labels(dataset), backend)
        if classes is None:
            classes = find_classes(labels, backend)
        own_numbers = class_numbers(labels, classes, backend.xp, dataset.source_row)

        def numbers_of(each: Dataset) -> Array:
            if each is dataset:
                return own_numbers
            return class_numbers(placed(_labels(each), backend), classes, backend.xp, each.source_row)

        factors = None
        if params.get("class_weight") is not None:
            factors = class_weights(params["class_weight"], classes, own_numbers, dataset)

        def encode(each: Dataset) -> Labelled:
            numbers, weights = numbers_of(each), each.sample_weight
            if factors is not None:
                by_class = backend.to_device(factors)[backend.to_device(numbers)]
                weights = by_class if weights is None else by_class * floats(backend, weights)
            return Labelled(each, numbers[:, None], weights)

        return self._loss(params, len(classes)), encode, classes

    def _labels_from(self, scores: Array) -> Array:
        numbers = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)
        return labels_of(
            numbers, self.classes_, np if isinstance(numbers, np.ndarray) else self._backend().xp
        )

    def _probabilities_from(self, linked: Array) -> Array:
        return linked if len(self.classes_) > 1 else linked[:, :1] * 0 + 1

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        return self._predict_labels(X, base_margin)

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Array:
        """(rows, classes), in the order of `classes_`."""
        return self._probabilities_from(self._predict(X, base_margin))

    def _labels_and_probabilities(self, X: Any, base_margin: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """`predict` and `predict_proba` of a table on the host, with one walk down the trees."""
        scores = self._predict(X, base_margin, raw=True)
        linked = predictor_of(self.model_).link(scores.reshape(len(scores), -1), self._predicting_backend(X))
        return self._labels_from(scores), self._probabilities_from(linked)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Accuracy."""
        from sklearn.metrics import accuracy_score  # slow to import

        predicted = self.predict(X, base_margin=base_margin)
        labels = y if issparse(y) else row_array(y, "y", len(predicted), self._predicting_backend(X))
        return self._scored(accuracy_score, _typed(predicted), _typed(labels), sample_weight)

    def decision_function(self, X: Any, *, base_margin: Any = None) -> Array:
        return self.predict_raw(X, base_margin=base_margin)


@estimator
class GPUBoostClassifier(Classification, GradientBoosting):
    """Gradient-boosted trees for two or more classes, or several labels. See docs/parameters.md."""

    objective: Any = "log_loss"
    focal_gamma: float = 2.0
    class_weight: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _loss(self, params: Mapping[str, Any], classes: int) -> Loss:
        return loss_for("classification", params, classes, type(self))

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None = None
    ) -> tuple[Loss, Encoder, np.ndarray]:
        """A `y` of several columns has a label in each, and `classes_` numbers the columns."""
        labels = target_columns(dataset)
        if labels == 1:
            return super()._problem(params, dataset, backend, classes)
        if params["class_weight"] is not None:
            raise ValueError("class_weight needs one label per row; for several, use sample_weight")
        return (
            loss_for("multilabel", params, labels, type(self)),
            lambda each: Labelled(each, numeric_targets(each, labels), each.sample_weight),
            np.arange(labels),
        )

    def _labels_from(self, scores: Array) -> Array:
        if self.model_.loss.task == "multilabel":
            return (scores > 0).astype(np.int64)
        return super()._labels_from(scores)


def _typed(labels: Array) -> Array:
    """scikit-learn refuses integers that are held as objects, and NumPy's `StringDType`."""
    return np.array(labels.tolist()) if labels.dtype.kind in "OT" else labels


def _labels(dataset: Dataset) -> Array:
    labels = given_targets(dataset)
    if target_columns(dataset) != 1:
        raise ValueError(f"y must have one label per row, but its shape is {labels.shape}")
    warn_of_column(dataset)
    return labels.reshape(-1)
