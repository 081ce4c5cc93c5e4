"""Real tables, read from Parquet files whose label column is named `target`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.table import Table

HELD_OUT_SHARE = 0.2


class DescribedTable:
    """One whose task and categorical columns are in the folder's `datasets.json`."""

    def __init__(self, folder: Path, name: str) -> None:
        facts = json.loads((folder / "datasets.json").read_text())[name]
        self.frame, self.categorical = pd.read_parquet(folder / facts["file"]), facts["categorical_columns"]
        labels, self.is_regression = self.frame.pop("target").to_numpy(), facts["task"] == "regression"
        self.labels = labels if self.is_regression else np.unique(labels, return_inverse=True)[1]

    def split(self, seed: int) -> list[np.ndarray]:
        """The training rows and the test rows."""
        rows = np.random.default_rng(seed).permutation(len(self.frame))
        return np.split(rows, [int((1 - HELD_OUT_SHARE) * len(rows))])

    def loss(self, model, frame: pd.DataFrame, rows: np.ndarray) -> float:
        """RMSE or log loss. `frame` is the table as the model takes it."""
        if self.is_regression:
            return root_mean_squared_error(self.labels[rows], model.predict(frame.iloc[rows]))
        return log_loss(self.labels[rows], model.predict_proba(frame.iloc[rows]))


def numeric_splits(path: Path, task: str, splits: int) -> Iterator[Table]:
    """Seeded random splits of the numeric columns, stratified if the labels are classes."""
    contents = pq.read_table(path)
    columns = [
        contents[field.name].to_numpy()
        for field in contents.schema
        if field.name != "target" and (pa.types.is_integer(field.type) or pa.types.is_floating(field.type))
    ]
    features = np.column_stack(columns).astype(np.float32)
    labels = contents["target"].to_numpy()
    if task != "regression":
        labels = np.unique(labels, return_inverse=True)[1]
    labels = labels.astype(np.float32)
    outputs = int(labels.max()) + 1 if task == "multiclass" else 1
    for seed in range(splits):
        training, held_out = train_test_split(
            np.arange(len(labels)),
            test_size=HELD_OUT_SHARE,
            random_state=seed,
            stratify=None if task == "regression" else labels,
        )
        yield Table(task, outputs, features[training], labels[training], features[held_out], labels[held_out])
