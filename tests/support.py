"""Tables and comparisons that many tests share."""

import numpy as np
import pandas as pd
from sklearn.base import clone

# Nothing left to the defaults, which follow the data.
PLAIN = {
    "learning_rate": 0.3,
    "reg_lambda": 1.0,
    "min_child_weight": 1.0,
    "subsample": 1.0,
    "colsample_bynode": 1.0,
    "random_thresholds": False,
    "category_encoding": "sets",
    "device": "cpu",
}


def numeric_table(rows=2000, columns=6, seed=0, missing=0.1):
    """Features with repeats, missing values and a duplicate (so that gains tie), and a noisy signal."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    x[:, 1] = np.rint(x[:, 1])
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, -2] + 0.3 * rng.normal(size=rows)
    x[rng.random(rows) < missing, 2] = np.nan
    x[:, -1] = x[:, 0]
    return x, signal


def mixed_table(rows=2000, seed=0, levels=40):
    """`numeric_table` as a frame, with two string columns that matter."""
    x, signal = numeric_table(rows, seed=seed)
    frame, rng = pd.DataFrame(x, columns=list("abcdef")), np.random.default_rng(seed + 1)
    for name, count in [("city", levels), ("colour", 3)]:
        codes = rng.integers(count, size=rows)
        frame[name] = pd.Series([f"{name}{code}" for code in codes]).where(rng.random(rows) > 0.05)
        signal = signal + np.cos(codes * 2.4)
    return frame, signal


def classes_of(signal, count):
    return np.searchsorted(np.quantile(signal, np.arange(1, count) / count), signal)


def assert_same_model(one, other):
    """The same bits in every array of the trees."""
    first, second = one.model_, other.model_
    assert (first.encoding, first.loss, first.units) == (second.encoding, second.loss, second.units)
    np.testing.assert_array_equal(first.trees.sizes, second.trees.sizes)
    for mine, theirs in zip(
        (first.start, *first.trees.forest), (second.start, *second.trees.forest), strict=True
    ):
        np.testing.assert_array_equal(mine, theirs)
        assert mine.tobytes() == theirs.tobytes()


def fit_on_every_device(estimator, x, y, predict=None, **fit):
    """Fits with 1 and 2 threads and on "cuda" (see that fixture), and checks that nothing differs."""
    machines = [{"device": "cpu", "n_jobs": 1}, {"device": "cpu", "n_jobs": 2}, {"device": "cuda"}]
    first, *others = (clone(estimator).set_params(**machine).fit(x, y, **fit) for machine in machines)
    predict = predict or (lambda model: getattr(model, "predict_proba", model.predict)(x))
    assert first.model_.trees.sizes.max() > 1
    for other in others:
        assert_same_model(first, other)
        assert first.evals_result_ == other.evals_result_
        np.testing.assert_array_equal(predict(first), predict(other))
    return first
