"""The worth of a split and the value of a leaf, from sums in fixed-point units."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.layout import MISSING, Search, Settings
from gpuboost_kernels.portable.maths import clip, larger
from gpuboost_kernels.portable.routing import MISSING_LEFT, threshold_of
from gpuboost_kernels.steps import Array, Function, Record, Scalar

NO_SPLIT = -np.inf


class Terms(NamedTuple):
    """The regularisation at one node, in its tree's fixed-point units."""

    l1: float
    l2: float
    min_weight: float
    min_count: int
    lower: float
    upper: float


def terms_at(settings: Settings, tree: Record, node: Record) -> Terms:
    return Terms(
        settings.l1 * tree.gradient_scale,
        settings.l2 * tree.hessian_scale,
        larger(settings.min_child_weight * tree.hessian_scale, 1.0),
        settings.min_child_samples,
        node.lower,
        node.upper,
    )


def value_unit(tree: Record) -> Scalar:
    return np.float64(tree.hessian_scale) / np.float64(tree.gradient_scale)


def gain_unit(tree: Record) -> Scalar:
    return value_unit(tree) / np.float64(tree.gradient_scale)


def _widened(size: Scalar) -> Scalar:
    """A sum that is not negative, as float64. Without AVX-512, only unsigned integers convert as vectors."""
    return np.float64(np.uint64(size))


def _excess(gradient: Scalar, terms: Terms) -> Scalar:
    """The magnitude that the L1 penalty leaves."""
    return larger(_widened(abs(gradient)) - terms.l1, 0.0)


def leaf_value(gradient: Scalar, hessian: Scalar, terms: Terms) -> Scalar:
    """The regularised Newton step."""
    size = _excess(gradient, terms) / (max(hessian, 1) + terms.l2)
    return clip(-size if gradient > 0 else size, terms.lower, terms.upper)


def leaf_score(gradient: Scalar, hessian: Scalar, terms: Terms) -> Scalar:
    """Twice what a leaf takes off the second-order loss. Without limits it is G^2 / (H + l2)."""
    value = leaf_value(gradient, hessian, terms)
    return -(2.0 * (gradient * value + terms.l1 * abs(value)) + (hessian + terms.l2) * value * value)


def node_score(sums: Array, gradients: int, terms: Terms) -> Scalar:
    total = 0.0
    for plane in range(1, gradients + 1):
        total += leaf_score(sums[plane], sums[0], terms)
    return total


def level_gain(score: Scalar, own: Scalar, unit: Scalar) -> Scalar:
    """A node's part in a symmetric split's gain. Where it could not split alone, that is nothing."""
    return np.float32((score - own) * unit if score > NO_SPLIT else 0.0)


@cache
def split_scorer(search: Search) -> Function:
    gradients, counts, bounded = search.gradients, search.count_plane, search.bounded

    def split_score(below: Array, at: int, extra: Array, sums: Array, terms: Terms, direction: int) -> Scalar:
        """Both children's scores, or NO_SPLIT. The left child's sums are `below[:, at] + extra`."""
        left_h = below[0, at] + extra[0]
        right_h = sums[0] - left_h
        valid = (_widened(left_h) >= terms.min_weight) & (_widened(right_h) >= terms.min_weight)
        if counts:
            count = below[counts, at] + extra[counts]
            valid &= (count >= terms.min_count) & (sums[counts] - count >= terms.min_count)
        left = right = 0.0
        for plane in range(1, gradients + 1):
            left_g = below[plane, at] + extra[plane]
            right_g = sums[plane] - left_g
            if bounded:
                rise = leaf_value(right_g, right_h, terms) - leaf_value(left_g, left_h, terms)
                valid &= direction * rise >= 0.0
                left += leaf_score(left_g, left_h, terms)
                right += leaf_score(right_g, right_h, terms)
            else:
                left += _excess(left_g, terms) * _excess(left_g, terms)
                right += _excess(right_g, terms) * _excess(right_g, terms)
        if bounded:
            score = left + right
        else:
            left_weight, right_weight = _widened(left_h) + terms.l2, _widened(right_h) + terms.l2
            score = (left * right_weight + right * left_weight) / (left_weight * right_weight)  # one division
        # With `score if valid`, the gradients would not be loaded until the Hessians had been tested.
        return larger(score + (0.0 if valid else NO_SPLIT), NO_SPLIT)

    return split_score


def beats(score: Scalar, rule: Scalar, other_score: Scalar, other_rule: Scalar) -> Scalar:
    return (score > other_score) | ((score == other_score) & (rule < other_rule))


def category_key(cells: Array, code: Scalar, planes: int, terms: Terms) -> Scalar:
    """Sorted by this, the best set of categories is a prefix. `cells` is one feature's histogram."""
    return cells[code * planes + 1] / (max(cells[code * planes], 1) + terms.l2)


def precedes(key: Scalar, code: Scalar, other_key: Scalar, other_code: Scalar) -> Scalar:
    """Whether a category is sorted before another, or is that one."""
    return (key < other_key) | ((key == other_key) & (code <= other_code))


def joins_left(cells: Array, code: int, planes: int, terms: Terms, rule: Scalar, is_set: bool) -> Scalar:
    """Whether a code is in a candidate's left child. A set rule's threshold is its last category."""
    if code == MISSING:
        return rule & MISSING_LEFT != 0
    last = threshold_of(rule)
    if not is_set:
        return code <= last
    key, last_key = category_key(cells, code, planes, terms), category_key(cells, last, planes, terms)
    return precedes(key, code, last_key, last)


def settle_missing(rule: Scalar, missing_h: Scalar, left_h: Scalar, total_h: Scalar) -> Scalar:
    """Where a node saw no missing value, those that come later follow its heavier child."""
    return rule | MISSING_LEFT if missing_h == 0 and left_h >= total_h - left_h else rule


def is_left_member(cells: Array, code: int, planes: int, terms: Terms, rule: Scalar) -> Scalar:
    """Categories that the node did not see go with the missing values."""
    seen = code * planes < len(cells) and cells[code * planes] != 0
    return joins_left(cells, code if seen else MISSING, planes, terms, rule, True)
