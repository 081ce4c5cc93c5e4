"""Early stopping, callbacks, continued training and cross-validation."""

import pickle
import signal
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, StratifiedKFold, TimeSeriesSplit

from gpuboost import (
    Dataset,
    GPUBoostClassifier,
    GPUBoostRanker,
    GPUBoostRegressor,
    GPUBoostSurvival,
    cross_validate,
    load,
)
from gpuboost.boosting.held_rows import held_out
from gpuboost.callbacks import Callback, Checkpoint, LearningRateSchedule
from gpuboost.data.shards import Shard
from support import PLAIN, assert_same_model, classes_of, mixed_table, numeric_table

SAMPLED = PLAIN | {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 4}


def test_early_stopping_keeps_the_best_round_however_the_model_travels(tmp_path):
    x, y = numeric_table(600)
    model = GPUBoostClassifier(n_estimators=500, early_stopping_rounds=7, **PLAIN)
    model.fit(x[:300], y[:300] > 0, eval_set=[(x[:300], y[:300] > 0), (x[300:], y[300:] > 0)])
    curve = model.evals_result_["validation_1"]["log_loss"]
    assert model.best_iteration_ == np.argmin(curve) == len(curve) - 8 == model.n_estimators_ - 1
    model.save(tmp_path / "model")
    for copy in (model, load(tmp_path / "model", device="cpu"), pickle.loads(pickle.dumps(model))):
        assert log_loss(y[300:] > 0, copy.predict_proba(x[300:])) == pytest.approx(copy.best_score_, rel=1e-6)
        assert copy.evals_result_ == model.evals_result_


@pytest.mark.parametrize("refit", [False, True])
def test_early_stopping_holds_out_rows_and_params_reproduce_the_model(refit):
    x, y = mixed_table()
    model = GPUBoostRegressor(
        n_estimators=999, early_stopping_rounds=5, validation_fraction=0.2, refit=refit, **PLAIN
    )
    trees = model.fit(x, y).model_.trees
    assert trees.forest.weights[0] == (2000 if refit else 1600)
    assert model.n_estimators_ == round((model.best_iteration_ + 1) * (1.1 if refit else 1)) < 900
    assert_same_model(model, GPUBoostRegressor(**model.params_).fit(x, y))


def test_the_holdout_keeps_groups_classes_and_time_order():
    groups, classes = np.arange(1000) // 7, np.r_[np.arange(999) % 3, 3]
    held = held_out(Shard.whole(1000), 0.3, "random", 0, groups, None)
    assert not set(groups[held]) & set(groups[~held]) and 280 < held.sum() < 320
    assert np.bincount(
        classes[held_out(Shard.whole(1000), 0.6, "random", 0, None, classes)], minlength=4
    ).tolist() == [200] * 3 + [0]
    assert np.flatnonzero(held_out(Shard.whole(1000), 0.1, "last", 0, None, classes)).tolist() == list(
        range(900, 999)
    )


@pytest.mark.parametrize(
    ("lengths", "split", "least", "most"),
    [
        ([3, 97, 300, 600, 1000, 1000], "random", 300, 900),
        ([2900] + [5] * 20, "random", 100, 100),
        ([1, 1499, 1500], "random", 1500, 1500),
        ([599] * 5 + [5], "last", 604, 604),
        ([3000], "random", 0, 0),
    ],
)
def test_uneven_groups_are_held_out_by_their_rows(lengths, split, least, most):
    groups = np.repeat(range(len(lengths)), lengths)
    for seed in range(20):
        assert least <= held_out(Shard.whole(3000), 0.15, split, seed, groups, None).sum() <= most


def test_another_group_takes_the_place_of_one_that_has_a_class_to_itself():
    groups, classes = np.arange(600) // 100, np.r_[[1, 2], np.zeros(598, int)]
    for seed in range(20):
        held = held_out(Shard.whole(600), 0.15, "random", seed, groups, classes)
        assert held.sum() == 100 and not held[0]


