"""Path-dependent Shapley values of trees, by quadrature.

Let each player be known with probability t. A row follows the splits of known players, and at the
others it goes both ways, in the proportions of the cover. A player's Shapley value is the integral,
over t from 0 to 1, of the derivative of the expected score by that player's own probability.

At a split, let z be the product of the shares that the same player's earlier splits gave to the way
here. If the row would have left the way at one of those, it has *strayed*: the player must be
unknown. Otherwise the player is known with probability u = t / (t + z (1 - t)). So a child is taken
with probability `share + lean * u`, where `lean` is 1 - share for the row's own side, -share for the
other and 0 after straying. The split credits its player with

    the probability of reaching it * the left child's lean * du/dt * (left expectation - right one),

which takes one walk over the tree: reaches on the way down, expectations on the way up. A player's
credits sum to a polynomial in t whose degree is below the most players on a path, so Gauss-Legendre
quadrature with half that many points is exact. An interaction is the mixed second derivative: a
split's credit, times the logarithmic derivative of the step taken at an ancestor.

All rows take the same walk, so they are the lanes of a vector on the CPU, and of a warp on the GPU.
Loops over points use `while`: around an inner `for`, LLVM peels off the first lane, and the rest no
longer fill whole vectors.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.layout import Forest, record
from gpuboost_kernels.portable.maths import F, larger
from gpuboost_kernels.portable.routing import IS_SET, feature_of, is_member, passes_threshold
from gpuboost_kernels.steps import Array, Function, Record, Scalar

POINTS = 4  # of the quadrature, in one walk; a tree that needs more is walked again
TILE_ROWS = 256  # enough for the CPU's work on a node's rows to outweigh that on the node
VECTOR_ROWS = 16
LEFT, RIGHT, STRAYED = 0, 1, 2
NONE = -1

NODE = record(
    parent="i4",  # numbered through the whole forest
    left="i4",  # or NONE
    level="u4",  # 1 at the root; level 0 stands for what is above it
    side="u4",  # of its parent
    player="u4",
    players="u4",  # how many different ones split above it
    earlier_level="u4",  # of the player's last split above it
    earlier_side="u4",
    share="f4",  # of its parent's cover
    unknown="f4",  # z
    parent_unknown="f4",
    cover="f8",  # as a share of the root's
)


@cache
def frame_record(lanes: int) -> np.dtype:
    """What a walk holds for each level above it."""
    return record(
        ways=("u4", (lanes,)),  # LEFT, RIGHT or STRAYED
        reaches=("f4", (POINTS, lanes)),
        expectations=("f4", (2, POINTS, lanes)),  # of the children that are not leaves
        slopes=("f4", (POINTS, lanes)),  # the logarithmic derivatives of the step from the parent
    )


class Walks(NamedTuple):
    """The walks that explain one output. Each part is summed on its own, so parts can run at once."""

    forest: Forest
    nodes: Array  # NODE (nodes,)
    rules: Array  # float32 (rules, 2, POINTS): points and their weights
    roots: Array  # int64 (walks,)
    rule_numbers: Array  # int64 (walks,)
    parts: Array  # int64 (parts + 1,): where each begins among the walks
    column: int  # of `forest.values`
    players: int


class Tiles(NamedTuple):
    """Rows, side by side in tiles. The width is `tile_width(rows)`; spare lanes may hold any codes."""

    rows: int
    codes: Array  # uint8 (tiles, features, width)
    credits: Array  # float32 (tiles, parts, slots, width): a slot for each player, then for each pair


class Stack(NamedTuple):
    """One array of frames, by level, under two names: a loop takes its node's frame from the first.

    LLVM cannot tell that they are one, so it tests the two frames for overlap once before a vector loop.
    Otherwise it tests every pair of their rows, which takes as long as the work on a hundred lanes.
    """

    own: Array
    above: Array


class Lanes(NamedTuple):
    """The rows of a tile that walk together."""

    first: int
    size: int
    codes: Array
    credits: Array


def tile_width(rows: int) -> int:
    """Whole vectors, since two lanes that are left over cost more than a vector."""
    return min(-(-rows // VECTOR_ROWS) * VECTOR_ROWS, TILE_ROWS) if rows > 1 else 1


def pair_slot(players: Scalar, one: Scalar, other: Scalar) -> Scalar:
    high, low = np.int64(max(one, other)), np.int64(min(one, other))
    return np.uint64(players + (high * (high - 1) >> 1) + low)


def describe_tree(
    tree: int, forest: Forest, bounds: Array, player_of: Array, nodes: Array, sizes: Array, means: Array
) -> None:
    """Fills its `nodes`, its depth and most players on a path in `sizes`, and its expected values."""
    start = bounds[tree]
    root = nodes[start]
    root.parent, root.level, root.share, root.parent_unknown, root.cover = NONE, 1, 1, 1, 1
    for at in range(start, bounds[tree + 1]):
        node, left = nodes[at], start + forest.links[at, 1]
        if left == at:
            node.left = NONE
            sizes[tree, 0] = max(sizes[tree, 0], np.int64(node.level) - 1)
            sizes[tree, 1] = max(sizes[tree, 1], np.int64(node.players))
            for column in range(means.shape[1]):
                means[tree, column] += node.cover * forest.values[at, column]
        else:
            node.left, node.player = left, player_of[feature_of(forest.links[at, 0])]
            _find_earlier_split(nodes, at)
            _describe_children(forest, nodes, at)


def _find_earlier_split(nodes: Array, at: int) -> None:
    node, below = nodes[at], at
    while nodes[below].parent != NONE and nodes[nodes[below].parent].player != node.player:
        below = nodes[below].parent
    step = nodes[below]
    node.earlier_level, node.earlier_side = step.level - 1, step.side
    node.unknown = step.parent_unknown * step.share


def _describe_children(forest: Forest, nodes: Array, at: int) -> None:
    """Children of a node that no training row reached count alike."""
    node = nodes[at]
    left, right = larger(forest.weights[node.left], F(0)), larger(forest.weights[node.left + 1], F(0))
    for side in range(2):
        child, share = nodes[node.left + side], 0.5
        if left + right > 0:
            share = (right if side else left) / (np.float64(left) + right)
        child.parent, child.level, child.side = at, node.level + 1, side
        child.players = node.players + (node.earlier_level == 0)
        child.share, child.parent_unknown, child.cover = share, node.unknown, node.cover * share


@cache
def part_walker(interactions: bool) -> Function:
    def walk_part(walks: Walks, part: int, lanes: Lanes, stack: Stack) -> None:
        for lane in range(lanes.size):
            stack.own[0].ways[lane] = LEFT
            for point in range(POINTS):
                stack.own[0].reaches[point, lane] = 1
        for walk in range(walks.parts[part], walks.parts[part + 1]):
            rule = walks.rules[walks.rule_numbers[walk]]
            points, weights = _four(rule[0]), _four(rule[1])
            at, previous = walks.roots[walk], NONE
            while at != NONE:
                node = walks.nodes[np.uint32(at)]
                if previous == node.parent:
                    _route(walks.forest, np.uint32(at), node, lanes, stack)
                    _descend(node, points, lanes, stack, interactions)
                following = _next_split(walks.nodes, node, previous)
                if following == node.parent:
                    _ascend(walks, node, points, weights, lanes, stack, interactions)
                    if interactions:
                        _credit_pairs(walks, np.uint32(at), lanes, stack)
                at, previous = following, at

    return walk_part


def _next_split(nodes: Array, node: Record, previous: Scalar) -> Scalar:
    """Depth first. A parent's number is below its children's."""
    if previous < node.left and nodes[np.uint32(node.left)].left != NONE:
        return np.int64(node.left)
    if previous <= node.left and nodes[np.uint32(node.left + 1)].left != NONE:
        return node.left + 1
    return np.int64(node.parent)


def _route(forest: Forest, at: Scalar, node: Record, lanes: Lanes, stack: Stack) -> None:
    rule, side = forest.links[at, 0], node.earlier_side
    codes = lanes.codes[np.uint32(feature_of(rule))]
    ways, earlier = stack.own[node.level].ways, stack.above[node.earlier_level].ways
    if rule & IS_SET:
        members = forest.members[at]
        for lane in range(lanes.size):
            left = is_member(members, codes[_place(lanes, lane)])
            ways[lane] = _way(left, earlier[lane] == side)
    else:
        for lane in range(lanes.size):
            ways[lane] = _way(passes_threshold(rule, codes[_place(lanes, lane)]), earlier[lane] == side)


def _place(lanes: Lanes, lane: int) -> Scalar:
    """Unsigned, or the test for a negative index would keep loops from being vectorised."""
    return np.uint64(lanes.first + lane)


def _way(left: Scalar, followed: Scalar) -> Scalar:
    return np.uint32((LEFT if left else RIGHT) if followed else STRAYED)


def _descend(node: Record, points: Scalar, lanes: Lanes, stack: Stack, interactions: bool) -> None:
    above, here = stack.above[np.uint32(node.level - 1)], stack.own[node.level]
    side, share = node.side, node.share
    known, rates = _known(points, node.parent_unknown)
    for lane in range(lanes.size):
        lean, point = _lean(above.ways[lane], side, share), 0
        while point < POINTS:
            step = share + lean * known[point]
            here.reaches[point, lane] = above.reaches[point, lane] * step
            if interactions:
                here.slopes[point, lane] = lean * rates[point] / (step if step > F(0) else F(1))
            point += 1


def _ascend(
    walks: Walks, node: Record, points: Scalar, weights: Scalar, lanes: Lanes, stack: Stack, keep: bool
) -> None:
    """If `keep`, the terms of the credit replace the reaches."""
    above, here, side = stack.above[np.uint32(node.level - 1)], stack.own[node.level], node.side
    left, right, column = np.uint32(node.left), np.uint32(node.left + 1), np.uint32(walks.column)
    left_is_leaf, right_is_leaf = walks.nodes[left].left == NONE, walks.nodes[right].left == NONE
    left_value, right_value = walks.forest.values[left, column], walks.forest.values[right, column]
    share, credits = walks.nodes[left].share, lanes.credits[node.player]
    known, rates = _known(points, node.unknown)
    for lane in range(lanes.size):
        lean, credit, point = _lean(here.ways[lane], np.uint32(LEFT), share), F(0), 0
        while point < POINTS:
            on_left = left_value if left_is_leaf else here.expectations[LEFT, point, lane]
            on_right = right_value if right_is_leaf else here.expectations[RIGHT, point, lane]
            difference = lean * (on_left - on_right)
            mean = on_right + share * (on_left - on_right)
            above.expectations[side, point, lane] = mean + known[point] * difference
            term = weights[point] * rates[point] * here.reaches[point, lane] * difference
            credit += term
            if keep:
                here.reaches[point, lane] = term
            point += 1
        credits[_place(lanes, lane)] += credit


def _credit_pairs(walks: Walks, at: Scalar, lanes: Lanes, stack: Stack) -> None:
    player, terms, below = walks.nodes[at].player, stack.own[walks.nodes[at].level].reaches, at
    while walks.nodes[below].parent != NONE:
        slopes, below = stack.own[walks.nodes[below].level].slopes, np.uint32(walks.nodes[below].parent)
        if walks.nodes[below].player != player:
            credits = lanes.credits[pair_slot(walks.players, player, walks.nodes[below].player)]
            for lane in range(lanes.size):
                credit, point = F(0), 0
                while point < POINTS:
                    credit += terms[point, lane] * slopes[point, lane]
                    point += 1
                credits[_place(lanes, lane)] += credit


def _lean(way: Scalar, side: Scalar, share: Scalar) -> Scalar:
    return F(0) if way == np.uint32(STRAYED) else (F(1) - share if way == side else -share)


def _four(values: Array) -> Scalar:
    """A tuple stays in registers."""
    return values[0], values[1], values[2], values[3]


def _known(points: Scalar, unknown: Scalar) -> Scalar:
    """u and du/dt at each point."""
    a, b = _known_at(points[0], unknown), _known_at(points[1], unknown)
    c, d = _known_at(points[2], unknown), _known_at(points[3], unknown)
    return (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1])


def _known_at(point: Scalar, unknown: Scalar) -> Scalar:
    inverse = F(1) / (point + unknown * (F(1) - point))
    return point * inverse, unknown * inverse * inverse
