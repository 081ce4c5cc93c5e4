"""The shape of a tree as XGBoost stores it.

XGBoost sends `x < condition` left and the listed categories right, and finds a right child just after
the left one. Where our split can be said only the other way round, the two children trade places.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuboost.encoding import Encoding
from gpuboost.export.splits import rounded_edges, upper_bound
from gpuboost.model.codes import codes_by_level, left_codes
from gpuboost_kernels.portable.layout import MISSING, Forest
from gpuboost_kernels.portable.routing import MISSING_LEFT, feature_of

NO_CHILD, NO_PARENT = -1, 2**31 - 1
INFINITY = 1e39  # JSON has no word for it, but this overflows to it as a float32
EMPTY_SHARE = 2.0**-30  # of its parent's cover, for a node that no training row reached


class Split(NamedTuple):
    column: int = 0
    condition: float = 0.0
    default_left: bool = False
    categories: list[int] | None = None
    swapped: bool = False


class Shape(NamedTuple):
    nodes: np.ndarray  # ours, in XGBoost's order
    is_leaf: np.ndarray
    conditions: np.ndarray
    fields: dict[str, Any]  # those that do not depend on the leaves' values


class Shapes:
    def __init__(
        self, encoding: Encoding, forest: Forest, level_codes: Mapping[int, np.ndarray], sparse: bool
    ) -> None:
        """`level_codes` has, for each categorical column, our level code for each of XGBoost's codes.

        XGBoost takes a cell that a `sparse` matrix does not store for missing, so those then follow 0.
        """
        self._forest, self._sources, self._sparse = forest, encoding.sources, sparse
        self._edges = rounded_edges(encoding.schema, np.float32)
        self._codes = {
            feature: codes_by_level(encoding, feature)[[MISSING, *level_codes[columns[0]]]]
            for feature, columns in enumerate(encoding.sources)
            if len(columns) == 1 and columns[0] in level_codes
        }

    def of_tree(self, start: int) -> Shape:
        """Nodes are numbered breadth first."""
        links, weights = self._forest.links, self._forest.weights
        nodes, parents, covers = [start], [NO_PARENT], [float(weights[start]) or 1.0]
        splits, lefts = [], []
        for place, node in enumerate(nodes):
            left = start + int(links[node, 1])
            splits.append(Split() if left == node else self._split(node))
            lefts.append(NO_CHILD if left == node else len(nodes))
            if left != node:
                children = [left + 1, left] if splits[-1].swapped else [left, left + 1]
                nodes += children
                parents += [place, place]
                covers += _covers(covers[place], weights[children].tolist())
        sets = {place: split.categories for place, split in enumerate(splits) if split.categories is not None}
        sizes = [*map(len, sets.values())]
        fields = {
            "parents": parents,
            "left_children": lefts,
            "right_children": [NO_CHILD if left == NO_CHILD else left + 1 for left in lefts],
            "split_indices": [split.column for split in splits],
            "split_type": [int(split.categories is not None) for split in splits],
            "default_left": [int(split.default_left) for split in splits],
            "sum_hessian": covers,
            "categories": [code for own in sets.values() for code in own],
            "categories_nodes": [*sets],
            "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
            "categories_sizes": sizes,
        }
        conditions = np.clip([split.condition for split in splits], -INFINITY, INFINITY)
        return Shape(np.array(nodes), np.equal(lefts, NO_CHILD), conditions, fields)

    def _split(self, node: int) -> Split:
        rule = int(self._forest.links[node, 0])
        feature = feature_of(rule)
        if feature in self._codes:
            return _by_category(
                self._sources[feature][0], left_codes(self._forest, node)[self._codes[feature]]
            )
        bound, missing_left = upper_bound(self._edges, rule), bool(rule & MISSING_LEFT)
        if self._sparse:
            missing_left = bound is not None and bool(bound >= 0)
        if bound is None or bound == np.inf:  # nothing is below minus infinity, so every number goes right
            swapped = bound is not None
            return Split(feature, -np.inf, missing_left != swapped, swapped=swapped)
        with np.errstate(over="ignore", under="ignore"):
            return Split(feature, float(np.nextafter(bound, np.float32(np.inf))), missing_left)


def _by_category(column: int, goes_left: np.ndarray) -> Split:
    """`goes_left` starts with a missing value. That goes left, as unknown codes do in XGBoost."""
    others = np.flatnonzero(goes_left[1:] != goes_left[0]).tolist()
    unused = [len(goes_left) - 1]  # XGBoost refuses an empty set
    return Split(column, 0.0, True, others or unused, swapped=not goes_left[0])


def _covers(parent: float, children: list[float]) -> list[float]:
    """XGBoost's SHAP values divide by covers, so none may be 0."""
    return [child or parent * (EMPTY_SHARE if any(children) else 0.5) for child in children]
