"""Gives each "auto" parameter its value. The rules never depend on the device."""

from collections.abc import Mapping
from typing import Any

FIXED = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "max_delta_step": 0.0,
    "subsample": 1.0,
    "colsample_bynode": 1.0,
}
DEPTH, LEAVES = 6, 31


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def resolved(given: Mapping[str, Any]) -> dict[str, Any]:
    chosen = FIXED | _tree_size(given)
    params = {name: chosen.get(name, value) if is_auto(value) else value for name, value in given.items()}
    return params | {"random_state": params["random_state"] or 0}


def _tree_size(given: Mapping[str, Any]) -> dict[str, Any]:
    """Setting only `max_leaves` selects leaf-wise growth, and one limit that is set lifts the other."""
    policy, has_leaves = given["grow_policy"], given["max_leaves"] not in ("auto", None)
    if is_auto(policy):
        policy = "leafwise" if has_leaves else "depthwise"
    if policy == "leafwise":
        return {"grow_policy": policy, "max_depth": None, "max_leaves": LEAVES}
    return {"grow_policy": policy, "max_depth": None if has_leaves else DEPTH, "max_leaves": None}
