"""Trains one objective or metric with gpuboost or a peer, each given it in its own words."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.settings import Settings
from benchmarks.table import Table

Parameters = dict[str, Any]
Scorer = Callable[[np.ndarray], np.ndarray]  # from features to scores before the link


@dataclass(frozen=True)
class Sample:
    """Rows of one query are neighbours, and query ids rise."""

    features: np.ndarray
    labels: np.ndarray
    qid: np.ndarray | None = None
    event: np.ndarray | None = None
    offsets: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Sample":
        present = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(self, **{name: values[rows] for name, values in present.items() if values is not None})


@dataclass(frozen=True)
class Job:
    estimator: str
    ours: Parameters
    peers: dict[str, Parameters] = field(default_factory=dict)
    measured: bool = False  # whether every round is followed by a metric, on a second copy of the rows

    def parameters(self, library: str) -> Parameters:
        return self.ours if library == GPUBOOST.name else self.peers[library]

    @property
    def libraries(self) -> list[str]:
        return [GPUBOOST.name, *self.peers]


def prepare(library: str, job: Job, sample: Sample, settings: Settings) -> Callable[[], Scorer]:
    """Bins the sample. Calling the result trains on it."""
    adapter, nothing = LIBRARIES[library], np.empty(0)
    table = Table("regression", 1, sample.features, sample.labels, nothing, nothing)
    parameters = adapter.parameters(table, settings) | job.parameters(library)
    sample = replace(sample, features=adapter.training_features(table, settings))
    return PREPARERS[library](adapter.module, job, sample, parameters, settings)


def _gpuboost(module, job, sample, parameters, settings):
    columns = {"qid": sample.qid, "event": sample.event, "base_margin": sample.offsets}
    dataset = module.Dataset(sample.features, sample.labels, **columns, **GPUBOOST.binning(settings))

    def train():
        model = getattr(module, job.estimator)(**parameters).fit(dataset, eval_set=[dataset] * job.measured)
        return lambda features: model.predict_raw(features, base_margin=0)

    return train


def _signed_times(sample):
    return sample.labels if sample.event is None else np.where(sample.event, sample.labels, -sample.labels)


def _xgboost(module, job, sample, parameters, settings):
    columns = {"label": _signed_times(sample), "qid": sample.qid, "base_margin": sample.offsets}
    if parameters["objective"] == "survival:aft":
        upper = np.where(sample.event, sample.labels, np.inf)
        columns = {"label_lower_bound": sample.labels, "label_upper_bound": upper}
    columns |= {"max_bin": settings.bins, "nthread": settings.threads}
    matrix = module.QuantileDMatrix(sample.features, **columns)
    watched = (
        [(module.QuantileDMatrix(sample.features, **columns, ref=matrix), "copy")] if job.measured else []
    )

    def train():
        model = module.train(parameters, matrix, settings.rounds, evals=watched, verbose_eval=False)

        def score(features):
            margin = None if sample.offsets is None else np.zeros(len(features))
            return model.predict(module.DMatrix(features, base_margin=margin), output_margin=True)

        return score

    return train


def _lightgbm(module, job, sample, parameters, settings):
    sizes = None if sample.qid is None else np.unique(sample.qid, return_counts=True)[1]
    columns = {"label": sample.labels, "group": sizes, "init_score": sample.offsets, "params": parameters}
    dataset = module.Dataset(sample.features, **columns).construct()
    watched = (
        [module.Dataset(sample.features, **columns, reference=dataset).construct()] if job.measured else []
    )

    def train():
        model = module.train(parameters, dataset, settings.rounds, watched, keep_training_booster=True)
        return lambda features: model.predict(features, raw_score=True)

    return train


def _catboost(module, job, sample, parameters, settings):
    pool = module.Pool(sample.features, _signed_times(sample), thread_count=settings.threads)
    pool.quantize(border_count=settings.bins - 1, task_type=parameters["task_type"])

    def train():
        model = module.CatBoost(parameters | {"boost_from_average": False}).fit(pool)
        return lambda features: model.predict(features, prediction_type="RawFormulaVal")

    return train


PREPARERS = {"gpuboost": _gpuboost, "xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}


def _job(estimator: str, objective: str, **peers: str | Parameters) -> Job:
    """A peer's string is the name of its objective."""
    keys = {"xgboost": "objective", "lightgbm": "objective", "catboost": "loss_function"}
    peers = {peer: {keys[peer]: own} if isinstance(own, str) else own for peer, own in peers.items()}
    return Job(f"GPUBoost{estimator}", {"objective": objective}, peers)


JOBS = {
    "squared_error": _job("Regressor", "squared_error", xgboost="reg:squarederror", lightgbm="regression"),
    "absolute_error": _job(
        "Regressor", "absolute_error", xgboost="reg:absoluteerror", lightgbm="regression_l1"
    ),
    "huber": _job("Regressor", "huber", xgboost="reg:pseudohubererror", lightgbm="huber"),
    "quantile": _job(
        "Regressor",
        "quantile",
        xgboost={"objective": "reg:quantileerror", "quantile_alpha": 0.5},
        lightgbm={"objective": "quantile", "alpha": 0.5},
    ),
    "poisson": _job("Regressor", "poisson", xgboost="count:poisson", lightgbm="poisson"),
    "gamma": _job("Regressor", "gamma", xgboost="reg:gamma", lightgbm="gamma"),
    "tweedie": _job("Regressor", "tweedie", xgboost="reg:tweedie", lightgbm="tweedie"),
    "normal": _job("Regressor", "normal", catboost="RMSEWithUncertainty"),
    "multi_target": _job("Regressor", "squared_error", xgboost="reg:squarederror"),
    "log_loss": _job("Classifier", "log_loss", xgboost="binary:logistic", lightgbm="binary"),
    "focal": _job("Classifier", "focal", catboost="Focal:focal_alpha=0.5;focal_gamma=2"),
    "multi_label": _job("Classifier", "log_loss", xgboost="binary:logistic"),
    "lambdarank": _job(
        "Ranker",
        "lambdarank",
        xgboost="rank:ndcg",
        lightgbm={"objective": "lambdarank", "lambdarank_truncation_level": 32},
    ),
    "pairwise": _job("Ranker", "pairwise", xgboost="rank:pairwise"),
    "cox": _job("Survival", "cox", xgboost="survival:cox"),
    "aft": _job("Survival", "aft", xgboost="survival:aft"),
}
