"""Files of every released format must open, and predict what they did when they were written.

Run as a script, this adds the files that `models/` lacks for the present format. Never change old ones.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuboost
from gpuboost.model.file import VERSION
from support import classes_of, mixed_table

FOLDER = Path(__file__).with_name("models")


def predictions(model, table):
    return getattr(model, "predict_proba", model.predict)(table).reshape(len(table), -1)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.gpb")), ids=lambda path: path.stem)
def test_a_released_file_gives_its_predictions(device, path):
    model, table = gpuboost.load(path, device=device), pq.read_table(FOLDER / "rows.parquet")
    np.testing.assert_array_equal(predictions(model, table), np.load(path.with_suffix(".npy")))
    assert model.params_["n_estimators"] == model.n_estimators_ == 3


def test_the_present_format_has_files():
    assert len(list(FOLDER.glob(f"format{VERSION}-*.gpb"))) >= 8


def write_missing_files():
    (x, y), few = mixed_table(600, levels=60), {"n_estimators": 3, "max_depth": 3, "device": "cpu"}
    if not (FOLDER / "rows.parquet").exists():
        pq.write_table(pa.table(mixed_table(30, seed=5, levels=70)[0]), FOLDER / "rows.parquet")
    letters, positive = np.array(list("abc"))[classes_of(y, 3)], np.exp(y / 2)
    fits = {
        "sets": (gpuboost.GPUBoostClassifier(category_encoding="sets", **few), y > 0, {}),
        "vector": (gpuboost.GPUBoostClassifier(multi_strategy="multi_output_tree", **few), letters, {}),
        "quantiles": (
            gpuboost.GPUBoostRegressor(objective="quantile", quantile=[0.1, 0.9], **few),
            1e6 + y,
            {},
        ),
        "tweedie": (
            gpuboost.GPUBoostRegressor(objective="tweedie", grow_policy="symmetric", **few),
            positive,
            {},
        ),
        "ranker": (gpuboost.GPUBoostRanker(**few), classes_of(y, 3), {"qid": np.arange(600) // 20}),
        "survival": (gpuboost.GPUBoostSurvival(objective="aft", **few), positive, {"event": y < 1}),
        "adaboost": (gpuboost.AdaBoostClassifier(**few), letters, {}),
        "median": (gpuboost.AdaBoostRegressor(**few), y, {}),
    }
    for name, (model, labels, columns) in fits.items():
        if not (path := FOLDER / f"format{VERSION}-{name}.gpb").exists():
            model.fit(x, labels, **columns).save(path)
            np.save(path.with_suffix(".npy"), predictions(model, pq.read_table(FOLDER / "rows.parquet")))


if __name__ == "__main__":
    write_missing_files()
