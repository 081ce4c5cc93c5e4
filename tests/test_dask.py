"""Fits on real Dask workers. `test_peers.py` covers every method and option with threads in their place."""

import os
import signal as signals
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, wait
from scipy import sparse
from sklearn.base import clone

import gpuboost
from emulator import Emulator
from gpuboost import AdaBoostRegressor, GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.callbacks import Checkpoint, LearningRateSchedule
from gpuboost.dask import WorkerLostError, fit, packing, predict
from peers import Nccl, fit_on_threads
from support import assert_same_model, classes_of, mixed_table, numeric_table

FRAME, SIGNAL = mixed_table(1500, levels=60)
FRAME.loc[1400, "city"] = "seen once"
LABELS = pd.Series(np.where(SIGNAL > 0, "yes", "no"))
NOISY = pd.Series(classes_of(SIGNAL + 2 * np.random.default_rng(0).normal(size=1500), 3)).astype(str)
BOUNDS = [0, 700, 700, 703, 1200, 1500]  # one partition is empty
COMPUTED = []  # keeps partitions where they were put
FEW = {"n_estimators": 5, "max_depth": 5, "device": "cpu"}
HASTY = GPUBoostClassifier(learning_rate=0.5, device="cpu")  # the defaults' trials and refit, in few rounds
LOCAL = {
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "threads_per_worker": 1,
}


@pytest.fixture(scope="module")
def client():
    """Threads fill the disk cache first, or else each worker would compile the same kernels for itself."""
    for model, x in [(HASTY, FRAME), (GPUBoostClassifier(**FEW), numeric_table(1500)[0])]:
        fit_on_threads(model, {"X": x, "y": NOISY}, cuts=[0.5], owners=[0, 1])
    with LocalCluster(n_workers=3, **LOCAL) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def forget_partitions():
    yield
    COMPUTED.clear()


def placed(client, table, workers=3):
    """A collection with uneven partitions, computed in turn on that many of the workers."""
    client.wait_for_workers(workers)
    if isinstance(table, np.ndarray):
        lazy = da.from_array(table, (tuple(np.diff(BOUNDS).tolist()), *table.shape[1:]), name=False)
    else:
        lazy = dd.from_delayed(
            [dask.delayed(table[start:stop]) for start, stop in pairwise(BOUNDS)], table[:0]
        )
    parts, addresses = lazy.to_delayed(optimize_graph=False), sorted(client.nthreads())
    COMPUTED.extend(
        client.persist(part, workers=addresses[turn % workers], optimize_graph=False)
        for turn, part in enumerate(getattr(parts, "flat", parts))
    )
    with client.as_current():
        wait(COMPUTED)
    return lazy


def members_of_last_fit(client):
    log = client.run_on_scheduler(lambda dask_scheduler: [each.key for each in dask_scheduler.transition_log])
    keys = [key for key in log if str(key).startswith("gpuboost-")]
    return {key for key in keys if key.startswith(keys[-1].rpartition("-")[0])}


def wait_until_idle(client):
    deadline = time.monotonic() + 60
    while any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values()):
        assert time.monotonic() < deadline, "a worker is still in the fit"
        time.sleep(0.05)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_default_fits_are_those_of_one_process(client, workers):
    expected, model = clone(HASTY).fit(FRAME, NOISY), clone(HASTY)
    assert fit(model, placed(client, FRAME, workers), dd.from_pandas(NOISY, npartitions=4), client) is model
    assert len(members_of_last_fit(client)) == workers
    assert_same_model(expected, model)
    assert (model.params_, model.evals_result_) == (expected.params_, expected.evals_result_)
    np.testing.assert_array_equal(model.predict(FRAME), expected.predict(FRAME))


def test_arrays_weights_and_eval_sets(client):
    (x, y), weights = numeric_table(1500, 40), np.random.default_rng(0).random(1500)
    labels, model = classes_of(y, 3), GPUBoostClassifier(**FEW, eval_metric=["auc", "log_loss"])
    labels[701] = 3
    held = {"X": x[::3], "y": labels[::3], "sample_weight": weights[::3]}
    expected = clone(model).fit(x, labels, weights, eval_set=[(x[:50], labels[:50]), held])
    others = [
        (da.from_array(x[:50], (20, 7)), labels[:50]),
        {name: da.from_array(v) for name, v in held.items()},
    ]
    fit(model, placed(client, x), da.from_array(labels, 333), client, sample_weight=weights, eval_set=others)
    assert_same_model(expected, model)
    assert model.evals_result_ == expected.evals_result_


