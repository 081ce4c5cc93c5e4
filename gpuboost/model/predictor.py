"""A model's predictions, and what is kept to make the next ones faster."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuboost.data.blocks import open_matching
from gpuboost.data.picking import Picks, is_plain, picked
from gpuboost.data.row_arrays import row_array
from gpuboost.data.sparse_tables import SparseTable
from gpuboost.data.tables import Table
from gpuboost.data.workers import spans
from gpuboost.losses.base import unscaled
from gpuboost.losses.examples import set_offsets
from gpuboost.model.batches import Batch, Batches, Finish, Work
from gpuboost.model.model import Model, add_start
from gpuboost.model.narrowing import used_columns, with_columns, with_used_edges
from gpuboost.model.replay import Pool, Replays, Request
from gpuboost.model.row import RowProgram
from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array, Steps

SCORE_BYTES = 20  # a score, its offset and its prediction
FEWEST_SKIPPED_COLUMNS = 32  # picking the others pays if trees leave out this many, and half of them all
MOST_DENSE_COLUMNS = 1 << 14  # of a sparse table: if trees use more, the codes are sparse too
MOST_NODES_PER_COLUMN = 128  # with more, too many edges are in use for dropping the others to pay

_PREDICTORS: "WeakKeyDictionary[Model, Predictor]" = WeakKeyDictionary()


def predictor_of(model: Model) -> "Predictor":
    """It lasts as long as the model. It holds a shallow copy, or it would keep the model alive."""
    return _PREDICTORS.get(model) or _PREDICTORS.setdefault(model, Predictor(replace(model)))


class Predictor:
    """Threads can share one. All that it keeps is on the host."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.prepared: dict[Hashable, Any] = {}  # what other modules work out from the model alone
        self._replays = Replays(model.encoding, model.loss.outputs)
        self._row_programs = {False: Pool(), True: Pool()}  # by whether they give raw scores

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
            narrow, table = self.narrowest(table, backend)
            offsets, model = self.checked_offsets(base_margin, len(table), backend), self.model
            work_for = partial(narrow.work, raw=raw)
            request = Request(("predict", raw), work_for, SCORE_BYTES * model.loss.outputs, len(model.trees))
            return narrow.run(request, table, backend, offsets, finish)

    def predict_row(self, row: Any, base_margin: Any, raw: bool, work_for: Callable[..., Work]) -> np.ndarray:
        """(1, columns). `work_for` is like `work`, and must be the same in every call."""
        self._require_offsets(base_margin)
        return self._row_programs[raw].call(
            lambda: RowProgram(self._replays, partial(work_for, raw=raw)), row, base_margin
        )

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
        model = self.model
        with backend.active():
            batches = Batches(model.encoding, table, backend, SCORE_BYTES * model.loss.outputs)
            offsets = self.checked_offsets(base_margin, batches.n_rows, backend)
            forest, starts = model.trees.on(backend)
            running = [(batch, self.start_scores(backend, batch, offsets)) for batch in batches]

        def advance(trees: Array) -> Iterator[tuple[slice, Array]]:
            for batch, scores in running:
                adding = backend.add_trees(batch.bins, forest, trees, scores)
                yield batch.rows, self._linked(backend, adding, scores, raw)

        def stage(trees: slice) -> Array:
            with backend.active():
                return batches.joined(advance(starts[trees]), finish)

        return (stage(trees) for trees in spans(0, len(model.trees), model.trees_per_round))

    def leaves(self, table: Any, backend: Backend) -> Array:
        """Int32 (rows, trees): the place in each tree of the leaf that each row reaches."""
        with backend.active():
            (narrow, table), trees = self.narrowest(table, backend), len(self.model.trees)
            return narrow.run(Request("leaves", narrow._leaf_finder, 8 * trees, trees), table, backend, None)

    def run(
        self,
        request: Request,
        table: Table,
        backend: Backend,
        offsets: Array | None,
        finish: Finish | None = None,
    ) -> Array:
        """The request's result for a table that matches the schema. Call it inside `backend.active()`."""
        if (result := self._replays.run(request, table, backend, offsets)) is not None:
            return finish(result) if finish else result
        batches = Batches(self.model.encoding, table, backend, request.bytes_per_row)
        return batches.gather(request.work_for(backend, offsets), finish)

    def narrowest(self, source: Any, backend: Backend) -> tuple["Predictor", Table]:
        """The opened table and its predictor: where it pays, without what no tree uses."""
        table = open_matching(source, self.model.schema, backend)
        if self.model.encoding.derived:
            return self, table
        used = len(self.picks.columns)
        if type(table) is SparseTable:
            skips = used <= MOST_DENSE_COLUMNS and isinstance(table.kept, range)
        else:
            skips = table.n_features - used >= max(used, FEWEST_SKIPPED_COLUMNS) and is_plain(table)
        if skips:
            return self._of_used_columns, picked(table, self.picks, self.model.schema.numberings)
        is_light = len(self.model.trees.forest.links) <= MOST_NODES_PER_COLUMN * table.n_features
        return self._of_used_edges if is_light and backend.xp is np else self, table

    @cached_property
    def picks(self) -> Picks:
        return used_columns(self.model)

    @cached_property
    def _of_used_columns(self) -> "Predictor":
        return Predictor(with_used_edges(with_columns(self.model, self.picks)))

    @cached_property
    def _of_used_edges(self) -> "Predictor":
        return Predictor(with_used_edges(self.model))

    def work(self, backend: Backend, offsets: Array | None, raw: bool) -> Work:
        forest, starts = self.model.trees.on(backend)

        def predictions(batch: Batch) -> Array:
            scores, starting = self._starting(backend, batch, offsets)
            steps = starting, backend.add_trees(batch.bins, forest, starts, scores)
            return self._linked(backend, steps, scores, raw)

        return predictions

    def start_scores(self, backend: Backend, batch: Batch, offsets: Array | None) -> Array:
        """Float32 (outputs, rows), before any tree. `offsets` are those of the whole table."""
        scores, starting = self._starting(backend, batch, offsets)
        backend.run(starting)
        return scores

    def _starting(self, backend: Backend, batch: Batch, offsets: Array | None) -> tuple[Array, Steps]:
        """Those scores, and the steps that are left to make them."""
        model = self.model
        scores = backend.xp.empty((model.loss.outputs, len(batch.codes)), np.float32)
        if offsets is None:
            return scores, (backend.clear(scores), add_start(backend, model.start, scores))
        set_offsets(backend, offsets[batch.rows], model.units, scores)
        return scores, add_start(backend, model.start, scores)

    def link(self, raw: np.ndarray, backend: Backend) -> np.ndarray:
        """A classifier's predictions, from its raw scores (rows, outputs), which are float32 unscaled."""
        with backend.active():
            return backend.to_host(
                self._linked(backend, [], backend.to_device(raw.T.astype(np.float32)), False)
            )

    def _linked(self, backend: Backend, before: Steps, scores: Array, raw: bool) -> Array:
        """Runs the steps, and turns the scores that they leave into predictions."""
        model = self.model
        link, columns = (unscaled, model.loss.outputs) if raw else model.loss.link()
        shifts, out = backend.to_device(model.shifts), backend.xp.empty((scores.shape[1], columns))
        backend.run(before, backend.map(link, len(out), scores, shifts, model.units.scale, out, cost=columns))
        return out

    def _leaf_finder(self, backend: Backend, offsets: Array | None) -> Work:
        places_of = leaf_values(self._trees_of_places, backend)

        def leaves(batch: Batch) -> Array:
            places = places_of(batch)
            out = backend.xp.empty(places.shape[::-1], np.int32)
            backend.run(backend.map(_list_leaves, len(out), places, out, cost=len(places)))
            return out

        return leaves

    @cached_property
    def _trees_of_places(self) -> Trees:
        trees = self.model.trees
        return trees.with_values(trees.places.astype(np.float32)[:, None])

    def checked_offsets(self, base_margin: Any, rows: int, backend: Backend) -> Array | None:
        """One number stands for every row and output."""
        self._require_offsets(base_margin)
        if isinstance(base_margin, Real):
            base_margin = np.broadcast_to(float(base_margin), (rows, self.model.loss.outputs))
        return row_array(base_margin, "base_margin", rows, backend)

    def _require_offsets(self, base_margin: Any) -> None:
        if base_margin is None and self.model.needs_offsets:
            raise ValueError("the model was fitted with base_margin, so pass base_margin= (0 for no offset)")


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
