import numpy as np
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost_kernels.portable.routing import feature_of
from support import PLAIN, fit_on_every_device, mixed_table, numeric_table

MONOTONE = {"a": 1, "c": -1}


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 6},
        {"max_leaves": 30, "reg_alpha": 1, "max_delta_step": 0.5},
        {"grow_policy": "symmetric", "max_depth": 5, "min_child_weight": 0, "category_encoding": "auto"},
        {"objective": "absolute_error"},
        {"objective": "huber", "subsample": 0.5},
        {"objective": "quantile", "quantile": [0.1, 0.9]},
        {"objective": "quantile", "quantile": [0.1, 0.9], "multi_strategy": "multi_output_tree"},
        {"step": "gradient", "dropout_rate": 0.3},
    ],
    ids=str,
)
def test_monotone_constraints_are_never_violated(params):
    x, y = mixed_table()
    model = GPUBoostRegressor(n_estimators=20, monotone_constraints=MONOTONE, **PLAIN | params).fit(
        x, y + x.a
    )
    for name, direction in MONOTONE.items():
        curves = np.array(
            [model.predict(x[:300].assign(**{name: value})) for value in np.linspace(-3, 3, 25)]
        )
        rises = direction * np.diff(curves, axis=0)
        assert rises.min() >= 0 and rises.max() > 0


@pytest.mark.parametrize("unlisted", ["alone", "unused"])
def test_unlisted_columns_can_be_kept_apart_or_left_out(cuda, unlisted):
    model = GPUBoostRegressor(
        n_estimators=8, max_depth=3, interaction_constraints=[[0, 1], unlisted], **PLAIN
    )
    nodes = (
        fit_on_every_device(model, *numeric_table(400)).trees_to_table().to_pandas().dropna(subset="feature")
    )
    used = {frozenset(features) for _, features in nodes.groupby("tree")["feature"]}
    others = used - {frozenset(each) for each in (["x0"], ["x1"], ["x0", "x1"])}
    assert {len(each) for each in others} == ({1} if unlisted == "alone" else set())


def test_interaction_constraints_keep_each_path_in_one_group():
    x, y = numeric_table(columns=8)
    groups = [[0, 1], [1, 2, 6]] + [[3]] * 70
    trees = (
        GPUBoostRegressor(n_estimators=20, max_depth=5, interaction_constraints=groups, **PLAIN)
        .fit(x, y)
        .model_.trees
    )

    def paths(start, place=0, used=frozenset()):
        rule, left = trees.forest.links[start + place]
        if left == place:
            return {used}
        return paths(start, left, used | {feature_of(rule)}) | paths(
            start, left + 1, used | {feature_of(rule)}
        )

    found = set.union(*map(paths, trees.starts))
    assert {frozenset({0, 1}), frozenset({2, 6})} <= found
    assert all(any(path <= set(group) for group in [*groups, [4, 5, 7]]) for path in found)


def test_min_child_samples_counts_rows_whatever_their_weight():
    x, y = numeric_table()
    weights = np.random.default_rng(0).lognormal(sigma=3, size=len(y))
    params = PLAIN | {"min_child_weight": 0, "max_depth": None, "min_child_samples": 25}
    leaves = GPUBoostRegressor(n_estimators=1, **params).fit(x, y, weights).predict(x)
    assert np.unique(leaves, return_counts=True)[1].min() == 25


@pytest.mark.parametrize("step", ["newton", "gradient"])
def test_max_delta_step_is_in_the_targets_units(step):
    x, y = numeric_table()
    model = GPUBoostRegressor(n_estimators=1, max_delta_step=20, step=step, **PLAIN).fit(x, 100 * y)
    assert np.abs(model.predict(x) - 100 * y.mean()).max() == pytest.approx(0.3 * 20, rel=1e-4)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": {"city": 1}}, "'city', which is categorical"),
        ({"monotone_constraints": {"z": 1}}, "'z', which is neither"),
        ({"monotone_constraints": {"a": 2}}, "-1, 0 or 1"),
        ({"monotone_constraints": [1, 0]}, "each of the 8 columns"),
        ({"interaction_constraints": ["a", "b"]}, "list of lists"),
    ],
)
def test_bad_constraints_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostRegressor(n_estimators=1, **PLAIN | params).fit(*mixed_table(50))


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_every_device_agrees(cuda, objective):
    constraints = {
        "monotone_constraints": MONOTONE,
        "interaction_constraints": [["a", "b", "city"], ["c", "e"]],
    }
    model = GPUBoostRegressor(
        objective=objective, n_estimators=2, max_depth=4, max_delta_step=1, **PLAIN | constraints
    )
    fit_on_every_device(model, *mixed_table(1000))
