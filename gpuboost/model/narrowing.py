"""The same model without the columns or the edges that no tree uses. It has no derived features."""

from dataclasses import replace

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.picking import Picks
from gpuboost.model.model import Model
from gpuboost_kernels.portable.routing import feature_of, pack_rule, threshold_of


def used_columns(model: Model) -> Picks:
    """Those that trees use, and always the first, which leaves name."""
    is_used = np.zeros(model.schema.n_features, bool)
    is_used[0] = is_used[feature_of(model.trees.forest.links[:, 0])] = True
    return Picks.of(is_used)


def with_columns(model: Model, picks: Picks) -> Model:
    features = feature_of(model.trees.forest.links[:, 0])
    moves = pack_rule(picks.places[features] - features, 0, 0, 0)
    return _changed(model, model.schema.picked(picks.columns), moves)


def with_used_edges(model: Model) -> Model:
    """A column with few edges is binned faster.

    The threshold t stands for a column's t-th edge. If there is none, it parts no numbers, and stays.
    """
    rules, edges = model.trees.forest.links[:, 0], model.schema.edges
    features, thresholds, counts = feature_of(rules), threshold_of(rules), np.array([*map(len, edges)])
    firsts, has_edge = counts.cumsum() - counts, (thresholds > 0) & (thresholds <= counts[features])
    is_used = np.zeros(counts.sum(), bool)
    is_used[(firsts[features] + thresholds - 1)[has_edge]] = True
    used_before = np.append(0, is_used.cumsum())
    ranks = used_before[firsts[features] + thresholds * has_edge] - used_before[firsts[features]]
    kept = [own[is_used[first : first + len(own)]] for own, first in zip(edges, firsts, strict=True)]
    moves = pack_rule(0, (ranks - thresholds) * has_edge, 0, 0)
    return _changed(model, replace(model.schema, edges=kept), moves)


def _changed(model: Model, schema: Schema, moves: np.ndarray) -> Model:
    """`moves` are added to the nodes' rules."""
    links = model.trees.forest.links.copy()
    links[:, 0] += moves
    trees = replace(model.trees, forest=model.trees.forest._replace(links=links))
    return replace(model, encoding=replace(model.encoding, schema=schema), trees=trees)
