"""What early stopping watches when nobody has said."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import mean_poisson_deviance, r2_score, roc_auc_score

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.callbacks import LearningRateSchedule
from support import PLAIN, assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1200, 4))
COUNTS = RANDOM.poisson(np.exp(X[:, 0] - 1))
TARGETS = np.c_[100 * (X[:, 0] + 2 * RANDOM.normal(size=1200)), np.sin(3 * X[:, 1])]
TRAIN, TEST = slice(800), slice(800, None)
WATCHED = PLAIN | {"n_estimators": 6, "max_depth": 3, "early_stopping_rounds": 6}


def poisson(y, score):
    mean = np.exp(score)
    return mean - y, mean


def fitted(y, **params):
    return GPUBoostRegressor(**WATCHED | params).fit(X[TRAIN], y[TRAIN], eval_set=[(X[TEST], y[TEST])])


@pytest.mark.parametrize("objective", [poisson, gpuboost.loss(poisson)], ids=["arrays", "compiled"])
def test_a_custom_loss_is_measured_by_its_own_integral(objective, device, request):
    model = fitted(COUNTS, objective=objective, device=device)
    scores = [np.full(400, model.model_.start[0]), *model.staged_predict(X[TEST])]
    losses = np.array([mean_poisson_deviance(COUNTS[TEST], np.exp(each)) / 2 for each in scores])
    assert model.evals_result_["validation_0"]["loss_change"] == pytest.approx(losses[1:] - losses[0], 0.01)
    if objective is not poisson or request.node.callspec.params["device"] != "gpu":  # CuPy's exp differs
        assert model.evals_result_ == fitted(COUNTS, objective=objective).evals_result_


def test_a_custom_loss_with_a_link_of_its_own_is_not_stopped_at_once():
    custom, built_in = (
        GPUBoostRegressor(objective=each).fit(X[TRAIN], COUNTS[TRAIN]) for each in (poisson, "poisson")
    )
    deviance = partial(mean_poisson_deviance, COUNTS[TEST])
    assert deviance(np.exp(custom.predict(X[TEST]))) < 1.1 * deviance(built_in.predict(X[TEST]))


def test_a_loss_that_holds_the_training_rows_weights_is_left_to_rmse():
    weights = np.linspace(1, 2, 800)
    model = fitted(COUNTS, objective=lambda y, score: (weights * (score - y), weights))
    assert list(model.evals_result_["validation_0"]) == ["rmse"]


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error", "poisson"])
def test_several_targets_have_the_same_say_whatever_their_units(objective, device):
    y = np.c_[COUNTS, 1000 * np.abs(TARGETS[:, 1])]
    model = fitted(y, objective=objective, device=device)
    loss = {"squared_error": lambda a, b: np.mean((a - b) ** 2), "poisson": mean_poisson_deviance}.get(
        objective, lambda a, b: np.mean(abs(a - b))
    )
    first = (np.median if objective == "absolute_error" else np.mean)(y[TRAIN], axis=0)
    last = model.predict(X[TEST])
    before = [
        max(loss(part, np.full(len(part), first[k])) for part in (y[TRAIN, k], y[TEST, k])) for k in (0, 1)
    ]
    shares = [loss(y[TEST, k], last[:, k]) / before[k] for k in (0, 1)]
    assert model.best_score_ == pytest.approx(np.mean(shares), 1e-3)
    assert model.evals_result_ == fitted(y, objective=objective).evals_result_


def test_a_large_noisy_target_does_not_stop_a_small_one():
    predicted = GPUBoostRegressor().fit(X[TRAIN], TARGETS[TRAIN]).predict(X[TEST])
    assert r2_score(TARGETS[TEST, 1], predicted[:, 1]) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_target_does_not_stop_another(seed):
    rare = np.isin(np.arange(800), [5, 50])
    model = GPUBoostRegressor(random_state=seed).fit(X[TRAIN], np.c_[TARGETS[TRAIN, 1], rare])
    assert r2_score(TARGETS[TEST, 1], model.predict(X[TEST])[:, 0]) > 0.9


def test_a_classifiers_custom_loss_is_measured_too():
    def logistic(y, score):
        chance = 1 / (1 + np.exp(-score))
        return chance - y, chance * (1 - chance)

    curves = (
        GPUBoostClassifier(**WATCHED, objective=logistic).fit(X, COUNTS > 0).evals_result_["validation_0"]
    )
    assert np.diff(curves["loss_change"]) == pytest.approx(np.diff(curves["log_loss"]), abs=1e-4)


def test_a_history_outlasts_a_change_in_what_is_watched():
    model = fitted(TARGETS, early_stopping_rounds=None, warm_start=True)
    earlier = list(model.evals_result_["validation_0"]["rmse"])
    model.set_params(n_estimators=9, early_stopping_rounds=9)
    curves = model.fit(X[TRAIN], TARGETS[TRAIN], eval_set=[(X[TEST], TARGETS[TEST])]).evals_result_[
        "validation_0"
    ]
    assert (
        curves["rmse"][:6] == earlier and curves["relative_loss"][model.best_iteration_] == model.best_score_
    )


def test_last_rows_that_teach_nothing_are_warned_of():
    with pytest.warns(UserWarning, match="did not help on the last rows"):
        GPUBoostRegressor(validation_split="last").fit(X, X[:, 0] * np.where(np.arange(1200) < 1000, 1, -1))


def test_a_partial_score_is_maximised():
    score = partial(roc_auc_score, max_fpr=0.5)
    model = GPUBoostClassifier(**WATCHED, eval_metric=score).fit(X, COUNTS > 0)
    assert model.best_score_ == max(model.evals_result_["validation_0"]["roc_auc_score"])


def test_rounds_are_chosen_under_the_schedule_that_the_refit_follows():
    params = {"n_estimators": 60, "early_stopping_rounds": 5, "refit": True, "device": "cpu"}
    scheduled = GPUBoostRegressor(**params, callbacks=LearningRateSchedule(lambda _: 0.5)).fit(X, COUNTS)
    assert_same_model(scheduled, GPUBoostRegressor(**params, learning_rate=0.5).fit(X, COUNTS))
    rates = (0.5 * 0.9**number for number in range(99))
    schedules = [
        LearningRateSchedule(each) for each in (lambda _: next(rates), lambda number: 0.5 * 0.9**number)
    ]
    assert_same_model(*(GPUBoostRegressor(**params, callbacks=each).fit(X, COUNTS) for each in schedules))


def test_a_constraint_that_is_edited_in_place_is_seen_to_change():
    directions = [1, 0, 0, 0]
    model = fitted(COUNTS, monotone_constraints=directions, warm_start=True)
    directions[1] = -1
    assert model.params_["monotone_constraints"] == [1, 0, 0, 0]
    with pytest.raises(ValueError, match="same monotone_constraints"):
        model.set_params(n_estimators=9).fit(X, COUNTS)


def test_the_least_rounds_bind_only_early_stopping_even_in_a_warm_start():
    sets = [(X[TEST], -X[TEST, 0])]  # every round is worse
    model = GPUBoostRegressor(n_estimators=5, min_estimators=8, warm_start=True, device="cpu")
    assert model.fit(X[TRAIN], X[TRAIN, 0], eval_set=sets).best_iteration_ == 0
    model.set_params(n_estimators=50, early_stopping_rounds=2)
    assert model.fit(X[TRAIN], X[TRAIN, 0], eval_set=sets).n_estimators_ == 8
