"""What a fitted estimator holds, and what can be done with it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuboost.boosting.monitor import History
from gpuboost.data.arrays import as_array, is_device_array, on_host
from gpuboost.devices import backend_for
from gpuboost.model.batches import Work
from gpuboost.model.model import Model
from gpuboost.model.predictor import predictor_of
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array

FEW_WALKS = 200_000  # rows times trees, or times nodes for an explanation


def _is_classifier(estimator: object) -> bool:
    return isinstance(estimator, ClassifierMixin)


class Fitted(BaseEstimator):
    device: str
    n_jobs: int | None

    if TYPE_CHECKING:  # only a classifier has them

        def _labels_from(self, scores: Array) -> Array: ...
        def _probabilities_from(self, linked: Array) -> Array: ...

    def _adopt(
        self, model: Model, history: History, params: dict[str, Any], classes: np.ndarray | None, device: str
    ) -> None:
        for name in ("feature_names_in_", "classes_"):  # an earlier fit may have had them
            if name in vars(self):
                delattr(self, name)
        self.model_, self.params_, self.device_, self._history = model, params, device, history
        self.n_estimators_, self.n_features_in_ = model.rounds, model.schema.n_features
        self.evals_result_ = history.values
        self.best_iteration_, self.best_score_ = history.best_round, history.best_score
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, object)
        if classes is not None:
            self.classes_ = classes

    def _model(self) -> Model:
        if not hasattr(self, "model_"):  # scikit-learn's check takes longer than a small prediction
            check_is_fitted(self)
        return self.model_

    def _backend(self) -> Backend:
        check_is_fitted(self)
        return backend_for(self.device, self.n_jobs)

    def _predicting_backend(self, table: Any, visits_every_node: bool = False) -> Backend:
        """Under "auto", a small table on the host is not worth a trip to the GPU. The bits are the same."""
        trees = self._model().trees
        rows = getattr(table, "shape", None) or (len(table) if isinstance(table, list) else np.inf,)
        walks = rows[0] * len(trees.forest.links if visits_every_node else trees)
        is_small = walks <= FEW_WALKS and not is_device_array(table)
        return backend_for("cpu" if self.device == "auto" and is_small else self.device, self.n_jobs)

    def _on_host(self, values: Any, name: str) -> Any:
        """An argument that scikit-learn's scores can take."""
        return on_host(as_array(values, name, self._backend())[0]) if is_device_array(values) else values

    def _scored(self, metric: Callable[..., Any], predictions: Array, y: Any, sample_weight: Any) -> float:
        weights = self._on_host(sample_weight, "sample_weight")
        return float(metric(self._on_host(y, "y"), on_host(predictions), sample_weight=weights))

    def _predict(self, table: Any, base_margin: Any, raw: bool = False) -> Array:
        backend = self._predicting_backend(table)
        return _squeezed(predictor_of(self.model_).predict(table, backend, base_margin, raw))

    def _predict_labels(self, table: Any, base_margin: Any) -> Array:
        """Batch by batch, so that the scores of many classes are never held for all the rows."""
        backend = self._predicting_backend(table)
        return predictor_of(self.model_).predict(table, backend, base_margin, True, self._labels_of_batch)

    def _labels_of_batch(self, scores: Array) -> Array:
        return self._labels_from(_squeezed(scores))

    def _stages(self, table: Any, base_margin: Any, raw: bool = False) -> Iterator[Array]:
        backend = self._backend()
        return map(_squeezed, predictor_of(self.model_).stages(table, backend, base_margin, raw))

    def _row_work(self, backend: Backend, offsets: Array, raw: bool) -> Work:
        return predictor_of(self.model_).work(backend, offsets, raw)

    def _predict_row(self, row: Any, base_margin: Any, raw: bool) -> np.ndarray:
        """What `_predict` gives for a table of that row."""
        return _squeezed(predictor_of(self._model()).predict_row(row, base_margin, raw, self._row_work))

    def predict_row(self, row: Any, *, base_margin: Any = None) -> Any:
        """What `predict` gives for one row, at the lowest latency. It always runs on the CPU.

        `row` maps column names to raw values, or lists the values in the order of training.
        """
        if _is_classifier(self):
            return self._labels_from(self._predict_row(row, base_margin, raw=True))[0]
        return self._predict_row(row, base_margin, raw=False)[0]

    @available_if(_is_classifier)
    def predict_proba_row(self, row: Any, *, base_margin: Any = None) -> np.ndarray:
        """What `predict_proba` gives for one row, which is given as to `predict_row`."""
        return self._probabilities_from(self._predict_row(row, base_margin, raw=False))[0]

    def predict_raw(self, X: Any, *, base_margin: Any = None) -> Array:
        """Scores before the link: (rows,), or (rows, outputs)."""
        return self._predict(X, base_margin, raw=True)

    def staged_predict_raw(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """What `predict_raw` gives after each round."""
        return self._stages(X, base_margin, raw=True)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """What `predict` gives after each round."""
        if _is_classifier(self):
            backend = self._backend()
            return predictor_of(self.model_).stages(X, backend, base_margin, True, self._labels_of_batch)
        return self._stages(X, base_margin)

    @available_if(_is_classifier)
    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[Array]:
        """What `predict_proba` gives after each round."""
        return (self._probabilities_from(stage) for stage in self._stages(X, base_margin))

    def apply(self, X: Any) -> Array:
        """Int32 (rows, trees): the leaf that each row reaches, as its node number in that tree."""
        backend = self._predicting_backend(X)
        return predictor_of(self.model_).leaves(X, backend)


def _squeezed(result: Array) -> Array:
    """A single column comes back as a vector."""
    return result[:, 0] if result.shape[1] == 1 else result
