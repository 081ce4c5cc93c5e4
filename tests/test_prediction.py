"""Batches, stages, leaves and single rows."""

import copy
import datetime
import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from emulator.arrays import LIVE
from forests import walked_leaves, walked_scores
from gpuboost import AdaBoostRegressor, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.data import blocks
from gpuboost.devices import backend_for
from gpuboost.model import batches, replay
from gpuboost.model.median import weighted_medians
from support import PLAIN, classes_of, mixed_table, numeric_table

FRAME, SIGNAL = mixed_table(700, levels=300)
X, Y = numeric_table(700)
OFFSETS = np.random.default_rng(0).normal(size=700)
LABELS = np.array(["low", "middle", "high"])[classes_of(SIGNAL, 3)]
SMALL = PLAIN | {"n_estimators": 5, "max_depth": 4}


@cache
def _fitted(kind):
    if kind == "classes":
        return GPUBoostClassifier(**SMALL).fit(FRAME, LABELS)
    if kind == "encoded":
        return GPUBoostRegressor(**SMALL | {"category_encoding": "target"}).fit(FRAME, SIGNAL)
    if kind == "median":
        return AdaBoostRegressor(n_estimators=5, device="cpu").fit(X, Y)
    return GPUBoostRegressor(**SMALL).fit(X, Y, base_margin=OFFSETS if kind == "offsets" else None)


def fitted(kind, device="cpu"):
    return copy.deepcopy(_fitted(kind)).set_params(device=device)


def codes_of(model, table):
    [batch] = batches.Batches(model.encoding, table, backend_for("cpu"), 1)
    return batch.codes


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("kind", ["classes", "encoded"])
def test_scores_stages_and_leaves_follow_the_trees_across_batches(kind, device, monkeypatch):
    estimator = fitted(kind, device)
    model = estimator.model_
    codes, (forest, starts) = codes_of(model, FRAME), (model.trees.forest, model.trees.starts)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 400)
    monkeypatch.setattr(replay, "MOST_BYTES", 0)
    monkeypatch.setattr(batches, "WORKING_BYTES", 7000)
    stages, start = list(estimator.staged_predict_raw(FRAME)), np.tile(model.start[:, None], len(FRAME))
    assert len(stages) == 5
    for rounds, stage in enumerate(stages, 1):
        scores = walked_scores(forest, starts[: rounds * model.trees_per_round], codes, start)
        assert_same(stage, (model.shifts + model.units.scale * scores.T.astype(float)).squeeze())
    assert_same(estimator.predict_raw(FRAME), stages[-1])
    assert_same([*estimator.staged_predict(FRAME)][-1], estimator.predict(FRAME))
    leaves = np.stack([walked_leaves(forest, start, codes) for start in starts], axis=1)
    assert_same(estimator.apply(FRAME), leaves.astype(np.int32))


def test_a_stage_is_the_model_of_fewer_rounds():
    estimator = fitted("classes")
    shorter = clone(estimator).set_params(n_estimators=2).fit(FRAME, LABELS)
    assert_same([*estimator.staged_predict_proba(FRAME)][1], shorter.predict_proba(FRAME))
    assert_same([*estimator.staged_predict(FRAME)][1], shorter.predict(FRAME))


def test_only_classifiers_have_probabilities():
    for method in ("staged_predict_proba", "predict_proba_row"):
        assert hasattr(GPUBoostClassifier(), method) and not hasattr(GPUBoostRegressor(), method)


def test_device_arrays_come_back_for_device_arrays(cuda, monkeypatch):
    estimator, backend = fitted("offsets", cuda), backend_for(cuda)
    expected = fitted("offsets").predict(X, base_margin=OFFSETS), fitted("offsets").apply(X)
    monkeypatch.setattr(batches, "WORKING_BYTES", 7000)
    table, offsets = backend.xp.asarray(X), backend.xp.asarray(OFFSETS)
    assert_same(estimator.predict(table, base_margin=offsets).get(), expected[0])
    assert_same([*estimator.staged_predict(table, base_margin=offsets)][-1].get(), expected[0])
    assert_same(estimator.apply(table).get(), expected[1])
    assert_same(fitted("median", cuda).predict(table).get(), fitted("median").predict(X))


