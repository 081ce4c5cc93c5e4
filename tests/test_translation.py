import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_absolute_error, mean_poisson_deviance, mean_squared_error

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.estimators.parameters import is_auto
from gpuboost.translation import LIBRARIES, from_lightgbm, translate_params
from problems import ESTIMATORS, problems
from support import classes_of, numeric_table

PEERS = {
    "xgboost": ("XGB", {"n_jobs": 1, "verbosity": 0}),
    "lightgbm": ("LGBM", {"n_jobs": 1, "verbose": -1}),
    "catboost": ("CatBoost", {"thread_count": 1, "verbose": 0, "allow_writing_files": False}),
}
X, SIGNAL = numeric_table(6000, missing=0)
TRAINING = 3000
TASKS = {
    "squares": (SIGNAL, mean_squared_error),
    "absolute": (SIGNAL, mean_absolute_error),
    "counts": (np.random.default_rng(0).poisson(4 * np.exp(np.tanh(SIGNAL / 2))), mean_poisson_deviance),
    "binary": (classes_of(SIGNAL, 2), log_loss),
    "classes": (classes_of(SIGNAL, 5), log_loss),
}


def peer(source, kind, params):
    prefix, quiet = PEERS[source]
    return getattr(pytest.importorskip(source), prefix + kind)(**params | quiet)


def both_fitted(source, task, params, x=X):
    """Their predictions and ours on the held-out rows, from the parameters that their estimator reports."""
    y, measure = TASKS[task]
    theirs = peer(source, "Classifier" if measure is log_loss else "Regressor", params)
    kind = GPUBoostClassifier if measure is log_loss else GPUBoostRegressor
    ours = kind(**translate_params(theirs.get_params(), source), device="cpu")
    fitted = [model.fit(x[:TRAINING], y[:TRAINING]) for model in (theirs, ours)]
    return [getattr(model, "predict_proba", model.predict)(x[TRAINING:]) for model in fitted]


@pytest.mark.parametrize(
    ("source", "task", "params", "tolerance"),
    [
        ("xgboost", "squares", {}, 0.05),
        ("xgboost", "binary", {"grow_policy": "lossguide", "max_leaves": 8, "subsample": 0.7}, 0.05),
        ("xgboost", "binary", {"scale_pos_weight": 3, "max_depth": 3}, 0.05),
        ("xgboost", "classes", {"objective": "multi:softprob", "max_depth": 3}, 0.05),
        ("xgboost", "counts", {"objective": "count:poisson", "max_depth": 3}, 0.05),
        ("lightgbm", "squares", {}, 0.05),
        ("lightgbm", "squares", {"subsample": 0.7, "subsample_freq": 1, "num_leaves": 12}, 0.05),
        ("lightgbm", "absolute", {"objective": "l1"}, 0.05),
        ("lightgbm", "binary", {"data_sample_strategy": "goss", "num_leaves": 8}, 0.05),
        ("lightgbm", "classes", {"objective": "multiclass", "num_class": 5, "n_estimators": 20}, 0.1),
        ("catboost", "squares", {"iterations": 200, "learning_rate": 0.1}, 0.1),
        ("catboost", "binary", {"iterations": 100, "learning_rate": 0.1, "depth": 4}, 0.1),
        ("catboost", "classes", {"objective": "MultiClass", "iterations": 60, "learning_rate": 0.1}, 0.1),
    ],
    ids=str,
)
def test_held_out_loss_is_the_peers(source, task, params, tolerance):
    y, measure = TASKS[task]
    theirs, ours = (measure(y[TRAINING:], each) for each in both_fitted(source, task, params))
    assert ours == pytest.approx(theirs, rel=tolerance)


@pytest.mark.parametrize("source", ["xgboost", "lightgbm"])
def test_a_category_of_many_levels_and_no_signal_is_not_overfitted(source):
    frame = pd.DataFrame(X).add_prefix("x")
    frame["id"] = pd.Categorical(np.random.default_rng(1).integers(200, size=len(X)))
    y, measure = TASKS["binary"]
    params = {"enable_categorical": True} if source == "xgboost" else {}
    theirs, ours = (measure(y[TRAINING:], each) for each in both_fitted(source, "binary", params, frame))
    assert ours < 1.1 * theirs