@pytest.mark.parametrize("as_frame", [False, True])
def test_rows_stay_on_their_workers(client, as_frame):
    def fetched():
        return sum(
            client.run(
                lambda dask_worker: sum(each["total"] for each in dask_worker.transfer_incoming_log)
            ).values()
        )

    x = da.random.default_rng(0).random((12_000, 50), chunks=(2000, -1))
    with client.as_current():
        x = client.persist(dd.from_dask_array(x) if as_frame else x)
        wait(x)
    before = fetched()
    fit(GPUBoostRegressor(**FEW), x, x[0] if as_frame else x[:, 0], client)
    assert len(members_of_last_fit(client)) > 1 and fetched() - before < 2000 * 50 * 8


@pytest.mark.parametrize("count", [0, 1, 32, 33, 1000])
def test_packed_sums_lose_nothing(count):
    rng = np.random.default_rng(count)
    edges = [0, 0, 1, -1, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 2**63 - 1, -(2**63)]
    for values in (rng.choice(edges, count), rng.integers(-(2**62), 2**62, count), np.zeros(count, np.int64)):
        totals, room = np.arange(count), np.full(packing.most_words(count) + 1, 7, np.int32)
        packing.add_packed(words := packing.packed(values, room), totals)
        np.testing.assert_array_equal(totals, values + np.arange(count))
        assert room[-1] == 7 and len(words) <= 2 * np.count_nonzero(values) + count / 16 + 4


def test_queries_may_span_workers(client):
    labels, qid, model = classes_of(SIGNAL, 3), np.arange(1500) // 45, GPUBoostRanker(**FEW)
    expected = clone(model).fit(FRAME, labels, qid=qid)
    assert_same_model(expected, fit(model, placed(client, FRAME), labels, client, qid=placed(client, qid)))


def test_labels_stay_with_their_rows_through_a_shuffle(client):
    values = np.random.default_rng(0).integers(10, size=3000)
    table = dd.from_pandas(
        pd.DataFrame({"key": np.arange(3000), "x": values, "y": values > 4}), npartitions=6
    )
    table = table.map_partitions(lambda part: part.sample(frac=1)).shuffle("key")
    model = fit(GPUBoostClassifier(**FEW), table[["x"]], table["y"], client)
    assert model.model_.trees.sizes.tolist() == [3] * 5  # one split parts the classes


def test_callbacks_and_progress_are_on_the_client(client, capsys):
    seen = []

    def note(number, metrics):
        seen.append(metrics["validation_0"]["rmse"])
        return number == 2

    model = GPUBoostRegressor(**FEW, callbacks=[LearningRateSchedule(lambda number: 1 / (number + 2)), note])
    expected = clone(model).fit(FRAME, SIGNAL, eval_set=[(FRAME, SIGNAL)])
    x = placed(client, FRAME)
    assert_same_model(
        expected, fit(model.set_params(verbose=True), x, SIGNAL, client, eval_set=[(x, SIGNAL)])
    )
    assert seen == 2 * model.evals_result_["validation_0"]["rmse"] and len(seen) == 6
    assert "Boosting" in capsys.readouterr().err


def test_a_schedule_has_its_say_in_the_number_of_rounds(client):
    seen = []
    schedule = LearningRateSchedule(lambda number: 0.9 / (number + 1))
    callbacks = [schedule, lambda number, metrics: seen.append(number)]
    model = GPUBoostRegressor(**FEW | {"n_estimators": 40, "learning_rate": 0.01}, callbacks=callbacks)
    model.set_params(early_stopping_rounds=1, refit=True)
    expected = clone(model).fit(FRAME, SIGNAL)
    assert_same_model(expected, fit(model, placed(client, FRAME), SIGNAL, client))
    assert seen == 2 * [*range(model.n_estimators_)] and model.n_estimators_ < 40


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_workers_stop_when_the_client_does(client, error):
    def interrupt(number, metrics):
        raise error

    model = GPUBoostRegressor(**FEW, callbacks=interrupt)
    with pytest.raises(error):
        fit(model, placed(client, FRAME), SIGNAL, client)
    wait_until_idle(client)
    assert not hasattr(model, "model_")


