"""A fitted model, and its predictions."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.blocks import open_matching
from gpuboost.data.picking import Picks, is_plain, picked
from gpuboost.data.row_arrays import row_array
from gpuboost.data.sparse_tables import SparseTable
from gpuboost.data.tables import Table
from gpuboost.data.workers import spans
from gpuboost.encoding import Encoding
from gpuboost.losses.base import Loss, unscaled
from gpuboost.losses.examples import Units, set_offsets
from gpuboost.model.batches import Batch, Batches, Finish, Work
from gpuboost.model.replay import Replays, Request
from gpuboost.model.row import RowProgram
from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.routing import feature_of
from gpuboost_kernels.steps import Array, Launch, Steps

SCORE_BYTES = 20  # a score, its offset and its prediction
FEWEST_SKIPPED_COLUMNS = 32  # picking the others pays if trees leave out this many, and half of them all
MOST_DENSE_COLUMNS = 1 << 14  # of a sparse table: if trees use more, the codes are sparse too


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

    @cached_property
    def replays(self) -> Replays:
        return Replays(self.encoding, self.loss.outputs)

    @cached_property
    def prepared(self) -> dict[Hashable, Any]:
        """What other modules work out from the model alone. It must all be on the host."""
        return {}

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
            model, table = self.narrowest(table, backend)
            offsets, outputs = self.checked_offsets(base_margin, len(table), backend), self.loss.outputs
            work = partial(model.predictor, raw=raw)
            request = Request(("predict", raw), work, SCORE_BYTES * outputs, len(self.trees))
            return model.run(request, table, backend, offsets, finish)

    def run(
        self,
        request: Request,
        table: Table,
        backend: Backend,
        offsets: Array | None,
        finish: Finish | None = None,
    ) -> Array:
        """The request's result for a table that matches the schema. Call it inside `backend.active()`."""
        if (result := self.replays.run(request, table, backend, offsets)) is not None:
            return finish(result) if finish else result
        batches = Batches(self.encoding, table, backend, request.bytes_per_row)
        return batches.gather(request.work_for(backend, offsets), finish)

    def predictor(self, backend: Backend, offsets: Array | None, raw: bool) -> Work:
        forest, starts = self.trees.on(backend)

        def predictions(batch: Batch) -> Array:
            scores, starting = self._starting(backend, batch, offsets)
            steps = starting, backend.add_trees(batch.bins, forest, starts, scores)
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
            batches = Batches(self.encoding, table, backend, SCORE_BYTES * self.loss.outputs)
            offsets = self.checked_offsets(base_margin, batches.n_rows, backend)
            forest, starts = self.trees.on(backend)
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
            model, table = self.narrowest(table, backend)
            request = Request("leaves", model._leaf_finder, 8 * len(self.trees), len(self.trees))
            return model.run(request, table, backend, None)

    def _leaf_finder(self, backend: Backend, offsets: Array | None) -> Work:
        places_of = leaf_values(self._trees_of_places, backend)

        def leaves(batch: Batch) -> Array:
            places, out = places_of(batch), backend.xp.empty((len(batch.codes), len(self.trees)), np.int32)
            backend.run(backend.map(_list_leaves, len(out), places, out, cost=len(places)))
            return out

        return leaves

    @cached_property
    def _trees_of_places(self) -> Trees:
        return self.trees.with_values(self.trees.places.astype(np.float32)[:, None])

    def start_scores(self, backend: Backend, batch: Batch, offsets: Array | None) -> Array:
        """Float32 (outputs, rows), before any tree. `offsets` are those of the whole table."""
        scores, starting = self._starting(backend, batch, offsets)
        backend.run(starting)
        return scores

    def _starting(self, backend: Backend, batch: Batch, offsets: Array | None) -> tuple[Array, Steps]:
        """Those scores, and the steps that are left to make them."""
        scores = backend.xp.empty((self.loss.outputs, len(batch.codes)), np.float32)
        if offsets is None:
            return scores, (backend.clear(scores), add_start(backend, self.start, scores))
        set_offsets(backend, offsets[batch.rows], self.units, scores)
        return scores, add_start(backend, self.start, scores)

    def narrowest(self, source: Any, backend: Backend) -> tuple["Model", Table]:
        """The opened table and this model; or, where it pays, both without the columns that no tree uses."""
        table = open_matching(source, self.schema, backend)
        if self.encoding.derived:
            return self, table
        used = len(self.picks.columns)
        if type(table) is SparseTable:
            pays = used <= MOST_DENSE_COLUMNS and isinstance(table.kept, range)
        else:
            pays = table.n_features - used >= max(used, FEWEST_SKIPPED_COLUMNS) and is_plain(table)
        return (self._narrowed, picked(table, self.picks)) if pays else (self, table)

    @cached_property
    def picks(self) -> Picks:
        """The columns that trees use, and always the first, which leaves name."""
        is_used = np.zeros(self.schema.n_features, bool)
        is_used[0] = is_used[feature_of(self.trees.forest.links[:, 0])] = True
        return Picks.of(is_used)

    @cached_property
    def _narrowed(self) -> "Model":
        encoding = replace(self.encoding, schema=self.schema.picked(self.picks.columns))
        return replace(self, encoding=encoding, trees=self.trees.renumbered(self.picks.places))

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
    forest, starts = trees.on(backend)

    def values_of(batch: Batch) -> Array:
        values = backend.xp.empty((len(trees), len(batch.codes)), np.float32)
        backend.run(backend.clear(values), backend.add_trees(batch.bins, forest, starts, values))
        return values

    return values_of


def _list_leaves(row: int, places: Array, out: Array) -> None:
    for tree in range(len(places)):
        out[row, tree] = places[tree, row]


def add_start(backend: Backend, start: np.ndarray, scores: Array) -> Launch:
    return backend.map(_add_start, scores.shape[::-1], backend.to_device(start), scores)


def _add_start(row: int, output: int, start: Array, scores: Array) -> None:
    scores[output, row] += start[output]
