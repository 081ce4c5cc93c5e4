"""Shapley values from their definition: every coalition's expected score, in float64."""

from itertools import combinations
from math import factorial

import numpy as np

from gpuboost.devices import backend_for
from gpuboost.model.batches import Batches
from gpuboost_kernels.portable.routing import feature_of, goes_left


def expected_scores(model, codes, known):
    """(rows, outputs): what the trees add when only features whose columns are in `known` are seen."""
    (links, members, values, _, weights), width = model.trees.forest, model.trees.forest.values.shape[1]

    def expectation(start, node):
        rule, left = links[start + node]
        if left == node:
            return values[start + node].astype(float)
        if frozenset(model.encoding.sources[feature_of(rule)]) in known:
            own = members[start + node] if len(members) else None
            share = goes_left(rule, own, codes[:, feature_of(rule), None])
        else:
            covers = weights[start + left : start + left + 2].astype(float)
            share = covers[0] / covers.sum() if covers.sum() else 0.5
        return share * expectation(start, left) + (1 - share) * expectation(start, left + 1)

    scores = np.zeros((len(codes), model.loss.outputs))
    for tree, start in enumerate(model.trees.starts):
        first = tree * width % model.loss.outputs
        scores[:, first : first + width] += expectation(start, 0)
    return scores * model.units.scale


def brute_force(model, table):
    """The values (rows, outputs, columns + 1), and the interactions with that last axis twice."""
    (batch,) = Batches(model.encoding, table, backend_for("cpu"), 1)
    codes, columns = batch.codes.astype(np.int64), model.schema.n_features
    used = feature_of(model.trees.forest.links[~model.trees.is_leaf, 0])
    players = list({frozenset(model.encoding.sources[feature]) for feature in used})
    coalitions = [frozenset(each) for size in range(len(players) + 1) for each in combinations(players, size)]
    worth = {coalition: expected_scores(model, codes, coalition) for coalition in coalitions}

    def index(*group):
        """The Shapley interaction index of a group of players, which for one is its Shapley value."""
        rest, total = len(players) - len(group), 0
        subgroups = [set(each) for size in range(len(group) + 1) for each in combinations(group, size)]
        for others in (each for each in coalitions if each.isdisjoint(group)):
            weight = factorial(len(others)) * factorial(rest - len(others)) / factorial(rest + 1)
            total += weight * sum((-1) ** (len(group) - len(s)) * worth[others | s] for s in subgroups)
        return total

    values = np.stack([index(player) for player in players], axis=-1)
    pairs = np.zeros((*values.shape, len(players)))
    for one, other in combinations(range(len(players)), 2):
        pairs[..., one, other] = pairs[..., other, one] = index(players[one], players[other]) / 2
    pairs += (values - pairs.sum(axis=-1))[..., None] * np.eye(len(players))

    shares = np.array(
        [[(column in player) / len(player) for column in range(columns + 1)] for player in players]
    )
    values, pairs = values @ shares, shares.T @ pairs @ shares
    start = model.units.shifts(model.loss.outputs) + model.units.scale * model.start.astype(float)
    values[..., -1] = pairs[..., -1, -1] = start + worth[frozenset()]
    return values, pairs
