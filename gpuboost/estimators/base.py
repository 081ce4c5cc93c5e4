"""What all estimators share: parameters, the way in for data, and the fitted model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuboost.boosting.monitor import History
from gpuboost.boosting.training import Labelled, train
from gpuboost.data import Dataset
from gpuboost.data.dataset import categorical_positions
from gpuboost.devices import backend_for
from gpuboost.estimators import defaults, saving
from gpuboost.estimators.parameters import check_names, check_values
from gpuboost.losses.base import Loss
from gpuboost.metrics import metric_names
from gpuboost.model.file import FilePath
from gpuboost.model.model import Model
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array

Encoder = Callable[[Dataset], Labelled]


@dataclass_transform(kw_only_default=True)
def estimator(cls: Any) -> Any:
    """Writes `__init__` from the annotated parameters, and lets model files name the class."""
    saving.ESTIMATORS[cls.__name__] = cls
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@estimator
class Estimator(BaseEstimator):
    grow_policy: str = "auto"
    max_depth: int | str | None = "auto"
    max_leaves: int | str | None = "auto"
    max_bin: int | str = "auto"
    min_child_samples: int = 1
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float | str = "auto"
    categorical_features: Any = "auto"
    early_stopping_rounds: int | None = None
    eval_metric: Any = "auto"
    random_state: int | None = 0
    device: str = "auto"
    n_jobs: int | None = None
    verbose: bool | str = "auto"

    def __new__(cls, *args: Any, **params: Any) -> Self:
        check_names(cls.__name__, params, [field.name for field in fields(cls)], TypeError)
        return super().__new__(cls)

    def set_params(self, **params: Any) -> Self:
        check_names(type(self).__name__, params, self.get_params(), ValueError)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    # Fitting

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        eval_set: Any = None,
        base_margin: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fits on a table and its labels, or on a `Dataset`.

        `eval_set` is a list of `(X, y)` pairs or of `Dataset`s, measured after every round.
        """
        return self._fit(X, eval_set, groups, y=y, sample_weight=sample_weight, base_margin=base_margin)

    def _fit(self, table: Any, eval_set: Any, groups: Any, **columns: Any) -> Self:
        given = self.get_params(deep=False)
        check_values(given)
        inherited = isinstance(table, Dataset) and self.device == "auto"
        backend = backend_for(table.backend.name if inherited else self.device, self.n_jobs)
        with backend.active():
            fitted = self._trained(backend, given, table, eval_set, columns)
        self._adopt(**fitted)
        return self

    def _trained(
        self, backend: Backend, given: dict[str, Any], table: Any, eval_set: Any, columns: dict[str, Any]
    ) -> dict[str, Any]:
        """A frame of its own, so that its device arrays are gone by the time the backend is left."""
        dataset = self._training_set(backend, table, columns)
        eval_sets = [self._eval_set(backend, each, dataset) for each in _listed(eval_set)]
        if self.early_stopping_rounds and not eval_sets:
            raise ValueError("early_stopping_rounds needs an eval_set")
        loss, encode, classes = self._problem(given, dataset, backend)
        metric_names(self.eval_metric, loss)
        params = defaults.resolved(given) | {"max_bin": dataset.max_bin}
        data, *others = map(encode, (dataset, *eval_sets))
        model, history = train(backend, params, loss, data, others)
        return {
            "model": model,
            "history": history,
            "params": params,
            "classes": classes,
            "device": backend.name,
        }

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend
    ) -> tuple[Loss, Encoder, np.ndarray | None]:
        """The loss, how labels become its targets, and the classes if there are any."""
        raise NotImplementedError

    def _training_set(self, backend: Backend, table: Any, columns: dict[str, Any]) -> Dataset:
        binning = {name: getattr(self, name) for name in ("max_bin", "categorical_features")}
        binning = {name: value for name, value in binning.items() if not defaults.is_auto(value)}
        if not isinstance(table, Dataset):
            table = Dataset(table, **columns, **binning, device=backend.name, n_jobs=self.n_jobs)
        elif extra := [name for name, value in columns.items() if value is not None]:
            raise ValueError(f"X is a Dataset, so {extra[0]} must be given to it and not to fit")
        else:
            _check_binning(table, binning)
        return _usable(table, backend, type(self).__name__)

    def _eval_set(self, backend: Backend, item: Any, training: Dataset) -> Dataset:
        if isinstance(item, tuple | list) and len(item) == 2:
            item = Dataset(*item, reference=training, device=backend.name, n_jobs=self.n_jobs)
        if not isinstance(item, Dataset):
            raise ValueError("eval_set must be a list of (X, y) pairs or of Datasets")
        if item.schema != training.schema:
            raise ValueError(
                "a Dataset in eval_set must be binned as the training one: pass that as reference="
            )
        for name in ("base_margin", "qid", "event"):
            if (getattr(item, name) is None) != (getattr(training, name) is None):
                raise ValueError(
                    f"{name} must be given for both training and eval_set (as a Dataset), or neither"
                )
        return _usable(item, backend, "eval_set")

    def _adopt(
        self, model: Model, history: History, params: dict[str, Any], classes: np.ndarray | None, device: str
    ) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.model_, self.params_, self.device_ = model, params, device
        self.n_estimators_, self.n_features_in_ = model.rounds, model.schema.n_features
        self.evals_result_ = history.values
        self.best_iteration_, self.best_score_ = history.best_round, history.best_score
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, object)
        if classes is not None:
            self.classes_ = classes

    # Using the model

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

    def save(self, path: FilePath) -> None:
        """Writes the fitted estimator to one file, for `gpuboost.load`. A failure leaves an old file whole."""
        check_is_fitted(self)
        saving.save(self, path)


@estimator
class GradientBoosting(Estimator):
    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    reg_lambda: float | str = "auto"
    reg_alpha: float = 0.0
    min_split_gain: float = 0.0
    min_child_weight: float | str = "auto"
    max_delta_step: float | str = "auto"
    subsample: float | str = "auto"


def _listed(eval_set: Any) -> Sequence[Any]:
    if eval_set is None:
        return []
    return eval_set if isinstance(eval_set, list | tuple) else [eval_set]


def _check_binning(dataset: Dataset, binning: Mapping[str, Any]) -> None:
    schema = dataset.schema
    if binning.get("max_bin", schema.max_bin) != schema.max_bin:
        raise ValueError(f"max_bin is {binning['max_bin']}, but the Dataset was binned with {schema.max_bin}")
    wanted = categorical_positions(
        binning.get("categorical_features", "auto"), schema.names, schema.n_features
    )
    if numeric := wanted - set(dataset.categorical_features):
        raise ValueError(f"categorical_features has column {min(numeric)}, which is numeric in the Dataset")


def _usable(dataset: Dataset, backend: Backend, user: str) -> Dataset:
    if dataset.y is None:
        raise ValueError(f"{user} requires y to be passed, but the target y is None")
    if dataset.backend.name != backend.name:
        raise ValueError(f"the Dataset is on {dataset.backend.name!r}, but the fit runs on {backend.name!r}")
    return dataset
