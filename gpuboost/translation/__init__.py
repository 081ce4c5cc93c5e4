"""Our parameters for those of XGBoost, LightGBM or CatBoost. See docs/migrating.md."""

from collections.abc import Mapping
from typing import Any

from gpuboost.estimators.parameters import check_together, check_values
from gpuboost.translation import from_catboost, from_lightgbm, from_xgboost
from gpuboost.translation.source import Source

LIBRARIES = {"xgboost": from_xgboost, "lightgbm": from_lightgbm, "catboost": from_catboost}
LINE_SEARCHED = "absolute_error", "huber", "quantile"

# What holds in a library that has no such parameter.
ABSENT = {
    "reg_alpha": 0.0,
    "min_child_samples": 1,
    "colsample_bytree": 1.0,
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
    "random_thresholds": False,
    "dropout_rate": 0.0,
    "multi_strategy": "one_output_per_tree",
    "validation_fraction": 0.15,
    "refit": False,
}


def translate_params(params: Mapping[str, Any], source: str = "xgboost") -> dict[str, Any]:
    """Keyword arguments for our estimator of the same task, with the other library's defaults filled in.

    Raises a ValueError that names every parameter with no equivalent.
    """
    if not isinstance(source, str) or source not in LIBRARIES:
        raise ValueError(f"source must be one of {', '.join(map(repr, LIBRARIES))}, not {source!r}")
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict, such as an estimator's get_params(), not {params!r}")
    theirs = Source(params, LIBRARIES[source].VOCABULARY)
    ours = ABSENT | LIBRARIES[source].translate(theirs)
    theirs.raise_problems()
    if (
        ours.get("objective") in LINE_SEARCHED
        and max(ours["min_child_weight"], ours["min_child_samples"]) <= 1
    ):
        ours["min_child_weight"] = "auto"  # here no penalty keeps a leaf of one row from following an outlier
    check_values(ours)
    check_together(ours)
    return dict(sorted(ours.items()))