@pytest.mark.parametrize("cuda", ["emulator"], indirect=True)
def test_no_device_memory_is_held_between_calls(cuda):
    estimator = fitted("encoded", cuda)
    gc.collect()
    before = len(LIVE)
    estimator.predict(FRAME), estimator.apply(FRAME), list(estimator.staged_predict(FRAME))
    estimator.shap_values(FRAME[:3])
    assert len(LIVE) == before


def test_a_model_with_no_trees_predicts_its_start(device):
    estimator = fitted("numeric", device)
    model = estimator.model_ = replace(estimator.model_, trees=estimator.model_.trees.first(0))
    expected = np.full(len(X), model.shifts[0] + model.units.scale * float(model.start[0]))
    assert_same(estimator.predict(X), expected)
    assert_same(weighted_medians(model, np.empty(0), X, backend_for(device)), expected)
    assert estimator.predict_row(X[0]) == expected[0]
    assert estimator.apply(X).shape == (len(X), 0) and not list(estimator.staged_predict(X))


def test_the_labels_of_many_classes_take_little_memory(monkeypatch):
    estimator = GPUBoostClassifier(**SMALL | {"n_estimators": 1}).fit(X, classes_of(Y, 100))
    expected, table = estimator.predict(X), np.tile(X, (30, 1))
    monkeypatch.setattr(batches, "WORKING_BYTES", 1 << 20)
    tracemalloc.start()
    labels, peak = estimator.predict(table), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(labels, np.tile(expected, 30))
    assert peak < len(table) * 100 * 8 / 4


@pytest.mark.parametrize("kind", ["classes", "encoded"])
def test_a_row_is_predicted_as_in_a_batch(kind):
    estimator, frame = fitted(kind), FRAME[:200].copy()
    frame.loc[:5, "city"], frame.loc[6, "a"], frame.loc[7, "a"] = "unseen", np.inf, -np.inf
    rows = frame[frame.columns[::-1]].assign(extra="ignored").to_dict("records")
    assert_same(
        np.array([*map(estimator.predict_row, rows)], estimator.predict(frame).dtype),
        estimator.predict(frame),
    )
    if kind == "classes":
        assert_same(np.array([*map(estimator.predict_proba_row, rows)]), estimator.predict_proba(frame))
    else:
        assert estimator.model_.encoding.derived and estimator.model_.schema.wide_categoricals


def test_a_row_follows_pairs_of_columns():
    rng = np.random.default_rng(0)
    first, second = rng.integers(30, size=(2, 20_000))
    frame = pd.DataFrame({"shop": [f"s{code}" for code in first], "day": second})
    estimator = GPUBoostRegressor(**SMALL | {"category_encoding": "target"})
    estimator.fit(frame, rng.normal(size=(30, 30))[first, second])
    assert (0, 1) in estimator.model_.encoding.sources
    assert [*map(estimator.predict_row, frame[:99].to_dict("records"))] == estimator.predict(
        frame[:99]
    ).tolist()


@pytest.mark.parametrize("classes", [1, 2, 3])
def test_a_few_rows_are_predicted_as_in_a_batch(classes):
    table = X.astype(np.float32)
    estimator = GPUBoostClassifier(**SMALL, categorical_features=[1]).fit(table, classes_of(Y, classes))
    for method in (estimator.predict, estimator.predict_proba, estimator.predict_raw):
        for rows in (1, 9):
            assert_same(method(table[:rows]), method(table)[:rows])


