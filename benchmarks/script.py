"""What a peer's user runs in place of `gpuboost train`: read a file with Polars, fit, and save the model.

Usage: python -m benchmarks.script LIBRARY FILE MODEL SETTINGS_AS_JSON
"""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.libraries import LIBRARIES
from benchmarks.settings import Settings
from benchmarks.table import Table

TARGET = "target"


def read_table(path: Path) -> Table:
    """A CSV or Parquet file of numbers with two classes."""
    import polars as pl  # only the survey needs it

    frame = (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path).cast(pl.Float32)
    features, nothing = frame.drop(TARGET).to_numpy(order="c"), np.empty(0)
    return Table("binary", 1, features, frame[TARGET].to_numpy(), nothing, nothing)


def main(name: str, path: str, model: str, settings: str) -> None:
    library = LIBRARIES[name]
    library.save(library.fit(read_table(Path(path)), Settings(**json.loads(settings))), Path(model))


if __name__ == "__main__":
    main(*sys.argv[1:])
