"""A table whose codes do not fit on the device trains more slowly, and to the same model."""

import errno
import gc
import tempfile

import numpy as np
import pytest
from sklearn.base import clone

from emulator import arrays
from gpuboost import AdaBoostClassifier, Dataset, GPUBoostClassifier, GPUBoostRegressor, devices
from gpuboost.data import reader, room
from support import assert_same_model, classes_of, mixed_table, numeric_table

FRAME, SIGNAL = mixed_table(1500)
ROWS_BYTES = 8 * len(FRAME)
LIMITS = {"both copies": 2 * ROWS_BYTES, "rows only": 2 * ROWS_BYTES - 1, "paged": ROWS_BYTES - 1}


def placement(dataset):
    if dataset.backend.is_paged(dataset.bins.rows):
        return "paged" if not len(dataset.bins.columns) else "paged, with columns"
    return "both copies" if len(dataset.bins.columns) else "rows only"


@pytest.mark.parametrize("step", LIMITS)
def test_a_limit_takes_each_step_and_changes_no_tree(device, step):
    model = GPUBoostRegressor(n_estimators=3, max_leaves=20, subsample=0.8, category_encoding="sets")
    expected = clone(model).set_params(device="cpu").fit(FRAME, SIGNAL)
    limited = Dataset(FRAME, SIGNAL, device=device, memory_limit=LIMITS[step])
    assert placement(limited) == step
    assert_same_model(expected, clone(model).fit(limited))
    assert placement(limited) == step
    roomy = Dataset(FRAME, SIGNAL, device=device)
    assert placement(roomy) == "both copies"
    assert_same_model(expected, clone(model).set_params(memory_limit=LIMITS[step]).fit(roomy))
    assert placement(roomy) == step


@pytest.mark.parametrize(
    "model",
    [
        GPUBoostClassifier(n_estimators=4, early_stopping_rounds=2, refit=True, category_encoding="target"),
        GPUBoostClassifier(n_estimators=2, grow_policy="symmetric", max_depth=3, step="gradient"),
        AdaBoostClassifier(n_estimators=3, max_depth=2),
    ],
    ids=["holdout and target statistics", "symmetric", "adaboost"],
)
def test_paged_fits_are_the_same(device, model):
    labels = classes_of(SIGNAL, 3)
    paged = clone(model).set_params(device=device, memory_limit=0).fit(FRAME, labels)
    assert_same_model(clone(model).set_params(device="cpu").fit(FRAME, labels), paged)


def test_streamed_and_paged_defaults_are_those_in_memory(tmp_path):
    FRAME.assign(label=SIGNAL > 0).to_parquet(tmp_path / "table.parquet", row_group_size=400)
    dataset = Dataset.from_parquet(tmp_path / "table.parquet", "label", device="cpu", memory_limit=0)
    assert placement(dataset) == "paged"
    assert_same_model(
        GPUBoostClassifier(device="cpu").fit(FRAME, SIGNAL > 0), GPUBoostClassifier().fit(dataset)
    )


@pytest.mark.parametrize("cuda", ["emulator"], indirect=True)
@pytest.mark.parametrize(("capacity", "step"), [(9.0, "both copies"), (6.0, "rows only"), (3.0, "paged")])
def test_a_small_gpu_needs_no_setting(cuda, monkeypatch, capacity, step):
    """The emulator refuses to allocate past its capacity, in MB. Each copy of the codes takes 3.07."""
    x, signal = numeric_table(12_000, 256)
    x, model = np.sign(x).astype(np.float32), GPUBoostRegressor(n_estimators=1, max_depth=3, device="cpu")
    expected = clone(model).fit(x, signal)
    monkeypatch.setattr(room, "WORKSPACE_BYTES", 1_500_000)
    monkeypatch.setattr(room, "NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(reader, "TILE_BYTES", 200_000)
    gc.collect()
    monkeypatch.setattr(arrays, "CAPACITY", arrays.CAPACITY - arrays.free_bytes() + int(capacity * 1e6))
    dataset = Dataset(x, signal, device="cuda")
    assert_same_model(expected, model.set_params(device="cuda").fit(dataset))
    assert placement(dataset) == step


def test_a_fit_with_many_outputs_makes_room_for_them(monkeypatch):
    dataset, backend = Dataset(FRAME, classes_of(SIGNAL, 3), device="cpu"), type(devices.backend_for("cpu"))
    monkeypatch.setattr(room, "NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(
        backend, "free_bytes", lambda self: room.WORKSPACE_BYTES + 2 * len(FRAME) * room.ROW_STATE_BYTES
    )
    GPUBoostRegressor(n_estimators=1, category_encoding="sets").fit(dataset)
    assert placement(dataset) == "both copies"
    GPUBoostClassifier(n_estimators=1, category_encoding="sets").fit(dataset)
    assert placement(dataset) == "paged"


def test_pages_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert placement(Dataset(FRAME, device="cpu", memory_limit=0)) == "paged"
    assert not [*tmp_path.iterdir()]


def test_a_full_disk_is_explained(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda prefix: open("/dev/full", "wb", buffering=0))  # noqa: SIM115
    with pytest.raises(OSError, match=r"12,000 bytes .* Set TMPDIR") as caught:
        Dataset(FRAME, device="cpu", memory_limit=0)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("limit", [-1, 2.5, "1GB", True])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match="memory_limit must be None or a number of bytes"):
        GPUBoostRegressor(memory_limit=limit).fit(FRAME, SIGNAL)