def test_callbacks_see_metrics_stop_training_and_raise():
    (x, y), seen = numeric_table(200), []
    model = GPUBoostRegressor(
        n_estimators=50, callbacks=[lambda *args: seen.append(args), lambda r, _: r == 4], **PLAIN
    )
    curve = model.fit(x, y, eval_set=[(x, y)]).evals_result_["validation_0"]["rmse"]
    assert model.n_estimators_ == 5 and seen == [(r, {"validation_0": {"rmse": curve[r]}}) for r in range(5)]
    with pytest.raises(ZeroDivisionError):
        model.set_params(callbacks=[lambda r, _: 1 / r]).fit(x, y)
    assert model.n_estimators_ == 5


def test_a_schedule_sets_each_rounds_rate(device):
    x, y = numeric_table(200)
    params = PLAIN | {"max_depth": 2, "device": device}
    scheduled = GPUBoostRegressor(
        n_estimators=4, callbacks=[LearningRateSchedule(lambda r: 0.3 if r < 2 else 0.01)], **params
    )
    stepped = GPUBoostRegressor(n_estimators=2, warm_start=True, **params).fit(x, y)
    assert_same_model(scheduled.fit(x, y), stepped.set_params(n_estimators=4, learning_rate=0.01).fit(x, y))


@pytest.mark.parametrize("more", [{}, {"dropout_rate": 0.3}, {"category_encoding": "target"}], ids=str)
def test_twenty_rounds_equal_ten_and_ten_more(tmp_path, more):
    x, signal_ = mixed_table()
    y, whole = classes_of(signal_, 3), GPUBoostClassifier(n_estimators=20, **SAMPLED | more)
    clone(whole).set_params(n_estimators=10).fit(x, y).save(tmp_path / "half")
    resumed = load(tmp_path / "half", device="cpu").set_params(n_estimators=20, warm_start=True)
    assert_same_model(whole.fit(x, y), resumed.fit(x, y))


def test_a_fit_begun_on_the_cpu_continues_on_the_gpu(cuda):
    x, y = numeric_table(500)
    resumed = GPUBoostRegressor(n_estimators=2, warm_start=True, **SAMPLED).fit(x, y)
    resumed.set_params(n_estimators=4, device=cuda).fit(x, y)
    assert_same_model(resumed, GPUBoostRegressor(n_estimators=4, **SAMPLED).fit(x, y))


def test_warm_start_takes_new_rows_but_not_a_new_problem():
    x, signal_ = numeric_table()
    y = classes_of(signal_, 3)
    model = GPUBoostClassifier(n_estimators=3, warm_start=True, **PLAIN).fit(x[:1000], y[:1000])
    assert model.set_params(n_estimators=6).fit(x[y > 0], y[y > 0]).predict_proba(x).shape == (2000, 3)
    with pytest.raises(ValueError, match="label 3"):
        model.set_params(n_estimators=9).fit(x, y + 1)
    with pytest.raises(ValueError, match="already has 6 rounds"):
        model.set_params(n_estimators=2).fit(x, y)


def fit_until_killed(path, last_round):
    def kill(round_, metrics):
        if round_ == last_round:
            signal.raise_signal(signal.SIGKILL)

    x, y = numeric_table()
    model = GPUBoostRegressor(
        n_estimators=300, early_stopping_rounds=9, callbacks=[Checkpoint(path, 5), kill], **SAMPLED
    )
    return model.fit(x[:1000], y[:1000], eval_set=[(x[1000:], y[1000:])])


