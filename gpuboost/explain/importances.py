"""How much the trees use each of the user's columns."""

import math

import numpy as np

from gpuboost.explain.players import Players
from gpuboost.model.model import Model
from gpuboost_kernels.portable.routing import feature_of

KINDS = "gain", "splits"


def importances(model: Model, kind: str) -> np.ndarray:
    """Each column's share of the gain, or its number of splits. A pair's columns get half each."""
    if kind not in KINDS:
        raise ValueError(f"kind must be 'gain' or 'splits', not {kind!r}")
    players, forest, splits = Players.of(model), model.trees.forest, ~model.trees.is_leaf
    owners = players.of_feature[feature_of(forest.links[splits, 0])]
    if kind == "splits":
        return players.by_column(np.bincount(owners, minlength=players.count))
    # A symmetric level splits even those of its nodes that lose by it.
    gains = players.by_column(np.bincount(owners, np.maximum(forest.gains[splits], 0), players.count))
    return gains / (math.fsum(gains) or 1.0)
