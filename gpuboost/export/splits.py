"""Splits on codes, restated in terms of the values and levels that other runtimes see."""

from collections import Counter

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.values import Level
from gpuboost.explain.columns import column_names
from gpuboost.losses.votes import MedianVote
from gpuboost.model.model import Model
from gpuboost.model.trees import Trees
from gpuboost_kernels.portable.layout import CODES, SET_WORDS, Forest
from gpuboost_kernels.portable.routing import LEAF_RULE, feature_of, threshold_of


class ExportError(ValueError):
    """The format cannot express the model."""


def summed_trees(model: Model) -> Trees:
    """The trees to add up. Formats need some, so a model without any gets a round of empty leaves."""
    if isinstance(model.loss, MedianVote):
        raise ExportError(
            "AdaBoostRegressor cannot be exported: it takes its trees' weighted median, not a sum"
        )
    if len(model.trees):
        return model.trees
    count = model.trees_per_round
    forest = Forest(
        links=np.tile(np.array([LEAF_RULE, 0], np.int32), (count, 1)),
        members=np.zeros((0, SET_WORDS), np.uint32),
        values=np.zeros((count, model.trees.forest.values.shape[1]), np.float32),
        gains=np.zeros(count, np.float32),
        weights=np.ones(count, np.float32),
    )
    return Trees(forest, np.ones(count, np.int64))


def used_features(trees: Trees) -> list[int]:
    return np.unique(feature_of(trees.forest.links[~trees.is_leaf, 0])).tolist()


def rounded_edges(schema: Schema, precision: type) -> np.ndarray:
    """(columns, CODES): entry t is the largest value of this precision whose code is at most t + 1."""
    return schema.thresholds(np.dtype(precision))[:, -CODES:]


def upper_bound(edges: np.ndarray, rule: int) -> np.floating | None:
    """The largest value that a numeric split sends left, from `rounded_edges`; None if it sends none."""
    return edges[feature_of(rule), threshold_of(rule) - 1] if threshold_of(rule) else None


def are_int64(levels: list[Level]) -> bool:
    return bool(levels) and all(type(level) is int and -(2**63) <= level < 2**63 for level in levels)


def levels_as_text(schema: Schema, column: int) -> list[str]:
    """Strings stay as they are, and other levels are spelled as `str` spells them."""
    texts = [*map(str, schema.numberings[column])]
    if twice := [text for text, count in Counter(texts).items() if count > 1]:
        raise ExportError(
            f"column {column_names(schema)[column]!r} has {twice[0]!r} both as a string and as a number, "
            "and an exported column has one type"
        )
    return texts
