"""Least-squares trees with a line search in each leaf."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.losses.line_search import quantiles
from support import PLAIN, classes_of, fit_on_every_device, numeric_table

FRIEDMAN = PLAIN | {"step": "gradient", "reg_lambda": 0, "min_child_weight": 0, "max_depth": 3}


def table(rows=2000):
    rng = np.random.default_rng(0)
    x = rng.integers(100, size=(rows, 4)).astype(float)
    return (
        x,
        np.sin(x[:, 0] / 15) + x[:, 1] * x[:, 2] / 5e3 + 0.3 * rng.standard_t(3, rows),
        rng.uniform(1, 2, rows),
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_regression_matches_scikit_learn(loss, weighted):
    x, y, weights = table()
    weights, rounds = weights if weighted else None, 5 if loss == "absolute_error" else 30
    ours = GPUBoostRegressor(objective=loss, n_estimators=rounds, **FRIEDMAN).fit(x, y, weights)
    theirs = GradientBoostingRegressor(loss=loss, n_estimators=rounds, learning_rate=0.3).fit(x, y, weights)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=2e-5)


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_classification_matches_scikit_learn(loss):
    x, y, weights = table()
    ours = GPUBoostClassifier(objective=loss, n_estimators=20, **FRIEDMAN).fit(x, y > 0.5, weights)
    theirs = GradientBoostingClassifier(loss=loss, n_estimators=20, learning_rate=0.3).fit(
        x, y > 0.5, weights
    )
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-5)


def read(row, lane, groups, values, weights):
    return groups[row], values[row], weights[row]


@pytest.mark.parametrize("groups", [5, 1100])
def test_quantiles_by_group_match_numpy(backend, groups):
    rng, levels = np.random.default_rng(groups), (0.1, 0.5)
    group, weights = rng.integers(4, size=3000), rng.integers(4, size=3000).astype(np.float32)
    values = (rng.normal(size=3000).round(1) * 10.0 ** rng.integers(-9, 9, 3000)).astype(np.float32)
    result, steps = quantiles(
        backend, 3000, levels, groups, read, *map(backend.to_device, (group, values, weights))
    )
    backend.record(steps)(2)
    expected = [
        np.quantile(values, levels, weights=weights * (group == g), method="inverted_cdf") for g in range(4)
    ]
    np.testing.assert_array_equal(backend.to_host(result)[:, :5].T, [*expected, [0, 0]])


def test_the_quantiles_of_no_rows_are_zero(backend):
    nothing = np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.float32)
    result, steps = quantiles(backend, 0, (0.5,), 3, read, *map(backend.to_device, nothing))
    backend.run(steps)
    assert backend.to_host(result).tolist() == [[0, 0, 0]]


def test_quantiles_cover_their_share_and_never_cross():
    x, y, _ = table()
    model = GPUBoostRegressor(
        objective="quantile", quantile=[0.1, 0.5, 0.9], n_estimators=60, max_depth=3, **PLAIN
    )
    np.testing.assert_allclose(
        (y[:, None] <= model.fit(x, y).predict(x)).mean(axis=0), [0.1, 0.5, 0.9], atol=0.02
    )
    assert (np.diff(model.fit(x[:30], y[:30]).predict(x)) >= 0).all()


ROBUST = [
    {"objective": "absolute_error"},
    {"objective": "huber"},
    {"objective": "quantile", "quantile": 0.25},
]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("loss", ROBUST, ids=str)
def test_a_target_that_is_nearly_always_zero_is_learned(loss, sign):
    x, noise, _ = table()
    y = sign * np.where(x[:, 0] > 94, 100 + noise, 0)
    predicted = GPUBoostRegressor(n_estimators=60, device="cpu", **loss).fit(x, y).predict(x)
    assert np.abs(predicted - y).mean() < 0.05 * np.abs(y).mean()


@pytest.mark.parametrize("loss", ROBUST, ids=str)
def test_by_default_no_leaf_follows_an_outlier(loss):
    x, y, _ = table()
    y[:20] = -9999
    assert GPUBoostRegressor(n_estimators=100, device="cpu", **loss).fit(x, y).predict(x).min() > -10


@pytest.mark.parametrize("loss", ["log_loss", "huber"])
def test_every_device_agrees(cuda, loss):
    x, y = numeric_table(1000)
    kind, y = (GPUBoostClassifier, classes_of(y, 3)) if loss == "log_loss" else (GPUBoostRegressor, y)
    fit_on_every_device(kind(objective=loss, n_estimators=2, **FRIEDMAN | {"subsample": 0.5}), x, y)