def test_a_row_may_come_in_any_container():
    estimator = fitted("numeric")
    for values, expected in zip(X[:20], estimator.predict(X[:20]), strict=True):
        for row in (values, values.tolist(), tuple(values), dict(enumerate(values)), pd.Series(values)):
            assert estimator.predict_row(row) == expected


def test_a_row_may_hold_values_of_any_type():
    days = pd.date_range("2020-01-01", periods=len(X))
    frame = pd.DataFrame({"day": days, "size": X[:, 2], "band": pd.cut(X[:, 0], 4), "kind": np.rint(X[:, 3])})
    estimator = GPUBoostRegressor(**SMALL, categorical_features=["kind"])
    estimator.fit(frame, Y + np.arange(len(X)) / 100)
    assert [*map(estimator.predict_row, frame[::9].to_dict("records"))] == estimator.predict(
        frame[::9]
    ).tolist()
    row = {"day": datetime.date(2021, 3, 1), "size": Decimal("0.5"), "band": None, "kind": True}
    same = {"day": np.datetime64("2021-03-01", "ns"), "size": np.float16(0.5), "band": pd.NA, "kind": 1.0}
    assert estimator.predict_row(row) == estimator.predict_row(same)
    assert len({estimator.predict_row(row | {"size": missing}) for missing in (None, np.nan, pd.NA)}) == 1


def test_a_row_takes_offsets_and_medians():
    estimator = fitted("offsets")
    rows = [estimator.predict_row(row, base_margin=offset) for row, offset in zip(X, OFFSETS, strict=True)]
    assert rows == estimator.predict(X, base_margin=OFFSETS).tolist()
    assert [*map(fitted("median").predict_row, X)] == fitted("median").predict(X).tolist()
    for offset, message in [
        (None, "pass base_margin"),
        (np.nan, "must not contain"),
        ([1, 2], "has 2 values"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.predict_row(X[0], base_margin=offset)


@pytest.mark.parametrize("kind", ["string", "category"])
def test_a_blank_column_is_missing_numbers_whatever_its_type(kind, device):
    estimator = fitted("classes").set_params(device=device)
    blank = FRAME.assign(c=pd.Series([None] * len(FRAME), dtype=kind))
    assert np.array_equal(estimator.predict_proba(blank), estimator.predict_proba(FRAME.assign(c=np.nan)))
    with pytest.raises(TypeError, match=r"column 'c'.*held numbers"):
        estimator.predict(FRAME.assign(c=pd.Series([None] * (len(FRAME) - 1) + ["x"], dtype=kind)))


def test_a_bad_row_is_refused_and_does_no_harm():
    estimator, row = fitted("encoded"), FRAME.iloc[0].to_dict()
    for bad, error, message in [
        ({name: value for name, value in row.items() if name != "b"}, ValueError, "lacks columns.*'b'"),
        (row | {"c": "1.5"}, TypeError, "column 'c'.*held numbers"),
        (row | {"c": 1j}, ValueError, "column 'c'.*Complex"),
        (row | {"c": 10**400}, ValueError, "too large"),
        (row | {"city": ["a"]}, TypeError, "column 'city'"),
        ([1, 2], ValueError, "has 2 values"),
        (np.zeros((1, 8)), TypeError, "1-D array"),
        (FRAME[:1], TypeError, "column"),
    ]:
        with pytest.raises(error, match=message):
            estimator.predict_row(bad)
    assert estimator.predict_row(row) == estimator.predict(FRAME[:1])[0]
    with pytest.raises(NotFittedError):
        GPUBoostRegressor().predict_row(row)


def test_row_programs_survive_neither_pickling_nor_a_new_fit():
    estimator = fitted("numeric")
    size, first = len(pickle.dumps(estimator)), estimator.predict_row(X[0])
    assert len(pickle.dumps(estimator)) == size
    assert pickle.loads(pickle.dumps(estimator)).predict_row(X[0]) == first
    assert clone(estimator).fit(X, Y).predict_row(X[0]) == first
    assert estimator.fit(X, -Y).predict_row(X[0]) == estimator.predict(X)[0] != first


def test_a_new_fit_drops_only_its_own_stale_attributes():
    estimator = fitted("encoded")
    estimator.note_ = "kept"
    estimator.fit(X, Y)
    assert estimator.note_ == "kept" and not hasattr(estimator, "feature_names_in_")


def test_threads_share_a_model(device):
    estimator, rows = fitted("encoded", device), FRAME.to_dict("records")
    expected = estimator.predict(FRAME)

    def predict(first):
        return estimator.predict(FRAME[first::4]), np.array([*map(estimator.predict_row, rows[first::4])])

    with ThreadPoolExecutor(4) as pool:
        for first, results in enumerate(pool.map(predict, range(4))):
            assert_same(results[0], expected[first::4])
            assert_same(results[1], expected[first::4])


def fitted_to_codes(codes):
    model = GPUBoostRegressor(n_estimators=2, categorical_features=["code"], device="cpu")
    return model.fit(pd.DataFrame({"code": codes * 9}), [*range(len(codes))] * 9)


@pytest.mark.parametrize(
    ("fitted", "given"), [(["a", "b"], 1), ([1, 2], "a"), (["7", "007"], 7), (["a", "b", "2.5"], 1)], ids=str
)
def test_a_category_that_changed_its_type_is_refused(fitted, given):
    model = fitted_to_codes(fitted)
    with pytest.raises(TypeError, match=r"'code'.*in training"):
        model.predict(pd.DataFrame({"code": [given]}))
    with pytest.raises(TypeError, match=r"'code'.*in training"):
        model.predict_row({"code": given})


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        *permutations([["-1", "09", "10", "11"], [-1, 9, 10, 11]]),
        *permutations([["250.01", "428", "401.9", "1.5"], [250.01, 428.0, 401.9, 1.5]]),
        (["True", "2", "FALSE", "5"], [True, 2, False, 5]),
    ],
    ids=str,
)
def test_digits_match_as_text_and_as_numbers(fitted, given):
    model = fitted_to_codes(fitted[:3])
    expected = model.predict(pd.DataFrame({"code": fitted}))
    assert len(set(expected)) >= 3
    assert_same(model.predict(pd.DataFrame({"code": given})), expected)
    assert model.predict_row({"code": given[0]}) == expected[0]


