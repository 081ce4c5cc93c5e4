"""A fitted model, and its predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.row_arrays import row_array
from gpuboost.data.workers import spans
from gpuboost.encoding import Encoding
from gpuboost.losses.base import Loss, unscaled
from gpuboost.losses.examples import Units, set_offsets
from gpuboost.model.batches import Batch, Batches, Finish, Work
from gpuboost.model.row import RowProgram
from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array, Launch, Steps

SCORE_BYTES = 20  # a score, its offset and its prediction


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

    @cached_property
    def idle_row_programs(self) -> dict[bool, list[RowProgram]]:
        """By whether they give raw scores. A thread takes one out while it uses it."""
        return {False: [], True: []}

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out what is cached."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def predict(
        self,
        table: Any,
        backend: Backend,
        base_margin: Any = None,
        raw: bool = False,
        finish: Finish | None = None,
    ) -> Array:
        """Float64 (rows, columns), on the GPU if both the table and the backend are."""
        with backend.active():
            batches, offsets = self._opened(table, backend, base_margin)
            return batches.gather(self.predictor(backend, offsets, raw), finish)

    def predictor(self, backend: Backend, offsets: Array | None, raw: bool) -> Work:
        forest, starts = self.trees.on(backend), backend.to_device(self.trees.starts)

        def predictions(batch: Batch) -> Array:
            scores = self._offset_scores(backend, batch, offsets)
            steps = (
                add_start(backend, self.start, scores),
                backend.add_trees(batch.bins, forest, starts, scores),
            )
            return self._linked(backend, steps, scores, raw)

        return predictions

    def stages(
        self,
        table: Any,
        backend: Backend,
        base_margin: Any = None,
        raw: bool = False,
        finish: Finish | None = None,
    ) -> Iterator[Array]:
        """What `predict` gives after each round.

        The backend holds every row's codes and scores for as long as the iterator lives.
        """
        with backend.active():
            batches, offsets = self._opened(table, backend, base_margin)
            forest, starts = self.trees.on(backend), backend.to_device(self.trees.starts)
            running = [(batch, self.start_scores(backend, batch, offsets)) for batch in batches]

        def advance(trees: Array) -> Iterator[tuple[slice, Array]]:
            for batch, scores in running:
                adding = backend.add_trees(batch.bins, forest, trees, scores)
                yield batch.rows, self._linked(backend, adding, scores, raw)

        def stage(trees: slice) -> Array:
            with backend.active():
                return batches.joined(advance(starts[trees]), finish)

        return (stage(trees) for trees in spans(0, len(self.trees), self.trees_per_round))

    def leaves(self, table: Any, backend: Backend) -> Array:
        """Int32 (rows, trees): the place in each tree of the leaf that each row reaches."""
        with backend.active():
            places = leaf_values(
                self.trees.with_values(self.trees.places.astype(np.float32)[:, None]), backend
            )
            batches = Batches(self.encoding, table, backend, 8 * len(self.trees))
            return batches.gather(lambda batch: places(batch).T.astype(np.int32, order="C"))

    def start_scores(self, backend: Backend, batch: Batch, offsets: Array | None) -> Array:
        """Float32 (outputs, rows), before any tree. `offsets` are those of the whole table."""
        scores = self._offset_scores(backend, batch, offsets)
        backend.run(add_start(backend, self.start, scores))
        return scores

    def _opened(self, table: Any, backend: Backend, base_margin: Any) -> tuple[Batches, Array | None]:
        batches = Batches(self.encoding, table, backend, SCORE_BYTES * self.loss.outputs)
        return batches, self.checked_offsets(base_margin, batches.n_rows, backend)

    def _offset_scores(self, backend: Backend, batch: Batch, offsets: Array | None) -> Array:
        scores = backend.xp.zeros((self.loss.outputs, len(batch.codes)), np.float32)
        if offsets is not None:
            set_offsets(backend, offsets[batch.rows], self.units, scores)
        return scores

    def _linked(self, backend: Backend, before: Steps, scores: Array, raw: bool) -> Array:
        """Runs the steps, and turns the scores that they leave into predictions."""
        link, columns = (unscaled, self.loss.outputs) if raw else self.loss.link()
        shifts, out = backend.to_device(self.shifts), backend.xp.empty((scores.shape[1], columns))
        backend.run(before, backend.map(link, len(out), scores, shifts, self.units.scale, out, cost=columns))
        return out

    @cached_property
    def shifts(self) -> np.ndarray:
        return self.units.shifts(self.loss.outputs)

    def require_offsets(self, base_margin: Any) -> None:
        if base_margin is None and self.needs_offsets:
            raise ValueError("the model was fitted with base_margin, so pass base_margin= (0 for no offset)")

    def checked_offsets(self, base_margin: Any, rows: int, backend: Backend) -> Array | None:
        """One number stands for every row and output."""
        self.require_offsets(base_margin)
        if isinstance(base_margin, Real):
            base_margin = np.broadcast_to(float(base_margin), (rows, self.loss.outputs))
        return row_array(base_margin, "base_margin", rows, backend)


def leaf_values(trees: Trees, backend: Backend) -> Callable[[Batch], Array]:
    """Returns a function that gives, as (trees, rows), the scalar leaves that a batch's rows reach."""
    forest, starts = trees.on(backend), backend.to_device(trees.starts)

    def values_of(batch: Batch) -> Array:
        values = backend.xp.empty((len(trees), len(batch.codes)), np.float32)
        backend.run(backend.clear(values), backend.add_trees(batch.bins, forest, starts, values))
        return values

    return values_of


def add_start(backend: Backend, start: np.ndarray, scores: Array) -> Launch:
    return backend.map(_add_start, scores.shape[::-1], backend.to_device(start), scores)


def _add_start(row: int, output: int, start: Array, scores: Array) -> None:
    scores[output, row] += start[output]
