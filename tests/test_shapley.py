from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from gpuboost import AdaBoostClassifier, AdaBoostRegressor, GPUBoostClassifier, GPUBoostRegressor, devices
from gpuboost.explain.quadrature import gauss_legendre
from gpuboost.model import batches, replay
from gpuboost.model.trees import Trees
from gpuboost_kernels.portable.layout import SET_WORDS, Forest
from gpuboost_kernels.portable.routing import LEAF_RULE, feature_of, pack_rule
from problems import problems
from shapley_oracles import brute_force
from support import PLAIN, classes_of, mixed_table, numeric_table

SMALL = PLAIN | {"n_estimators": 3, "max_depth": 4}


def sets_model():
    frame, signal = mixed_table(600)
    return GPUBoostRegressor(**SMALL).fit(frame, 1000 + 64 * signal), frame


def classes_model(**params):
    x, signal = numeric_table(600)
    return GPUBoostClassifier(**SMALL | params).fit(x, classes_of(signal, 3)), x


def vector_model():
    return classes_model(multi_strategy="multi_output_tree")


def symmetric_model():
    x, signal = numeric_table(40)
    symmetric = {"grow_policy": "symmetric", "max_depth": 6, "min_child_weight": "auto"}
    model = GPUBoostRegressor(**SMALL | symmetric).fit(x, signal)
    assert (model.model_.trees.forest.weights[~model.model_.trees.is_leaf] == 0).any()
    return model, numeric_table(100, seed=1)[0]


def encoded_model():
    rng = np.random.default_rng(0)
    shop, day, x = rng.integers(30, size=6000), rng.integers(7, size=6000), rng.normal(size=6000)
    frame = pd.DataFrame({"shop": shop.astype(str), "x": x, "day": day.astype(str)})
    y = rng.normal(size=(30, 7))[shop, day] + np.sin(shop) + x * (shop % 2)
    model = GPUBoostRegressor(**SMALL | {"category_encoding": "target", "max_depth": 6}).fit(frame, y)
    trees, sources = model.model_.trees, model.model_.encoding.sources
    used = [sources[feature] for feature in set(feature_of(trees.forest.links[~trees.is_leaf, 0]))]
    assert max(map(len, used)) == 2 and len(set(used)) < len(used)
    return model, frame


def adaboost_model():
    x, signal = numeric_table(600)
    return AdaBoostClassifier(n_estimators=3, max_depth=3, device="cpu").fit(x, classes_of(signal, 3)), x


