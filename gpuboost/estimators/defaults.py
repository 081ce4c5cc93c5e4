"""Gives each "auto" parameter its value. The rules never depend on the device."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.boosting.holdout import Choices
from gpuboost.boosting.monitor import BLIND_ROUNDS
from gpuboost.boosting.training import Labelled
from gpuboost.data import Dataset
from gpuboost.encoding.learning import encoded_columns
from gpuboost.estimators.parameters import check_together, is_auto
from gpuboost.losses.base import Loss
from gpuboost.losses.log_loss import SoftmaxLogLoss
from gpuboost.losses.squared_error import SquaredError
from gpuboost.metrics import metric_names

# What the engine uses where an estimator has no such parameter.
ABSENT = {
    "reg_lambda": 0.0,
    "reg_alpha": 0.0,
    "min_split_gain": 0.0,
    "min_child_weight": 0.0,
    "max_delta_step": 0.0,
    "monotone_constraints": None,
    "early_stopping_rounds": None,
    "min_estimators": 1,
    "eval_metric": "auto",
    "callbacks": None,
}
# When the rounds are given, the usual values, so that the other parameters mean what they do elsewhere.
PLAIN = {
    "min_estimators": 1,
    "learning_rate": 0.1,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "min_child_samples": 1,
    "subsample": 1.0,
    "colsample_bynode": 1.0,
    "random_thresholds": False,
    "validation_fraction": 0.15,
    "multi_strategy": "one_output_per_tree",
    "refit": False,
}
DEPTH, LEAVES = 6, 31
FEWEST_LEAVES = 20  # that a loss's `least_leaf` must leave room for

# When the rounds are left to early stopping.
SMALL_ROWS = 5000  # up to here, random thresholds and small trees often do best
TRIAL_ROWS, TRIAL_WORK = 100_000, 20_000_000  # other choices get a trial up to these; work is cells x outputs
HANDICAP = 0.02  # on a larger table the first choice is seldom wrong, and held-out scores are noisy
OUTLIER_SIZE = 1000  # times the root of the summed squares of as many typical labels as there are rows
FEW_OUTLIERS, OUTLIER_ROUNDS = 10, 400
REFIT_CELLS = 100_000_000  # beyond, the held-out rows add too little to be worth a second fit
MOST_HELD_OUT = 100_000  # rows
PATIENCE = 2.5  # over the learning rate: the rounds without progress that end a fit
MOST_STRETCH = 10  # a lower learning rate gets more rounds in proportion, up to this many times
DART_RATE, DART_PATIENCE = 0.3, 50  # dropped rounds share out each step, and make the metric jump
DART_REACH = 150  # over the learning rate: the most rounds, since its metric creeps down for thousands
LONGEST_STEP = 2.0  # in log odds; with no penalty, a rare class's leaves have no other bound
BY_ROWS = [  # at least so many rows: learning rate, leaves, most rounds
    (5_000_000, 0.15, 127, 1000),
    (1_000_000, 0.1, 127, 1000),
    (100_000, 0.06, 63, 2000),
    (0, 0.04, 31, 4000),
]


def plain(
    given: Mapping[str, Any], dataset: Dataset, loss: Loss, chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """Each "auto" is what the method implies, or else what was `chosen`, or else its usual value."""
    usual = PLAIN | {"max_delta_step": loss.max_step} | _tree_size(given)
    return _filled(given, usual | dict(chosen) | _implied(given) | _least_leaf(loss, dataset), dataset)


def for_gradient_boosting(given: Mapping[str, Any], data: Labelled, loss: Loss) -> Choices:
    dataset = data.dataset
    if not is_auto(given["n_estimators"]):
        return Choices(plain(given, dataset, loss, {}))
    fewest = 1 if is_auto(given["min_estimators"]) else int(given["min_estimators"])
    if _is_ruled_by_outliers(data, loss):
        return Choices(plain(given, dataset, loss, {"n_estimators": max(OUTLIER_ROUNDS, fewest)}))
    choices = [plain(given, dataset, loss, each) for each in _tuned(given, dataset, loss)]
    for params in choices:
        params["n_estimators"] = max(params["n_estimators"], fewest)
        patience = min(math.ceil(PATIENCE / params["learning_rate"]), params["n_estimators"])
        if is_auto(given["min_estimators"]) and _is_ranked_or_labelled(given, loss):
            params["min_estimators"] = patience
        least = DART_PATIENCE if given["dropout_rate"] else 10
        params["early_stopping_rounds"] = params["early_stopping_rounds"] or max(patience, least)
    first, *others = {
        repr([each[name] for name in given if is_auto(given[name])]): each for each in choices
    }.values()
    handicap = HANDICAP if dataset.shard.total > SMALL_ROWS else 0.0
    return Choices(first, others, handicap, max(BLIND_ROUNDS, fewest))


def _is_ranked_or_labelled(given: Mapping[str, Any], loss: Loss) -> bool:
    """Whether the metric that decides may peak while the scores have hardly left their start, as AUC does."""
    is_own = metric_names(given["eval_metric"], loss)[-1] == loss.metric
    return loss.task == "ranking" or not (is_own or loss.task == "regression")


def _is_ruled_by_outliers(data: Labelled, loss: Loss) -> bool:
    """Held-out squared error then only measures their neighbours, and would stop the fit at once."""
    if not isinstance(loss, SquaredError):
        return False
    units, shard = data.units_for(loss), data.dataset.shard
    reach = np.float64(OUTLIER_SIZE * math.sqrt(shard.total) * units.scale)
    is_far = (data.targets < min(units.shift) - reach) | (data.targets > max(units.shift) + reach)
    return 0 < shard.peers.total(int(is_far.any(axis=1).sum())) <= FEW_OUTLIERS


def _tuned(given: Mapping[str, Any], dataset: Dataset, loss: Loss) -> list[dict[str, Any]]:
    rows, cells = dataset.shard.total, dataset.shard.total * dataset.schema.n_features
    rate, leaves, rounds = next(choice for least, *choice in BY_ROWS if rows >= least)
    shared: dict[str, Any] = {
        "n_estimators": rounds,
        "learning_rate": rate,
        "min_child_weight": 0.1,
        "subsample": 0.9 if rows < BY_ROWS[1][0] else 1.0,
        "colsample_bynode": 0.5 if dataset.schema.n_features > 4 else 1.0,
        "validation_fraction": min(0.15, MOST_HELD_OUT / rows),
        "refit": cells <= REFIT_CELLS,
    }
    smooth: dict[str, Any] = {"random_thresholds": True}
    if isinstance(loss, SoftmaxLogLoss):  # each tree sees few rows of its class, and Hessians are small
        shared |= {"learning_rate": max(rate, 0.15), "reg_lambda": 0.1, "min_child_weight": 0.01}
        smooth["multi_strategy"], leaves = "multi_output_tree", max(leaves, 48)
    choices = [smooth, {}] if rows <= SMALL_ROWS else [{}, smooth]
    has_no_size = given["max_depth"] in ("auto", None) and is_auto(given["max_leaves"])
    if given["grow_policy"] in ("auto", "leafwise") and has_no_size:
        shared |= {"grow_policy": "leafwise", "max_depth": None, "max_leaves": leaves}
        if rows <= SMALL_ROWS:
            choices += [
                smooth | {"max_leaves": 8, "subsample": 0.7},
                {"max_leaves": 6, "colsample_bynode": 1.0},
            ]
    if given["grow_policy"] != "symmetric" and _could_take_sets(dataset):
        choices.append({"category_encoding": "sets"})
    if given["step"] == "gradient" and loss.task in ("classification", "multilabel"):
        shared["max_delta_step"] = loss.max_step or LONGEST_STEP
    if given["dropout_rate"]:
        rate = DART_RATE if is_auto(given["learning_rate"]) else given["learning_rate"]
        shared |= {"learning_rate": rate, "n_estimators": min(rounds, math.ceil(DART_REACH / rate))}
    elif not is_auto(given["learning_rate"]):
        shared["n_estimators"] = round(rounds * min(max(rate / given["learning_rate"], 1), MOST_STRETCH))
    affordable = rows <= TRIAL_ROWS and cells * loss.outputs <= TRIAL_WORK
    return [shared | each for each in (choices if affordable else choices[:1])]


def _could_take_sets(dataset: Dataset) -> bool:
    """Whether a column that would get statistics has a code for each level."""
    encoded = encoded_columns(dataset.schema, dataset.shard.total, "auto", allow_sets=True)
    return not set(encoded) <= set(dataset.schema.wide_categoricals)


def _implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """What follows from the method that the user chose."""
    implied: dict[str, Any] = {}
    if given["step"] == "gradient":
        implied["reg_lambda"] = 0.0
    if given["grow_policy"] == "symmetric":
        implied |= {"min_child_weight": 0.0, "colsample_bynode": 1.0, "random_thresholds": False}
    if given["sampling"] == "gradient":
        implied["subsample"] = 0.5
    return implied


def _least_leaf(loss: Loss, dataset: Dataset) -> dict[str, Any]:
    most = max(dataset.shard.total // FEWEST_LEAVES, 1)
    return {name: min(rows, most) for name, rows in loss.least_leaf.items()}


def for_adaboost(given: Mapping[str, Any], dataset: Dataset, depth: int) -> dict[str, Any]:
    return _filled(
        given, PLAIN | {"n_estimators": 50, "learning_rate": 1.0} | _tree_size(given, depth), dataset
    )


def _filled(given: Mapping[str, Any], chosen: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    params = {name: chosen.get(name, value) if is_auto(value) else value for name, value in given.items()}
    params |= {name: value.item() for name, value in params.items() if isinstance(value, np.generic)}
    params |= {"random_state": int(params["random_state"] or 0), "max_bin": dataset.max_bin}
    check_together(ABSENT | params)
    return params


def _tree_size(given: Mapping[str, Any], depth: int = DEPTH) -> dict[str, Any]:
    """Setting only `max_leaves` selects leaf-wise growth, and one limit that is set lifts the other."""
    policy, has_leaves = given["grow_policy"], given["max_leaves"] not in ("auto", None)
    if is_auto(policy):
        policy = "leafwise" if has_leaves else "depthwise"
    if policy == "leafwise":
        return {"grow_policy": policy, "max_depth": None, "max_leaves": LEAVES}
    return {"grow_policy": policy, "max_depth": None if has_leaves else depth, "max_leaves": None}
