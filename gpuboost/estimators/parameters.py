"""Which values each parameter takes, and what to suggest for a name that is not ours."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpuboost.boosting.shapes import MOST_LEAVES


class Allowed(NamedTuple):
    words: str
    test: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(f"{self.words} or {other.words}", lambda value: self.test(value) or other.test(value))


def one_of(*values: str | None) -> Allowed:
    return Allowed(
        " or ".join(map(repr, values)), lambda value: isinstance(value, str | None) and value in values
    )


def _number(words: str, kind: type, test: Callable[[Any], bool]) -> Allowed:
    return Allowed(
        words, lambda value: isinstance(value, kind) and not isinstance(value, bool) and test(value)
    )


def whole(low: int, high: int | None = None) -> Allowed:
    words = f"an integer from {low} to {high}" if high else f"an integer of at least {low}"
    return _number(words, Integral, lambda value: low <= value <= (high or 2**62))


DEEPEST_SYMMETRIC = 16
AUTO, NONE = one_of("auto"), one_of(None)
FLAG = Allowed("True or False", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1))
POSITIVE = _number("a positive number", Real, lambda value: 0 < value < math.inf)
NOT_NEGATIVE = _number("a number of at least 0", Real, lambda value: 0 <= value < math.inf)
SHARE = _number("a number above 0 and at most 1", Real, lambda value: 0 < value <= 1)

# Parameters that are not listed are checked by the code that interprets them.
ALLOWED = {
    "n_estimators": whole(1) | AUTO,
    "min_estimators": whole(1) | AUTO,
    "learning_rate": POSITIVE | AUTO,
    "grow_policy": one_of("depthwise", "leafwise", "symmetric") | AUTO,
    "max_depth": whole(1) | NONE | AUTO,
    "max_leaves": whole(2, MOST_LEAVES) | NONE | AUTO,
    "max_bin": whole(2, 255) | AUTO,
    "reg_lambda": NOT_NEGATIVE | AUTO,
    "reg_alpha": NOT_NEGATIVE,
    "min_split_gain": NOT_NEGATIVE,
    "min_child_weight": NOT_NEGATIVE | AUTO,
    "min_child_samples": whole(0) | AUTO,
    "max_delta_step": NOT_NEGATIVE | AUTO,
    "subsample": SHARE | AUTO,
    "colsample_bytree": SHARE,
    "colsample_bylevel": SHARE,
    "colsample_bynode": SHARE | AUTO,
    "early_stopping_rounds": whole(1) | NONE,
    "step": one_of("newton", "gradient"),
    "sampling": one_of("uniform", "gradient"),
    "dropout_rate": _number("a number from 0 to 1", Real, lambda value: 0 <= value <= 1),
    "random_thresholds": FLAG | AUTO,
    "category_encoding": one_of("sets", "target") | AUTO,
    "multi_strategy": one_of("one_output_per_tree", "multi_output_tree") | AUTO,
    "validation_fraction": _number("a number between 0 and 1", Real, lambda value: 0 < value < 1) | AUTO,
    "validation_split": one_of("random", "last"),
    "refit": FLAG | AUTO,
    "warm_start": FLAG,
    "algorithm": one_of("samme", "m1", "real"),
    "loss": one_of("linear", "square", "exponential"),
    "random_state": whole(0) | NONE,
    "verbose": FLAG | AUTO,
}

OTHER_NAMES = {
    "n_estimators": "num_boost_round num_iterations num_round iterations max_iter n_iters num_trees",
    "learning_rate": "eta shrinkage_rate",
    "max_depth": "depth estimator base_estimator",
    "max_leaves": "num_leaves max_leaf_nodes",
    "max_bin": "max_bins border_count",
    "reg_lambda": "lambda lambda_l2 l2_leaf_reg l2_regularization",
    "reg_alpha": "alpha lambda_l1",
    "min_split_gain": "gamma min_split_loss min_gain_to_split",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_child_samples": "min_data_in_leaf min_samples_leaf",
    "subsample": "bagging_fraction",
    "colsample_bytree": "feature_fraction",
    "colsample_bylevel": "rsm",
    "colsample_bynode": "feature_fraction_bynode max_features",
    "categorical_features": "cat_features categorical_feature enable_categorical",
    "early_stopping_rounds": "early_stopping_round n_iter_no_change od_wait",
    "dropout_rate": "rate_drop drop_rate",
    "random_thresholds": "extra_trees",
    "sampling": "sampling_method data_sample_strategy",
    "monotone_constraints": "monotonic_cst",
    "interaction_constraints": "interaction_cst",
    "class_weight": "scale_pos_weight class_weights is_unbalance",
    "objective": "loss loss_function",
    "eval_metric": "metric scoring",
    "random_state": "seed random_seed",
    "n_jobs": "nthread num_threads thread_count",
    "device": "device_type task_type tree_method gpu_id",
    "verbose": "verbosity silent",
}


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def check_together(params: Mapping[str, Any]) -> None:
    """Refuses resolved parameters that contradict each other."""
    if params.get("sampling") == "gradient" and params["subsample"] == 1:
        raise ValueError("sampling='gradient' needs a subsample below 1")
    if params["grow_policy"] != "symmetric":
        return
    if not 1 <= (params["max_depth"] or 0) <= DEEPEST_SYMMETRIC or params["max_leaves"] is not None:
        raise ValueError(f"symmetric trees take a max_depth from 1 to {DEEPEST_SYMMETRIC}, and no max_leaves")
    if params["colsample_bynode"] < 1 or params["random_thresholds"]:
        raise ValueError(
            "a symmetric tree splits a whole level alike, so it takes neither colsample_bynode nor "
            "random_thresholds; use colsample_bylevel"
        )


def check_values(params: Mapping[str, Any]) -> None:
    for name, value in params.items():
        if name in ALLOWED and not ALLOWED[name].test(value):
            raise ValueError(f"{name} must be {ALLOWED[name].words}, not {value!r}")


def check_names(
    estimator: str, given: Collection[str], known: Collection[str], error: type[Exception]
) -> None:
    for name in given:
        if name not in known:
            ours = [own for own, others in OTHER_NAMES.items() if own in known and name in others.split()]
            if name not in ALLOWED:  # another estimator's parameter is no misspelling
                ours += difflib.get_close_matches(name, known, n=1)
            raise error(f"{estimator} has no parameter {name!r}" + (f"; use {ours[0]!r}" if ours else ""))
