import warnings

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gpuboost import AdaBoostClassifier, AdaBoostRegressor, load
from support import assert_same_model, classes_of, fit_on_every_device, mixed_table, numeric_table


def tie_free(classes, rows=3000):
    """At most 255 values a column, and uneven weights, so that no two splits are equally good."""
    rng = np.random.default_rng(classes)
    x = rng.integers(200, size=(rows, 5)).astype(float)
    signal = np.sin(x[:, 0] / 30) + x[:, 1] * x[:, 2] / 2e4 + 0.4 * rng.normal(size=rows)
    return x, classes_of(signal, classes) if classes else signal, rng.uniform(0.5, 1.5, rows)


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("classes", [2, 3])
def test_errors_and_weights_match_scikit_learn(classes, depth):
    x, y, weights = tie_free(classes)
    ours = AdaBoostClassifier(max_depth=depth, device="cpu").fit(x, y, weights)
    theirs = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), random_state=0).fit(
        x, y, weights
    )
    assert ours.n_estimators_ == 50
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, atol=1e-6)
    np.testing.assert_allclose(
        ours.estimator_weights_ * (2 if classes == 2 else 1), theirs.estimator_weights_, atol=1e-5
    )
    np.testing.assert_array_equal(ours.predict(x), theirs.predict(x))


def test_the_theory_holds_at_every_round():
    x, y, _ = tie_free(2)
    model, sign, before = AdaBoostClassifier(n_estimators=100, device="cpu").fit(x, y), 2 * y - 1, 0
    bound = model.training_error_bound_
    np.testing.assert_allclose(bound, model.normalizers_.cumprod())
    assert (bound <= np.exp(-2 * np.cumsum(model.edges_**2)) * (1 + 1e-9)).all()
    for scores, alpha, product in zip(
        model.staged_predict_raw(x), model.estimator_weights_, bound, strict=True
    ):
        assert (sign * scores <= 0).mean() <= product
        assert np.exp(-sign * scores).mean() == pytest.approx(product, rel=1e-5)
        stump = np.sign(scores - before)
        search = minimize_scalar(lambda a, f=before, h=stump: np.exp(-sign * (f + a * h)).mean(), tol=1e-10)
        assert alpha == pytest.approx(search.x, abs=1e-6)
        before = scores
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], 1 / (1 + np.exp(-2 * before)), rtol=1e-6)


@pytest.mark.parametrize(("classes", "algorithm"), [(2, "samme"), (2, "real"), (3, "samme"), (3, "m1")])
def test_margins_respect_their_bound(classes, algorithm):
    x, y, _ = tie_free(classes, rows=400)
    model = AdaBoostClassifier(n_estimators=30, max_depth=6, algorithm=algorithm, device="cpu").fit(x, y)
    staged = np.array(list(model.staged_margins(x, y)))
    np.testing.assert_allclose(staged[-1], model.margins(x, y))
    np.testing.assert_array_equal(staged[-1] > 0, model.predict(x) == y)
    assert np.abs(staged).max() <= 1 and model.margin_bound(0.05)[-1] < 0.5
    for threshold in (0, 0.05, 0.2):
        assert ((staged <= threshold).mean(axis=1) <= model.margin_bound(threshold) + 1e-6).all()


def test_m1_weights_follow_freund_and_schapire():
    x, y, weights = tie_free(3)
    model = AdaBoostClassifier(n_estimators=5, max_depth=3, algorithm="m1", device="cpu").fit(x, y, weights)
    for alpha in model.estimator_weights_:
        right = DecisionTreeClassifier(max_depth=3).fit(x, y, weights).predict(x) == y
        beta = weights[~right].sum() / weights[right].sum()
        assert alpha == pytest.approx(-np.log(beta), abs=1e-5)
        weights = weights * np.where(right, beta, 1)


@pytest.mark.parametrize("classes", [2, 3])
def test_real_adaboost_adds_smoothed_log_shares(classes):
    x, y, weights = tie_free(classes)
    model = AdaBoostClassifier(n_estimators=5, max_depth=2, algorithm="real", device="cpu").fit(x, y, weights)
    total = 0
    for _ in range(5):
        leaves = DecisionTreeClassifier(max_depth=2).fit(x, y, weights).apply(x)
        mass = np.stack([np.bincount(leaves, weights * (y == k)) for k in range(classes)], axis=1)[leaves]
        logs = np.log(mass + weights.mean() / 2)
        total = total + (step := logs - logs.mean(axis=1, keepdims=True))
        weights = weights * np.exp(-step[np.arange(len(y)), y])
    np.testing.assert_allclose(model.predict_raw(x), total[:, 1] if classes == 2 else total, atol=1e-4)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_drucker(loss):
    x, y, weights = tie_free(0)
    model, predictions = AdaBoostRegressor(n_estimators=10, loss=loss, device="cpu").fit(x, y, weights), []
    assert model.n_estimators_ == 10
    for alpha in model.estimator_weights_:
        predictions.append(DecisionTreeRegressor(max_depth=3).fit(x, y, weights).predict(x))
        share = np.abs(predictions[-1] - y) / np.abs(predictions[-1] - y).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        beta = np.average(losses, weights=weights) / np.average(1 - losses, weights=weights)
        assert alpha == pytest.approx(-np.log(beta), abs=1e-4)
        weights = weights * beta ** (1 - losses)
    median = np.quantile(predictions, 0.5, axis=0, weights=model.estimator_weights_, method="inverted_cdf")
    np.testing.assert_allclose(model.predict(x), median, atol=1e-4)
    np.testing.assert_allclose(next(model.staged_predict(x)), predictions[0], atol=1e-5)