def test_one_workers_error_is_the_fits(client):
    with pytest.raises(ValueError, match=r"y must not contain NaN.* row 701 "):
        fit(
            GPUBoostRegressor(**FEW),
            placed(client, FRAME),
            np.where(FRAME.index == 701, np.nan, SIGNAL),
            client,
        )
    wait_until_idle(client)


def test_warnings_reach_the_client(client):
    with pytest.warns(UserWarning, match="there is no qid"):
        fit(GPUBoostRanker(**FEW), placed(client, FRAME), classes_of(SIGNAL, 3), client)


def test_bad_input_is_named(client):
    x, model = da.ones((20, 3), chunks=10), GPUBoostRegressor(**FEW)
    y, held = np.arange(20), gpuboost.Dataset(np.ones((2, 3)), [0, 1], device="cpu")
    ragged = dd.from_delayed(
        [dask.delayed(FRAME[:10]), dask.delayed(FRAME[:10][["b", "a"]])], FRAME[:0], verify_meta=False
    )
    for table, labels, options, message in [
        (x, y[:19], {}, "X and y have inconsistent numbers of samples: 20 and 19"),
        (x[:0], y[:0], {}, "X has 0 sample"),
        (x, None, {}, "requires y"),
        (x.compute(), y, {}, "X must be a Dask array or DataFrame, not ndarray"),
        (x, y, {"eval_set": [(x.compute(), y)]}, r"X of eval_set\[0\] must be a Dask"),
        (x, y, {"qid": y}, "unexpected keyword argument 'qid'"),
        (x, y, {"eval_set": [held]}, "a Dataset in eval_set cannot be distributed"),
        (x.map_blocks(sparse.csr_matrix), y, {}, "sparse partitions, which cannot be distributed"),
        (ragged, y, {}, "partitions of X have different columns"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fit(model, table, labels, client, **options)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_raw"])
def test_prediction_keeps_partitions_and_index(client, method):
    frame = FRAME.set_index(FRAME.index * 2)
    model = GPUBoostClassifier(**FEW).fit(frame, LABELS)
    lazy = predict(model, placed(client, frame), method=method)
    result = client.compute(lazy).result()
    assert lazy.npartitions == len(BOUNDS) - 1 and result.index.equals(frame.index)
    np.testing.assert_array_equal(result.to_numpy(), getattr(model, method)(frame))
    assert method != "predict_proba" or result.columns.tolist() == ["no", "yes"]


@pytest.mark.parametrize("model", [GPUBoostRegressor(**FEW, objective="normal"), AdaBoostRegressor(**FEW)])
def test_prediction_of_arrays(model):
    x, y = numeric_table(300)
    lazy = predict(model.fit(x, y), da.from_array(x, ((100, 0, 200), 4)))
    assert lazy.shape == model.predict(x).shape
    np.testing.assert_array_equal(lazy.compute(scheduler="threads"), model.predict(x))


def test_prediction_with_offsets():
    x, y = numeric_table(300)
    frame = pd.DataFrame(x).add_prefix("x").assign(offset=y / 2)
    model, table = (
        GPUBoostRegressor(**FEW).fit(frame.iloc[:, :-1], y, base_margin=y / 2),
        dd.from_pandas(frame, 3),
    )
    for lazy in (
        predict(model, da.from_array(x, 70), base_margin=da.from_array(y / 2, 110)),
        predict(model, table.drop(columns="offset").values, base_margin=table["offset"].values),
        predict(model, table, base_margin=table["offset"]),
    ):
        np.testing.assert_array_equal(lazy.compute(scheduler="sync"), model.predict(x, base_margin=y / 2))
    with pytest.raises(ValueError, match="base_margin"):
        predict(model, table)
    with pytest.raises(ValueError, match="base_margin has 2 partitions"):
        predict(model, table, base_margin=dd.from_pandas(frame["offset"], 2))


def test_predicted_labels_can_be_saved(tmp_path):
    model, table = GPUBoostClassifier(**FEW).fit(FRAME, LABELS), dd.from_pandas(FRAME, 2)
    with dask.config.set(scheduler="sync"):
        table.assign(label=predict(model, table)).to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["label"].tolist() == model.predict(FRAME).tolist()


def test_prediction_leaves_callbacks_behind(client, tmp_path):
    with (tmp_path / "log").open("w") as log:
        model = GPUBoostRegressor(**FEW, callbacks=lambda number, metrics: print(number, file=log))
        lazy = predict(model.fit(FRAME, SIGNAL), placed(client, FRAME))
        np.testing.assert_array_equal(client.compute(lazy).result(), model.predict(FRAME))


def test_fits_take_turns(client):
    x, models = placed(client, FRAME), [GPUBoostRegressor(**FEW, subsample=share) for share in (0.5, 0.7)]
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(lambda model: fit(model, x, SIGNAL, client), models):
            assert_same_model(clone(model).fit(FRAME, SIGNAL), model)
    assert dask.config.get("scheduler", None) is None


def test_rows_that_were_lost_before_the_fit_are_reported(client):
    part = client.scatter(np.ones((9, 2)), hash=False)
    x = da.from_delayed(part, (9, 2), float)
    client.cancel([part])
    with pytest.raises(WorkerLostError, match="before the fit began"):
        fit(GPUBoostRegressor(**FEW), x, np.arange(9), client)


def test_without_a_client_a_cluster_starts_that_only_this_machine_can_reach():
    def listening():
        return {
            each.laddr for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN
        }

    before, during = listening(), set()
    model = GPUBoostRegressor(**FEW, callbacks=lambda number, metrics: during.update(listening()))
    fit(model, dd.from_pandas(FRAME, npartitions=3), SIGNAL)
    assert_same_model(GPUBoostRegressor(**FEW).fit(FRAME, SIGNAL), model)
    assert {address.ip for address in during - before} == {"127.0.0.1"} and listening() == before


@pytest.mark.parametrize("cuda", ["emulator"], indirect=True)
@pytest.mark.parametrize(("gpus", "through_nccl"), [(2, True), (1, False)])
def test_gpus_sum_through_nccl_unless_workers_share_one(cuda, monkeypatch, gpus, through_nccl):
    nccl = Nccl()
    monkeypatch.setattr(Emulator, "count", gpus)
    monkeypatch.setattr(Emulator, "nccl", lambda self: nccl)
    model = GPUBoostRegressor(**FEW)
    with LocalCluster(n_workers=2, processes=False, **LOCAL) as cluster, Client(cluster) as client:
        shared = fit(clone(model).set_params(device="cuda"), placed(client, FRAME, 2), SIGNAL)
    assert_same_model(model.fit(FRAME, SIGNAL), shared)
    assert shared.device_ == "cuda:0" and nccl.aborted == 2 * through_nccl
    assert any(group[0].numbers_summed for group in nccl.groups.values()) == through_nccl


def test_workers_on_real_gpus(cuda, client, request):
    if "emulator" in request.node.name:
        pytest.skip("worker processes have no emulator")
    model = GPUBoostClassifier(device="cpu")
    assert_same_model(
        fit(clone(model).set_params(device=cuda), placed(client, FRAME), LABELS, client),
        model.fit(FRAME, LABELS),
    )


@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_worker_ends_the_fit_which_resumes_from_its_checkpoint(client, tmp_path, rank):
    x, model = placed(client, FRAME), GPUBoostRegressor(**FEW | {"n_estimators": 9}, subsample=0.8)
    address, victim = sorted(client.run(os.getpid).items())[rank]

    def kill(number, metrics):
        if number == 4:
            os.kill(victim, signals.SIGKILL)

    doomed = clone(model).set_params(callbacks=[Checkpoint(tmp_path / "model.gpb", every=2), kill])
    with pytest.raises(WorkerLostError, match=f"{address} was lost.*warm_start"):
        fit(doomed, x, SIGNAL, client)
    COMPUTED.clear()
    client.wait_for_workers(3)
    wait_until_idle(client)
    resumed = gpuboost.load(tmp_path / "model.gpb", device="cpu").set_params(warm_start=True)
    assert resumed.n_estimators_ == 4
    assert_same_model(model.fit(FRAME, SIGNAL), fit(resumed, placed(client, FRAME, 2), SIGNAL, client))
