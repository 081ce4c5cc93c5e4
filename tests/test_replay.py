"""Small tables are replayed, and unused columns and edges are skipped. Neither may change a bit."""

import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from binning_oracles import searched
from forests import random_trees, walked_leaves
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.data import blocks
from gpuboost.model import predictor, replay
from gpuboost.model.narrowing import used_columns, with_used_edges
from support import PLAIN, classes_of, mixed_table, numeric_table

SMALL = PLAIN | {"n_estimators": 4, "max_depth": 3}
FRAME, SIGNAL = mixed_table(700, levels=300)
X, Y = numeric_table(700)
NAMES = [f"x{column}" for column in range(206)]
FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "integers": lambda x: np.nan_to_num(3 * x).astype(np.int16),
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES)[NAMES[::-1]],
    "polars": lambda x: pl.DataFrame(x, NAMES),
    "sparse": sparse.csr_array,
}


def wide(x):
    """Among columns of zeros, which no tree can use."""
    table = np.zeros((len(x), len(NAMES)))
    table[:, 3::40] = np.where(abs(x) < 0.3, 0, x)
    return table


@cache
def wide_model():
    return GPUBoostRegressor(**SMALL).fit(pd.DataFrame(wide(X), columns=NAMES), Y)


def results(estimator, table, **offsets):
    methods = estimator.predict, estimator.predict_raw, estimator.shap_values
    return [*(method(table, **offsets) for method in methods), estimator.apply(table)]


def plain_results(estimator, table, **offsets):
    """From batches, with every column binned by every edge."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "MOST_BYTES", 0)
        patch.setattr(predictor, "FEWEST_SKIPPED_COLUMNS", 10**9)
        patch.setattr(predictor, "MOST_DENSE_COLUMNS", 0)
        patch.setattr(predictor, "MOST_NODES_PER_COLUMN", 0)
        return results(estimator, table, **offsets)


def assert_same(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("encoding", ["sets", "target"])
def test_a_recording_serves_other_rows_and_lengths(encoding, threads, monkeypatch):
    monkeypatch.setattr(replay, "WORK_PER_THREAD", 100)
    estimator = GPUBoostClassifier(**SMALL | {"category_encoding": encoding, "n_jobs": threads})
    expected = plain_results(estimator.fit(FRAME, classes_of(SIGNAL, 3)), FRAME)
    parts = [
        slice(first, first + rows) for first, rows in enumerate([1, 1, 5, 10, 9, 128, 113, 129, 600, 513])
    ]
    for part, actual in [(part, results(estimator, FRAME[part])) for part in parts]:
        assert_same(actual, [each[part] for each in expected])


def test_a_recording_takes_offsets_or_none():
    estimator, offsets = GPUBoostRegressor(**SMALL).fit(X, Y), X[:20, 0]
    for given in (offsets, None, offsets[:, None].astype(np.float32), 2, None):
        assert_same(
            results(estimator, X[:20], base_margin=given), plain_results(estimator, X[:20], base_margin=given)
        )
    with pytest.raises(ValueError, match="1 scores per row"):
        estimator.predict(X[:20], base_margin=np.ones((20, 2)))


@pytest.mark.parametrize("replays", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_unused_columns_are_skipped(form, replays, monkeypatch):
    estimator = wide_model()
    assert len(used_columns(estimator.model_).columns) <= 7
    if not replays:
        monkeypatch.setattr(replay, "MOST_BYTES", 0)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    for part in (slice(0, 160), slice(200, 350), slice(9, 10)):
        table = FORMS[form](wide(X[part]))
        assert_same(results(estimator, table), plain_results(estimator, table))


@pytest.mark.parametrize("form", ["rows", "sparse"])
def test_a_gpu_skips_unused_columns(cuda, form):
    estimator, table = copy(wide_model()), FORMS[form](wide(X[:40]))
    assert_same(results(estimator.set_params(device=cuda), table), plain_results(wide_model(), table))


def test_unused_columns_have_no_interactions():
    values, used = wide_model().shap_interaction_values(wide(X[:5])), [*range(3, 206, 40), 206]
    narrow = GPUBoostRegressor(**SMALL).fit(wide(X)[:, used[:-1]], Y)
    np.testing.assert_array_equal(
        values[:, used][..., used], narrow.shap_interaction_values(wide(X[:5])[:, used[:-1]])
    )
    assert np.count_nonzero(values) == np.count_nonzero(values[:, used][..., used])


def test_unused_edges_are_dropped():
    """Random thresholds include those that part no numbers: 0, and past a column's last edge."""
    estimator = GPUBoostRegressor(**SMALL).fit(X, Y)
    model = estimator.model_ = replace(estimator.model_, trees=random_trees(5, 20, X.shape[1]))
    assert sum(map(len, with_used_edges(model).schema.edges)) <= (~model.trees.is_leaf).sum()
    table = np.concatenate([X, np.transpose([np.resize(own, 254) for own in model.schema.edges])])
    codes = searched(table, model.schema)
    leaves = [walked_leaves(model.trees.forest, start, codes) for start in model.trees.starts]
    np.testing.assert_array_equal(estimator.apply(table), np.transpose(leaves))
    assert_same(results(estimator, table), plain_results(estimator, table))


@pytest.mark.parametrize(
    "value, error", [("1.5", TypeError), (1j, ValueError), ({}, TypeError), (10**400, ValueError)], ids=type
)
@pytest.mark.parametrize("column", [3, 4], ids=["used", "unused"])
def test_a_bad_value_is_refused_in_any_column(device, column, value, error, monkeypatch):
    estimator, table = copy(wide_model()).set_params(device=device), wide(X[:3]).astype(object)
    assert (used_columns(estimator.model_).places[column] >= 0) == (column == 3)
    table[1, column] = value
    for most_bytes in replay.MOST_BYTES, 0:
        monkeypatch.setattr(replay, "MOST_BYTES", most_bytes)
        for method in estimator.predict, estimator.apply, estimator.shap_values, estimator.staged_predict:
            with pytest.raises(error, match=f"column {column} of X"):
                method(table)
    with pytest.raises(error):
        estimator.predict_row(table[1])


def test_nothing_outlives_its_model():
    estimator = GPUBoostRegressor(**SMALL, warm_start=True).fit(wide(X), Y)
    size, table = len(pickle.dumps(estimator)), wide(X[:40])
    before = results(estimator, table)
    assert len(pickle.dumps(estimator)) == size
    estimator.set_params(n_estimators=8).fit(wide(X), Y)
    assert_same(results(estimator, table), results(pickle.loads(pickle.dumps(estimator)), table))
    assert (estimator.predict(table) != before[0]).all()
    kept = weakref.ref(predictor.predictor_of(estimator.model_))
    estimator.model_ = None
    assert kept() is None


def _results_of(first):
    return results(wide_model(), wide(X[first:][:30]))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_share_recordings():
    expected = [*map(_results_of, range(40))]
    with multiprocessing.get_context("fork").Pool(1) as pool, ThreadPoolExecutor(4) as threads:
        for mapped in (pool.map, threads.map):
            for actual, own in zip(mapped(_results_of, range(40)), expected, strict=True):
                assert_same(actual, own)
