"""Trees as plain host arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import SET_WORDS, Forest
from gpuboost_kernels.portable.routing import IS_SET, LEAF_RULE, feature_of
from gpuboost_kernels.steps import Array


@dataclass(frozen=True, eq=False)
class Trees:
    forest: Forest
    sizes: np.ndarray  # int64: each tree's nodes

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def is_leaf(self) -> np.ndarray:
        return self.forest.links[:, 1] == self.places

    @property
    def places(self) -> np.ndarray:
        """Each node's number within its tree."""
        return np.arange(len(self.forest.links)) - np.repeat(self.starts, self.sizes)

    def first(self, count: int) -> "Trees":
        nodes = self.sizes[:count].sum()
        return Trees(Forest(*(array[:nodes] for array in self.forest)), self.sizes[:count])

    def nodes_of(self, trees: np.ndarray) -> np.ndarray:
        """The numbers of the nodes of these trees, which are given in increasing order."""
        return np.flatnonzero(np.repeat(np.isin(np.arange(len(self)), trees), self.sizes))

    def picked(self, trees: np.ndarray) -> "Trees":
        nodes = self.nodes_of(trees)
        return Trees(
            Forest(*(array[nodes] if len(array) else array for array in self.forest)), self.sizes[trees]
        )

    def with_values(self, values: np.ndarray) -> "Trees":
        return Trees(self.forest._replace(values=values), self.sizes)

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        if len(parts) == 1:
            return parts[0]
        forest = Forest(*map(np.concatenate, zip(*(part.forest for part in parts), strict=True)))
        return cls(forest, np.concatenate([part.sizes for part in parts]))

    def forest_on(self, backend: Backend) -> Forest:
        return Forest(*map(backend.to_device, self.forest))

    def on(self, backend: Backend) -> tuple[Forest, Array]:
        """The forest and the trees' starts, as `add_trees` takes them."""
        return self.forest_on(backend), backend.to_device(self.starts)

    def validate(self, features: int) -> None:
        """Raises unless every walk stays inside the arrays and ends at a leaf."""
        links, members, values, gains, weights = self.forest
        nodes = len(links)
        expected = [
            (self.sizes, np.int64, (len(self.sizes),)),
            (links, np.int32, (nodes, 2)),
            (members, np.uint32, (nodes if len(members) else 0, SET_WORDS)),
            (values, np.float32, (nodes, max(values.shape[-1], 1))),
            (gains, np.float32, (nodes,)),
            (weights, np.float32, (nodes,)),
        ]
        if any(array.dtype != dtype or array.shape != shape for array, dtype, shape in expected):
            raise ValueError("the trees' arrays have the wrong types or shapes")
        if ((self.sizes < 1) | (self.sizes > nodes)).any() or self.sizes.sum() != nodes:
            raise ValueError("the trees' sizes do not add up")
        (rules, lefts), leaf, places = links.T, self.is_leaf, self.places
        children = (np.arange(nodes) - places + lefts)[~leaf]
        inside = (lefts > places) & (lefts < np.repeat(self.sizes, self.sizes) - 1)
        if not (leaf | inside).all() or (rules[leaf] != LEAF_RULE).any():
            raise ValueError("a node's children are not later nodes of its tree")
        if (np.bincount(np.concatenate([children, children + 1]), minlength=nodes) != (places > 0)).any():
            raise ValueError("a node does not have exactly one parent")
        if ((rules < 0) | (feature_of(rules) >= features)).any() or (
            (rules & IS_SET).any() and not len(members)
        ):
            raise ValueError("a split is on a feature or a set that the model does not have")
        if not np.isfinite(values).all():
            raise ValueError("a leaf's value is not finite")
