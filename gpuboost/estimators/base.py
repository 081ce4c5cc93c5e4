"""What all estimators share: their parameters, and the way through `fit`."""

from collections.abc import Callable, KeysView, Mapping, ValuesView
from copy import copy, deepcopy
from dataclasses import dataclass, fields, replace
from typing import Any, Self, dataclass_transform

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.boosting.dart import Dart
from gpuboost.boosting.gradient import GradientBoosting as GradientMethod
from gpuboost.boosting.holdout import Choices, Holdout, train_with_holdout
from gpuboost.boosting.method import Method, Setup
from gpuboost.boosting.training import Job, Labelled, Outcome, scored_by
from gpuboost.data import Dataset
from gpuboost.data.room import Room
from gpuboost.estimators import continuing, defaults, saving
from gpuboost.estimators.explaining import Explaining
from gpuboost.estimators.exporting import Exporting
from gpuboost.estimators.inputs import evaluation_sets, fit_backend, training_set
from gpuboost.estimators.parameters import check_names, check_values, is_auto
from gpuboost.estimators.targets import target_columns
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import check_offsets_shape
from gpuboost.losses.user_arrays import CUSTOM
from gpuboost.metrics import measure, metric_names
from gpuboost.paths import FilePath
from gpuboost_kernels.backend import Backend

Encoder = Callable[[Dataset], Labelled]

CODE = {"objective", "eval_metric", "callbacks"}  # parameters that may hold functions, which are not copied


def _snapshot(value: Any) -> Any:
    """The caller may edit its own. A view of a dict cannot be copied as it is."""
    if isinstance(value, KeysView | ValuesView):
        value = [*value]
    return deepcopy(dict(value) if isinstance(value, Mapping) else value)


@dataclass_transform(kw_only_default=True)
def estimator(cls: Any) -> Any:
    """Writes `__init__` from the annotated parameters, and lets model files name the class."""
    saving.ESTIMATORS[cls.__name__] = cls
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


@estimator
class Estimator(Explaining, Exporting):
    grow_policy: str = "auto"
    max_depth: int | str | None = "auto"
    max_leaves: int | str | None = "auto"
    max_bin: int | str = "auto"
    min_child_samples: int | str = "auto"
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float | str = "auto"
    categorical_features: Any = "auto"
    category_encoding: str = "auto"
    interaction_constraints: Any = None
    random_thresholds: bool | str = "auto"
    random_state: int | None = 0
    device: str = "auto"
    n_jobs: int | None = None
    memory_limit: int | None = None
    verbose: bool | str = "auto"

    def __new__(cls, *args: Any, **params: Any) -> Self:
        check_names(cls.__name__, params, [field.name for field in fields(cls)], TypeError)
        return super().__new__(cls)

    def set_params(self, **params: Any) -> Self:
        check_names(type(self).__name__, params, self.get_params(), ValueError)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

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

        `eval_set` is a list of `(X, y)` pairs, of `Dataset`s or of dicts of their arguments, measured after
        every round. Without one, early stopping holds out some rows. Rows with the same `groups` value are
        held out together, and their target statistics do not see each other's labels.
        """
        return self._fit(X, eval_set, groups, y=y, sample_weight=sample_weight, base_margin=base_margin)

    def _fit(
        self, table: Any, eval_set: Any, groups: Any, classes: np.ndarray | None = None, **columns: Any
    ) -> Self:
        """A fit that fails leaves the estimator as it was. `classes` may list more than the labels have."""
        check_values(given := self.get_params(deep=False))
        backend = fit_backend(table, given)
        with backend.active():
            self._fit_on(backend, table, eval_set, groups, classes, columns)
        return self

    def _fit_on(
        self, backend: Backend, table: Any, eval_set: Any, groups: Any, known: Any, columns: dict[str, Any]
    ) -> None:
        """A frame of its own, so that its device arrays are gone by the time the backend is left."""
        given, earlier = self.get_params(deep=False), self._continued()
        known = getattr(self, "classes_", None) if earlier else known
        dataset = training_set(table, columns, given, backend, earlier.model.schema if earlier else None)
        others = evaluation_sets(eval_set, dataset, backend, self.n_jobs)
        loss, encode, classes = self._problem(given, dataset, backend, known)
        if dataset.base_margin is not None:
            check_offsets_shape(dataset.base_margin, len(dataset), loss.outputs)
        for each in (*others, dataset):
            each.make_room(Room(backend, loss.outputs))
        data = encode(dataset)
        choices = self._choices(given, data, loss, earlier)
        params = defaults.ABSENT | choices.first
        if others or params["early_stopping_rounds"] or not is_auto(params["eval_metric"]):
            metric_names(params["eval_metric"], loss)
        job = Job(backend, self._method, params, loss, data, [*map(encode, others)], earlier)
        sparse = None if earlier and earlier.history.sparse != dataset.sparse else dataset.sparse

        def adopt(estimator: Self, outcome: Outcome) -> Self:
            used = {name: (given if name == "callbacks" else outcome.params)[name] for name in given}
            used |= {name: _snapshot(used[name]) for name in used.keys() - CODE}
            history = replace(outcome.history, sparse=sparse, had_events=dataset.event is not None)
            estimator._adopt(outcome.model, history, used, classes, backend.name)
            return estimator

        def save(outcome: Outcome, path: FilePath) -> None:
            adopt(copy(self), outcome).save(path)

        holdout = Holdout(groups, classes is not None, owns_data=dataset is not table)
        adopt(self, train_with_holdout(job, holdout, choices, save))

    def _continued(self) -> Outcome | None:
        """The fit that a warm start would continue."""
        if getattr(self, "warm_start", False) and hasattr(self, "model_"):
            return Outcome(self.model_, self._history, self.params_)
        return None

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None
    ) -> tuple[Loss, Encoder, np.ndarray | None]:
        """The loss, how labels become its targets, and the classes if any, unless they are known already."""
        raise NotImplementedError

    def _labelled(self, dataset: Dataset, backend: Backend) -> Labelled:
        """The dataset with its labels as the fitted model's targets. Classes are not weighted."""
        given, model = self.get_params(deep=False) | {"class_weight": None}, self.model_
        if str(given.get("objective")).startswith(CUSTOM):  # labels are read alike without its code
            given["objective"] = getattr(type(self), "objective", None)
        if (columns_given := target_columns(dataset)) != model.loss.target_columns:
            raise ValueError(f"y has {columns_given} columns where {model.loss.target_columns} are expected")
        return self._problem(given, dataset, backend, getattr(self, "classes_", None))[1](dataset)

    def _choices(
        self, given: Mapping[str, Any], data: Labelled, loss: Loss, earlier: Outcome | None
    ) -> Choices:
        """The parameters, with a value for each "auto". `earlier` is the fit being continued."""
        raise NotImplementedError

    def _method(self, setup: Setup) -> Method:
        raise NotImplementedError

    def _without_callbacks(self) -> Self:
        """A copy for other processes. Callbacks may hold what cannot be sent, such as an open file."""
        bare = copy(self)
        if hasattr(self, "callbacks"):
            bare.set_params(callbacks=None)
            if hasattr(self, "params_"):
                bare.params_ = self.params_ | {"callbacks": None}
        return bare

    def save(self, path: FilePath) -> None:
        """Writes the fitted estimator to one file, for `gpuboost.load`. A failure keeps the old file."""
        saving.save(self, path)


