"""With no parameters, a fit chooses its own and says what it chose."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import RepeatedKFold, cross_val_score

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, GPUBoostSurvival
from gpuboost.estimators.parameters import is_auto
from support import assert_same_model, classes_of, fit_on_every_device, mixed_table, numeric_table


@pytest.mark.parametrize(
    ("ours", "theirs", "data", "scoring"),
    [
        (GPUBoostRegressor, HistGradientBoostingRegressor, load_diabetes, "neg_root_mean_squared_error"),
        (GPUBoostClassifier, HistGradientBoostingClassifier, load_wine, "neg_log_loss"),
    ],
)
def test_defaults_beat_scikit_learns(ours, theirs, data, scoring):
    """On tables this small, one split's luck is as large as the lead."""

    def score(model):
        folds = RepeatedKFold(n_splits=3, n_repeats=8, random_state=0)
        return cross_val_score(model, *data(return_X_y=True), scoring=scoring, cv=folds).mean()

    assert score(ours(device="cpu")) > score(theirs())


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("given", [{}, {"max_depth": 3}, {"grow_policy": "symmetric"}], ids=str)
def test_params_are_resolved_and_reproduce_the_model(classes, given):
    x, y = mixed_table(500)
    kind, y = (GPUBoostClassifier, classes_of(y, classes)) if classes else (GPUBoostRegressor, y)
    model = kind(device="cpu", **given).fit(x, y)
    follow_the_columns_or_the_loss = {
        "categorical_features",
        "category_encoding",
        "eval_metric",
        "huber_delta",
        "verbose",
    }
    assert {name for name, value in model.params_.items() if is_auto(value)} <= follow_the_columns_or_the_loss
    assert given.items() <= model.params_.items()
    assert_same_model(model, kind(**model.params_).fit(x, y))


def test_every_device_chooses_alike(cuda):
    x, y = numeric_table(100)
    fit_on_every_device(GPUBoostRegressor(learning_rate=1, early_stopping_rounds=1, max_leaves=4), x, y)


@pytest.mark.parametrize("rows", [2, 3, 5, 12])
def test_tiny_tables_and_rare_classes(rows):
    x, y = np.arange(float(rows))[:, None], np.minimum(np.arange(rows), 2)
    assert GPUBoostClassifier(device="cpu").fit(x, y).predict_proba(x).shape == (rows, min(rows, 3))
    assert np.corrcoef(GPUBoostRegressor(device="cpu").fit(x, x[:, 0]).predict(x), x[:, 0])[0, 1] > 0.8


def test_groups_keep_early_stopping_honest():
    rng = np.random.default_rng(0)
    groups = rng.integers(100, size=2000)
    x, y = rng.normal(size=(100, 3))[groups], rng.normal(size=100)[groups]
    model = GPUBoostRegressor(device="cpu")
    assert model.fit(x, y).best_score_ < 0.1 and model.fit(x, y, groups=groups).best_score_ > 0.5


def test_one_huge_label_does_not_end_a_default_fit():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    y = 1 + 0.3 * np.sin(2 * x[:, 0])
    model = GPUBoostRegressor(device="cpu").fit(x, np.r_[1e9, y[1:]])
    assert np.median(np.abs(model.predict(x) - y)) < 0.05


@pytest.mark.filterwarnings("ignore:.*undefined")
def test_a_holdout_that_says_nothing_does_not_decide():
    (x, y), rare = numeric_table(400), np.arange(400) < 3
    assert GPUBoostClassifier(eval_metric="auc", device="cpu").fit(x, rare).n_estimators_ == 100
    assert GPUBoostSurvival(device="cpu").fit(x, np.exp(y), event=rare).n_estimators_ == 100
    explicit = GPUBoostRegressor(n_estimators=150, early_stopping_rounds=5, device="cpu")
    assert explicit.fit(x, y, groups=np.zeros(400)).n_estimators_ == 150
    assert explicit.fit(x, y, groups=np.arange(400) % 2).model_.trees.forest.weights[0] == 200


def test_many_large_labels_are_no_outliers():
    x, signal = numeric_table(600)
    residue = np.random.default_rng(0).normal(size=600) * 1e-14
    for y in np.where(signal > 1, signal, residue), np.c_[signal, -signal, 1e6 * signal]:
        assert GPUBoostRegressor(device="cpu").fit(x, y).best_iteration_ is not None


@pytest.mark.filterwarnings("ignore:auc is undefined")
@pytest.mark.parametrize("has_eval_set", [False, True])
def test_an_undefined_metric_does_not_end_a_fit_that_is_not_refitted(has_eval_set):
    x, signal = numeric_table(600)
    y = signal > np.sort(signal)[-4]
    model = GPUBoostClassifier(eval_metric="auc", refit=False, device="cpu")
    watched = [(x[~y], y[~y])] * has_eval_set
    assert model.fit(x, y, eval_set=watched).n_estimators_ == 100
    assert_same_model(GPUBoostClassifier(**model.params_).fit(x, y, eval_set=watched), model)


