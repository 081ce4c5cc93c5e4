"""Which splits a node may make: column sampling, interaction constraints and random thresholds."""

import numpy as np

from gpuboost_kernels.portable.hashing import (
    COLUMNS_BY_LEVEL,
    COLUMNS_BY_NODE,
    COLUMNS_BY_TREE,
    THRESHOLDS,
    mix,
    shuffled,
    uniform,
)
from gpuboost_kernels.portable.layout import ALL_ROWS, Growth, Settings
from gpuboost_kernels.portable.routing import feature_of
from gpuboost_kernels.steps import Array, Record, Scalar


def place_in_tree(settings: Settings, tree: Record, feature: Record) -> Scalar:
    """The feature's place among those that the tree sampled, or -1."""
    column: Scalar = np.int64(feature.column)
    if settings.features_by_tree == settings.features:
        return column
    place = shuffled(mix(tree.key, COLUMNS_BY_TREE), column, settings.features)
    return place if place < settings.features_by_tree else -1


def is_eligible(growth: Growth, at: Scalar, index: int, feature: int, place: int) -> bool:
    """Whether node `index` of tree `at` may split on the feature, given its `place_in_tree`."""
    return (
        place >= 0
        and _is_sampled(growth.settings, growth.trees[at], growth.nodes[at, index], place)
        and may_interact(growth, at, growth.nodes[at, index], feature)
    )


def drawn_threshold(cells: Array, planes: int, node: Record, feature: Record) -> Scalar:
    """A random code from the node's lowest up to, but without, its highest. `cells` is a histogram."""
    low, high = 1, len(cells) // planes - 1
    while low < high and cells[low * planes] == 0:
        low += 1
    while low < high and cells[high * planes] == 0:
        high -= 1
    draw = uniform(mix(node.path, THRESHOLDS), np.int64(feature.column))
    return low + np.int64(draw * np.float64(high - low))


def _is_sampled(settings: Settings, tree: Record, node: Record, place: int) -> bool:
    """Each level samples from the tree's features, and each node from its level's."""
    if settings.features_by_level < settings.features_by_tree:
        place = shuffled(mix(mix(tree.key, COLUMNS_BY_LEVEL), node.depth), place, settings.features_by_tree)
        if place >= settings.features_by_level:
            return False
    if settings.features_by_node < settings.features_by_level:
        place = shuffled(mix(node.path, COLUMNS_BY_NODE), place, settings.features_by_level)
    return place < settings.features_by_node


def may_interact(growth: Growth, at: Scalar, node: Record, feature: int) -> bool:
    """Whether one group holds the feature and all those on the way to the node."""
    interactions, nodes = growth.interactions, growth.nodes[at]
    for word in range(interactions.shape[1]):
        groups, above = interactions[feature, word], node.parent
        while above != ALL_ROWS:
            groups &= interactions[feature_of(nodes[above].rule), word]
            above = nodes[above].parent
        if groups:
            return True
    return interactions.shape[1] == 0
