"""A file opens whole or is refused with its cause."""

import errno
import hashlib
import os
import pickle
import stat
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, ModelFileError, load
from gpuboost.model import file
from support import PLAIN, assert_same_model, classes_of, mixed_table


@pytest.fixture(scope="module")
def model():
    x, signal = mixed_table(1000, levels=300)
    params = PLAIN | {"category_encoding": "auto", "monotone_constraints": {0: 0}, "class_weight": {1: 2.0}}
    return GPUBoostClassifier(n_estimators=2, max_depth=3, **params).fit(x, classes_of(signal, 3))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.gpb")
    return tmp_path / "model.gpb"


def test_a_loaded_estimator_is_the_saved_one(model, path):
    loaded = load(path, device="cpu")
    assert_same_model(model, loaded)
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert loaded.params_ == model.params_ and list(loaded.feature_names_in_) == list(model.feature_names_in_)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a gpuboost model"),
        (lambda data: pickle.dumps(data), "not a gpuboost model"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data[:8] + b"\2" + data[9:], "has format 2.*upgrade"),
    ],
)
def test_damage_is_named(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelFileError, match=message):
        load(path, device="cpu")


def test_a_subclass_is_loaded_as_its_base(path):
    @dataclass(kw_only=True)
    class Mine(GPUBoostClassifier):
        note: str = "extra"

    frame, signal = mixed_table(100)
    (model := Mine(n_estimators=2, **PLAIN).fit(frame, signal > 0)).save(path)
    assert type(load(path)) is GPUBoostClassifier
    assert_same_model(load(path), model)


def test_any_flipped_bit_is_refused(path):
    data, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for bit in [*range(8 * file.HEADER.size), *rng.integers(8 * len(data), size=100)]:
        path.write_bytes(data ^ np.where(np.arange(len(data)) == bit // 8, 1 << bit % 8, 0).astype(np.uint8))
        with pytest.raises(ModelFileError):
            load(path, device="cpu")


def mutated(value, rng):
    """A JSON value with one thing changed somewhere inside."""
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else rng.integers(len(value))
        value = value.copy()
        value[key] = mutated(value[key], rng)
        return value
    return [None, -1, 0, 2, 2**31, 1e300, "x", [], {}, True][rng.integers(10)]


def test_a_file_with_a_right_checksum_and_wrong_contents_is_refused_or_safe(device, path):
    """The emulator's arrays end at an unreadable page, so a read out of bounds would crash the test."""
    with file.reading(path) as (document, arrays):
        pass
    rng, (x, _), refused = np.random.default_rng(0), mixed_table(40, levels=300), 0
    for _ in range(400):
        name = str(rng.choice(list(arrays)))
        array, changed = arrays[name].copy(), document
        if (kind := rng.integers(4)) == 0:
            changed = document | {
                (part := rng.choice(["schema", "encoding", "loss", "units", "estimator"])): mutated(
                    document[part], rng
                )
            }
        elif kind == 1 and array.size:
            array.flat[rng.integers(array.size)] = np.array(
                rng.choice([-1, 0, 1, 7, 255, 2**20, 2**31 - 1])
            ).astype(array.dtype)
        else:
            array = [array[:-1], array.astype(float), array[None], array[::-1]][rng.integers(4)]
        file.write(path, changed, arrays | {name: array})
        try:
            loaded = load(path, device=device)
        except ModelFileError:
            refused += 1
        else:
            try:
                assert loaded.predict_proba(x).shape == (40, 3)
            except (ValueError, TypeError) as error:
                assert "column" in str(error)  # the file now describes another table
    assert refused > 150


def test_a_full_disk_leaves_the_old_file_whole(model, path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = hashlib.sha256(path.read_bytes()).digest()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert hashlib.sha256(path.read_bytes()).digest() == before and list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_permissions_and_links(model, path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    model.save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_column_of_ids_stays_out_of_the_file(tmp_path, device):
    emails = [f"user{number}@example.com" for number in range(400)]
    frame = pd.DataFrame({"x": np.arange(404.0), "email": emails + ["shared"] * 4})
    model = GPUBoostRegressor(n_estimators=3, device=device).fit(frame, frame["x"])
    model.save(tmp_path / "model")
    assert model.model_.schema.levels[1] == ["shared"]
    assert b"example.com" not in (tmp_path / "model").read_bytes()
    assert model.score(frame.assign(email="new"), frame["x"]) > 0.4


@pytest.mark.parametrize(("spelling", "placeholder"), [("u{}".format, 0), (int, "unknown")])
def test_a_placeholder_among_ids_does_not_set_their_type(tmp_path, spelling, placeholder):
    ids = pd.Series([placeholder] * 4 + [*map(spelling, range(1, 401))], dtype=object)
    frame = pd.DataFrame({"x": np.arange(404.0), "id": ids})
    model = GPUBoostRegressor(n_estimators=3, device="cpu").fit(frame, frame["x"])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(frame), model.predict(frame))
    assert model.score(frame, frame["x"]) > 0.4


def test_labels_are_saved_or_else_refused_before_training(tmp_path):
    x, model = np.arange(20.0)[:, None], GPUBoostClassifier(n_estimators=2, device="cpu")
    bands = pd.cut(x[:, 0], 2)
    with pytest.raises(ValueError, match=r"Interval.*astype\(str\)"):
        model.fit(x, bands)
    model.fit(x, np.array([*map(str, bands)], np.dtypes.StringDType())).save(tmp_path / "model")
    assert load(tmp_path / "model", device="cpu").predict(x).tolist() == [*map(str, bands)]


def test_whole_decimals_are_classes(tmp_path):
    x, labels = np.arange(20.0)[:, None], [Decimal("0.00")] * 10 + [Decimal(2**60 + 1)] * 10
    GPUBoostClassifier(n_estimators=2, device="cpu").fit(x, labels).save(tmp_path / "model")
    assert load(tmp_path / "model", device="cpu").score(x, labels) == 1
    assert load(tmp_path / "model", device="cpu").classes_.tolist() == [0, 2**60 + 1]
