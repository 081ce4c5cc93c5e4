"""Errors that name their cause, devices, and scikit-learn's conventions."""

import gc

import numpy as np
import pytest
import scipy.sparse
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpuboost
from conftest import HAS_GPU
from emulator.arrays import LIVE
from gpuboost import (
    Dataset,
    GPUBoostClassifier,
    GPUBoostRegressor,
    devices,
)
from support import PLAIN, assert_same_model, numeric_table

X, Y = numeric_table(200)
WEIGHT_IS_NOT_COPIES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are relative to their mean"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in gpuboost.__all__ if "Boost" in name])
def test_scikit_learns_checks(name):
    results = check_estimator(
        getattr(gpuboost, name)(device="cpu"), expected_failed_checks=WEIGHT_IS_NOT_COPIES, on_fail=None
    )
    failed = {
        each["check_name"]: repr(each["exception"])[:300] for each in results if each["status"] == "failed"
    }
    assert not failed and len(results) > 30


def test_pipelines_searches_and_calibration():
    model = GPUBoostClassifier(n_estimators=10, device="cpu")
    grid = {"gpuboostclassifier__learning_rate": [1e-9, 0.3]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, n_jobs=2, cv=2).fit(X, Y > 0)
    assert search.best_params_ == {"gpuboostclassifier__learning_rate": 0.3}
    assert CalibratedClassifierCV(model, cv=2).fit(X, Y > 0).score(X, Y > 0) > 0.8


def test_metadata_is_routed():
    weights, groups = np.linspace(1, 5, len(Y)), np.arange(len(Y)) // 10
    model = GPUBoostRegressor(n_estimators=20, early_stopping_rounds=3, **PLAIN)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True, groups=True).set_score_request(sample_weight=False)
        search = GridSearchCV(model, {}, cv=GroupKFold(2)).fit(X, Y, sample_weight=weights, groups=groups)
    assert_same_model(search.best_estimator_, model.fit(X, Y, weights, groups=groups))


@pytest.mark.parametrize(
    ("theirs", "ours"), [("num_leaves", "max_leaves"), ("gamma", "min_split_gain"), ("max_dept", "max_depth")]
)
def test_an_unknown_parameter_suggests_the_right_one(theirs, ours):
    with pytest.raises(TypeError, match=f"no parameter '{theirs}'; use '{ours}'"):
        GPUBoostRegressor(**{theirs: 3})
    with pytest.raises(ValueError, match=f"use '{ours}'"):
        GPUBoostRegressor().set_params(**{theirs: 3})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("learning_rate", float("nan")),
        ("max_depth", -1),
        ("max_leaves", 1 << 20),
        ("max_bin", 256),
        ("subsample", 1.5),
        ("grow_policy", "lossguide"),
        ("objective", "mse"),
        ("eval_metric", "auc"),
        ("device", "gpu"),
        ("n_jobs", 0),
        ("callbacks", [3]),
    ],
)
def test_a_bad_value_names_its_parameter(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        GPUBoostRegressor(**{"device": "cpu", name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda m: m.fit(X, np.where(np.arange(200) == 7, np.nan, Y)), "y must not contain NaN.*row 7"),
        (lambda m: m.fit(X, Y[:-1]), "200 and 199"),
        (lambda m: m.fit(X, Y.astype(str)), "y must be numeric"),
        (lambda m: m.fit(X, Y).predict(X[:, :3]), "3 features.*expecting 6"),
        (lambda m: m.fit(X, Y, eval_set=(X, Y)), "list of .X, y. pairs"),
        (lambda m: m.fit(X, Y, eval_set=[Dataset(X[:50], Y[:50], device="cpu")]), "reference="),
        (lambda m: m.fit(X, Y, base_margin=Y, eval_set=[(X, Y)]), "base_margin must be given for both"),
        (lambda m: m.fit(X, Y, base_margin=Y).predict(X), "pass base_margin="),
        (lambda m: m.fit(Dataset(X, Y, device="cpu"), Y), "y must be given to it"),
        (lambda m: m.set_params(max_bin=9).fit(Dataset(X, Y, device="cpu")), "binned with 255"),
        (lambda m: m.fit(X, Y, groups=[1, 2]), "X and groups"),
    ],
)
def test_bad_data_names_its_cause(fit, message):
    with pytest.raises(ValueError, match=message):
        fit(GPUBoostRegressor(n_estimators=1, device="cpu"))


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        GPUBoostRegressor(n_estimators=200, **PLAIN | {"learning_rate": 1000}).fit(X, Y)


def test_only_auto_falls_back_and_it_says_why(monkeypatch):
    def broken(number):
        raise RuntimeError("the driver is too old")

    monkeypatch.setattr(devices, "open_gpu", broken)
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    with pytest.raises(RuntimeError, match="device='cuda' has no usable GPU: the driver is too old"):
        GPUBoostRegressor(device="cuda").fit(X, Y)
    with pytest.warns(UserWarning, match=r"using the CPU.*the driver is too old"):
        assert GPUBoostRegressor(n_estimators=1).fit(X, Y).device_ == "cpu"


