"""The tuned predictors give the bits of a plain walk, whichever way they take."""

import numpy as np
import pytest

from forests import random_codes, random_trees, walked_scores
from gpuboost.devices import backend_for
from gpuboost_kernels.cpu import prediction as cpu_prediction
from gpuboost_kernels.portable.layout import Bins, Forest

# rows, features, outputs, whether there are columns, and the trees
CASES = {
    "one row": (1, 5, 1, False, {"count": 700, "splits": 6}),
    "few rows": (37, 5, 3, False, {"count": 45, "splits": 20}),
    "a short tile": (128, 13, 1, False, {"count": 9, "splits": 400, "sets": True}),
    "a short tile, deep": (60, 9, 1, False, {"count": 4, "splits": 300, "chain": True}),
    "no rows": (0, 5, 1, True, {"count": 3, "splits": 6}),
    "less than a tile": (300, 13, 1, True, {"count": 9, "splits": 60}),
    "many blocks": (4700, 28, 1, False, {"count": 11, "splits": 255}),
    "one tree": (1100, 28, 1, False, {"count": 1, "splits": 255}),
    "one tree, by column": (1100, 70, 1, True, {"count": 1, "splits": 100}),
    "one tree, long rows": (1100, 300, 1, False, {"count": 1, "splits": 100}),
    "more leaves than labels": (1500, 9, 1, False, {"count": 5, "splits": 900}),
    "deep": (600, 9, 1, False, {"count": 4, "splits": 300, "chain": True}),
    "sets": (1030, 9, 2, True, {"count": 14, "splits": 80, "sets": True}),
    "sets, few rows": (20, 9, 1, False, {"count": 14, "splits": 80, "sets": True}),
    "vector leaves": (700, 9, 5, False, {"count": 7, "splits": 30, "width": 5}),
    "vector leaves, few rows": (7, 9, 5, False, {"count": 90, "splits": 9, "width": 5}),
    "many outputs": (130, 9, 300, False, {"count": 600, "splits": 3}),
    "all of shared memory": (300, 256, 1, False, {"count": 66, "splits": 9}),
    "wide": (600, 700, 2, False, {"count": 182, "splits": 9}),
    "no splits": (200, 3, 1, False, {"count": 5, "splits": 0}),
    "no trees": (200, 3, 2, False, {"count": 0, "splits": 0}),
}


def check(backend, rows, features, outputs, by_column, shape):
    trees, codes = random_trees(features=features, **shape), random_codes(rows, features)
    before = np.random.default_rng(1).normal(size=(outputs, rows)).astype(np.float32)
    bins = Bins(backend.to_device(codes), backend.to_device(codes.T[: features * by_column]))
    scores = backend.to_device(before.copy())
    backend.run(backend.add_trees(bins, *trees.on(backend), scores))
    np.testing.assert_array_equal(
        backend.to_host(scores), walked_scores(trees.forest, trees.starts, codes, before)
    )


@pytest.mark.parametrize("case", CASES)
def test_scores_are_those_of_a_plain_walk(backend, case):
    check(backend, *CASES[case])


def test_outputs_carry_on_across_groups_of_plans(monkeypatch):
    monkeypatch.setattr(cpu_prediction, "TREES_AT_ONCE", 4)
    check(backend_for("cpu", 2), 600, 5, 3, False, {"count": 15, "splits": 9})


def test_a_replay_sees_new_trees_and_reads_no_unused_node(backend):
    codes, xp = random_codes(700, 9), backend.xp
    bins = Bins(backend.to_device(codes), backend.to_device(codes.T[:9]))
    blank = xp.zeros(400, np.float32)
    shelf = Forest(
        xp.zeros((400, 2), np.int32), xp.zeros((0, 8), np.uint32), blank[:, None].copy(), blank, blank
    )
    starts, scores = xp.zeros(1, np.int64), xp.zeros((1, 700), np.float32)
    program, expected = (
        backend.record(backend.add_trees(bins, shelf, starts, scores)),
        np.zeros((1, 700), np.float32),
    )
    for start, splits in [(0, 50), (300, 4), (150, 0)]:
        forest = random_trees(1, splits, 9, seed=start).forest
        starts[...], shelf.links[...], shelf.values[...] = start, 2**31 - 1, np.nan
        shelf.links[start:][: 2 * splits + 1] = backend.to_device(forest.links)
        shelf.values[start:][: 2 * splits + 1] = backend.to_device(forest.values)
        program(1)
        expected = walked_scores(forest, [0], codes, expected)
        np.testing.assert_array_equal(backend.to_host(scores), expected)
