"""The planning between the kernels of a wave. One team looks after each tree.

begin_trees -> (partition by the row sample) -> place_children -> find_splits -> plan_wave
then, for each wave:             partition -> place_children -> find_splits -> plan_wave
"""

from functools import cache

import numpy as np

from gpuboost_kernels.portable.criterion import (
    NO_SPLIT,
    beats,
    gain_unit,
    leaf_value,
    node_score,
    terms_at,
    value_unit,
)
from gpuboost_kernels.portable.fixed_point import EXPONENTS, NOT_FINITE, scale_for
from gpuboost_kernels.portable.hashing import COLUMNS_BY_TREE, draw_key, mix
from gpuboost_kernels.portable.layout import ALL_ROWS, IN_ORDER, ROOT, SET_WORDS, Growth, Search, Settings
from gpuboost_kernels.portable.maths import U32, smaller
from gpuboost_kernels.portable.routing import LEAF_RULE, feature_of, pack_rule
from gpuboost_kernels.portable.team import Team, barrier, prefix_sum, share
from gpuboost_kernels.steps import Array, Function, Record, Scalar

SAMPLED, LEFT_OUT = 1, 2  # the codes of the one-column table that holds a row sample
SAMPLE_RULE = pack_rule(0, SAMPLED, 0, 0)
ROUNDING = 2.0**-46  # a gain below this share of the node's own score is the arithmetic's, not the data's


