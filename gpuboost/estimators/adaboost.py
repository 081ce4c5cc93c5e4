"""AdaBoost, with its theory as attributes."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gpuboost.boosting.adaboost import AdaBoost
from gpuboost.boosting.adaboost_r2 import AdaBoostR2
from gpuboost.boosting.holdout import Choices
from gpuboost.boosting.method import Method, Setup
from gpuboost.boosting.training import Labelled, Outcome
from gpuboost.data import Dataset
from gpuboost.data.arrays import on_host
from gpuboost.data.row_arrays import row_array
from gpuboost.estimators import defaults
from gpuboost.estimators.base import Encoder, Estimator, Stoppable, estimator
from gpuboost.estimators.classifier import Classification
from gpuboost.estimators.labels import class_numbers
from gpuboost.estimators.targets import numeric_targets, warn_of_column
from gpuboost.losses.base import Loss
from gpuboost.losses.votes import BinaryVote, ClassVotes, MedianVote
from gpuboost.model.batches import Work
from gpuboost.model.median import median_predictor, weighted_medians
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array

MOST_CLASSES = 1000  # each is a plane of every histogram
LARGEST_LOG = 700.0  # exp of it is still a float64


@estimator
class Reweighted(Estimator):
    n_estimators: int = 50
    learning_rate: float = 1.0

    def _choices(
        self, given: Mapping[str, Any], data: Labelled, loss: Loss, earlier: Outcome | None
    ) -> Choices:
        if data.dataset.base_margin is not None:
            raise ValueError(f"{type(self).__name__} takes no base_margin")
        if loss.task == "regression":
            return Choices(defaults.for_adaboost(given, data.dataset, depth=3))
        if given["max_depth"] == 1:  # the classifier's default, which a limit on leaves lifts
            given = {**given, "max_depth": 1 if given["max_leaves"] is None else "auto"}
        return Choices(defaults.for_adaboost(given, data.dataset, depth=1))

    def _record(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self._history.records[name][: self.n_estimators_])

    @property
    def estimator_errors_(self) -> np.ndarray:
        """Each round's weighted error."""
        return self._record("error")

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each tree's say in the vote. For a real-valued tree, the most that it adds to a margin."""
        return self._record("weight")

    @property
    def edges_(self) -> np.ndarray:
        return 0.5 - self.estimator_errors_


@estimator
class AdaBoostClassifier(Classification, Reweighted, Stoppable):
    """Discrete AdaBoost (SAMME or M1) and Real AdaBoost on Gini trees. See docs/adaboost.md."""

    max_depth: int | str | None = 1
    algorithm: str = "samme"

    def _loss(self, params: Mapping[str, Any], classes: int) -> Loss:
        if classes > MOST_CLASSES:
            raise ValueError(f"y has {classes} classes, and AdaBoost's limit is {MOST_CLASSES}")
        return ClassVotes(outputs=classes) if classes > 2 else BinaryVote()

    def _method(self, setup: Setup) -> Method:
        return AdaBoost(setup)

    def _half_steps(self) -> np.ndarray:
        """By how much each round moves the logarithm of a row's weight, up or down, before normalising."""
        return self.estimator_weights_ / (1 if len(self.classes_) <= 2 else 2)

    def _log_normalizers(self) -> np.ndarray:
        errors, steps = self.estimator_errors_, self._half_steps()
        with np.errstate(divide="ignore"):
            if self.params_["algorithm"] == "real":
                return np.log(self._record("normalizer"))
            return np.logaddexp(np.log1p(-errors) - steps, np.log(errors) + steps)

    @property
    def normalizers_(self) -> np.ndarray:
        """Each round's Z: what the weights sum to after it, if they summed to 1 before."""
        return np.exp(np.minimum(self._log_normalizers(), LARGEST_LOG))

    @property
    def training_error_bound_(self) -> np.ndarray:
        """The running product of the normalisers."""
        return self.margin_bound(0.0)

    def margin_bound(self, threshold: float) -> np.ndarray:
        """By round, a bound on the weighted share of training rows whose margin is at most `threshold`."""
        logs = np.cumsum(self._log_normalizers() + threshold * self._half_steps())
        if self.params_["algorithm"] == "real" and len(self.classes_) > 2:
            return np.ones_like(logs)  # its normalisers bound nothing
        return np.exp(np.minimum(logs, LARGEST_LOG))

    def margins(self, X: Any, y: Any) -> np.ndarray:
        """The vote for each row's class less the largest other, as a share of all votes: from -1 to 1."""
        scores = on_host(self.predict_raw(X))
        return _margins(scores, self._class_numbers(y, len(scores)), self.estimator_weights_.sum())

    def staged_margins(self, X: Any, y: Any) -> Iterator[np.ndarray]:
        numbers = None
        for scores, votes in zip(self.staged_predict_raw(X), self.estimator_weights_.cumsum(), strict=True):
            numbers = self._class_numbers(y, len(scores)) if numbers is None else numbers
            yield _margins(on_host(scores), numbers, votes)

    def _class_numbers(self, y: Any, rows: int) -> np.ndarray:
        labels = on_host(row_array(y, "y", rows, self._backend())).reshape(rows)
        return class_numbers(labels, self.classes_, np).astype(np.int64)


def _margins(scores: np.ndarray, numbers: np.ndarray, votes: float) -> np.ndarray:
    if scores.ndim == 1:
        lead = scores * (2 * numbers - 1)
    else:
        own = np.arange(scores.shape[1]) == numbers[:, None]
        lead = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
    return np.clip(lead / votes, -1, 1) if votes else np.zeros(len(scores))


@estimator
class AdaBoostRegressor(RegressorMixin, Reweighted):
    """AdaBoost.R2: the weighted median of trees fitted to reweighted rows. See docs/adaboost.md."""

    max_depth: int | str | None = "auto"
    loss: str = "linear"

    def _fit(self, table: Any, eval_set: Any, *args: Any, **columns: Any) -> Self:
        if eval_set:
            raise ValueError("AdaBoostRegressor takes no eval_set; use staged_predict")
        return super()._fit(table, eval_set, *args, **columns)

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None
    ) -> tuple[Loss, Encoder, None]:
        warn_of_column(dataset)
        return MedianVote(), lambda each: Labelled(each, numeric_targets(each, 1), each.sample_weight), None

    def _method(self, setup: Setup) -> Method:
        return AdaBoostR2(setup)

    def predict(self, X: Any) -> Array:
        backend = self._predicting_backend(X)
        return weighted_medians(self.model_, self.estimator_weights_, X, backend)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination."""
        from sklearn.metrics import r2_score  # slow to import

        return self._scored(r2_score, self.predict(X), y, sample_weight)

    def predict_raw(self, X: Any) -> Array:  # type: ignore[override]
        return self.predict(X)

    def staged_predict(self, X: Any) -> Iterator[Array]:  # type: ignore[override]
        backend, model, weights = self._predicting_backend(X), self.model_, self.estimator_weights_
        return (weighted_medians(model, weights[: last + 1], X, backend) for last in range(len(weights)))

    def _row_work(self, backend: Backend, offsets: np.ndarray, raw: bool) -> Work:
        return median_predictor(self.model_, self.estimator_weights_, backend)

    def predict_row(self, row: Any) -> Any:  # type: ignore[override]
        return super().predict_row(row)

    staged_predict_raw = staged_predict  # type: ignore[assignment]
