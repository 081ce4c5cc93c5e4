"""Synthetic tables in the shapes of the public boosting benchmarks.

They are made with CuPy where there is a GPU, and with NumPy otherwise. The two draw different
random numbers, so held-out losses compare only between machines of the same kind.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import gpu
from benchmarks.isolation import Failure, run_isolated
from benchmarks.table import Table

NOISE = 0.6
TERMS = 60


@dataclass(frozen=True)
class Shape:
    name: str
    rows: int
    columns: int
    depth: int = 8
    rounds: int = 100
    held_out_rows: int = 200_000
    classes: int = 10  # if the task is multiclass

    def scaled(self, factor: float) -> "Shape":
        return replace(
            self,
            rows=max(1, round(self.rows * factor)),
            held_out_rows=max(1_000, round(self.held_out_rows * factor)),
        )

    def __repr__(self) -> str:
        return f"{self.name} ({self.rows:,} x {self.columns:,})"


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("small", 50_000, 50, depth=6, rounds=500),
        Shape("mid", 500_000, 90, depth=8, rounds=300),
        Shape("tall", 11_000_000, 28, depth=8, rounds=200),
        Shape("tall-deep", 11_000_000, 28, depth=10, rounds=100),
        Shape("wide", 400_000, 2_000, depth=8, rounds=50),
        Shape("huge", 100_000_000, 13, depth=8, rounds=40),
    )
}


def make_table(shape: Shape, task: str, seed: int = 1) -> Table:
    arrays = gpu.usable_cupy() or np
    random = arrays.random.default_rng(seed)
    features = random.standard_normal((shape.rows + shape.held_out_rows, shape.columns), np.float32)
    features[:, ::7] = arrays.rint(features[:, ::7])  # real tables have columns with few values
    if task == "multiclass":
        labels = arrays.stack([_signal(arrays, features, each) for each in range(shape.classes)]).argmax(0)
    else:
        labels = _signal(arrays, features, 1) + NOISE * random.standard_normal(len(features), np.float32)
        if task == "binary":
            labels = labels > 0
    if arrays is not np:
        features, labels = features.get(), labels.get()
    labels = labels.astype(np.float32)
    outputs, rows = shape.classes if task == "multiclass" else 1, shape.rows
    return Table(task, outputs, features[:rows], labels[:rows], features[rows:], labels[rows:])


@contextmanager
def table_file(shape: Shape, task: str) -> Iterator[Path]:
    """Give a scratch file for `Table.load`, made in another process so that this one holds no memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        outcome = run_isolated(_write_table, shape, task, path)
        if isinstance(outcome, Failure):
            raise SystemExit(f"Making the table {shape} {outcome}")
        yield path


def _write_table(shape: Shape, task: str, path: Path) -> None:
    make_table(shape, task).save(path)


def _signal(arrays, features, seed: int):
    """A sum of linear, product, step and smooth terms of random columns, with mean 0 and variance 1."""
    forms = (
        lambda first, second, third: first,
        lambda first, second, third: first * second,
        lambda first, second, third: arrays.sin(2 * first) * (second > 0.3),
        lambda first, second, third: arrays.abs(first) * arrays.tanh(third),
    )
    random, total = np.random.default_rng(seed), arrays.zeros(len(features), np.float32)
    for term in range(TERMS):
        columns = [features[:, int(column)] for column in random.integers(features.shape[1], size=3)]
        total += np.float32(random.normal()) * forms[term % len(forms)](*columns)
    return (total - total.mean()) / total.std()