def test_a_killed_fit_resumes_from_its_checkpoint(tmp_path):
    whole, (x, y) = fit_until_killed(tmp_path / "unused", None), numeric_table()
    last = whole.best_iteration_ + 7  # so that the best round is before the checkpoint
    code = f"import test_workflow; test_workflow.fit_until_killed({str(tmp_path / 'checkpoint')!r}, {last})"
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent).returncode == -signal.SIGKILL
    )
    resumed = load(tmp_path / "checkpoint", device="cpu").set_params(warm_start=True)
    resumed.fit(x[:1000], y[:1000], eval_set=[(x[1000:], y[1000:])])
    assert_same_model(whole, resumed)
    assert resumed.evals_result_ == whole.evals_result_


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)], ids=["number", "splitter"])
def test_cross_validate_equals_fitting_each_fold(cv):
    x, signal_ = mixed_table()
    y, model = (
        classes_of(signal_, 3),
        GPUBoostClassifier(n_estimators=5, **PLAIN | {"category_encoding": "target"}),
    )
    results, dataset = cross_validate(model, x, y, cv=cv), Dataset(x, y, device="cpu")
    folds = (StratifiedKFold(3) if cv == 3 else cv).split(x, y)
    for (train, test), fitted, score in zip(
        folds, results["estimator"], results["test_log_loss"], strict=True
    ):
        assert_same_model(fitted, clone(model).fit(dataset.subset(train)))
        assert score == pytest.approx(log_loss(y[test], fitted.predict_proba(x.iloc[test])), rel=1e-6)


def test_cross_validate_keeps_groups_whole():
    rng = np.random.default_rng(0)
    groups = rng.integers(60, size=1200)
    x, y, model = groups[:, None], rng.normal(size=60)[groups], GPUBoostRegressor(n_estimators=50, **PLAIN)
    weights = np.arange(1200) > 10
    assert cross_validate(model, x, y, sample_weight=weights)["test_rmse"].max() < 0.1
    assert cross_validate(model, x, y, groups=groups, sample_weight=weights)["test_rmse"].min() > 0.5


def test_cross_validate_numbers_the_rows_that_it_is_given():
    rng, model = np.random.default_rng(0), GPUBoostRegressor(n_estimators=50, **PLAIN)
    groups, order = np.arange(400) // 10, rng.permutation(400)
    x, y = rng.normal(size=(40, 3))[groups], rng.normal(size=40)[groups]
    shuffled = Dataset(x, y, device="cpu").subset(order)
    assert cross_validate(model, shuffled, groups=groups[order], cv=np.int64(3))["test_rmse"].min() > 0.5
    results = cross_validate(model, x, y, cv=PredefinedSplit(groups % 2), sample_weight=groups > 3)
    assert [each.model_.trees.forest.weights[0] for each in results["estimator"]] == [180, 180]


def test_cross_validate_takes_a_class_that_a_fold_lacks():
    x, y = numeric_table(90)
    results = cross_validate(GPUBoostClassifier(n_estimators=2, **PLAIN), x, np.r_[7, y[1:] > 0], cv=KFold(3))
    assert np.isfinite(results["test_log_loss"]).all()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_estimators": 500, "early_stopping_rounds": 20, "refit": True},
        {"n_estimators": 500, "early_stopping_rounds": 20, "dropout_rate": 0.2},
    ],
    ids=["default", "refit", "dart"],
)
def test_a_fit_with_a_holdout_resumes_from_any_checkpoint(tmp_path, params):
    class KeepEach(Callback):
        def after_round(self, state):
            if state.number % 15 == 0:
                state.save(tmp_path / f"{len(list(tmp_path.iterdir())):03}")

    x, y = numeric_table(300)
    whole = GPUBoostRegressor(device="cpu", learning_rate=0.3, callbacks=[KeepEach()], **params).fit(x, y)
    first, *_, last = sorted(tmp_path.iterdir())
    for path in (first, last):
        resumed = load(path, device="cpu").set_params(warm_start=True, **params).fit(x, y)
        assert_same_model(whole, resumed)
        assert (resumed.evals_result_, resumed.best_score_) == (whole.evals_result_, whole.best_score_)


def test_a_checkpoint_of_a_refit_takes_more_rounds(tmp_path):
    (x, y), path = numeric_table(300), tmp_path / "new folder" / "model"
    whole = GPUBoostRegressor(device="cpu", learning_rate=0.3, callbacks=[Checkpoint(path, 3)]).fit(x, y)
    rounds = whole.n_estimators_ + 5
    resumed = load(path, device="cpu").set_params(warm_start=True, n_estimators=rounds).fit(x, y)
    longer = GPUBoostRegressor(**whole.params_ | {"n_estimators": rounds, "callbacks": None})
    assert_same_model(resumed, longer.fit(x, y))
    assert resumed.best_score_ is None


