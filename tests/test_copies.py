"""Early stopping keeps a row's copies on one side of its holdout."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.boosting.copies import keys_of_copies
from gpuboost.boosting.training import Labelled
from support import PLAIN, fit_on_every_device, mixed_table, numeric_table

REPEATS = np.random.default_rng(0).integers(500, size=1500)


def keys_of(x, y, device="cpu"):
    dataset = Dataset(x, device=device)
    with dataset.backend.active():
        return keys_of_copies(Labelled(dataset, y[:, None], None))


def test_repeated_rows_are_not_learned_by_heart():
    (x, signal), repeats = numeric_table(9000), np.random.default_rng(0).integers(1500, size=4500)
    y = signal + 2 * np.random.default_rng(1).normal(size=len(x)) > 0
    once, repeated = (
        log_loss(y[1500:], GPUBoostClassifier(device="cpu").fit(x[rows], y[rows]).predict_proba(x[1500:]))
        for rows in (np.unique(repeats), repeats)
    )
    assert repeated < 1.1 * once


def test_just_the_copies_share_a_key_in_dense_and_sparse_tables(device):
    x, y = numeric_table(500)
    x[np.abs(x) < 0.3] = 0
    keys = keys_of(x[REPEATS], y[REPEATS], device)
    np.testing.assert_array_equal(keys == keys[:, None], np.equal.outer(REPEATS, REPEATS))
    np.testing.assert_array_equal(keys_of(sparse.csr_array(x[REPEATS]), y[REPEATS], device), keys)


@pytest.mark.parametrize("case", ["distinct rows", "few possible rows", "other targets", "one row"])
def test_rows_that_are_not_copies_are_split_one_by_one(case):
    x, y = numeric_table(1500)
    x, y = {
        "distinct rows": (x, y),
        "few possible rows": (x > 0, (x > 0).sum(axis=1)),
        "other targets": (x[REPEATS], y),
        "one row": (x[:1], y[:1]),
    }[case]
    assert keys_of(x, y) is None


def test_every_device_holds_out_the_same_copies(cuda):
    x, y = mixed_table(500, levels=400)
    model = GPUBoostRegressor(n_estimators=3, early_stopping_rounds=2, max_depth=3, max_bin=63, **PLAIN)
    fit_on_every_device(model.set_params(category_encoding="sets"), x.iloc[REPEATS], y[REPEATS])