@pytest.mark.parametrize(
    ("source", "task", "params"),
    [
        ("xgboost", "squares", {"gamma": 20}),
        ("xgboost", "binary", {"gamma": 5}),
        ("lightgbm", "squares", {"min_split_gain": 20}),
        ("lightgbm", "counts", {"objective": "poisson", "min_split_gain": 10}),
        ("xgboost", "classes", {"objective": "multi:softprob", "gamma": 5}),
    ],
    ids=str,
)
def test_penalties_are_on_the_peers_scale(source, task, params):
    """With few distinct values both libraries have the same bins, so they grow the same trees."""
    shared = {"n_estimators": 3, "max_depth": 3, "reg_lambda": 40, "reg_alpha": 4, "min_child_weight": 30}
    shared |= {"min_child_samples": 1} if source == "lightgbm" else {}
    theirs, ours = both_fitted(source, task, shared | params, np.clip(np.rint(X[:, :5]), -2, 2))
    assert np.ptp(ours, axis=0).min() > 0.01
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("source", LIBRARIES)
def test_only_categories_are_left_to_our_rules(source):
    left = {
        name
        for kind in ESTIMATORS.values()
        for name, value in kind(**translate_params({}, source)).get_params().items()
        if is_auto(value)
    }
    encoding = set() if source == "catboost" else {"category_encoding"}
    harmless = {"device", "verbose", "eval_metric", "min_estimators", "categorical_features", "huber_delta"}
    assert left == harmless | encoding


@pytest.mark.parametrize(
    ("source", "theirs", "ours"),
    [
        ("xgboost", {"eta": 0.1, "lambda": 2, "min_split_loss": 3}, {"reg_lambda": 2, "min_split_gain": 3}),
        ("xgboost", {"max_depth": 0, "max_leaves": 9}, {"max_depth": None, "grow_policy": "depthwise"}),
        ("xgboost", {"tree_method": "gpu_hist", "nthread": 3}, {"device": "cuda", "n_jobs": 3}),
        ("xgboost", {"monotone_constraints": "(1,0,-1)"}, {"monotone_constraints": {0: 1, 2: -1}}),
        ("xgboost", {"interaction_constraints": "[[0, 1]]"}, {"interaction_constraints": [[0, 1], "alone"]}),
        ("xgboost", {"eval_metric": ["aucpr", "ndcg@5"]}, {"eval_metric": ["average_precision", "ndcg@5"]}),
        ("xgboost", {"sampling_method": "gradient_based"}, {"sampling": "uniform"}),
        ("xgboost", {"objective": "reg:absoluteerror"}, {"min_child_weight": "auto"}),
        ("xgboost", {"objective": "reg:absoluteerror", "min_child_weight": 3}, {"min_child_weight": 3}),
        ("xgboost", {"feature_types": ["q", "c"]}, {"categorical_features": [1]}),
        (
            "xgboost",
            {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.1, 0.9])},
            {"quantile": [0.1, 0.9]},
        ),
        ("lightgbm", {"bagging_fraction": 0.5}, {"subsample": 1}),
        (
            "lightgbm",
            {"sub_row": "0.5", "bagging_freq": "5", "extra_trees": "false"},
            {"subsample": 0.5, "random_thresholds": False},
        ),
        (
            "lightgbm",
            {"interaction_constraints": "[0,1],[2]"},
            {"interaction_constraints": [[0, 1], [2], "unused"]},
        ),
        ("lightgbm", {"metric": "auc,l1", "first_metric_only": True}, {"eval_metric": ["mae", "auc"]}),
        ("lightgbm", {"metric": "ndcg", "eval_at": [3, 7]}, {"eval_metric": ["ndcg@3", "ndcg@7"]}),
        ("lightgbm", {"categorical_feature": "name:a,b"}, {"categorical_features": ["a", "b"]}),
        ("lightgbm", {"is_unbalance": True}, {"class_weight": "balanced"}),
        ("lightgbm", {"objective": "softmax", "num_class": 4, "lambda": 2}, {"reg_lambda": 3}),
        ("lightgbm", {"objective": "poisson"}, {"learning_rate": 0.1 * math.exp(-0.7)}),
        ("lightgbm", {"boosting": "dart", "skip_drop": 0, "xgboost_dart_mode": True}, {"dropout_rate": 0.1}),
        (
            "catboost",
            {},
            {"n_estimators": 1000, "grow_policy": "symmetric", "max_bin": 255, "subsample": 0.8},
        ),
        (
            "catboost",
            {"grow_policy": "Lossguide", "min_data_in_leaf": 5},
            {"max_leaves": 31, "min_child_samples": 5},
        ),
        ("catboost", {"loss_function": "MultiQuantile:alpha=0.1,0.9"}, {"quantile": [0.1, 0.9]}),
        (
            "catboost",
            {"objective": "SurvivalAft:dist=Logistic"},
            {"aft_distribution": "logistic", "aft_scale": 1},
        ),
        (
            "catboost",
            {"od_type": "Iter", "eval_metric": "NDCG:top=5"},
            {"early_stopping_rounds": 20, "eval_metric": "ndcg@5"},
        ),
        ("catboost", {"objective": "Logloss", "custom_metric": "AUC"}, {"eval_metric": ["auc", "log_loss"]}),
        ("catboost", {"monotone_constraints": "0:1,age:-1"}, {"monotone_constraints": {0: 1, "age": -1}}),
        ("catboost", {"class_weights": [1, 4]}, {"class_weight": {0: 1, 1: 4}}),
        ("catboost", {"task_type": "GPU", "devices": "1"}, {"device": "cuda:1"}),
    ],
    ids=str,
)
def test_spellings(source, theirs, ours):
    translated = translate_params(theirs, source)
    assert {name: translated[name] for name in ours} == ours