@pytest.mark.parametrize(("fitted", "given"), [("f4", "f8"), ("f8", "f4")])
def test_fractional_categories_match_across_precisions(fitted, given):
    doses = np.array([[0.1], [0.25], [1.7], [33.3]] * 20)
    model = GPUBoostRegressor(n_estimators=5, categorical_features=[0], device="cpu")
    expected = model.fit(doses.astype(fitted), doses[:, 0]).predict(doses.astype(fitted))
    assert_same(model.predict(doses.astype(given)), expected)
    assert model.predict_row(doses.astype(given)[3]) == expected[3] != expected[0]
    assert model.predict_row([0.1 + 1e-6]) == model.predict_row([None])


def test_columns_with_several_levels_of_labels_match_by_name():
    labels = pd.MultiIndex.from_product([["price"], ["mean", "max"]])
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=labels)
    model = GPUBoostRegressor(n_estimators=5, device="cpu").fit(frame, frame.iloc[:, 0])
    assert_same(model.predict(frame.iloc[:, ::-1]), model.predict(frame))
    assert model.feature_names_in_.tolist() == ["price mean", "price max"]
    assert model.predict_row(frame.iloc[0, ::-1]) == model.predict(frame)[0]


@pytest.mark.parametrize("labels", [[1, 0], [2020, 2021], ["a", 2021]], ids=str)
def test_a_series_is_matched_as_its_frame_is(labels):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=labels)
    model = GPUBoostRegressor(n_estimators=5, device="cpu").fit(frame, frame.iloc[:, 0])
    assert model.predict_row(frame.iloc[0]) == model.predict(frame)[0]
