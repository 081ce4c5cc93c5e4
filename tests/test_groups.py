"""`groups` keep related rows from giving away each other's labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gpuboost import GPUBoostClassifier, cross_validate
from support import PLAIN, assert_same_model, fit_on_every_device


def visits(patients, seed):
    """A patient has one label and one postcode, which says nothing about it."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(patients), 8)
    risk, postcode = rng.normal(size=patients), rng.integers(1000, size=patients).astype(str)
    x = pd.DataFrame({"test": rng.normal(risk[patient], 0.3), "postcode": postcode[patient]})
    return x, (rng.normal(risk) > 0)[patient], patient


@pytest.mark.parametrize("rounds", ["auto", 20])
def test_a_category_that_follows_the_groups_does_not_leak(rounds):
    (x, y, patient), (new, truth, _) = visits(600, 0), visits(1000, 1)
    model = GPUBoostClassifier(n_estimators=rounds, max_depth=3, device="cpu")
    without, beside = (
        roc_auc_score(truth, model.fit(x[columns], y, groups=patient).predict_raw(new[columns]))
        for columns in (["test"], ["test", "postcode"])
    )
    assert beside > without - 0.02


@pytest.mark.parametrize("groups", [np.zeros(800), np.arange(800)])
def test_groups_that_say_nothing_change_nothing(groups):
    x, y, _ = visits(100, 0)
    assert_same_model(
        *(GPUBoostClassifier(n_estimators=3, **PLAIN).fit(x, y, groups=g) for g in (None, groups))
    )


def test_a_warm_start_orders_the_groups_as_before():
    x, y, patient = visits(100, 0)
    model = GPUBoostClassifier(n_estimators=2, warm_start=True, **PLAIN).fit(x, y, groups=patient)
    whole = GPUBoostClassifier(n_estimators=4, **PLAIN).fit(x, y, groups=patient)
    assert_same_model(model.set_params(n_estimators=4).fit(x, y, groups=patient), whole)


def test_names_may_mix_numbers_and_text():
    x, y, patient = visits(100, 0)
    mixed = pd.Series([each if each % 2 else f"p{each}" for each in patient.tolist()])
    model = GPUBoostClassifier(n_estimators=9, early_stopping_rounds=2, **PLAIN)
    assert model.fit(x, y, groups=mixed).evals_result_ == model.fit(x, y, groups=patient).evals_result_
    assert len(cross_validate(model, x, y, cv=2, groups=mixed)["estimator"]) == 2


def test_every_device_orders_the_groups_alike(cuda):
    x, y, patient = visits(100, 0)
    fit_on_every_device(GPUBoostClassifier(n_estimators=2, max_depth=3, **PLAIN), x, y, groups=patient)