def test_a_fit_on_the_split_cannot_be_continued_to_a_refit():
    x, y = numeric_table(300)
    model = GPUBoostRegressor(n_estimators=3, early_stopping_rounds=9, warm_start=True, **PLAIN).fit(x, y)
    with pytest.raises(ValueError, match="set refit=False"):
        model.set_params(n_estimators=9, refit=True).fit(x, y)


def test_a_fit_that_could_hold_out_nothing_can_be_continued():
    (x, y), groups = numeric_table(100), np.zeros(100)
    model = GPUBoostRegressor(n_estimators=3, early_stopping_rounds=9, warm_start=True, **PLAIN)
    model.fit(x, y, groups=groups).set_params(n_estimators=5)
    assert model.fit(x, y, groups=groups).n_estimators_ == 5


@pytest.mark.parametrize("change", ["order", "groups", "share"])
def test_warm_start_stops_early_only_on_the_rows_that_were_held_out(change):
    x, y = numeric_table(300)
    model = GPUBoostRegressor(n_estimators=3, early_stopping_rounds=9, warm_start=True, **PLAIN).fit(x, y)
    assert model.set_params(n_estimators=6).fit(x, y).n_estimators_ == 6
    model.set_params(n_estimators=9, validation_fraction=0.3 if change == "share" else "auto")
    order = slice(None, None, -1 if change == "order" else 1)
    with pytest.raises(ValueError, match="pass eval_set"):
        model.fit(x[order], y, groups=np.arange(300) // 4 if change == "groups" else None)


def test_a_saved_fit_keeps_its_history_on_a_weighted_eval_set(tmp_path):
    x, y = numeric_table(400)
    sets = [{"X": x[300:], "y": y[300:], "sample_weight": 1 + np.arange(100) % 3}]
    model = GPUBoostRegressor(objective="absolute_error", n_estimators=3, device="cpu")
    model.fit(x[:300], y[:300], eval_set=sets).save(tmp_path / "model")
    resumed = load(tmp_path / "model", device="cpu").set_params(warm_start=True, n_estimators=5)
    whole = model.set_params(n_estimators=5, learning_rate=model.params_["learning_rate"])
    for each in (resumed, whole):
        each.fit(x[:300], y[:300], eval_set=sets)
    assert resumed.evals_result_ == whole.evals_result_


def test_views_of_a_dict_serve_as_parameters():
    frame, given = pd.DataFrame({"a": np.arange(40) % 3, "b": np.arange(40.0)}), {"b": 1}
    views = {"categorical_features": {"a": 0}.keys(), "monotone_constraints": MappingProxyType(given)}
    model = GPUBoostRegressor(n_estimators=1, device="cpu", **views).fit(frame, frame["b"])
    given.clear()
    assert [model.params_[name] for name in views] == [["a"], {"b": 1}]


def test_warm_start_neither_ignores_a_change_nor_validates_on_rows_it_has_seen():
    x, y = numeric_table(500)

    def continued(**changes):
        model = GPUBoostRegressor(n_estimators=2, warm_start=True, device="cpu").fit(x, y)
        return model.set_params(**{"n_estimators": 3} | changes).fit(x, y)

    assert continued(max_leaves=100).model_.trees.sizes[-1] == 199
    assert continued(sampling="gradient").params_["subsample"] == 0.5
    with pytest.raises(ValueError, match="same monotone_constraints"):
        continued(monotone_constraints={0: 1})
    with pytest.raises(ValueError, match="pass eval_set"):
        continued(early_stopping_rounds=5)
    with pytest.warns(UserWarning, match="adds no rounds"):
        continued(n_estimators="auto")


def test_warm_start_refuses_other_settings_of_the_loss():
    model = GPUBoostRegressor(objective="quantile", quantile=0.1, n_estimators=2, warm_start=True, **PLAIN)
    model.fit(*numeric_table(100)).set_params(quantile=0.9, n_estimators=4)
    with pytest.raises(ValueError, match=r"same objective.*0\.1.*0\.9"):
        model.fit(*numeric_table(100))


def test_groups_may_not_part_a_query():
    (x, signal), rows = numeric_table(200), np.arange(200)
    model = GPUBoostRanker(n_estimators=3, early_stopping_rounds=2, device="cpu")
    assert model.fit(x, classes_of(signal, 3), qid=rows // 10, groups=rows // 20).best_iteration_ is not None
    with pytest.raises(ValueError, match="keep each query whole, but they part the query 1"):
        model.fit(x, classes_of(signal, 3), qid=rows // 10, groups=rows // 15)


def test_scikit_learn_cannot_score_censored_times_as_observed():
    x, signal = numeric_table(200)
    times, event = np.exp(signal), np.arange(200) % 2
    search = GridSearchCV(GPUBoostSurvival(n_estimators=3, device="cpu"), {}, cv=2, error_score="raise")
    with pytest.raises(ValueError, match="fitted with event, so it needs one"):
        search.fit(x, times, event=event)
    with config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(event=True).set_score_request(event=True)
        found = search.fit(x, times, event=event).cv_results_["split0_test_score"]
    fitted = search.estimator.fit(x[100:], times[100:], event=event[100:])
    assert found == fitted.score(x[:100], times[:100], event=event[:100])


def test_evaluate_bins_as_the_fit_did():
    model = GPUBoostRegressor(n_estimators=2, **PLAIN).fit(*numeric_table(100))
    expected = model.evaluate(*numeric_table(100))
    assert model.set_params(max_bin=16).evaluate(*numeric_table(100)) == expected


def test_the_progress_bar_shows_rounds_and_metrics(capsys):
    x, y = numeric_table(100)
    GPUBoostRegressor(n_estimators=3, **PLAIN).fit(x, y)
    assert capsys.readouterr().err == ""
    GPUBoostRegressor(n_estimators=3, verbose=True, **PLAIN).fit(x, y, eval_set=[(x, y)])
    assert "3/3" in (shown := capsys.readouterr().err) and "rmse=" in shown


def test_a_model_with_set_splits_cannot_continue_as_symmetric():
    frame, signal = mixed_table(300)
    model = GPUBoostRegressor(n_estimators=2, warm_start=True, **PLAIN).fit(frame, signal)
    with pytest.raises(ValueError, match="splits categories by sets"):
        model.set_params(n_estimators=4, grow_policy="symmetric").fit(frame, signal)


@pytest.mark.parametrize("kind", [GPUBoostRegressor, GPUBoostClassifier])
@pytest.mark.parametrize(("fitted", "given"), [(1, 3), (3, 1), (2, 3)])
def test_evaluate_refuses_another_number_of_targets(kind, fitted, given):
    x, _ = numeric_table(300)
    labels = (x[:, [0, 1, 3]] > 0).astype(int)
    model = kind(n_estimators=2, device="cpu").fit(x, labels[:, :fitted].squeeze())
    with pytest.raises(ValueError, match=f"y has {given} columns where {fitted} are expected"):
        model.evaluate(x, labels[:, :given].squeeze())


@pytest.mark.parametrize("copies", [1, 3, 400])
def test_a_long_table_holds_out_the_rows_that_a_whole_sort_would(copies, monkeypatch):
    classes = np.random.default_rng(0).choice(4, 20_000, p=[0.7, 0.28, 0.0198, 0.0002])
    arguments = Shard.whole(20_000), 0.02, "random", 0, None, classes, lambda: np.arange(20_000) // copies
    held = held_out(*arguments)
    monkeypatch.setattr("gpuboost.boosting.held_rows._contenders", lambda *_: slice(None))
    assert np.array_equal(held, held_out(*arguments)) and (held.any() or copies == 400)
