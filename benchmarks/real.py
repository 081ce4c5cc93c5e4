"""Real tables, read from Parquet files whose label column is named `target`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.model_selection import train_test_split

from benchmarks.table import Table

HELD_OUT_SHARE = 0.2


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
