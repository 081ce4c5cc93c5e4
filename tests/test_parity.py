"""Every device trains the same model."""

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from support import PLAIN, classes_of, fit_on_every_device, mixed_table, numeric_table

SAMPLED = {"subsample": 0.6, "colsample_bytree": 0.9, "colsample_bylevel": 0.8, "colsample_bynode": 0.7}
PENALISED = {"reg_alpha": 0.5, "min_split_gain": 0.2, "min_child_weight": 3, "reg_lambda": 0}


@pytest.mark.parametrize("classes", [None, 2, 3])
@pytest.mark.parametrize("growth", [{"max_depth": 5}, {"max_leaves": 20}], ids=["depthwise", "leafwise"])
@pytest.mark.parametrize("everything", [False, True])
def test_losses_and_policies(cuda, classes, growth, everything):
    x, signal = mixed_table() if everything else numeric_table()
    kind, y = (GPUBoostClassifier, classes_of(signal, classes)) if classes else (GPUBoostRegressor, signal)
    params = PLAIN | growth | (SAMPLED | PENALISED if everything else {})
    weights = np.random.default_rng(0).lognormal(size=len(y)) if everything else None
    fit_on_every_device(
        kind(n_estimators=3, **params), x, y, sample_weight=weights, eval_set=[(x[:500], y[:500])]
    )


@pytest.mark.parametrize("columns", [8, 13, 20, 41, 300])
def test_row_widths(cuda, columns):
    x, y = numeric_table(1500, columns)
    fit_on_every_device(GPUBoostRegressor(n_estimators=1, max_depth=3, **PLAIN), x, y)


def test_sums_that_wrap_and_values_past_31_bits(cuda):
    x, y = numeric_table(30_001)
    x[:, 3] = x[:, 3] > 2
    y[:3], weights = [1e5, -1e6, 3e4], np.where(np.arange(len(y)) % 997, 1.0, 1e4)
    fit_on_every_device(GPUBoostRegressor(n_estimators=2, max_depth=4, **PLAIN), x, y, sample_weight=weights)


def test_sums_of_several_gradients_that_wrap_both_ways(cuda):
    x, y = numeric_table(8000)
    x[:, 3] = np.arange(len(y)) % 4
    model = GPUBoostRegressor(n_estimators=1, max_depth=2, multi_strategy="multi_output_tree", **PLAIN)
    fit_on_every_device(model, x, ((-1) ** x[:, 3] + y / 9)[:, None] * [1, 2, 3])


@pytest.mark.parametrize("levels", [31, 33, 255, 300])
def test_level_counts(cuda, levels):
    x, y = mixed_table(3000, levels=levels)
    fit_on_every_device(GPUBoostRegressor(n_estimators=1, max_depth=3, **PLAIN), x, y)


@pytest.mark.parametrize("names", [[False, True], np.float32([-2, 0, 7]), [-1, 2**60, 2**60 + 1], ["a", "b"]])
def test_labels_that_are_numbered_on_the_gpu(cuda, names, monkeypatch):
    monkeypatch.setattr("gpuboost.estimators.labels.FEW_LABELS", 0)
    x, signal = numeric_table(500)
    y = np.array(names)[classes_of(signal, len(names))]
    model = GPUBoostClassifier(n_estimators=1, max_depth=3, class_weight="balanced", **PLAIN)
    model = fit_on_every_device(model, x, y, eval_set=[(x[:99], y[:99])])
    assert model.classes_.tolist() == list(names)
    with pytest.raises(ValueError, match="label 5 at row 0, which training did not have"):
        model.set_params(device=cuda).fit(x, y, eval_set=[(x[:1], [5])])


def test_unlimited_depth(cuda):
    x, y = numeric_table(300)
    model = GPUBoostRegressor(n_estimators=1, max_depth=None, **PLAIN | {"reg_lambda": 0, "learning_rate": 1})
    model = fit_on_every_device(model, x, y)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-5)