def begin_trees(
    team: Team, growth: Growth, exponents: Array, clock: Array, first: int, sampled: bool
) -> None:
    """Picks the fixed-point scales, and starts a wave that expands ALL_ROWS into the root."""
    at, rows = team.number, growth.rows.shape[2]
    tree, nodes, counts = growth.trees[at], growth.nodes[at], exponents[at]
    for plane in share(team, 0, 2):
        scale = scale_for(counts[plane])
        if plane:
            tree.gradient_scale = scale
        else:
            tree.hessian_scale = scale
        if counts[plane, NOT_FINITE]:
            clock[0].diverged = 1
    barrier()
    for index in share(team, 0, 2 * EXPONENTS):
        counts[index // EXPONENTS, index % EXPONENTS] = 0
    if team.lane == 0:
        tree.key = mix(draw_key(growth.settings.seed, clock[0].round, COLUMNS_BY_TREE), first + at)
        tree.fresh, tree.size, tree.splits, tree.settled = ROOT, ROOT + 2, 0, 0
        top = nodes[ALL_ROWS]
        top.rule, top.left, top.depth, top.path, top.weakest = SAMPLE_RULE, ROOT, -1, tree.key, np.inf
        top.buffer, top.begin, top.count = IN_ORDER, 0, rows
        top.upper = growth.settings.max_step / value_unit(tree)
        top.lower = -top.upper
        for side in range(2):
            _add_child(nodes, ALL_ROWS, side)
            nodes[ROOT + side].searched = side == 0
        for plane in range(len(top.sums)):
            nodes[ROOT].sums[plane] = 0
        nodes[ROOT].buffer = 0 if sampled else IN_ORDER
        growth.wave[at, 0], growth.wave_sizes[at], growth.cursors[at, 0] = ALL_ROWS, 1, 0 if sampled else rows
        growth.offsets[at, 0], growth.offsets[at, 1] = 0, _tiles(growth.settings, rows)


def _tiles(settings: Settings, rows: int) -> Scalar:
    """In 32 bits: a GPU takes hundreds of instructions to divide 64."""
    return U32(U32(rows + settings.tile_rows - 1) // U32(settings.tile_rows))


def _add_child(nodes: Array, index: int, side: int) -> None:
    parent = nodes[index]
    child = nodes[parent.left + side]
    child.parent, child.left, child.depth, child.rank = index, 0, parent.depth + 1, -1
    child.buffer, child.path = parent.buffer == 0, mix(parent.path, 16 + side)
    child.lower, child.upper, child.waiting = parent.lower, parent.upper, False


def place_children(team: Team, growth: Growth, by_weight: bool) -> None:
    """Gives the fresh nodes their rows and their histogram slots, and queues the rows to be summed.

    The smaller child is built in a new slot, and the larger one inherits its parent's. Once the
    stored slots are used up, both are built, in slots that the next wave uses again. Processes
    that share the rows must make one choice, so they go `by_weight`, which they all know.
    """
    at, stored = team.number, growth.settings.stored_slots
    nodes, offsets, size = growth.nodes[at], growth.offsets[at], growth.wave_sizes[at]
    for place in share(team, 0, size):
        parent, cursor = nodes[growth.wave[at, place]], growth.cursors[at, place]
        lefts, rights, expansion = cursor & 0xFFFFFFFF, cursor >> 32, parent.left >> 1
        right_is_smaller = 2 * parent.left_sums[0] > parent.sums[0] if by_weight else lefts > rights
        for side in range(2):
            child = nodes[parent.left + side]
            child.begin, child.count = parent.begin + side * lefts, rights if side else lefts
            if 0 < expansion < stored:
                child.built = right_is_smaller == (side == 1)
                child.derived = child.searched and not child.built
                child.slot = expansion if child.built else parent.slot
            else:
                child.built, child.derived = child.searched, False
                child.slot = stored + 2 * place + side if expansion else 0
            offsets[2 * place + side] = child.count if child.built else 0
    prefix_sum(team, offsets, 2 * size)


def built_slots(fresh: int, size: int, stored: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Two ranges, perhaps empty, of the slots that `place_children` may give to built nodes."""
    first, last = fresh >> 1, size >> 1
    return (first, min(last, stored)), (stored + 2 * max(stored - first, 0), stored + 2 * (last - first))


@cache
def wave_planner(search: Search, enqueue: Function) -> Function:
    """`enqueue` is the growth policy (see `ordering`)."""
    gradients, planes, counts, sets = search.gradients, search.planes, search.count_plane, search.sets
    bounded, symmetric = search.bounded, search.symmetric

    def may_split(settings: Settings, tree: Record, node: Record, side: int) -> bool:
        """Whether a child of the node is shallow and heavy enough to be worth searching."""
        terms = terms_at(settings, tree, node)
        if symmetric:
            return node.depth + 1 < settings.max_depth
        if counts and child_sum(node, side, counts) < 2 * terms.min_count:
            return False
        return node.depth + 1 < settings.max_depth and child_sum(node, side, 0) >= 2 * terms.min_weight

    def choose_split(settings: Settings, tree: Record, node: Record, candidates: Array) -> None:
        winner, gain, rule = 0, candidates[0].gain, candidates[0].rule
        for block in range(1, 0 if symmetric else len(candidates)):  # no load waits for a comparison
            other_gain, other_rule = candidates[block].gain, candidates[block].rule
            if beats(other_gain, other_rule, gain, rule):
                winner, gain, rule = block, other_gain, other_rule
        best = candidates[winner]
        for plane in range(planes):
            node.left_sums[plane] = best.left_sums[plane]
        if symmetric:
            node.gain, accepted = best.gain, best.rule != LEAF_RULE
        else:
            own = node_score(node.sums, gradients, terms_at(settings, tree, node))
            node.gain = (best.gain - own) * gain_unit(tree)
            accepted = node.gain > settings.min_split_gain and best.gain - own > ROUNDING * abs(own)
        if accepted:
            node.rule = best.rule
            node.waiting = may_split(settings, tree, node, 0) or may_split(settings, tree, node, 1)
            for word in range(SET_WORDS if sets else 0):
                node.members[word] = best.members[word]

    def expand(settings: Settings, features: Array, tree: Record, nodes: Array, index: int) -> None:
        node = nodes[index]
        node.waiting = False
        for side in range(2):
            _add_child(nodes, index, side)
            child = nodes[node.left + side]
            child.searched = may_split(settings, tree, node, side)
            for plane in range(planes):
                child.sums[plane] = child_sum(node, side, plane)
        if bounded:
            _separate_children(settings, tree, nodes, node, features[feature_of(node.rule)].direction)

    def plan_wave(team: Team, growth: Growth) -> None:
        """Settles the fresh nodes' splits, and expands the first nodes of the order that wait."""
        at, settings = team.number, growth.settings
        tree, nodes, offsets, order = growth.trees[at], growth.nodes[at], growth.offsets[at], growth.order[at]
        fresh, size, settled = tree.fresh, tree.size, tree.settled
        for index in share(team, fresh, size):
            node = nodes[index]
            node.rule, node.gain = LEAF_RULE, NO_SPLIT
            if node.searched:
                choose_split(settings, tree, node, growth.candidates[at, index - fresh])
            node.weakest = smaller(node.gain, nodes[node.parent].weakest)
        barrier()
        reach, room = enqueue(team, settings.max_splits, tree, nodes, order, offsets)
        pending = max(reach - settled, 0)
        for place in share(team, 0, pending):
            offsets[place] = nodes[order[0, settled + place]].waiting
        prefix_sum(team, offsets, pending)
        taken = min(offsets[pending], room, growth.wave.shape[1])
        for place in share(team, 0, pending):
            index, turn = order[0, settled + place], offsets[place]
            if nodes[index].waiting and turn < taken:
                growth.wave[at, turn], growth.cursors[at, turn], nodes[index].left = index, 0, size + 2 * turn
                expand(settings, growth.features, tree, nodes, index)
                if turn == 0:
                    tree.settled = settled + place
        barrier()
        for turn in share(team, 0, taken):
            offsets[turn] = _tiles(settings, nodes[growth.wave[at, turn]].count)
        prefix_sum(team, offsets, taken)
        if team.lane == 0:
            tree.fresh, tree.size, growth.wave_sizes[at] = size, size + 2 * taken, taken

    return plan_wave


def child_sum(node: Record, side: int, plane: int) -> int:
    return node.sums[plane] - node.left_sums[plane] if side else node.left_sums[plane]


def _separate_children(settings: Settings, tree: Record, nodes: Array, node: Record, direction: int) -> None:
    """Under a monotone split, the two subtrees keep to their sides of the children's mean value."""
    terms, left, right = terms_at(settings, tree, node), nodes[node.left], nodes[node.left + 1]
    middle = leaf_value(left.sums[1], left.sums[0], terms) + leaf_value(right.sums[1], right.sums[0], terms)
    if direction > 0:
        left.upper = right.lower = 0.5 * middle
    elif direction < 0:
        left.lower = right.upper = 0.5 * middle
