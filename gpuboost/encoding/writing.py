"""Writes the codes of derived features beside those of the columns."""

import numpy as np

from gpuboost.data.room import Room
from gpuboost.encoding.derived import Derived
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import row_bytes
from gpuboost_kernels.steps import Array


def widened(backend: Backend, rows: Array, features: int, outputs: int = 1) -> Array:
    """A copy of row-major codes, with room for that many features."""
    wider = Room(backend, outputs).rows(len(rows), row_bytes(features))
    wider[:, : rows.shape[1]] = rows
    return wider


def write_looked_up(backend: Backend, derived: Derived, cells: Array, rows: Array, feature: int) -> None:
    codes = backend.to_device(np.append(derived.codes, np.uint8(derived.unseen)))
    backend.run(backend.map(_look_up, len(rows), codes, cells, rows, feature))


def _look_up(row: int, codes: Array, cells: Array, rows: Array, feature: int) -> None:
    rows[row, feature] = codes[cells[row]]
