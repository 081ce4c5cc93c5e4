"""A fitted model. `predictor` runs it."""

from dataclasses import dataclass

import numpy as np

from gpuboost.data import Schema
from gpuboost.encoding import Encoding
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Units
from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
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

    @property
    def shifts(self) -> np.ndarray:
        return self.units.shifts(self.loss.outputs)


def add_start(backend: Backend, start: np.ndarray, scores: Array) -> Launch:
    return backend.map(_add_start, scores.shape[::-1], backend.to_device(start), scores)


def _add_start(row: int, output: int, start: Array, scores: Array) -> None:
    scores[output, row] += start[output]
