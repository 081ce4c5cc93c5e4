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
def test_a_custom_loss_is_measured_by_its_own_integral(objective, device):
    model = fitted(COUNTS, objective=objective, device=device)
    scores = [np.full(400, model.model_.start[0]), *model.staged_predict(X[TEST])]
    losses = np.array([mean_poisson_deviance(COUNTS[TEST], np.exp(each)) / 2 for each in scores])
    assert model.evals_result_["validation_0"]["loss_change"] == pytest.approx(losses[1:] - losses[0], 0.01)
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
    shares = [loss(y[TEST, k], last[:, k]) / loss(y[TEST, k], np.full(400, first[k])) for k in range(2)]
    assert model.best_score_ == pytest.approx(np.mean(shares), 1e-3)
    assert model.evals_result_ == fitted(y, objective=objective).evals_result_


def test_a_large_noisy_target_does_not_stop_a_small_one():
    predicted = GPUBoostRegressor().fit(X[TRAIN], TARGETS[TRAIN]).predict(X[TEST])
    assert r2_score(TARGETS[TEST, 1], predicted[:, 1]) > 0.95


def test_a_partial_score_is_maximised():
    score = partial(roc_auc_score, max_fpr=0.5)
    model = GPUBoostClassifier(**WATCHED, eval_metric=score).fit(X, COUNTS > 0)
    assert model.best_score_ == max(model.evals_result_["validation_0"]["roc_auc_score"])


def test_rounds_are_chosen_under_the_schedule_that_the_refit_follows():
    params = {"n_estimators": 60, "early_stopping_rounds": 5, "refit": True, "device": "cpu"}
    scheduled = GPUBoostRegressor(**params, callbacks=LearningRateSchedule(lambda _: 0.5)).fit(X, COUNTS)
    assert_same_model(scheduled, GPUBoostRegressor(**params, learning_rate=0.5).fit(X, COUNTS))


def test_a_constraint_that_is_edited_in_place_is_seen_to_change():
    directions = [1, 0, 0, 0]
    model = fitted(COUNTS, monotone_constraints=directions, warm_start=True)
    directions[1] = -1
    assert model.params_["monotone_constraints"] == [1, 0, 0, 0]
    with pytest.raises(ValueError, match="same monotone_constraints"):
        model.set_params(n_estimators=9).fit(X, COUNTS)