@estimator
class Stoppable(Estimator):
    """The parameters of early stopping."""

    early_stopping_rounds: int | None = None
    eval_metric: Any = "auto"
    validation_fraction: float | str = "auto"
    validation_split: str = "random"
    refit: bool | str = "auto"

    def evaluate(self, X: Any, y: Any = None, *, metrics: Any = None, **columns: Any) -> dict[str, float]:
        """Measures `metrics`, or else `eval_metric`, on a table or a `Dataset`.

        `columns` are `sample_weight`, `base_margin`, `qid` or `event`. Classes are not weighted.
        """
        check_is_fitted(self)
        backend = fit_backend(X, self.get_params(deep=False))
        with backend.active():
            return self._evaluate_on(backend, X, metrics or self.eval_metric, {"y": y, **columns})

    def _evaluate_on(
        self, backend: Backend, table: Any, metrics: Any, columns: dict[str, Any]
    ) -> dict[str, float]:
        model, binning = self.model_, {"max_bin": "auto", "categorical_features": "auto"}  # the model's own
        dataset = training_set(table, columns, self.get_params(deep=False) | binning, backend, model.schema)
        if model.needs_offsets and dataset.base_margin is None:
            raise ValueError("the model was fitted with base_margin, so it needs one to be evaluated")
        return measure(metrics, scored_by(model, self._labelled(dataset, backend), backend), model.loss)


@estimator
class GradientBoosting(Stoppable):
    n_estimators: int | str = "auto"
    min_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    step: str = "newton"
    reg_lambda: float | str = "auto"
    reg_alpha: float = 0.0
    min_split_gain: float = 0.0
    min_child_weight: float | str = "auto"
    max_delta_step: float | str = "auto"
    subsample: float | str = "auto"
    sampling: str = "uniform"
    dropout_rate: float = 0.0
    monotone_constraints: Any = None
    multi_strategy: str = "auto"
    callbacks: Any = None
    warm_start: bool = False

    def _choices(
        self, given: Mapping[str, Any], data: Labelled, loss: Loss, earlier: Outcome | None
    ) -> Choices:
        if earlier is None:
            return defaults.for_gradient_boosting(given, data, loss)
        continuing.check_continuation(given, earlier, loss, data.dataset)
        chosen = continuing.earlier_choices(given, earlier)
        return Choices(defaults.plain(continuing.inherited(given, earlier), data.dataset, loss, chosen))

    def _method(self, setup: Setup) -> Method:
        return Dart(setup) if self.dropout_rate else GradientMethod(setup)
