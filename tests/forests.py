"""Random forests of any shape, and a slow, obvious walk down them."""

import numpy as np

from gpuboost.model.trees import Trees
from gpuboost_kernels.portable.layout import SET_WORDS, Forest, row_bytes
from gpuboost_kernels.portable.routing import LEAF_RULE, pack_rule


def random_trees(count, splits, features, width=1, sets=False, chain=False, seed=0):
    """Each has up to `splits` splits. In a chain, every split is under the last."""
    rng, links, sizes = np.random.default_rng(seed), [], []
    for tree in range(count):
        own, leaves = [[LEAF_RULE, 0]], [0]
        for _ in range(splits if tree % 3 == 0 else rng.integers(splits + 1)):
            node = leaves.pop(-1 if chain else rng.integers(min(len(leaves), 8)))
            threshold = rng.integers(8) if chain else rng.choice([0, 255, *rng.integers(256, size=8)])
            is_set = int(sets and rng.random() < 0.4)
            own[node] = [pack_rule(rng.integers(features), threshold, rng.integers(2), is_set), len(own)]
            leaves += [len(own), len(own) + 1]
            own += [[LEAF_RULE, place] for place in leaves[-2:]]
        links += own
        sizes.append(len(own))
    nodes = len(links)
    flips = rng.random((nodes * sets, 32 * SET_WORDS)) < rng.choice([0, 0.02, 0.5], (nodes * sets, 1))
    flips[:, 0] = rng.integers(2, size=len(flips))
    members = np.packbits(flips.cumsum(axis=1) % 2, axis=1, bitorder="little").view(np.uint32)
    values = (rng.normal(size=(nodes, width)) * 10.0 ** rng.integers(-3, 3, (nodes, 1))).astype(np.float32)
    blank = np.zeros(nodes, np.float32)
    forest = Forest(np.array(links, np.int32).reshape(nodes, 2), members, values, blank, blank)
    return Trees(forest, np.array(sizes, np.int64))


def random_codes(rows, features, seed=0):
    """Row-major, with many missing values and many at the top."""
    codes = np.zeros((rows, row_bytes(features)), np.uint8)
    codes[:, :features] = np.random.default_rng(seed).integers(-20, 276, (rows, features)).clip(0, 255)
    return codes


def walked_leaves(forest, start, codes):
    nodes = np.zeros(len(codes), np.int64)
    while (inner := np.flatnonzero(forest.links[start + nodes, 1] != nodes)).size:
        at = start + nodes[inner]
        rules, lefts = forest.links[at].T
        code = codes[inner, rules >> 10].astype(np.int64)
        left = np.where(code == 0, rules & 2 != 0, code <= (rules >> 2) % 256)
        if len(forest.members):
            left = np.where(rules & 1, (forest.members[at, code // 32] >> (code % 32)) % 2 == 1, left)
        nodes[inner] = np.where(left, lefts, lefts + 1)
    return nodes


def walked_scores(forest, starts, codes, scores):
    scores, width = scores.copy(), forest.values.shape[1]
    for tree, start in enumerate(starts):
        output = tree * width % len(scores)
        scores[output : output + width] += forest.values[start + walked_leaves(forest, start, codes)].T
    return scores
