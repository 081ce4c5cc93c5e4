"""Gives each "auto" parameter its value. The rules never depend on the device."""

from collections.abc import Mapping
from typing import Any

from gpuboost.data import Dataset
from gpuboost.estimators.parameters import check_together, is_auto
from gpuboost.losses.base import Loss

# What the engine uses where an estimator has no such parameter.
ABSENT = {
    "reg_lambda": 0.0,
    "reg_alpha": 0.0,
    "min_split_gain": 0.0,
    "min_child_weight": 0.0,
    "max_delta_step": 0.0,
    "monotone_constraints": None,
    "early_stopping_rounds": None,
    "eval_metric": "auto",
    "callbacks": None,
}
PLAIN = {
    "learning_rate": 0.1,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "subsample": 1.0,
    "colsample_bynode": 1.0,
    "random_thresholds": False,
    "validation_fraction": 0.15,
    "refit": False,
}
DEPTH, LEAVES = 6, 31


def for_gradient_boosting(
    given: Mapping[str, Any], dataset: Dataset, loss: Loss, earlier: Mapping[str, Any] | None
) -> dict[str, Any]:
    chosen = (
        PLAIN | _tree_size(given) | {"n_estimators": 100, "max_delta_step": getattr(loss, "max_step", 0.0)}
    )
    if given["step"] == "gradient":
        chosen["reg_lambda"] = 0.0
    if chosen["grow_policy"] == "symmetric":
        chosen["min_child_weight"] = 0.0
    if given["sampling"] == "gradient":
        chosen["subsample"] = 0.5
    return _filled(given, chosen | dict(earlier or {}), dataset)


def for_adaboost(given: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    return _filled(given, PLAIN | _tree_size(given), dataset)


def _filled(given: Mapping[str, Any], chosen: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    params = {name: chosen.get(name, value) if is_auto(value) else value for name, value in given.items()}
    params |= {"random_state": int(params["random_state"] or 0), "max_bin": dataset.max_bin}
    check_together(ABSENT | params)
    return params


def _tree_size(given: Mapping[str, Any]) -> dict[str, Any]:
    """Setting only `max_leaves` selects leaf-wise growth, and one limit that is set lifts the other."""
    policy, has_leaves = given["grow_policy"], given["max_leaves"] not in ("auto", None)
    if is_auto(policy):
        policy = "leafwise" if has_leaves else "depthwise"
    if policy == "leafwise":
        return {"grow_policy": policy, "max_depth": None, "max_leaves": LEAVES}
    return {"grow_policy": policy, "max_depth": None if has_leaves else DEPTH, "max_leaves": None}
