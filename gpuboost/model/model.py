"""A fitted model, and its predictions."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.row_arrays import row_array
from gpuboost.encoding import Encoding
from gpuboost.losses.base import Loss, unscaled
from gpuboost.losses.examples import Units, set_offsets
from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array, Launch


@dataclass(frozen=True, eq=False)
class Model:
    """A row's scores are its offsets, plus `start`, plus its leaf of each tree, added in order as float32."""

    encoding: Encoding
    loss: Loss
    units: Units
    start: np.ndarray  # float32 (outputs,)
    trees: Trees
    needs_offsets: bool = False

    @property
    def schema(self) -> Schema:
        return self.encoding.schema

    @property
    def trees_per_round(self) -> int:
        return self.loss.outputs // self.trees.forest.values.shape[1]

    @property
    def rounds(self) -> int:
        return len(self.trees) // self.trees_per_round

    def predict(self, table: Any, backend: Backend, base_margin: Any = None, raw: bool = False) -> Array:
        """Float64 (rows, columns), on the GPU if both the table and the backend are."""
        link, columns = (unscaled, self.loss.outputs) if raw else self.loss.link()
        with backend.active():
            xp, blocks = backend.xp, self.schema.blocks(table, backend)
            offsets = self.checked_offsets(base_margin, blocks.n_rows, backend)
            result = (xp if blocks.on_gpu else np).empty((blocks.n_rows, columns))
            forest, starts = self.trees.on(backend), backend.to_device(self.trees.starts)
            shifts = backend.to_device(self.units.shifts(self.loss.outputs))
            for first, block in blocks:
                rows, count = self.encoding.apply(backend, *block), len(block.rows)
                scores, out = xp.zeros((self.loss.outputs, count), np.float32), xp.empty((count, columns))
                if offsets is not None:
                    set_offsets(backend, offsets[first : first + count], self.units, scores)
                backend.run(
                    add_start(backend, self.start, scores),
                    backend.add_trees(Bins(rows, rows[:0]), forest, starts, scores),
                    backend.map(link, count, scores, shifts, self.units.scale, out, cost=columns),
                )
                result[first : first + count] = out if blocks.on_gpu else backend.to_host(out)
        return result

    def checked_offsets(self, base_margin: Any, rows: int, backend: Backend) -> Array | None:
        """One number stands for every row and output."""
        if base_margin is None and self.needs_offsets:
            raise ValueError("the model was fitted with base_margin, so pass base_margin= (0 for no offset)")
        if isinstance(base_margin, Real):
            base_margin = np.broadcast_to(float(base_margin), (rows, self.loss.outputs))
        return row_array(base_margin, "base_margin", rows, backend)


def add_start(backend: Backend, start: np.ndarray, scores: Array) -> Launch:
    return backend.map(_add_start, scores.shape[::-1], backend.to_device(start), scores)


def _add_start(row: int, output: int, start: Array, scores: Array) -> None:
    scores[output, row] += start[output]
