"""On pre-binned data, the first trees are XGBoost's."""

import numpy as np
import pytest
import xgboost

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from support import PLAIN, classes_of, numeric_table


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4},
        {"max_leaves": 12},
        {"max_depth": 4, "reg_alpha": 2, "reg_lambda": 5, "min_split_gain": 3, "min_child_weight": 8},
        {"max_depth": 4, "max_delta_step": 0.4, "min_child_weight": 20},
        {"max_depth": 4, "monotone_constraints": (0, 0, 1, 0, 1), "min_child_weight": 20},
    ],
    ids=str,
)
def test_first_trees(classes, params):
    x, signal = numeric_table(3000)
    x, y = np.rint(8 * x[:, :5]), classes_of(signal, classes) if classes else 30 * signal + 7
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    weights /= weights.mean()
    ours = (GPUBoostClassifier if classes else GPUBoostRegressor)(n_estimators=3, **PLAIN | params).fit(
        x, y, weights
    )
    translated = {"gamma" if name == "min_split_gain" else name: value for name, value in params.items()}
    translated |= {"grow_policy": "lossguide", "max_depth": 0} if "max_leaves" in params else {}
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    theirs = kind(n_estimators=3, learning_rate=0.3, n_jobs=1, **translated).fit(x, y, sample_weight=weights)
    predict = "predict_proba" if classes else "predict"
    np.testing.assert_allclose(getattr(ours, predict)(x), getattr(theirs, predict)(x), atol=1e-4)
