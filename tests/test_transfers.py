"""Long arrays on their way to and from a device."""

import threading

import numpy as np
import pytest

from gpuboost import GPUBoostClassifier
from gpuboost.data import blocks, transfers
from gpuboost.data.workers import Workers
from gpuboost.estimators import labels


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(transfers, "FEWEST_STAGED_BYTES", 100)
    monkeypatch.setattr(transfers, "PINNED_BYTES", 4096)
    monkeypatch.setattr(transfers, "COPY_CELLS", 300)
    monkeypatch.setattr("gpuboost.data.workers.CELLS_PER_THREAD", 100)


@pytest.mark.parametrize("shape", [(0,), (3,), (5001,), (700, 3), (2, 1500)])
@pytest.mark.parametrize("dtype", ["?", "u2", "f4", "f8"])
def test_a_round_trip_changes_nothing(backend, shape, dtype):
    values = np.random.default_rng(0).integers(0, 3, shape[::-1]).astype(dtype).T
    with Workers(2) as workers:
        there = transfers.copied(values, backend, workers, backend.xp)
        back = transfers.copied(transfers.copied(there.T, backend, workers), backend, workers, np)
    np.testing.assert_array_equal(back.T, values, strict=True)
    assert not np.shares_memory(back, values)


@pytest.mark.parametrize("block_rows", [700, 5000])
def test_labels_and_predictions_survive_the_buffers(cuda, monkeypatch, block_rows):
    X = np.random.default_rng(0).normal(size=(2500, 3))
    y = (X[:, 0] > X[:, 1]) * 7
    expected = GPUBoostClassifier(n_estimators=2, max_depth=2, device="cpu").fit(X, y)
    probabilities, predicted = expected.predict_proba(X), expected.predict(X)
    monkeypatch.setattr(labels, "FEW_LABELS", 0)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", block_rows)
    model = GPUBoostClassifier(n_estimators=2, max_depth=2, device=cuda).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), probabilities, strict=True)
    np.testing.assert_array_equal(model.predict(X), predicted, strict=True)


def test_an_interrupted_prediction_leaves_no_thread(monkeypatch):
    X = np.random.default_rng(0).normal(size=(2500, 3))
    model = GPUBoostClassifier(n_estimators=2, device="cpu", n_jobs=2).fit(X, X[:, 0] > 0)

    def interrupt(scores):
        assert any(thread.name.startswith("gpuboost-data") for thread in threading.enumerate())
        raise KeyboardInterrupt

    monkeypatch.setattr(blocks, "BLOCK_ROWS", 700)
    monkeypatch.setattr("gpuboost.data.reader.COPY_CELLS", 100)
    monkeypatch.setattr("gpuboost.model.replay.Replays.run", lambda *_: None)
    monkeypatch.setattr(model, "_labels_of_batch", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        model.predict(X.astype(np.float16))
    assert kept.traceback and not any(each.name.startswith("gpuboost-data") for each in threading.enumerate())
