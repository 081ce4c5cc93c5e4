"""XGBoost's histogram method on a QuantileDMatrix, which is binned on the GPU only if given a GPU array."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.isolation import UnsupportedError
from benchmarks.libraries.base import Library

OBJECTIVES = {"binary": "binary:logistic", "regression": "reg:squarederror", "multiclass": "multi:softprob"}
GROW_POLICIES = {"depthwise": "depthwise", "leafwise": "lossguide"}


class XGBoost(Library):
    name = package = "xgboost"
    policies = tuple(GROW_POLICIES)
    takes_cupy = has_vector_leaves = True

    def require(self, device):
        """XGBoost only warns when it falls back to the CPU."""
        if device != "cpu" and not _has_gpu(self.module):
            raise UnsupportedError("it finds no GPU")

    def bin(self, table, settings, reference=None):
        return self.module.QuantileDMatrix(
            self.training_features(table, settings),
            table.labels,
            max_bin=settings.bins,
            nthread=settings.threads,
            ref=reference,
            enable_categorical=True,
        )

    def train(self, dataset, table, settings):
        parameters, watched = self.parameters(table, settings), []
        if settings.watches_auc:
            held_out = replace(table, features=table.held_out_features, labels=table.held_out_labels)
            parameters["eval_metric"] = "auc"
            watched = [(self.bin(held_out, settings, dataset), "held_out")]
        return self.module.train(parameters, dataset, settings.rounds, evals=watched, verbose_eval=False)

    def parameters(self, table, settings):
        self.require(settings.device)
        return {
            "objective": OBJECTIVES[table.task],
            "num_class": table.outputs if table.task == "multiclass" else 0,
            "tree_method": "hist",
            "multi_strategy": settings.multi_strategy,
            "learning_rate": settings.learning_rate,
            "grow_policy": GROW_POLICIES[settings.policy],
            "max_depth": settings.max_depth or 0,
            "max_leaves": settings.max_leaves or 0,
            "max_bin": settings.bins,
            "reg_lambda": settings.l2,
            "min_child_weight": settings.min_child_weight,
            "subsample": settings.sampled_share,
            "colsample_bytree": settings.sampled_share,
            "device": settings.device,
            "nthread": settings.threads,
        }

    def predict(self, model, features, task):
        return model.predict(self.module.DMatrix(features, enable_categorical=True), validate_features=False)


@cache
def _has_gpu(xgboost) -> bool:
    model = xgboost.train({"device": "cuda"}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
    return json.loads(model.save_config())["learner"]["generic_param"]["device"] != "cpu"
