"""Copies of a row give away its label neither to early stopping nor to target statistics."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss, roc_auc_score

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.data.copies import keys_of_copies
from support import PLAIN, fit_on_every_device, mixed_table, numeric_table

REPEATS = np.random.default_rng(0).integers(500, size=1500)


def keys_of(x, y, device="cpu"):
    dataset = Dataset(x, device=device)
    with dataset.backend.active():
        return keys_of_copies(dataset, y[:, None])


def test_repeated_rows_are_not_learned_by_heart():
    (x, signal), repeats = numeric_table(9000), np.random.default_rng(0).integers(1500, size=4500)
    y = signal + 2 * np.random.default_rng(1).normal(size=len(x)) > 0
    once, repeated = (
        log_loss(y[1500:], GPUBoostClassifier(device="cpu").fit(x[rows], y[rows]).predict_proba(x[1500:]))
        for rows in (np.unique(repeats), repeats)
    )
    assert repeated < 1.1 * once


def test_an_overlap_at_the_end_is_not_taken_for_new_rows():
    x, signal = numeric_table(6000)
    y, rows = signal + 2 * np.random.default_rng(1).normal(size=len(x)) > 0, np.r_[:1500, 900:1200]
    model = GPUBoostClassifier(validation_split="last", device="cpu")
    once, overlapping = (
        log_loss(y[1500:], model.fit(x[own], y[own]).predict_proba(x[1500:])) for own in (rows[:1500], rows)
    )
    assert overlapping < 1.05 * once


def test_oversampling_does_not_leak_through_a_category():
    (x, signal), rng = mixed_table(6000, levels=1500), np.random.default_rng(2)
    y = signal + rng.normal(size=len(x)) > 1.5
    rows = np.r_[:3000, rng.choice(np.flatnonzero(y[:3000]), 2000)]
    model = GPUBoostClassifier(n_estimators=60, device="cpu")
    once, oversampled = (
        roc_auc_score(y[3000:], model.fit(x.iloc[own], y[own]).predict_raw(x[3000:]))
        for own in (rows[:3000], rows)
    )
    assert oversampled > once - 0.02


def test_just_the_copies_share_a_key_in_dense_and_sparse_tables(device):
    x, y = numeric_table(500)
    x[np.abs(x) < 0.3] = 0
    keys = keys_of(x[REPEATS], y[REPEATS], device)
    np.testing.assert_array_equal(keys == keys[:, None], np.equal.outer(REPEATS, REPEATS))
    np.testing.assert_array_equal(keys_of(sparse.csr_array(x[REPEATS]), y[REPEATS], device), keys)


def test_copies_are_found_though_each_got_its_own_id():
    x, y = numeric_table(500)
    frame = pd.DataFrame(x[REPEATS]).add_prefix("x")
    keys = keys_of(frame.assign(id=frame.index.astype(str)), y[REPEATS])
    np.testing.assert_array_equal(keys == keys[:, None], np.equal.outer(REPEATS, REPEATS))


def test_a_table_that_is_repeated_whole_has_copies_however_often():
    x, y = numeric_table(100)
    assert len(set(keys_of(np.tile(x, (30, 1)), np.tile(y, 30)))) == 100


@pytest.mark.parametrize(
    "case", ["distinct rows", "few possible rows", "a catalogue", "other targets", "one row"]
)
def test_rows_that_are_not_copies_are_split_one_by_one(case):
    x, y = numeric_table(1500)
    x, y = {
        "distinct rows": (x, y),
        "few possible rows": (whole := np.rint(2 * x[:, [0, 3, 4]]), whole.sum(axis=1) > 0),
        "a catalogue": (x[REPEATS % 50], y[REPEATS % 50]),
        "other targets": (x[REPEATS], y),
        "one row": (x[:1], y[:1]),
    }[case]
    assert keys_of(x, y) is None


def test_every_device_finds_the_same_copies(cuda):
    x, y = mixed_table(500, levels=400)
    model = GPUBoostRegressor(n_estimators=3, early_stopping_rounds=2, max_depth=3, max_bin=63, **PLAIN)
    fit_on_every_device(model, x.iloc[REPEATS], y[REPEATS])
