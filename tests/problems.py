"""A small problem for every registered loss, and the means to hold its scores at chosen values."""

from dataclasses import dataclass, field, fields

import numpy as np

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor, GPUBoostSurvival
from gpuboost.losses import loss_for
from gpuboost.losses.base import OBJECTIVES
from gpuboost.losses.examples import Examples, Units
from support import classes_of, numeric_table

ESTIMATORS = {
    "regression": GPUBoostRegressor,
    "classification": GPUBoostClassifier,
    "multilabel": GPUBoostClassifier,
    "ranking": GPUBoostRanker,
    "survival": GPUBoostSurvival,
}


@dataclass(frozen=True)
class Problem:
    task: str
    objective: object
    size: int = 1  # classes or target columns
    params: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join(map(str, [self.task, self.objective, self.size, *self.params.values()]))

    def estimator(self, **params):
        return ESTIMATORS[self.task](objective=self.objective, **self.params | params)

    def loss(self):
        defaults = {each.name: each.default for each in fields(ESTIMATORS[self.task])}
        return loss_for(self.task, defaults | self.params | {"objective": self.objective}, self.size)

    def data(self, rows=300):
        """Features, labels with ties, and the other arguments of `fit`."""
        (x, signal), rng = numeric_table(rows), np.random.default_rng(1)
        columns = {"sample_weight": rng.lognormal(sigma=0.5, size=rows)}
        signals = np.column_stack([signal + shift * x[:, 3] for shift in range(self.size)])
        if self.task == "classification":
            return x, np.minimum(classes_of(signal, self.size + 1), self.size - 1), columns
        if self.task == "multilabel":
            return x, (signals > 0.5).astype(int), columns
        if self.task == "ranking":
            return x, classes_of(signal, 4), columns | {"qid": rng.integers(12, size=rows)}
        positive = np.ceil(8 * np.exp(signals / 3)) / 2
        if self.task == "survival":
            columns["event"] = rng.random(rows) < 0.7
        return x, positive[:, 0] if self.size == 1 else positive, columns


def problems():
    """Every registered objective, and the variants that run other code."""
    sizes = {"classification": 2, "multilabel": 3}
    settings = {"huber": {"huber_delta": 1.5}, "quantile": {"quantile": 0.3}}
    return [
        *(
            Problem(task, name, sizes.get(task, 1), settings.get(name, {}))
            for task, names in OBJECTIVES.items()
            for name in names
        ),
        Problem("regression", "squared_error", 2),
        Problem("classification", "log_loss", 3),
        Problem("classification", "focal", 3, {"focal_gamma": 0.5}),
        Problem("ranking", "lambdarank", 1, {"lambdarank_truncation": 4, "ndcg_gain": "linear"}),
        Problem("survival", "aft", 1, {"aft_distribution": "logistic", "aft_scale": 0.7}),
        Problem("survival", "aft", 1, {"aft_distribution": "extreme", "aft_scale": 1.5}),
    ]


def examples_at(backend, loss, y, scores=None, **columns):
    """Examples in the user's own units, whose scores (rows, outputs) are their offsets."""
    dataset = Dataset(np.zeros((len(y), 1)), y, base_margin=scores, **columns, device=backend.name)
    targets = dataset.y.reshape(len(y), -1)
    return Examples(backend, dataset, targets, dataset.sample_weight, loss.outputs, Units())


def scores_for(loss, rows, step=2**-10):
    """Random multiples of `step`, which float32 holds exactly."""
    return np.rint(np.random.default_rng(2).normal(size=(rows, loss.outputs)) / step) * step
