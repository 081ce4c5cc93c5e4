"""What a fitted estimator holds, and what can be done with it."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuboost.boosting.monitor import History
from gpuboost.devices import backend_for
from gpuboost.model.model import Model
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array


class Fitted(BaseEstimator):
    device: str
    n_jobs: int | None

    def _adopt(
        self, model: Model, history: History, params: dict[str, Any], classes: np.ndarray | None, device: str
    ) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.model_, self.params_, self.device_, self._history = model, params, device, history
        self.n_estimators_, self.n_features_in_ = model.rounds, model.schema.n_features
        self.evals_result_ = history.values
        self.best_iteration_, self.best_score_ = history.best_round, history.best_score
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, object)
        if classes is not None:
            self.classes_ = classes

    def _backend(self) -> Backend:
        check_is_fitted(self)
        return backend_for(self.device, self.n_jobs)

    def _predict(self, table: Any, base_margin: Any, raw: bool = False) -> Array:
        """A single column comes back as a vector."""
        backend = self._backend()
        result = self.model_.predict(table, backend, base_margin, raw)
        return result[:, 0] if result.shape[1] == 1 else result

    def predict_raw(self, X: Any, *, base_margin: Any = None) -> Array:
        """Scores before the link: (rows,), or (rows, outputs)."""
        return self._predict(X, base_margin, raw=True)
