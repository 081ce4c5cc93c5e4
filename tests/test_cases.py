"""Ordinary inputs that have broken other boosting libraries, from `fit` to `predict`."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from conftest import HAS_GPU
from gpuboost import GPUBoostClassifier, GPUBoostRegressor, devices, load
from gpuboost_kernels.steps import Repeat
from support import PLAIN, assert_same_model, numeric_table

EXACT = PLAIN | {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 4}


@pytest.fixture
def regressor(device):
    return lambda **params: GPUBoostRegressor(**EXACT | {"device": device} | params)


@pytest.fixture
def reloaded(device, tmp_path):
    def reload(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model", device=device)

    return reload


def test_categories_match_by_value(regressor, reloaded):
    frame, y = pd.DataFrame({"c": pd.Categorical(["blue", "green", "red", None] * 3)}), [1, 2, 3, 4] * 3
    for values in (["red"], pd.Categorical(["red"]), pd.Categorical(["red"], ["red", "x", "blue"])):
        red = pd.DataFrame({"c": values})
        model = regressor().fit(frame, y, eval_set=[(red, [3])])
        assert model.predict(red) == reloaded(model).predict(red) == 3 and model.best_score_ == 0
    assert model.predict(pd.DataFrame({"c": ["unseen", None]})).tolist() == [4, 4]


def test_missing_categories_are_one_and_the_same(regressor):
    values = pd.Series([None, np.nan, pd.NA, "nan", "nan", 1, 1.0], dtype=object)
    model = regressor().fit(pd.DataFrame({"c": values}), [0, 1, 2, 5, 5, 8, 10])
    np.testing.assert_allclose(model.predict(pd.DataFrame({"c": values})), [1, 1, 1, 5, 5, 9, 9], atol=1e-5)
    assert model.predict(pa.table({"c": pa.array([None], pa.string())})) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("levels", [31, 32, 33, 255, 256, 257, 50_000])
def test_any_number_of_levels_is_learned(levels):
    codes = np.arange(levels * (40 if levels < 1000 else 8)) % levels
    frame, y = pd.DataFrame({"c": codes.astype(str)}), codes % 3 == 0
    assert (
        GPUBoostClassifier(n_estimators=10, device="cpu", learning_rate=0.5).fit(frame, y).score(frame, y)
        == 1
    )


def test_model_size_follows_the_levels_in_use(tmp_path):
    frame = pd.DataFrame({"c": pd.Categorical.from_codes([5, 70, 999_999] * 9, np.arange(10**6).astype(str))})
    GPUBoostRegressor(**EXACT).fit(frame, [1, 2, 3] * 9).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 10_000


def test_columns_match_by_their_exact_names(regressor, reloaded):
    names, (x, y) = ["price, net", "x[0]", "age<30", "a b", "a_b", "größe 价格"], numeric_table(200)
    frame = pd.DataFrame(x, columns=names)
    model = reloaded(regressor().fit(frame, y))
    assert list(model.feature_names_in_) == names
    np.testing.assert_array_equal(model.predict(frame[names[::-1]]), model.predict(frame))
    with pytest.raises(ValueError, match="a_b"):
        model.predict(frame.drop(columns="a_b"))


def test_column_types_do_not_matter(regressor):
    x, y = numeric_table(200)
    x = np.c_[np.rint(9 * x[:, 2]), x[:, 1] > 0, x[:, 0]]
    expected, frozen = regressor().fit(x, y).predict(x), x.copy()
    frozen.flags.writeable = False
    frame = pd.DataFrame(
        {"a": pd.array(x[:, 0], "Int64"), "b": pd.array(x[:, 1] > 0, "bool[pyarrow]"), "c": x[:, 2]}
    )
    chunked = pa.concat_tables([pa.table(frame)[:70], pa.table(frame)[70:]])
    for table in (frame, chunked, np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2], frozen):
        np.testing.assert_array_equal(regressor().fit(table, y).predict(table), expected)
    dates = pd.DataFrame({"day": pd.Timestamp("2027-01-01") + pd.to_timedelta(x[:, 0], "D")})
    np.testing.assert_array_equal(
        regressor().fit(dates, y).predict(dates), regressor().fit(x[:, :1], y).predict(x[:, :1])
    )


@pytest.mark.parametrize(
    "values",
    [[20270103, 20270104], [1800000000, 1800000001], [2.0**-170, 2.0**-169], [-np.inf, 2, 5, np.inf, np.nan]],
    ids=str,
)
def test_close_tiny_and_infinite_values_are_separated(regressor, reloaded, values):
    x, y = np.array(values)[:, None], np.arange(len(values))
    np.testing.assert_allclose(reloaded(regressor().fit(x, y)).predict(x), y, atol=1e-6)


@pytest.mark.parametrize("cut", [2, 7])
def test_a_first_nan_follows_the_heavier_child(regressor, cut):
    x = np.arange(10.0)[:, None]
    assert regressor().fit(x, x[:, 0] > cut).predict([[np.nan]]) == pytest.approx(float(cut == 2), abs=1e-6)


@pytest.mark.parametrize(
    "x", [np.full((40, 1), np.nan), np.ones((40, 3)), np.ones((1, 2))], ids=["nan", "flat", "row"]
)
def test_nothing_to_learn_gives_the_constant_model(device, x):
    y = np.arange(len(x)) % 2 * 4.0 + 3
    np.testing.assert_allclose(
        GPUBoostRegressor(n_estimators=2, device=device).fit(x, y).predict(x), y.mean()
    )
    np.testing.assert_allclose(GPUBoostRegressor(device="cpu").fit(x, y).predict(x), y.mean(), atol=0.1)
    single = GPUBoostClassifier(n_estimators=2, device=device).fit(x, ["only"] * len(x))
    assert set(single.predict(x)) == {"only"} and np.allclose(single.predict_proba(x), np.ones((len(x), 1)))


def test_zero_weights_and_the_scale_of_weights_change_nothing(regressor):
    x, y = numeric_table(300)
    params = {"n_estimators": 2, "reg_lambda": 1, "subsample": 0.7}
    plain, extra = regressor(**params).fit(x, y), np.r_[np.zeros(10), np.ones(300)]
    assert_same_model(
        plain, regressor(**params).fit(np.r_[x[:10] * 1e30, x], np.r_[np.full(10, 1e30), y], extra)
    )
    for scale in (2.0**-30, 2.0**30, 0.1):
        assert_same_model(plain, regressor(**params).fit(x, y, np.full(300, scale)))


def test_predictions_scale_and_shift_with_the_target(regressor):
    x, y = numeric_table(300)
    model = regressor(n_estimators=5, learning_rate=0.5, reg_lambda=1)
    expected = model.fit(x, y).predict(x)
    for scale in (2.0**-40, 2.0**40):
        np.testing.assert_array_equal(model.fit(x, y * scale).predict(x), expected * scale)
    assert np.std(model.fit(x, y + 1e9).predict(x) - 1e9 - y) == pytest.approx(np.std(expected - y), rel=0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_vanishing_hessians_stay_finite(classes):
    x = np.arange(60.0)[:, None]
    y, params = x[:, 0] * classes // 60, EXACT | {"n_estimators": 1000, "min_child_weight": 0}
    model = GPUBoostClassifier(**params).fit(x, y)
    assert np.isfinite(model.predict_raw(x)).all() and model.score(x, y) == 1


@pytest.mark.parametrize(
    "labels", [[0, 1, 3], [-1, 1], ["cat", "dog"], [False, True], np.array(["a", "b"], object)], ids=str
)
def test_labels_come_back_in_their_type(device, reloaded, labels):
    y = np.repeat(labels, 9)
    x = np.repeat(np.arange(len(labels)), 9)[:, None]
    predicted = reloaded(GPUBoostClassifier(**EXACT | {"device": device}).fit(x, y)).predict(x)
    assert predicted.dtype == y.dtype and (predicted == y).all()


def test_a_rare_flag_is_found_for_every_seed():
    for seed in range(3):
        x, rng = np.zeros((2_000_000, 2), np.float32), np.random.default_rng(seed)
        x[:, 0], x[rng.choice(len(x), 25, replace=False), 1] = rng.random(len(x)), 1
        model = GPUBoostRegressor(random_state=seed, **EXACT | {"max_depth": 1}).fit(x, x[:, 1])
        np.testing.assert_allclose(model.predict([[0.5, 0], [0.5, 1]]), [0, 1], atol=1e-5)


@pytest.mark.skipif(psutil.virtual_memory().available < 10e9, reason="the bins take 4.3 GB")
@pytest.mark.parametrize(
    "where", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not HAS_GPU, reason="no GPU"))]
)
def test_a_signal_past_two_to_the_31_cells_is_found(where):
    x = np.zeros((2**31 // 512 + 1000, 512), np.float32)  # pages that are never written take no memory
    x[-500:, -1] = 1
    model = GPUBoostRegressor(**EXACT | {"max_depth": 2, "device": where}).fit(x, x[:, -1])
    np.testing.assert_allclose(model.predict(x[-1000:]), x[-1000:, -1], atol=1e-5)


def fit_a_model(_=None):
    return GPUBoostRegressor(n_estimators=20, n_jobs=2, **PLAIN).fit(*numeric_table(20_000))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_and_concurrent_fits_give_the_serial_result():
    serial = fit_a_model()
    with multiprocessing.get_context("fork").Pool(1) as pool, ThreadPoolExecutor(4) as threads:
        for model in (pool.apply_async(fit_a_model).get(300), *threads.map(fit_a_model, range(4))):
            assert_same_model(serial, model)


def test_threads_follow_the_cpus_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)
    devices._cpu_count.cache_clear()
    try:
        assert devices.backend_for("cpu").threads == 2
    finally:
        devices._cpu_count.cache_clear()


@contextmanager
def stopped_by_ctrl_c():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            yield
    finally:
        signal.signal(signal.SIGINT, handler)


def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    before = fit_a_model()
    with stopped_by_ctrl_c():
        GPUBoostRegressor(n_estimators=10**5, n_jobs=2, **PLAIN).fit(*numeric_table(20_000))
    assert_same_model(before, fit_a_model())


def test_ctrl_c_stops_a_round_that_would_never_end():
    backend, cells = devices.backend_for("cpu", 2), np.ones(100_000, np.int64)
    program = backend.record(Repeat(backend.clear(cells), pending=np.ones(1, np.int64)))
    backend.record(backend.clear(cells[:1]))(1)  # nothing is left to compile
    with stopped_by_ctrl_c():
        program(1)
    assert not cells.any()


def test_one_huge_label_does_not_stop_the_rest_from_being_learned():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 3))
    y = 1 + 0.3 * np.sin(2 * x[:, 0]) + 0.1 * x[:, 1]
    x[:, 2], y[0] = np.arange(len(x)) == 0, 1e9
    model = GPUBoostRegressor(n_estimators=150, max_depth=5, **PLAIN).fit(x, y)
    assert np.sqrt(np.mean((model.predict(x)[1:] - y[1:]) ** 2)) < 0.1 * y[1:].std()