def test_device_arrays_give_the_same_model_and_stay_on_the_device(cuda):
    xp, params = devices.backend_for(cuda).xp, PLAIN | {"n_estimators": 2, "max_depth": 3}
    for kind, y in [(GPUBoostRegressor, Y), (GPUBoostClassifier, 3 * (Y > 0))]:
        host = kind(**params).fit(X, y, np.abs(Y))
        model = kind(**params | {"device": "auto"}).fit(*map(xp.asarray, (X, y, np.abs(Y))))
        assert_same_model(host, model)
        assert model.device_ == "cuda:0"
        np.testing.assert_array_equal(model.predict(xp.asarray(X)).get(), host.predict(X))
        assert model.score(*map(xp.asarray, (X, y, np.abs(Y)))) == host.score(X, y, np.abs(Y))


@pytest.fixture
def in_use(cuda, request):
    """Other processes may share the GPU, so its free memory says nothing."""
    if "emulator" in request.node.name:
        return lambda bare=False: len(LIVE)
    from gpuboost_kernels.cuda.memory import POOL

    def pooled(bare=False):
        if bare:
            POOL.free_all_blocks()
        return POOL.total_bytes()

    return pooled


def test_device_memory_is_released_with_a_dataset_or_a_prediction(cuda, in_use):
    def use_and_drop():
        dataset = Dataset(X, Y, device=cuda)
        model = GPUBoostRegressor(n_estimators=3, early_stopping_rounds=2, **PLAIN | {"device": cuda})
        model.fit(dataset).predict(devices.backend_for(cuda).xp.asarray(X))

    use_and_drop()
    gc.collect()
    before = in_use(bare=True)
    use_and_drop()
    assert in_use() <= before


def test_device_memory_is_released_when_fit_returns_or_raises(cuda, in_use):
    def fit(**params):
        model = GPUBoostRegressor(n_estimators=2, max_leaves=4, **PLAIN | {"device": cuda} | params)
        return model.fit(X, Y, eval_set=[(X, Y)])

    def interrupt(y, scores):
        raise KeyboardInterrupt

    kept = [fit()]  # loads the kernels, which stay
    gc.collect()
    gc.disable()  # memory must not wait for a collection
    try:
        before = in_use(bare=True)
        kept += [fit(), fit(dropout_rate=0.5)]
        with pytest.raises(ZeroDivisionError) as raised:
            fit(callbacks=[lambda round_, metrics: 1 / 0])
        assert in_use() <= before and raised.traceback
        with pytest.raises(KeyboardInterrupt) as raised:
            fit(objective=interrupt)
        assert in_use() <= before and "in interrupt" in raised.value.__notes__[0]
    finally:
        gc.enable()


def test_running_out_of_device_memory_is_a_clear_error_and_the_next_fit_works(cuda, monkeypatch):
    class OutOfMemoryError(MemoryError):
        pass

    def refuse(*args):
        raise OutOfMemoryError("Out of memory allocating 4,096 bytes.")

    model = GPUBoostRegressor(n_estimators=1, max_depth=3, **PLAIN | {"device": cuda})
    with monkeypatch.context() as patch:
        patch.setattr(type(devices.backend_for(cuda)), "splitter", refuse)
        with pytest.raises(MemoryError, match=r"too little memory.*4,096 bytes.*more bytes were free"):
            model.fit(X, Y)
    assert model.fit(X, Y).n_estimators_ == 1


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
def test_what_cupy_has_cached_is_freed_only_when_it_matters():
    import cupy

    from gpuboost_kernels.cuda.memory import release_callers_cache

    cupy.empty(1 << 20, np.uint8)
    cached = cupy.get_default_memory_pool().free_bytes
    before = cached()
    release_callers_cache(100 * before)
    assert cached() == before
    release_callers_cache(before)
    assert cached() < before


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
def test_a_fit_stays_on_the_callers_gpu_stream():
    import cupy

    model = GPUBoostRegressor(n_estimators=3, **PLAIN)
    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        assert_same_model(clone(model).set_params(device="cuda").fit(cupy.asarray(X), Y), model.fit(X, Y))
        assert cupy.cuda.get_current_stream() is stream
    finally:
        cupy.cuda.Stream.null.use()


def test_what_cannot_be_predicted_or_scored_names_the_way():
    x, y = numeric_table(100)
    model = GPUBoostRegressor(objective="quantile", quantile=[0.1, 0.9], n_estimators=1, **PLAIN).fit(x, y)
    with pytest.raises(TypeError, match="pass the table itself"):
        model.predict(Dataset(x, y, device="cpu"))
    with pytest.raises(ValueError, match="use evaluate"):
        model.score(x, y)
    with pytest.raises(TypeError, match=r"no parameter 'warm_start'$"):
        gpuboost.AdaBoostClassifier(warm_start=True)


def test_several_labels_may_be_scored_against_a_sparse_matrix():
    x, _ = numeric_table(100)
    labels = (x[:, :2] > 0).astype(int)
    model = GPUBoostClassifier(n_estimators=3, **PLAIN).fit(x, labels)
    assert model.score(x, scipy.sparse.csr_array(labels)) == (model.predict(x) == labels).all(axis=1).mean()


@pytest.mark.parametrize("kind", [object, np.dtypes.StringDType()], ids=str)
def test_score_takes_any_labels_that_fit_does(kind):
    x, signal = numeric_table(200)
    numbers = np.digitize(signal, [-1, 1])
    model = GPUBoostClassifier(n_estimators=2, max_depth=2, device="cpu")
    expected, labels = model.fit(x, numbers).score(x, numbers), numbers.astype(kind)
    assert model.fit(x, labels).score(x, labels) == expected < 1