def chain_model(depth=30, columns=10):
    """One tree whose every left child is a leaf, and rows that reach all depths."""
    rng = np.random.default_rng(0)
    x = rng.integers(100, size=(2000, columns)).astype(float)
    model = GPUBoostRegressor(**SMALL).fit(x, rng.normal(size=len(x)))
    links = np.column_stack([np.full(2 * depth + 1, LEAF_RULE), np.arange(2 * depth + 1)])
    levels = np.arange(depth)
    links[:-1:2] = np.column_stack([pack_rule(levels % columns, 2 + levels // 2, 0, 0), 2 * levels + 1])
    values, weights = rng.normal(size=(len(links), 1)), rng.lognormal(size=len(links))
    values[:-1:2], weights[:-1:2] = 0, weights[1::2][::-1].cumsum()[::-1] + weights[-1]
    floats = (each.astype(np.float32) for each in (values, np.ones(len(links)), weights))
    forest = Forest(links.astype(np.int32), np.empty((0, SET_WORDS), np.uint32), *floats)
    model.model_ = replace(model.model_, trees=Trees(forest, np.array([len(links)])))
    model.model_.trees.validate(columns)
    return model, x


MODELS = [
    sets_model,
    classes_model,
    vector_model,
    symmetric_model,
    encoded_model,
    adaboost_model,
    chain_model,
]


def assert_close(actual, expected, tolerance=3e-6):
    """Relative to the largest contribution."""
    size = np.abs(expected[..., :-1]).max()
    np.testing.assert_allclose(actual, expected.reshape(actual.shape), rtol=2e-7, atol=tolerance * size)


def assert_sums(model, table, **offsets):
    values, scores = model.shap_values(table, **offsets), model.predict_raw(table, **offsets)
    assert values.shape == (*scores.shape, model.n_features_in_ + 1) and values[..., :-1].any()
    np.testing.assert_allclose(values.sum(axis=-1), scores, rtol=0, atol=1e-5 * np.abs(scores).max())


@pytest.mark.parametrize("count", [1, 4, 16, 128])
def test_quadrature_is_gauss_legendre(count):
    points, weights = np.polynomial.legendre.leggauss(count)
    np.testing.assert_allclose(gauss_legendre(count), [(1 - points) / 2, weights / 2], rtol=1e-9)


@pytest.mark.parametrize("make", MODELS)
def test_values_and_interactions_are_those_of_the_definition(make):
    model, table = make()
    values, interactions = brute_force(model.model_, table[:40])
    assert_close(model.shap_values(table[:40]), values)
    assert_close(model.shap_interaction_values(table[:40]), interactions)


@pytest.mark.parametrize("make", MODELS)
def test_devices_and_threads_give_the_same_bits(make, cuda):
    model, table = make()
    others = [copy(model).set_params(**machine) for machine in [{"n_jobs": 3}, {"device": cuda}]]
    model.set_params(n_jobs=1)
    for method, rows in [("shap_values", table[:300]), ("shap_interaction_values", table[:20])]:
        for other in others:
            assert getattr(other, method)(rows).tobytes() == getattr(model, method)(rows).tobytes()


def test_a_rows_values_do_not_depend_on_its_batch(device, monkeypatch):
    x, signal = numeric_table(3000)
    model = GPUBoostRegressor(**PLAIN, n_estimators=40, max_depth=8).fit(x, signal, base_margin=x[:, 0])
    assert model.model_.trees.sizes.sum() > 2 * 4096  # several parts
    whole = model.shap_values(x[:70], base_margin=x[:70, 0])
    assert_sums(model, x, base_margin=x[:, 0])
    monkeypatch.setattr(batches, "WORKING_BYTES", 4000)
    monkeypatch.setattr(replay, "MOST_BYTES", 0)
    model.set_params(device=device)
    np.testing.assert_array_equal(model.shap_values(x[:70], base_margin=x[:70, 0]), whole)
    np.testing.assert_array_equal(model.shap_values(x[5:6], base_margin=x[5:6, 0]), whole[5:6])


def test_device_arrays_stay_on_the_device(cuda):
    model, x = classes_model()
    expected, backend = model.shap_values(x[:20]), devices.backend_for(cuda)
    values = model.set_params(device=cuda).shap_values(backend.to_device(x[:20]))
    assert devices.is_on_gpu(values)
    np.testing.assert_array_equal(backend.to_host(values), expected)


@pytest.mark.parametrize("problem", problems(), ids=str)
def test_every_objective_sums_to_the_raw_scores(problem):
    x, y, columns = problem.data()
    assert_sums(problem.estimator(**SMALL).fit(x, y, **columns), x)


def test_a_path_through_sixty_columns_sums_to_the_score():
    assert_sums(*chain_model(depth=60, columns=60))


def test_dropout_sums_to_the_score():
    assert_sums(*classes_model(dropout_rate=0.5, n_estimators=6))


def test_offsets_are_required_and_join_the_expected_score():
    x, signal = numeric_table(300)
    model = GPUBoostRegressor(**SMALL).fit(x, 100 * signal, base_margin=x[:, 3])
    moved = model.shap_values(x, base_margin=x[:, 3]) - model.shap_values(x, base_margin=0)
    assert not moved[:, :-1].any()
    np.testing.assert_allclose(moved[:, -1], x[:, 3], atol=1e-4)
    with pytest.raises(ValueError, match="pass base_margin"):
        model.shap_values(x)


def test_a_constant_model_credits_no_column(device):
    model = GPUBoostRegressor(**SMALL).fit(np.ones((20, 2)), np.arange(20.0)).set_params(device=device)
    np.testing.assert_allclose(model.shap_values(np.ones((1, 2))), [[0, 0, 9.5]])
    np.testing.assert_allclose(model.shap_interaction_values(np.ones((1, 2))), [np.diag([0, 0, 9.5])])


@pytest.mark.parametrize("classes", [2, 3])
def test_xgboost_agrees_on_the_exported_model(classes, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    x, signal = numeric_table(columns=12)
    x = x.astype(np.float32)
    model = GPUBoostClassifier(**PLAIN, n_estimators=10, max_depth=10).fit(x, classes_of(signal, classes))
    model.to_xgboost(tmp_path / "model.json")
    booster, rows = xgboost.Booster({"nthread": 1}, model_file=tmp_path / "model.json"), x[:100]
    matrix = xgboost.DMatrix(rows, nthread=1)
    assert_close(model.shap_values(rows), booster.predict(matrix, pred_contribs=True), 1e-5)
    assert_close(model.shap_interaction_values(rows), booster.predict(matrix, pred_interactions=True), 1e-5)


def test_a_median_of_trees_and_an_unfitted_model_are_refused():
    x, signal = numeric_table(200)
    with pytest.raises(TypeError, match="weighted median"):
        AdaBoostRegressor(n_estimators=2, device="cpu").fit(x, signal).shap_values(x)
    with pytest.raises(NotFittedError):
        GPUBoostRegressor().shap_values(x)
