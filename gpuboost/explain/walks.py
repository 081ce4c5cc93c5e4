"""Plans the walks over a model's trees that give its Shapley values (see `portable.shapley`)."""

import math

import numpy as np

from gpuboost.explain.players import Players
from gpuboost.explain.quadrature import gauss_legendre
from gpuboost.model.model import Model
from gpuboost_kernels.backend import Backend, blocks_for
from gpuboost_kernels.portable.shapley import NODE, POINTS, Walks, describe_tree

NODES_PER_PART = 4096
MOST_PARTS = 16
MOST_SLOTS = 1 << 15  # of a row, over all parts


class Plan:
    """Parts fix the order of the sums, so they depend on the model alone: not on the device or the rows."""

    def __init__(self, model: Model, backend: Backend, interactions: bool) -> None:
        self.players = players = Players.of(model)
        self.slots = players.count * (players.count + 1) // 2 if interactions else players.count
        trees, xp, width = model.trees, backend.xp, model.trees.forest.values.shape[1]
        forest, nodes = trees.forest_on(backend), backend.records((len(trees.forest.links),), NODE)
        sizes, means = xp.zeros((len(trees), 2), np.int64), xp.zeros((len(trees), width))
        bounds = np.append(trees.starts, len(trees.forest.links))
        tables = backend.to_device(bounds), backend.to_device(players.of_feature), nodes, sizes, means
        backend.run(
            backend.map(describe_tree, len(trees), forest, *tables, cost=int(trees.sizes.max(initial=1)))
        )

        depths, path_players = backend.to_host(sizes).T
        by_output = backend.to_host(means).reshape(-1, model.loss.outputs).T
        self.depth = int(depths.max(initial=0))
        self.means = [math.fsum(each) for each in by_output]  # what the trees add to each score on average
        most_parts = min(MOST_PARTS, MOST_SLOTS // max(self.slots, 1))
        self.parts = blocks_for(int(bounds[-1]) // model.trees_per_round, NODES_PER_PART, most_parts)

        counts = -(-path_players // (2 * POINTS))  # each tree's walks; a point is enough for two players
        rules, first_rules = _rules(counts)
        walked = np.repeat(np.arange(len(trees)), counts)
        rule_numbers = first_rules[walked] + np.arange(len(walked)) - (counts.cumsum() - counts)[walked]
        rules = backend.to_device(rules)
        self.walks: list[Walks] = []  # by output
        for output in range(model.loss.outputs):
            own = walked % model.trees_per_round == output // width
            lists = bounds[walked[own]], rule_numbers[own], _even_parts(trees.sizes[walked[own]], self.parts)
            roots, numbers, parts = map(backend.to_device, lists)
            self.walks.append(
                Walks(forest, nodes, rules, roots, numbers, parts, output % width, players.count)
            )


def _rules(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights that trees with these numbers of walks need, and where each tree's begin."""
    distinct, places = np.unique(counts, return_inverse=True)
    pieces = [gauss_legendre(count * POINTS) for count in [0, *distinct.tolist()]]
    rules = np.concatenate(pieces, axis=1).reshape(2, -1, POINTS).transpose(1, 0, 2)
    return rules.astype(np.float32, order="C"), (distinct.cumsum() - distinct)[places]


def _even_parts(work: np.ndarray, parts: int) -> np.ndarray:
    return np.searchsorted(work.cumsum() * parts, np.arange(parts + 1) * work.sum(), side="right")