@pytest.mark.parametrize("source", LIBRARIES)
def test_every_objective_becomes_a_loss_of_ours(source):
    ours = {problem.objective: problem for problem in reversed(problems())}
    options = {"Huber": ":delta=2", "Tweedie": ":variance_power=1.2"}
    for name in LIBRARIES[source].OBJECTIVES:
        theirs = {"objective": name + options.get(name, "")} | (
            {} if source == "catboost" else {"num_class": 3}
        )
        params = translate_params(theirs, source)
        problem = ours[params["objective"]]
        assert params.keys() <= problem.estimator().get_params().keys()
        assert type(replace(problem, params=params).loss()) is type(problem.loss())


def test_lightgbms_aliases_are_all_known():
    aliases = pytest.importorskip("lightgbm").basic._ConfigAliases
    vocabulary = from_lightgbm.VOCABULARY
    for line in [*vocabulary.translated.strip().split("\n"), *vocabulary.fixed]:
        name, *others = line.split()
        if name != "class_weight":
            assert {name, *others} == aliases.get("num_threads" if name == "n_jobs" else name)


@pytest.mark.parametrize(
    ("source", "params", "named"),
    [
        (
            "xgboost",
            {"booster": "gblinear", "num_parallel_tree": 4, "base_score": 0.5},
            ["gblinear", "num_parallel_tree=4", "base_score"],
        ),
        ("xgboost", {"max_dept": 3}, ["is it 'max_depth'"]),
        ("xgboost", {"eta": 0.1, "learning_rate": 0.2}, ["learning_rate and eta"]),
        (
            "xgboost",
            {"objective": len, "eval_metric": "error@0.7", "max_bin": 512},
            ["objective=", "error@0.7", "max_bin=512"],
        ),
        ("xgboost", {"missing": -999, "eta": "fast"}, ["missing=-999", "eta must be a number"]),
        (
            "lightgbm",
            {"linear_trees": True, "boosting_type": "rf"},
            ["linear_trees=True", "boosting_type='rf'"],
        ),
        ("lightgbm", {"objective": "multiclass"}, ["needs num_class"]),
        ("lightgbm", {"boosting": "dart"}, ["skip_drop=0"]),
        ("lightgbm", {"is_unbalance": True, "scale_pos_weight": 2}, ["only one of"]),
        ("catboost", {"boosting_type": "Ordered", "loss_function": "YetiRank"}, ["Ordered", "YetiRank"]),
        (
            "catboost",
            {"random_strength": 5, "task_type": "GPU", "devices": "0:1"},
            ["random_strength=5", "one GPU"],
        ),
        ("catboost", {"loss_function": "Huber"}, ["needs its option delta"]),
        ("catboost", {"depth": 40}, ["max_depth from 1 to 16"]),
        ("sklearn", {}, ["source must be one of"]),
    ],
)
def test_one_error_names_all_that_has_no_equivalent(source, params, named):
    with pytest.raises(ValueError) as error:
        translate_params(params, source)
    assert [words for words in named if words not in str(error.value)] == []


def test_a_lightgbm_name_beats_the_default_that_its_estimator_adds():
    theirs = pytest.importorskip("lightgbm").LGBMRegressor(feature_fraction=0.8, min_data_in_leaf=7)
    ours = translate_params(theirs.get_params(), "lightgbm")
    assert (ours["colsample_bytree"], ours["min_child_samples"]) == (0.8, 7)


@pytest.mark.parametrize(
    ("source", "params"),
    [
        ("xgboost", {"objective": "multi:softprob", "scale_pos_weight": 10}),
        (
            "lightgbm",
            {"objective": "multiclass", "num_class": 3, "scale_pos_weight": 10, "is_unbalance": True},
        ),
    ],
)
def test_weights_that_the_source_ignores_are_dropped(source, params):
    assert "class_weight" not in translate_params(params, source)
