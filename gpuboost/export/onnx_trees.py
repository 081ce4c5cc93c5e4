"""Trees as the attributes of ONNX's TreeEnsembleRegressor."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpuboost.export.splits import rounded_edges, upper_bound
from gpuboost.model.codes import left_codes
from gpuboost.model.model import Model
from gpuboost.model.trees import Trees
from gpuboost_kernels.portable.routing import MISSING_LEFT, feature_of, threshold_of


class Test(NamedTuple):
    """Tests of one feature against each of `values`, until one holds."""

    mode: str
    values: list[Any]
    holds_left: bool = True  # a row for which one holds goes to our left child
    holds_if_missing: bool = False


def ensemble_attributes(model: Model, trees: Trees, features: list[int], precision: type) -> dict[str, Any]:
    """`features` are the columns of the operator's input. Its result is the scores in training units."""
    places = {feature: place for place, feature in enumerate(features)}
    edges, nodes = rounded_edges(model.schema, precision), list[tuple[Any, ...]]()
    for tree, (start, size) in enumerate(zip(trees.starts.tolist(), trees.sizes.tolist(), strict=True)):
        further = count(size)
        for node, (rule, left) in enumerate(trees.forest.links[start : start + size].tolist()):
            if left == node:
                nodes.append((tree, node, 0, "LEAF", 0, 0, 0, 0.0))
                continue
            test = _test(model, trees, edges, start + node)
            true, false = (left, left + 1) if test.holds_left else (left + 1, left)
            chain = [node, *(next(further) for _ in test.values[1:]), false]
            shared = places[feature_of(rule)], test.mode, int(test.holds_if_missing), true
            nodes += [
                (tree, link, *shared, following, value)
                for link, following, value in zip(chain[:-1], chain[1:], test.values, strict=True)
            ]
    *columns, values = map(list, zip(*nodes, strict=True))
    names = (
        "treeids",
        "nodeids",
        "featureids",
        "modes",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
    )
    return {
        **{f"nodes_{name}": column for name, column in zip(names, columns, strict=True)},
        **_numbers("nodes_values", values, precision),
        **_leaves(trees, model.loss.outputs, precision),
        **_numbers("base_values", model.start, precision),
        "n_targets": model.loss.outputs,
    }


def _test(model: Model, trees: Trees, edges: np.ndarray, node: int) -> Test:
    rule, encoding = int(trees.forest.links[node, 0]), model.encoding
    feature, missing_left = feature_of(rule), bool(rule & MISSING_LEFT)
    if feature in encoding.derived:
        return Test("BRANCH_LEQ", [threshold_of(rule)])
    if model.schema.is_categorical[feature]:
        goes_left = left_codes(trees.forest, node)[: encoding.widths[feature]]
        fewer_left = bool(2 * goes_left.sum() <= len(goes_left))
        return Test(
            "BRANCH_EQ", np.flatnonzero(goes_left == fewer_left).tolist() or [len(goes_left)], fewer_left
        )
    if (bound := upper_bound(edges, rule)) is None:
        return Test("BRANCH_LEQ", [np.inf], holds_left=False, holds_if_missing=not missing_left)
    return Test("BRANCH_LEQ", [bound], holds_if_missing=missing_left)


def _leaves(trees: Trees, outputs: int, precision: type) -> dict[str, Any]:
    """An entry for each value of each leaf."""
    width, leaves = trees.forest.values.shape[1], np.flatnonzero(trees.is_leaf)
    owners = np.repeat(np.arange(len(trees)), trees.sizes)[leaves]
    return {
        "target_treeids": np.repeat(owners, width).tolist(),
        "target_nodeids": np.repeat(leaves - trees.starts[owners], width).tolist(),
        "target_ids": ((owners * width % outputs)[:, None] + np.arange(width)).reshape(-1).tolist(),
        **_numbers("target_weights", trees.forest.values[leaves].reshape(-1), precision),
    }


def _numbers(name: str, values: Any, precision: type) -> dict[str, Any]:
    array: np.ndarray = np.array(values, precision)
    return {name: array.tolist()} if precision is np.float32 else {f"{name}_as_tensor": array}
