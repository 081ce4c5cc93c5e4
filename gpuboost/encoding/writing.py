"""Writes the codes of derived features beside those of the columns."""

import numpy as np

from gpuboost.data.room import Room
from gpuboost.encoding.derived import Derived
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import CODES, row_bytes
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array


def widened(backend: Backend, rows: Array, features: int, outputs: int = 1) -> Array:
    """A copy of row-major codes, with room for that many features."""
    wider = Room(backend, outputs).rows(len(rows), row_bytes(features))
    wider[:, : rows.shape[1]] = rows
    return wider


def write_looked_up(backend: Backend, derived: Derived, cells: Array, rows: Array, feature: int) -> None:
    codes = backend.to_device(np.append(derived.codes, np.uint8(derived.unseen)))
    backend.run(backend.map(_look_up, len(rows), codes, cells, rows, feature))


def write_binned(backend: Backend, values: Array, edges: np.ndarray, rows: Array, feature: int) -> None:
    padded = np.concatenate([edges, np.full(CODES - len(edges), np.inf)]).astype(F)
    backend.run(backend.map(_bin, len(rows), values, backend.to_device(padded), rows, feature, cost=4))


def _look_up(row: int, codes: Array, cells: Array, rows: Array, feature: int) -> None:
    rows[row, feature] = codes[cells[row]]


def _bin(row: int, values: Array, edges: Array, rows: Array, feature: int) -> None:
    below = 0
    for bit in range(7, -1, -1):
        below += (edges[below + (1 << bit) - 1] < values[row]) << bit
    rows[row, feature] = 1 + below
