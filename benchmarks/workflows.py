"""Everyday jobs, each written as a user of that library's scikit-learn estimator would write it."""

import pickle
from collections.abc import Callable
from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.interfaces import pandas_frame
from benchmarks.libraries import LIBRARIES
from benchmarks.settings import Settings
from benchmarks.table import Table

Job = Callable[[], object]
FOLDS = 5
DROPOUT = {
    "gpuboost": {"dropout_rate": 0.1},
    "xgboost": {"rate_drop": 0.1},
    "lightgbm": {"boosting_type": "dart", "drop_rate": 0.1, "skip_drop": 0},
}
GRADIENT_SAMPLING = {
    "gpuboost": {"sampling": "gradient", "subsample": 0.3},
    "xgboost": {"sampling_method": "gradient_based", "subsample": 0.3},
    "lightgbm": {"data_sample_strategy": "goss"},
}
JOBS: list[str] = []


def job(method):
    """The method prepares, which is not timed, and returns what to time."""
    JOBS.append(method.__name__)
    return method


class Workflows:
    """A library's subclass says what it spells differently."""

    name: str
    estimator: str

    def __init__(self, table: Table, settings: Settings, folder: Path) -> None:
        self.X, self.y, self.settings, self.path = (
            table.features,
            table.labels,
            settings,
            folder / "model.ubj",
        )
        self.module = LIBRARIES[self.name].module
        self.parameters = LIBRARIES[self.name].parameters(table, settings)

    def new(self, **more):
        return getattr(self.module, self.estimator)(
            **self.parameters | {"n_estimators": self.settings.rounds} | more
        )

    @cached_property
    def model(self):
        return self.new().fit(self.X, self.y)

    def _fitting(self, features, **arguments) -> Job:
        return lambda: self.new().fit(features, self.y, **arguments)

    def _predicting(self, features) -> Job:
        model = self.new().fit(features, self.y)
        return lambda: model.predict_proba(features)

    def _mixed_frame(self) -> pd.DataFrame:
        """Floats, integers and booleans in turn."""
        frame, kinds = pandas_frame(self.X * 100), (np.float64, np.int64, bool)
        return pd.DataFrame(
            {name: frame[name].clip(0).astype(kinds[at % 3]) for at, name in enumerate(frame)}
        )

    def _sparse_matrix(self):
        return sparse.csr_matrix(self.X * (np.abs(self.X) > 1.5))

    @job
    def fit_float64_by_column(self):
        return self._fitting(np.asfortranarray(self.X, np.float64))

    @job
    def fit_mixed_frame(self):
        return self._fitting(self._mixed_frame())

    @job
    def fit_sparse(self):
        return self._fitting(self._sparse_matrix())

    @job
    def fit_with_weights(self):
        return self._fitting(self.X, sample_weight=1 + np.arange(len(self.y)) % 3)

    @job
    def fit_with_dropout(self):
        return lambda: self.new(**DROPOUT[self.name]).fit(self.X, self.y)

    @job
    def fit_with_gradient_sampling(self):
        return lambda: self.new(**GRADIENT_SAMPLING[self.name]).fit(self.X, self.y)

    @job
    def fit_with_a_callback(self):
        return self._with_callback

    @job
    def double_the_rounds(self):
        return self._continued

    @job
    def cross_validate(self):
        return self._cross_validated

    @job
    def predict_mixed_frame(self):
        return self._predicting(self._mixed_frame())

    @job
    def predict_sparse(self):
        return self._predicting(self._sparse_matrix())

    @job
    def find_leaves(self):
        return lambda: self.model.apply(self.X)

    @job
    def tabulate_trees(self):
        return self._tabulated

    @job
    def save_and_load(self):
        return self._reloaded

    @job
    def pickle_and_unpickle(self):
        return lambda: pickle.loads(pickle.dumps(self.model))


class GPUBoostWorkflows(Workflows):
    name, estimator = "gpuboost", "GPUBoostClassifier"

    def _with_callback(self):
        return self.new(callbacks=[lambda *_: False]).fit(self.X, self.y)

    def _continued(self):
        return (
            copy(self.model)
            .set_params(warm_start=True, n_estimators=2 * self.settings.rounds)
            .fit(self.X, self.y)
        )

    def _cross_validated(self):
        return self.module.cross_validate(self.new(), self.X, self.y, FOLDS)

    def _tabulated(self):
        return self.model.trees_to_table()

    def _reloaded(self):
        self.model.save(self.path)
        return self.module.load(self.path, self.settings.device)


class XGBoostWorkflows(Workflows):
    name, estimator = "xgboost", "XGBClassifier"

    def _with_callback(self):
        idle = type("Idle", (self.module.callback.TrainingCallback,), {})
        return self.new(callbacks=[idle()]).fit(self.X, self.y)

    def _continued(self):
        return self.new().fit(self.X, self.y, xgb_model=self.model)

    def _cross_validated(self):
        return self.module.cv(
            self.parameters, self.module.DMatrix(self.X, self.y), self.settings.rounds, nfold=FOLDS
        )

    def _tabulated(self):
        return self.model.get_booster().trees_to_dataframe()

    def _reloaded(self):
        self.model.save_model(self.path)
        return self.new().load_model(self.path)


class LightGBMWorkflows(Workflows):
    name, estimator = "lightgbm", "LGBMClassifier"

    def find_leaves(self):
        return lambda: self.model.predict(self.X, pred_leaf=True)

    def _with_callback(self):
        return self.new().fit(self.X, self.y, callbacks=[lambda _: None])

    def _continued(self):
        return self.new().fit(self.X, self.y, init_model=self.model)

    def _cross_validated(self):
        parameters = self.parameters | {"metric": "binary_logloss"}
        return self.module.cv(
            parameters, self.module.Dataset(self.X, self.y), self.settings.rounds, nfold=FOLDS
        )

    def _tabulated(self):
        return self.model.booster_.trees_to_dataframe()

    def _reloaded(self):
        self.model.booster_.save_model(self.path)
        return self.module.Booster(model_file=self.path)


WORKFLOWS = {each.name: each for each in (GPUBoostWorkflows, XGBoostWorkflows, LightGBMWorkflows)}
