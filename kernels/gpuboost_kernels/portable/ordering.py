"""Growth policies. Each adds the fresh nodes that split to the tree's *order*, which holds at most `limit`.

A policy returns how far into the order nodes are worth expanding, and how many may be expanded now.
"""

import numpy as np

from gpuboost_kernels.portable.maths import smaller
from gpuboost_kernels.portable.routing import LEAF_RULE
from gpuboost_kernels.portable.team import Team, barrier, fetch_add, prefix_sum, share
from gpuboost_kernels.steps import Array, Record, Scalar


def level_by_level(
    team: Team, limit: int, tree: Record, nodes: Array, order: Array, offsets: Array
) -> tuple[int, int]:
    fresh, count, splits = tree.fresh, tree.size - tree.fresh, tree.splits
    for place in share(team, 0, count):
        offsets[place] = nodes[fresh + place].rule != LEAF_RULE
    prefix_sum(team, offsets, count)
    total = min(splits + offsets[count], limit)
    for place in share(team, 0, count):
        node, rank = nodes[fresh + place], splits + offsets[place]
        if node.rule != LEAF_RULE and rank < limit:
            order[0, rank], node.rank = fresh + place, rank
    if team.lane == 0:
        tree.splits = total
    barrier()
    return total if total < limit else 0, limit


def best_first(
    team: Team, limit: int, tree: Record, nodes: Array, order: Array, offsets: Array
) -> tuple[int, int]:
    """Keeps the order in which a one-split-at-a-time grower would split the nodes known so far.

    Nodes in it are expanded on speculation: later ones may push them out again. The first one that
    waits is certain, so there is always room in the node table to finish that way.
    """
    fresh, size, splits, settled = tree.fresh, tree.size, tree.splits, tree.settled
    gaps = splits - settled + 1  # a fresh node goes before one of the unsettled nodes, or last
    for gap in share(team, 0, gaps):
        offsets[gap] = 0
    barrier()
    for index in share(team, fresh, size):
        if nodes[index].rule != LEAF_RULE:
            nodes[index].rank = _insertion_point(nodes, order[0], settled, splits, index)
            fetch_add(offsets, nodes[index].rank - settled, 1)
    prefix_sum(team, offsets, gaps)
    total = min(splits + offsets[gaps], limit)
    for old in share(team, settled, splits):
        if old + offsets[old - settled + 1] < limit:
            order[1, old + offsets[old - settled + 1]] = order[0, old]
    for index in share(team, fresh, size):
        point = nodes[index].rank
        if point >= 0:
            rank = point + offsets[point - settled]
            if rank < limit and offsets[point - settled + 1] - offsets[point - settled] > 1:
                for other in range(fresh, size):
                    rank += nodes[other].rank == point and splits_before(nodes, other, index)
            if rank < limit:
                order[1, rank] = index
    barrier()
    for rank in share(team, settled, total):
        order[0, rank], nodes[order[1, rank]].rank = order[1, rank], rank
    if team.lane == 0:
        tree.splits = total
    barrier()
    return min(total, limit - 1), max(1, (len(nodes) - size) // 2 - (limit - settled))


def _insertion_point(nodes: Array, order: Array, low: int, high: int, index: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if splits_before(nodes, order[middle], index):
            low = middle + 1
        else:
            high = middle
    return low


def splits_before(nodes: Array, one: int, other: int) -> Scalar:
    """Whether best-first growth, which takes the leftmost of equal gains, splits `one` before `other`.

    To reach a node it must get past the weakest gain on the way there. So below the two nodes'
    common ancestor, the way whose weakest gain is the greater is finished first:

              9           order: 9, 5, 8, 4, 7, 3
           5     4        8 comes before 4, as its way (5, 8) is never as weak as 4;
          8 3   7         7 comes before 3, as its way (4, 7) is never as weak as 3.
    """
    if nodes[one].weakest != nodes[other].weakest:
        return nodes[one].weakest > nodes[other].weakest
    a = last_a = np.int64(one)
    b = last_b = np.int64(other)
    weakest_a = weakest_b = np.inf
    while a != b:
        if nodes[a].depth >= nodes[b].depth:
            weakest_a, last_a, a = smaller(weakest_a, nodes[a].gain), a, nodes[a].parent
        else:
            weakest_b, last_b, b = smaller(weakest_b, nodes[b].gain), b, nodes[b].parent
    return weakest_a > weakest_b or (weakest_a == weakest_b and last_a < last_b)