def test_setting_only_the_leaves_lifts_the_depth():
    x, y, _ = tie_free(2)
    assert AdaBoostClassifier(n_estimators=1, max_leaves=16, device="cpu").fit(x, y).model_.trees.sizes == [
        31
    ]


def test_a_perfect_stump_is_the_whole_model():
    x = np.arange(20.0)[:, None]
    model = AdaBoostClassifier(device="cpu").fit(x, x[:, 0] > 6)
    assert model.n_estimators_ == 1 and model.estimator_errors_ == [0] and model.score(x, x[:, 0] > 6) == 1
    assert AdaBoostRegressor(device="cpu").fit(x, x[:, 0] > 6).n_estimators_ == 1


def test_a_later_perfect_tree_outvotes_the_others():
    x = np.random.default_rng(3).integers(2, size=(60, 4)).astype(float)
    y = x[:, 0] != x[:, 1]
    model = AdaBoostClassifier(max_depth=2, device="cpu").fit(x, y)
    weights = model.estimator_weights_
    assert len(weights) > 1 and model.estimator_errors_[-1] == 0 and weights[-1] > weights[:-1].sum()
    assert model.score(x, y) == 1


def test_xor_with_stumps_warns_and_gives_the_prior(tmp_path):
    x, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1)), np.tile([0, 1, 1, 0], 5)
    with pytest.warns(UserWarning, match="no better than chance"):
        AdaBoostClassifier(device="cpu").fit(x, y).save(tmp_path / "model")
    model = load(tmp_path / "model", device="cpu")
    assert model.n_estimators_ == 0 and (model.predict_proba(x) == 0.5).all()


def test_m1_with_too_weak_a_tree_warns_and_gives_the_prior():
    x, y, _ = tie_free(8)
    with pytest.warns(UserWarning, match="worse than chance.*samme"):
        model = AdaBoostClassifier(algorithm="m1", device="cpu").fit(x, y.clip(1))
    np.testing.assert_allclose(model.predict_proba(x[:1])[0], [2 / 8] + [1 / 8] * 6, rtol=1e-5)


@pytest.mark.parametrize("algorithm", ["samme", "real"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_high_learning_rate_stays_finite(classes, algorithm):
    x, y, _ = tie_free(classes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "AdaBoost stopped")
        model = AdaBoostClassifier(n_estimators=100, learning_rate=3, algorithm=algorithm, device="cpu").fit(
            x, y
        )
    figures = model.estimator_weights_, model.normalizers_, model.training_error_bound_, model.margins(x, y)
    assert all(np.isfinite(each).all() for each in (*figures, model.predict_proba(x)))


@pytest.mark.parametrize(("classes", "algorithm"), [(2, "samme"), (3, "m1"), (3, "real"), (0, None)])
def test_every_device_agrees(cuda, classes, algorithm):
    x, signal = mixed_table(1000)
    shared = {"n_estimators": 3, "max_depth": 3, "category_encoding": "sets"}
    model = AdaBoostClassifier(algorithm=algorithm, **shared) if classes else AdaBoostRegressor(**shared)
    weights = np.linspace(1, 2, len(x))
    fit_on_every_device(model, x, classes_of(signal, classes) if classes else signal, sample_weight=weights)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (AdaBoostClassifier(n_estimators="auto", learning_rate="auto", max_depth="auto"), (50, 1.0, 1)),
        (AdaBoostClassifier(max_leaves=6), (50, 1.0, None)),
        (AdaBoostClassifier(grow_policy="leafwise"), (50, 1.0, None)),
        (AdaBoostRegressor(max_depth=1, max_leaves=6), (50, 1.0, 1)),
        (AdaBoostRegressor(), (50, 1.0, 3)),
        (AdaBoostRegressor(max_leaves=6), (50, 1.0, None)),
        (AdaBoostRegressor(max_depth=3, max_leaves=6), (50, 1.0, 3)),
    ],
)
@pytest.mark.filterwarnings("ignore:AdaBoost stopped")
def test_what_auto_becomes(model, expected):
    x, signal = numeric_table(300)
    params = model.set_params(device="cpu").fit(x, signal > 0).params_
    assert_same_model(model, type(model)(**params).fit(x, signal > 0))
    assert (params["n_estimators"], params["learning_rate"], params["max_depth"]) == expected


def test_stages_outlast_another_fit():
    x, y = numeric_table(200)
    model = AdaBoostRegressor(n_estimators=3, device="cpu").fit(x, y)
    expected, stages = model.predict(x), model.staged_predict(x)
    model.fit(x, -y)
    np.testing.assert_array_equal([*stages][-1], expected)
