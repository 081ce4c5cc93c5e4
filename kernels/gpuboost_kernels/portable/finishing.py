"""Turns a node table into a tree of the model. The children of the i-th split are nodes 2i + 1 and 2i + 2."""

from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.criterion import leaf_value, terms_at, value_unit
from gpuboost_kernels.portable.layout import ROOT, SET_WORDS, Forest, Growth
from gpuboost_kernels.portable.routing import IS_SET, LEAF_RULE, column_of, feature_of, pack_rule
from gpuboost_kernels.portable.team import Team, barrier, share
from gpuboost_kernels.portable.waves import child_sum
from gpuboost_kernels.steps import Array, Record


class Shelf(NamedTuple):
    """Room for the trees of several rounds, each in a stretch of the same length."""

    forest: Forest
    sizes: Array  # int64 (rounds, trees per round): nodes in use
    starts: Array  # int64 (trees per round,): where the latest round's trees are


def write_trees(team: Team, growth: Growth, shelf: Shelf, clock: Array, first: int, shrinks: bool) -> None:
    at, forest, rate = team.number, shelf.forest, clock[0].rate if shrinks else 1.0
    tree, nodes, order = growth.trees[at], growth.nodes[at], growth.order[at, 0]
    stretch = len(forest.links) // shelf.sizes.size
    start = (clock[0].entry * len(shelf.starts) + first + at) * stretch
    if team.lane == 0:
        shelf.starts[first + at], shelf.sizes[clock[0].entry, first + at] = start, 2 * tree.splits + 1
    for place in share(team, 0, 2 * tree.splits + 1):
        node = nodes[order[(place - 1) >> 1] if place else ROOT]
        terms, hessian = terms_at(growth.settings, tree, node), _sum_at(node, place, 0)
        forest.links[start + place, 0], forest.links[start + place, 1] = LEAF_RULE, place
        forest.gains[start + place], forest.weights[start + place] = 0, hessian / tree.hessian_scale
        for output in range(forest.values.shape[1]):
            plane = min(output + 1, len(node.sums) - 1)  # leaves wider than the search are refitted later
            value = leaf_value(_sum_at(node, place, plane), hessian, terms)
            forest.values[start + place, output] = value * value_unit(tree) * rate
        for word in range(SET_WORDS if len(forest.members) else 0):
            forest.members[start + place, word] = 0
    barrier()
    for rank in share(team, 0, tree.splits):
        node = nodes[order[rank]]
        here = start + place_of(nodes, order[rank])
        moved = pack_rule(np.int64(column_of(growth.features, node.rule)) - feature_of(node.rule), 0, 0, 0)
        forest.links[here, 0], forest.links[here, 1] = node.rule + moved, 2 * rank + 1
        forest.gains[here] = node.gain
        for output in range(forest.values.shape[1]):
            forest.values[here, output] = 0
        for word in range(SET_WORDS if node.rule & IS_SET else 0):
            forest.members[here, word] = node.members[word]


def place_of(nodes: Array, index: int) -> int:
    parent = nodes[nodes[index].parent]
    return 0 if index == ROOT else 2 * parent.rank + 1 + index - parent.left


def _sum_at(node: Record, place: int, plane: int) -> int:
    """`node` is the root for place 0, and otherwise the parent."""
    return child_sum(node, (place - 1) & 1, plane) if place else node.sums[plane]
