"""A model's trees as a table with a row for each node, in the user's names and units."""

from typing import Any

import numpy as np

from gpuboost.explain.columns import column_names
from gpuboost.model.codes import codes_by_level, left_codes
from gpuboost.model.model import Model
from gpuboost_kernels.portable.routing import IS_SET, MISSING_LEFT, feature_of, threshold_of


def node_table(model: Model, numbers: np.ndarray) -> Any:
    """A `pyarrow.Table` of the trees with these numbers, which increase. See docs/explanations.md."""
    import pyarrow

    trees, scale = model.trees.picked(numbers), model.units.scale
    (links, members, values, gains, weights), leaf = trees.forest, trees.is_leaf
    tree, starts = np.repeat(numbers, trees.sizes), np.repeat(trees.starts, trees.sizes)
    rules, lefts, values = links[:, 0], links[:, 1], values.astype(np.float64) * scale
    is_vector, names = values.shape[1] > 1, pyarrow.array(_feature_names(model))

    thresholds, categories = np.full(len(links), np.nan), [None] * len(links)
    for feature in np.unique(feature_of(rules[~leaf])).tolist():
        nodes = np.flatnonzero(~leaf & (feature_of(rules) == feature))
        derived = model.encoding.derived.get(feature)
        if derived is None and (levels := model.schema.levels[feature]) is not None:
            labels = np.array([*map(str, levels)], object)
            codes = codes_by_level(model.encoding, feature)[1:]
            for node in nodes.tolist():
                categories[node] = labels[left_codes(trees.forest, node)[codes]].tolist()
        else:
            edges = model.schema.edges[feature] if derived is None else derived.edges
            limits = np.concatenate([[np.nan], edges, [np.inf]])
            thresholds[nodes] = limits.take(threshold_of(rules[nodes]), mode="clip")

    missing_left = rules & MISSING_LEFT != 0
    if len(members):
        missing_left = np.where(rules & IS_SET, members[:, 0] & 1, missing_left)
    never_missing = leaf | np.isin(feature_of(rules), [*model.encoding.derived])
    if is_vector:
        flat = pyarrow.array(values.ravel())
        value = pyarrow.FixedSizeListArray.from_arrays(flat, values.shape[1], mask=pyarrow.array(~leaf))
    else:
        value = pyarrow.array(values[:, 0], mask=~leaf)
    return pyarrow.table(
        {
            "tree": tree,
            "round": tree // model.trees_per_round,
            "output": pyarrow.array(tree % model.trees_per_round, mask=np.full(len(tree), is_vector)),
            "node": np.arange(len(links)) - starts,
            "depth": _depths(trees.starts, starts + lefts, leaf),
            "left": pyarrow.array(lefts, mask=leaf),
            "right": pyarrow.array(lefts + 1, mask=leaf),
            "feature": names.take(pyarrow.array(feature_of(rules), mask=leaf)),
            "threshold": pyarrow.array(thresholds, mask=np.isnan(thresholds)),
            "categories": pyarrow.array(categories, pyarrow.list_(pyarrow.string())),
            "missing": pyarrow.array(np.where(missing_left, "left", "right"), mask=never_missing),
            "gain": pyarrow.array(gains.astype(np.float64) * scale * scale, mask=leaf),
            "cover": weights.astype(np.float64),
            "value": value,
        }
    )


def _feature_names(model: Model) -> list[str]:
    names, derived = column_names(model.schema), model.encoding.derived
    return [
        derived[feature].name(names) if feature in derived else names[feature]
        for feature in range(len(model.encoding.sources))
    ]


def _depths(roots: np.ndarray, lefts: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    depths, level, depth = np.zeros(len(leaf), np.int64), roots, 0
    while len(level):
        depths[level], children = depth, lefts[level[~leaf[level]]]
        level, depth = np.concatenate([children, children + 1]), depth + 1
    return depths
