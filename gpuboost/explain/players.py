"""Who earns credit: a column, or a pair of columns that a feature was derived from."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpuboost.model.model import Model
from gpuboost_kernels.portable.routing import feature_of
from gpuboost_kernels.steps import Array


class Stakes(NamedTuple):
    """Column c gets `shares[i]` of the credit of `players[i]`, for i from `starts[c]` to `starts[c + 1]`."""

    starts: Array
    players: Array
    shares: Array


@dataclass(frozen=True, eq=False)
class Players:
    """All features of the same columns are one player. Features that no tree splits on are left out."""

    count: int
    of_feature: np.ndarray
    stakes: Stakes

    @classmethod
    def of(cls, model: Model) -> Self:
        sources, trees = model.encoding.sources, model.trees
        used = np.flatnonzero(np.bincount(feature_of(trees.forest.links[~trees.is_leaf, 0])))
        groups = sorted({frozenset(sources[feature]) for feature in used}, key=sorted)
        numbers = {group: number for number, group in enumerate(groups)}
        of_feature = np.array([numbers.get(frozenset(columns), -1) for columns in sources], np.int64)
        held = sorted((column, player, len(group)) for group, player in numbers.items() for column in group)
        columns, players, sizes = np.array(held, np.int64).reshape(-1, 3).T.copy()
        starts = np.searchsorted(columns, np.arange(model.schema.n_features + 1))
        return cls(len(groups), of_feature, Stakes(starts, players, 1 / sizes))

    def by_column(self, credits: np.ndarray) -> np.ndarray:
        """Hands each player's credit to its columns."""
        starts, players, shares = self.stakes
        totals = np.zeros(len(starts) - 1)
        np.add.at(totals, np.repeat(np.arange(len(totals)), np.diff(starts)), shares * credits[players])
        return totals
