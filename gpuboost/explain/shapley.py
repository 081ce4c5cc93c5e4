"""A model's SHAP values and interaction values, by the user's columns and in the user's units."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost.data.picking import Picks
from gpuboost.data.sparse_codes import dense_rows
from gpuboost.explain.players import Stakes
from gpuboost.explain.walks import Plan
from gpuboost.losses.votes import MedianVote
from gpuboost.model.batches import Batch, Work
from gpuboost.model.model import Model
from gpuboost.model.predictor import Predictor, predictor_of
from gpuboost.model.replay import Request
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.shapley import TILE_ROWS, Tiles, pair_slot, tile_width
from gpuboost_kernels.steps import Array, Scalar


class Payout(NamedTuple):
    """How credits become one output's values."""

    stakes: Stakes
    players: int
    output: int
    starts: Array  # float32 (outputs, rows): the scores before any tree
    mean: float  # of the trees' sum
    shift: float
    scale: float


def shapley_values(model: Model, table: Any, backend: Backend, base_margin: Any, interactions: bool) -> Array:
    """Float64 (rows, outputs, columns + 1), with the last axis twice for interactions."""
    if isinstance(model.loss, MedianVote):
        raise TypeError(
            "AdaBoostRegressor has no SHAP values: it predicts the weighted median of its trees, and "
            "TreeSHAP explains a sum. sklearn.inspection.permutation_importance works on it"
        )
    predictor = predictor_of(model)
    with backend.active():
        narrow, opened = predictor.narrowest(table, backend)
        offsets = predictor.checked_offsets(base_margin, len(opened), backend)
        values = narrow.run(_job(narrow, backend, interactions), opened, backend, offsets)
    has_every_column = opened.n_features == model.schema.n_features
    return values if has_every_column else _with_unused_columns(values, predictor.picks)


def _job(predictor: Predictor, backend: Backend, interactions: bool) -> Request:
    model, name = predictor.model, ("shapley", interactions)
    kept = predictor.prepared if backend.xp is np else {}  # a GPU's plan would hold its memory
    plan = kept[name] = kept.get(name) or Plan(model, backend, interactions)
    shape = (model.loss.outputs, *[model.schema.n_features + 1] * (1 + interactions))
    bytes_per_row = len(model.encoding.sources) + 4 * plan.parts * plan.slots + 8 * math.prod(shape)
    work_for = partial(_explainer, predictor, plan, shape)
    return Request(name, work_for, bytes_per_row, len(model.trees.forest.links))


def _explainer(
    predictor: Predictor, plan: Plan, shape: tuple[int, ...], backend: Backend, offsets: Array
) -> Work:
    model, shifts = predictor.model, predictor.model.shifts
    xp, features, interactions = backend.xp, len(model.encoding.sources), len(shape) == 3
    pay = _pay_interactions if interactions else _pay_values
    stakes = Stakes(*map(backend.to_device, plan.players.stakes))

    def explain(batch: Batch) -> Array:
        rows = len(batch.codes)
        count, width = -(-rows // TILE_ROWS), tile_width(rows)
        codes = xp.empty((count, features, width), np.uint8)
        tiles = Tiles(rows, codes, xp.empty((count, plan.parts, plan.slots, width), np.float32))
        starts, out = predictor.start_scores(backend, batch, offsets), xp.empty((rows, *shape))
        tiling = backend.map(_tile_codes, rows, dense_rows(batch.codes, backend), codes, cost=features)
        backend.run(backend.clear(out), tiling)
        for output, (walks, mean) in enumerate(zip(plan.walks, plan.means, strict=True)):
            units = shifts[output], model.units.scale
            payout = Payout(stakes, plan.players.count, output, starts, mean, *units)
            backend.run(
                backend.clear(tiles.credits),
                backend.credit_players(walks, tiles, plan.depth, interactions),
                backend.map(pay, (rows, shape[1]), tiles.credits, payout, out, cost=plan.parts),
            )
        return out

    return explain


def _with_unused_columns(values: np.ndarray, picks: Picks) -> np.ndarray:
    """Their values are 0."""
    features, axes = len(picks.places), values.ndim - 2
    whole = np.zeros(values.shape[:2] + (features + 1,) * axes)
    used: Any = ..., *np.ix_(*[np.append(picks.columns, features)] * axes)
    whole[used] = values
    return whole


def _tile_codes(row: int, rows: Array, tiles: Array) -> None:
    for feature in range(tiles.shape[1]):
        tiles[row // TILE_ROWS, feature, row % TILE_ROWS] = rows[row, feature]


def _pay_values(row: int, column: int, credits: Array, payout: Payout, out: Array) -> None:
    starts, players, shares = payout.stakes
    if column == len(starts) - 1:
        out[row, payout.output, column] = _expected_score(row, payout)
        return
    for stake in range(starts[column], starts[column + 1]):
        out[row, payout.output, column] += (
            payout.scale * shares[stake] * _credit(credits, row, players[stake])
        )


def _pay_interactions(row: int, column: int, credits: Array, payout: Payout, out: Array) -> None:
    """Each of two players gets half of their interaction. What is left of its value is its main effect."""
    (starts, players, shares), line = payout.stakes, out[row, payout.output, column]
    if column == len(starts) - 1:
        line[column] = _expected_score(row, payout)
        return
    for stake in range(starts[column], starts[column + 1]):
        player, main = players[stake], _credit(credits, row, players[stake])
        for other in range(payout.players):
            if other != player:
                main -= _half_interaction(credits, row, payout, player, other)
        for partner in range(len(starts) - 1):
            for theirs in range(starts[partner], starts[partner + 1]):
                other = players[theirs]
                value = main if other == player else _half_interaction(credits, row, payout, player, other)
                line[partner] += payout.scale * shares[stake] * shares[theirs] * value


def _half_interaction(credits: Array, row: int, payout: Payout, one: int, other: int) -> Scalar:
    return _credit(credits, row, pair_slot(payout.players, one, other)) / 2


def _credit(credits: Array, row: int, slot: int) -> Scalar:
    total = 0.0
    for part in range(credits.shape[1]):
        total += credits[row // TILE_ROWS, part, slot, row % TILE_ROWS]
    return total


def _expected_score(row: int, payout: Payout) -> Scalar:
    return payout.shift + payout.scale * (payout.starts[payout.output, row] + payout.mean)
