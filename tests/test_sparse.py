"""A sparse matrix gives the model of the same values held densely."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from gpuboost import AdaBoostClassifier, Dataset, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.boosting import grower
from gpuboost.data import blocks, edges, sparse_edges
from gpuboost.data.sparse_codes import dense_rows
from gpuboost.model import batches, replay
from gpuboost_kernels.cpu import backend as cpu
from gpuboost_kernels.portable.sparse import SparseRows
from support import PLAIN, assert_same_model, classes_of

SMALL = PLAIN | {"n_estimators": 3, "max_depth": 4, "n_jobs": 2}
SAMPLED = {"subsample": 0.6, "colsample_bytree": 0.9, "colsample_bylevel": 0.8, "colsample_bynode": 0.7}


def table(rows=1500, columns=90, seed=0):
    """Mostly zeros, with signed, tied, missing, infinite and empty columns, empty rows and a long one."""
    rng = np.random.default_rng(seed)
    shares = np.append([0.7, 0.3, 0.3, 0.2, 0.1, 0], np.full(columns - 6, 0.03))
    x = np.where(rng.random((rows, columns)) < shares, rng.normal(size=(rows, columns)), 0)
    x[:, 1], x[:, 2], x[:, -1] = np.rint(x[:, 1]), -abs(x[:, 2]), x[:, -1] != 0
    x[:3], x[3, 6:] = 0, 1
    signal = x[:, 0] * x[:, 1] + x[:, 2:].sum(axis=1) + 2 * x[:, -1]
    x[x[:, 3] > 0.5, 3], x[5:7, 4] = np.nan, (-np.inf, np.inf)
    return x, signal


def assert_same_bins(matrix, dense, device="cpu", **options):
    ours, theirs = Dataset(matrix, device=device, **options), Dataset(dense, device="cpu", **options)
    assert ours.schema == theirs.schema
    with ours.backend.active():
        np.testing.assert_array_equal(ours.backend.to_host(dense_rows(ours.rows, ours.backend)), theirs.rows)
    return ours


def fit_both(estimator, x, y, device="cpu", **fit):
    """Fits on the dense table on the CPU, and on the sparse one on the device, and compares everything."""
    dense = clone(estimator).set_params(device="cpu").fit(x, y, **fit)
    model = clone(estimator).set_params(device=device).fit(sparse.csr_array(x), y, **fit)
    assert dense.model_.trees.sizes.max() > 1
    assert_same_model(dense, model)
    np.testing.assert_array_equal(model.predict_raw(sparse.csr_array(x)), dense.predict_raw(x))
    return dense, model


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("flavour", ["matrix", "array"])
def test_formats(form, flavour):
    x = table(300)[0]
    assert isinstance(assert_same_bins(getattr(sparse, f"{form}_{flavour}")(x), x).rows, SparseRows)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_unsorted_repeated_and_zero_entries_in_read_only_arrays(dtype, index, form):
    rng, size, count = np.random.default_rng(0), 200, 1200
    major, minor = np.sort(rng.integers(20, size=count)), 9 * rng.integers(20, size=count)
    values = (rng.integers(3, size=count) * rng.uniform(1, 60, count)).astype(dtype)
    starts = np.searchsorted(major, np.arange(size + 1))
    places = [each.astype(index) for each in ((major, minor) if form == "coo" else (minor, starts))]
    for array in values, *places:
        array.flags.writeable = False
    parts = (values, tuple(places)) if form == "coo" else (values, *places)
    matrix = getattr(sparse, f"{form}_array")(parts, (size, size))
    assert_same_bins(matrix, matrix.toarray())
    assert matrix.nnz == count and np.shares_memory(matrix.data, values)


@pytest.mark.parametrize("max_bin", [2, 20, 255])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_edges_where_the_sample_misses_values(device, max_bin, dtype, monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 512)
    monkeypatch.setattr(sparse_edges, "TILE_BYTES", 8192)
    monkeypatch.setattr(sparse_edges, "GROUP_ENTRIES", 1000)
    x = table(3000)[0].astype(dtype)
    unsampled = np.setdiff1d(np.arange(len(x)), edges.sample_rows(len(x), 512))
    x[:, 6:9] = 1, np.nan, 0
    x[unsampled[:2], 6:8], x[unsampled[:400], 8] = 0, np.arange(400) - 99.5
    assert_same_bins(sparse.csr_array(x), x, device, max_bin=max_bin)


@pytest.mark.filterwarnings("error")
def test_infinities_in_neighbouring_columns():
    x = np.array([[np.inf, -np.inf], [0, 0]])
    assert_same_bins(sparse.csr_array(x), x)


def test_a_matrix_that_is_dense_enough_gets_dense_bins(device):
    x = table(300)[0][:, :6]
    assert not isinstance(assert_same_bins(sparse.csr_array(x), x, device).rows, SparseRows)


def test_a_matrix_with_no_entries(device):
    model = GPUBoostRegressor(**SMALL | {"device": device}).fit(sparse.csr_array((4, 30)), [1, 2, 3, 6])
    assert model.predict(sparse.csr_array((1, 30))).tolist() == [3]


@pytest.mark.parametrize("params", [{}, SAMPLED], ids=["plain", "sampled"])
def test_level_by_level(device, params):
    fit_both(GPUBoostRegressor(**SMALL | params), *table(), device)


def test_symmetric_trees_with_four_planes(device):
    x, signal = table()
    params = {"grow_policy": "symmetric", "min_child_weight": 0, "multi_strategy": "multi_output_tree"}
    fit_both(GPUBoostRegressor(**SMALL | params), x, np.column_stack([signal, x[:, 0], x[:, 2]]), device)


def fit_with_rare_features(params, device, monkeypatch):
    """Two columns in three are empty, and most of the others are stored in under 45 rows."""
    searched, narrow = [], grower.without_rare_features

    def watched(*args):
        bins, shape = narrow(*args)
        searched.append(len(shape.features))
        return bins, shape

    monkeypatch.setattr(grower, "without_rare_features", watched)
    x, y = table()
    spread = np.zeros((len(x), 3 * x.shape[1]))
    spread[:, 2::3] = np.rint(2 * x)
    fit_both(GPUBoostRegressor(**SMALL | params), spread, y, device)
    assert searched[0] == 270 and 5 < searched[1] <= 91


@pytest.mark.parametrize(
    "params",
    [
        SAMPLED | {"random_thresholds": True},
        {"colsample_bytree": 0.004, "n_estimators": 30},  # some trees draw no column that is searched
        {"min_child_samples": 45, "interaction_constraints": [[2, 269], [5, 8, 11]]},
    ],
    ids=["sampled", "one column", "interactions"],
)
def test_rare_features_are_not_searched_and_the_trees_stay_the_same(device, params, monkeypatch):
    fit_with_rare_features(params, device, monkeypatch)


@pytest.mark.parametrize("params", [{"monotone_constraints": {269: -1, 14: 1}}, {"grow_policy": "symmetric"}])
def test_rare_features_in_other_kinds_of_tree(params, monkeypatch):
    fit_with_rare_features(params | {"min_child_samples": 45}, "cpu", monkeypatch)


def test_leaf_by_leaf_with_classes():
    x, signal = table()
    fit_both(GPUBoostClassifier(**SMALL | {"max_depth": None, "max_leaves": 12}), x, classes_of(signal, 3))


def test_only_the_commonest_features_get_columns(device):
    x = table()[0]
    dataset = Dataset(sparse.csr_array(x), device=device)
    entries, codes = dataset.bins.columns.entries, Dataset(x, device="cpu").bins.columns
    places, columns = map(dataset.backend.to_host, (entries.places, entries.columns))
    assert (places[:6] >= 0).tolist() == [True] * 5 + [False]
    assert 5 < len(columns) <= 4 * np.count_nonzero(x) / len(x)
    np.testing.assert_array_equal(columns[places[places >= 0]], codes[places >= 0])


def test_several_trees_in_a_wave(device):
    x, signal = table()
    fit_both(GPUBoostRegressor(**SMALL), x, np.column_stack([signal, x[:, 0], x[:, 2]]), device)


@pytest.mark.parametrize("params", [{"objective": "absolute_error"}, {"dropout_rate": 0.5}], ids=str)
def test_methods_that_walk_the_training_rows_again(params):
    fit_both(GPUBoostRegressor(**SMALL, **params), *table())


def test_adaboost():
    x, signal = table()
    fit_both(AdaBoostClassifier(n_estimators=3, max_depth=3), x, signal > 0)


@pytest.mark.parametrize("threads", [1, 3, 7])
@pytest.mark.parametrize("budget", [1 << 30, 1], ids=["subtracted", "rebuilt"])
def test_threads_that_share_nodes(threads, budget, monkeypatch):
    monkeypatch.setattr(cpu, "HISTOGRAM_BYTES", budget)
    fit_both(GPUBoostRegressor(**SMALL | {"n_jobs": threads, "max_bin": 8}), *table())


def test_zero_weights_and_held_out_rows(device):
    x, y = table()
    weights = np.random.default_rng(0).integers(3, size=len(y))
    estimator = GPUBoostRegressor(**SMALL, early_stopping_rounds=2)
    dense, model = fit_both(estimator, x, y, device, sample_weight=weights)
    assert model.evals_result_ == dense.evals_result_


def test_subsets_keep_their_order_and_repeats(device):
    (x, y), picked = table(300), [7, 3, 3, 0, 299]
    subset = Dataset(sparse.csc_array(x), y, device=device).subset(picked)
    with subset.backend.active():
        codes = subset.backend.to_host(dense_rows(subset.rows, subset.backend))
    np.testing.assert_array_equal(codes, Dataset(x, device="cpu").rows[picked])


def test_released_columns_are_made_again():
    dataset = Dataset(sparse.csr_array(table()[0]), device="cpu")
    before = dataset.bins.columns
    dataset.release(rows_too=False)
    assert dataset.bins.columns is not before
    np.testing.assert_array_equal(dataset.bins.columns.entries.columns, before.entries.columns)


def test_either_kind_of_eval_set(device):
    (x, y), (later, labels) = table(), table(300, seed=1)
    sets = [(later, labels), (sparse.coo_array(later), labels)]
    dense, model = fit_both(GPUBoostRegressor(**SMALL), x, y, device, eval_set=sets)
    assert model.evals_result_ == dense.evals_result_
    assert model.evals_result_["validation_0"] == model.evals_result_["validation_1"]


def test_predictions_in_small_batches(device, monkeypatch):
    dense, model = fit_both(GPUBoostRegressor(**SMALL), *table(), device)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(batches, "WORKING_BYTES", 1000)
    monkeypatch.setattr(replay, "MOST_BYTES", 0)
    x = table(200, seed=1)[0]
    np.testing.assert_array_equal(model.predict(sparse.csc_array(x)), dense.predict(x))
    np.testing.assert_array_equal(model.apply(sparse.csr_array(x)), dense.apply(x))
    np.testing.assert_array_equal([*model.staged_predict(sparse.csr_array(x))], [*dense.staged_predict(x)])


def test_shap_values():
    x, y = table()
    model = GPUBoostRegressor(**SMALL).fit(x, y)
    ours, theirs = model.explain(sparse.csr_array(x[:50])), model.explain(x[:50])
    np.testing.assert_array_equal(ours.values, theirs.values)
    np.testing.assert_array_equal(ours.data, theirs.data)


def test_memory_follows_the_entries():
    rows, columns = 100_000, 20_000
    matrix = sparse.csr_array((np.ones(rows), np.arange(rows) % 5000, np.arange(rows + 1)), (rows, columns))
    y, model = 1.0 * (matrix.indices == 4321), GPUBoostRegressor(**SMALL)
    model.fit(matrix[:100], y[:100]).predict(matrix[:100])
    tracemalloc.start()
    try:
        predictions = model.fit(matrix, y).predict(matrix)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(predictions > 0.5, y)
    assert peak < rows * columns // 50


def test_what_is_refused():
    x = sparse.csr_array(np.eye(3))
    with pytest.raises(ValueError, match=r"categorical_features .* sparse X, but column 1"):
        Dataset(x, categorical_features=[1], device="cpu")
    with pytest.raises(ValueError, match=r"categorical_features .* sparse X, but column 2"):
        Dataset(x, reference=Dataset(np.eye(3), categorical_features=[2], device="cpu"))
    with pytest.raises(ValueError, match="X has 2 features"):
        Dataset(x[:, :2], reference=Dataset(x, device="cpu"))
    with pytest.raises(ValueError, match="Complex data not supported"):
        Dataset(1j * x, device="cpu")
    with pytest.raises(ValueError, match="X must be 2-D"):
        Dataset(sparse.coo_array(np.ones(3)), device="cpu")
    x.indices[0] = 3
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        Dataset(x, device="cpu")
