"""Warm starts: what a continued fit takes from the earlier one, and what it may not change."""

import warnings
from collections.abc import Mapping
from typing import Any

from gpuboost.boosting.training import Outcome
from gpuboost.data import Dataset
from gpuboost.estimators.parameters import is_auto
from gpuboost.estimators.saving import stored
from gpuboost.losses.base import Loss

FIXED = "multi_strategy", "category_encoding", "monotone_constraints", "interaction_constraints"
TREE_SIZE = "grow_policy", "max_depth", "max_leaves"


def check_continuation(given: Mapping[str, Any], earlier: Outcome, loss: Loss, dataset: Dataset) -> None:
    model, rounds = earlier.model, given["n_estimators"]
    if not is_auto(rounds) and rounds < model.rounds:
        raise ValueError(
            f"n_estimators is {rounds}, but warm_start's model already has {model.rounds} rounds"
        )
    if loss != model.loss:
        raise ValueError(f"warm_start needs the same objective and targets: {model.loss}, not {loss}")
    if model.needs_offsets != (dataset.base_margin is not None):
        raise ValueError("warm_start needs base_margin in both fits, or in neither")
    if given["grow_policy"] == "symmetric" and model.encoding.is_set.any():
        raise ValueError("warm_start's model splits categories by sets, which symmetric trees cannot")
    for name in FIXED:
        if _has_changed(given, earlier, name):
            raise ValueError(
                f"warm_start needs the same {name}: {earlier.params[name]!r}, not {given[name]!r}"
            )


def inherited(given: Mapping[str, Any], earlier: Outcome) -> dict[str, Any]:
    """The given parameters, with the earlier fit's rounds where it is being resumed."""
    params, rounds = earlier.params, given["n_estimators"]
    if is_auto(rounds) and not given["early_stopping_rounds"]:
        given = {**given, **{name: params[name] for name in ("n_estimators", "early_stopping_rounds")}}
    if earlier.model.rounds >= (
        params["n_estimators"] if is_auto(given["n_estimators"]) else given["n_estimators"]
    ):
        warnings.warn(
            f"warm_start adds no rounds: set n_estimators above {earlier.model.rounds}", stacklevel=2
        )
    return dict(given)


def earlier_choices(given: Mapping[str, Any], earlier: Outcome) -> dict[str, Any]:
    """What "auto" became then. The size of trees is chosen afresh if any part of it was changed."""
    resized = any(_has_changed(given, earlier, name) for name in TREE_SIZE)
    return {name: value for name, value in earlier.params.items() if not (resized and name in TREE_SIZE)}


def _has_changed(given: Mapping[str, Any], earlier: Outcome, name: str) -> bool:
    return not is_auto(given[name]) and stored(given[name]) != stored(earlier.params[name])
