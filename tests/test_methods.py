"""Symmetric trees, random thresholds, gradient-based sampling, DART and vector leaves."""

import numpy as np
import pytest

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor
from gpuboost_kernels.portable.routing import threshold_of
from support import PLAIN, assert_same_model, classes_of, fit_on_every_device, mixed_table, numeric_table

SYMMETRIC = PLAIN | {"grow_policy": "symmetric", "min_child_weight": 0, "category_encoding": "auto"}


def test_symmetric_trees_take_each_levels_best_split():
    x, y = numeric_table(500)
    x, residuals = np.rint(4 * x), y - y.mean()
    model = GPUBoostRegressor(n_estimators=1, max_depth=5, **SYMMETRIC).fit(x, y)
    columns, nodes, rules = (
        Dataset(x, device="cpu").bins.columns,
        np.zeros(500, int),
        model.model_.trees.forest.links[:, 0],
    )

    def score(nodes):
        return (np.bincount(nodes, residuals) ** 2 / (np.bincount(nodes) + 1)).sum()

    for level in range(5):
        options = [
            2 * nodes + np.where(column == 0, side, column > threshold)
            for column in columns
            for threshold in range(1, column.max() + 1)
            for side in (1, 0)
        ]
        nodes = max(options, key=score)
        assert len(set(rules[2**level - 1 : 2 ** (level + 1) - 1])) == 1
    values = np.bincount(nodes, residuals) / (np.bincount(nodes) + 1)
    np.testing.assert_allclose(model.predict(x), y.mean() + 0.3 * values[nodes], atol=1e-6)


@pytest.mark.parametrize(
    "params", [{"max_leaves": 5}, {"colsample_bynode": 0.5}, {"random_thresholds": True}], ids=str
)
def test_symmetric_trees_refuse_per_node_settings(params):
    with pytest.raises(ValueError, match=f"symmetric.*{next(iter(params))}"):
        GPUBoostRegressor(**SYMMETRIC | params).fit(*numeric_table(50))


@pytest.mark.parametrize("name", ["min_child_weight", "min_child_samples"])
def test_symmetric_trees_keep_their_leaves_large_enough(name):
    x, y = numeric_table(1000)
    leaves = GPUBoostRegressor(n_estimators=5, max_depth=6, **SYMMETRIC | {name: 20}).fit(x, y).apply(x)
    sizes = np.concatenate([np.unique(tree, return_counts=True)[1] for tree in leaves.T])
    assert sizes.min() == 20 and len(sizes) > 5 * 8


def test_random_thresholds_spread_over_the_nodes_range():
    x = np.arange(100.0)[:, None]
    params = PLAIN | {"random_thresholds": True, "learning_rate": 1e-3, "reg_lambda": 0}
    trees = GPUBoostRegressor(n_estimators=300, max_depth=2, **params).fit(x, x[:, 0]).model_.trees
    roots = threshold_of(trees.forest.links[trees.starts, 0])
    assert 1 <= roots.min() < 5 and 95 < roots.max() < 100 and abs(roots.mean() - 50) < 5
    assert (trees.sizes == 7).mean() > 0.8  # a child's threshold is within its own range


def test_gradient_sampling_is_unbiased_and_favours_large_gradients():
    x, y = numeric_table(20_000)
    y[:100] += 30
    errors = {}
    for sampling in ("uniform", "gradient"):
        params = PLAIN | {
            "subsample": 0.1,
            "sampling": sampling,
            "learning_rate": 1e-4,
            "min_split_gain": 1e9,
        }
        forest = GPUBoostRegressor(n_estimators=100, **params).fit(x, y).model_.trees.forest
        errors[sampling] = forest.values[:, 0] / 1e-4
    assert forest.weights.mean() == pytest.approx(20_000, rel=0.02)
    assert abs(errors["gradient"].mean()) < 0.01 and errors["gradient"].std() < 0.6 * errors["uniform"].std()


def test_gradient_sampling_keeps_its_share_of_the_rows():
    x, y = numeric_table(20_000)
    params = PLAIN | {"subsample": 0.3, "sampling": "gradient", "n_estimators": 1, "max_depth": 1}
    splits = [
        GPUBoostRegressor(min_child_samples=n, **params).fit(x, y).model_.trees.sizes[0] > 1
        for n in (2800, 3200)
    ]
    assert splits == [True, False]


