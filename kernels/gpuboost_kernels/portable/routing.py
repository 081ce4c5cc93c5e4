"""A split as one integer, and which way it sends a row."""

import numpy as np

from gpuboost_kernels.portable.layout import CODES, MISSING, Forest
from gpuboost_kernels.steps import Array, Scalar

IS_SET, MISSING_LEFT = 1, 2
MAX_FEATURES = 1 << 21


def pack_rule(feature: Scalar, threshold: Scalar, missing_left: Scalar, is_set: Scalar) -> Scalar:
    """Of two splits with equal gain, the smaller rule wins."""
    return (feature << 10) | (threshold << 2) | (missing_left << 1) | is_set


def feature_of(rule: Scalar) -> Scalar:
    return rule >> 10


def column_of(features: Array, rule: Scalar) -> Scalar:
    """Of a rule in a growing tree (see `layout.FEATURE`)."""
    return np.uint32(features[np.uint32(feature_of(rule))].column)


def threshold_of(rule: Scalar) -> Scalar:
    return (rule >> 2) & 255


# A leaf is its own left child and sends every row left, so a walk may run on past it.
LEAF_RULE = pack_rule(0, CODES - 1, 1, 0)


def passes_threshold(rule: Scalar, code: Scalar) -> Scalar:
    return (code <= threshold_of(rule)) & ((code != MISSING) | (rule & MISSING_LEFT != 0))


def is_member(members: Array, code: Scalar) -> Scalar:
    return (members[np.uint32(code >> 5)] >> (code & 31)) & 1 == 1


def goes_left(rule: Scalar, members: Array, code: Scalar) -> Scalar:
    return is_member(members, code) if rule & IS_SET else passes_threshold(rule, code)


def child_for(forest: Forest, at: Scalar, code: Scalar) -> Scalar:
    """The place in its tree of the child to which the forest's node `at` sends a code."""
    rule = forest.links[at, 0]  # a forest without sets has no `members[at]` to give to `goes_left`
    is_left = is_member(forest.members[at], code) if rule & IS_SET else passes_threshold(rule, code)
    return forest.links[at, 1] + 1 - is_left


def next_node(forest: Forest, start: Scalar, node: Scalar, codes: Array) -> Scalar:
    """One step down the tree that begins at `start`, for the row with these codes."""
    at = np.uint64(start + node)
    return child_for(forest, at, codes[np.uint32(feature_of(forest.links[at, 0]))])