def test_a_low_learning_rate_gets_the_rounds_that_it_needs():
    x, y = numeric_table(600)
    usual, slow = (
        GPUBoostRegressor(learning_rate=rate, max_leaves=4, refit=False, device="cpu").fit(x, y)
        for rate in (0.04, 0.002)
    )
    assert slow.n_estimators_ > usual.params_["n_estimators"]
    assert slow.best_score_ < 1.05 * usual.best_score_


@pytest.mark.parametrize(("given", "error"), [({}, 0.12), ({"n_estimators": 200}, 0.2)], ids=str)
def test_levels_that_differ_only_in_their_slopes_are_told_apart(given, error):
    rng, shop = np.random.default_rng(0), np.arange(6000) % 20
    x = np.column_stack([shop, rng.normal(size=(6000, 2))])
    y = rng.normal(size=20)[shop] * x[:, 1] + 0.3 * rng.normal(size=6000)  # the variance is 0.09 + 0.7
    model = GPUBoostRegressor(categorical_features=[0], device="cpu", **given).fit(x[:4000], y[:4000])
    assert np.mean((model.predict(x[4000:]) - y[4000:]) ** 2) < error


def test_naming_the_default_policy_changes_nothing():
    x, signal = numeric_table(300)
    models = (GPUBoostClassifier(grow_policy=each, device="cpu") for each in ("auto", "leafwise"))
    assert_same_model(*(each.fit(x, classes_of(signal, 3)) for each in models))


def test_cox_does_not_diverge_without_a_penalty():
    x, signal = numeric_table(1000)
    times = np.exp(-signal) * np.random.default_rng(0).exponential(size=1000)
    model = GPUBoostSurvival(n_estimators=100, step="gradient", subsample=0.6, device="cpu").fit(x, times)
    assert abs(model.predict_raw(x)).max() < 20


def test_predicted_variances_do_not_collapse():
    x, y = np.split(np.random.default_rng(0).normal(size=(8000, 7)), [6], axis=1)
    model = GPUBoostRegressor(objective="normal", n_estimators=100, device="cpu").fit(x[:4000], y[:4000, 0])
    means, variances = model.predict(x[4000:]).T
    assert np.mean(np.abs(y[4000:, 0] - means) < 1.96 * np.sqrt(variances)) > 0.85


def test_dropout_takes_few_rounds_at_a_rate_that_suits_it():
    x, y = numeric_table(1000)
    model = GPUBoostRegressor(dropout_rate=0.1, refit=False, device="cpu").fit(x[:500], y[:500])
    slow = GPUBoostRegressor(**model.params_ | {"learning_rate": 0.04}).fit(x[:500], y[:500])
    assert model.n_estimators_ < 500 == model.params_["n_estimators"]
    assert model.score(x[500:], y[500:]) > slow.score(x[500:], y[500:])


def test_lifting_the_limit_on_depth_keeps_the_limit_on_leaves():
    x, y = numeric_table(200)
    assert_same_model(*(GPUBoostRegressor(max_depth=each, device="cpu").fit(x, y) for each in (None, "auto")))


@pytest.mark.parametrize("has_eval_set", [False, True])
def test_an_auc_that_is_perfect_at_once_does_not_end_the_fit(has_eval_set):
    x = np.random.default_rng(0).integers(10, size=(400, 1))
    y, sets = x[:, 0] == 9, [(x, x[:, 0] == 9)] * has_eval_set
    model = GPUBoostClassifier(eval_metric="auc", device="cpu").fit(x, y, eval_set=sets)
    assert model.score(x, y) == 1
    assert_same_model(model, GPUBoostClassifier(**model.params_).fit(x, y, eval_set=sets))
    assert model.set_params(min_estimators=1).fit(x, y, eval_set=sets).score(x, y) < 0.95


def test_three_rows_do_not_choose_the_rounds():
    x, y = numeric_table(400)
    model, groups = GPUBoostRegressor(device="cpu"), np.arange(400) < 3
    assert model.fit(x, y, groups=groups).n_estimators_ == 100
    assert model.set_params(min_estimators=150).fit(x, y, groups=groups).n_estimators_ == 150
    asked = GPUBoostRegressor(n_estimators=1000, early_stopping_rounds=5, device="cpu")
    assert asked.fit(x, y, groups=groups).n_estimators_ < 1000


def test_gradient_steps_on_a_rare_class_are_bounded():
    x, signal = numeric_table(2000)
    y = signal > np.quantile(signal, 0.985)
    model = GPUBoostClassifier(step="gradient", learning_rate=0.3, refit=False, device="cpu").fit(x, y)
    assert abs(model.model_.trees.forest.values).max() == pytest.approx(0.3 * 2)