def test_dart_reweights_as_its_formula_says():
    """With no splits and every round dropped, the leaves can be followed by hand."""
    x, y = np.zeros((10, 1)), np.r_[np.zeros(9), 10]
    params = PLAIN | {"n_estimators": 4, "dropout_rate": 1, "reg_lambda": 0}
    model = GPUBoostRegressor(**params).fit(x, y)
    assert np.abs(model.model_.trees.forest.values).max() < 1e-5  # the start is already the mean
    x[9], leaves = 1, []
    for dropped in range(4):
        leaves = [leaf * dropped / (dropped + 0.3) for leaf in leaves] + [
            0.3 * 9 / (dropped + 0.3 if dropped else 1)
        ]
    assert GPUBoostRegressor(**params).fit(x, y).predict(x)[9] == pytest.approx(1 + sum(leaves), rel=1e-4)


def test_dart_stops_early_with_the_weights_of_its_best_round():
    x, y = numeric_table(400)
    model = GPUBoostRegressor(
        n_estimators=300, early_stopping_rounds=10, dropout_rate=0.2, max_depth=6, **PLAIN
    )
    model.fit(x[:200], y[:200], eval_set=[(x[200:], y[200:])])
    assert model.n_estimators_ == model.best_iteration_ + 1 < 290
    assert np.sqrt(np.mean((model.predict(x[200:]) - y[200:]) ** 2)) == pytest.approx(
        model.best_score_, rel=1e-5
    )
    shorter = GPUBoostRegressor(n_estimators=model.n_estimators_, dropout_rate=0.2, max_depth=6, **PLAIN)
    assert_same_model(model, shorter.fit(x[:200], y[:200]))


@pytest.mark.parametrize("rates", [(0.1, 0.1), (0.1, 0), (0, 0.1)], ids=str)
def test_a_continued_fit_does_not_cut_back_trees_that_dart_has_rescaled(rates):
    watched = numeric_table(300, seed=1)
    model = GPUBoostRegressor(n_estimators=60, warm_start=True, **PLAIN | {"learning_rate": 1.0})
    model.set_params(dropout_rate=rates[0]).fit(*numeric_table(300), eval_set=[watched])
    assert model.best_iteration_ < 59
    model.set_params(n_estimators=200, early_stopping_rounds=60, dropout_rate=rates[1])
    model.fit(*numeric_table(300), eval_set=[watched])
    assert model.evaluate(*watched)["rmse"] == pytest.approx(model.best_score_, 1e-5)


@pytest.mark.parametrize(
    ("params", "sizes"),
    [
        ({"objective": "normal"}, [1e-6]),
        ({}, [1, 1e6, 1e6]),
        ({"multi_strategy": "multi_output_tree"}, [1, 1e6]),
    ],
    ids=str,
)
def test_dart_learns_a_small_target(cuda, params, sizes):
    x, signal = numeric_table(300)
    y = np.outer(signal, sizes)
    model = GPUBoostRegressor(n_estimators=4, max_depth=3, dropout_rate=0.3, **PLAIN | params)
    predicted = fit_on_every_device(model, x, y.squeeze()).predict(x)
    assert np.std(predicted[:, 0] - y[:, 0]) < 0.9 * np.std(y[:, 0])


def test_vector_leaves_are_a_multi_output_least_squares_tree():
    from sklearn.tree import DecisionTreeRegressor

    x = np.random.default_rng(0).integers(50, size=(1000, 4)).astype(float)
    y = np.sin(x[:, :3] / 8) + np.random.default_rng(1).normal(size=(1000, 3))
    params = PLAIN | {"learning_rate": 1, "reg_lambda": 0, "multi_strategy": "multi_output_tree"}
    model = GPUBoostRegressor(n_estimators=1, max_depth=3, **params).fit(x, y)
    np.testing.assert_allclose(
        model.predict(x), DecisionTreeRegressor(max_depth=3).fit(x, y).predict(x), atol=1e-5
    )


def test_sketched_vector_leaves_learn_many_outputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 5))
    y = np.tanh(x) @ rng.normal(size=(5, 40))
    model = GPUBoostRegressor(n_estimators=40, max_depth=5, multi_strategy="multi_output_tree", **PLAIN).fit(
        x, y
    )
    assert len(model.model_.trees) == 40 and model.score(x, y) > 0.98


@pytest.mark.parametrize(
    "params",
    [
        SYMMETRIC | {"colsample_bylevel": 0.7, "colsample_bytree": 0.9, "min_child_weight": 9},
        {"random_thresholds": True, "sampling": "gradient", "subsample": 0.5, "min_child_samples": 9},
        {"dropout_rate": 0.6},
        {"multi_strategy": "multi_output_tree"},
    ],
    ids=["symmetric", "drawn", "dart", "vector"],
)
def test_every_device_agrees(cuda, params):
    x, signal = mixed_table(1000)
    y = classes_of(signal, 7 if "multi_strategy" in params else 3)
    model = GPUBoostClassifier(n_estimators=3, max_depth=4, **PLAIN | params)
    fit_on_every_device(model, x, y, eval_set=[(x[:200], y[:200])])
