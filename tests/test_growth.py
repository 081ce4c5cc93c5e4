"""Trees equal those of a slow, obvious grower that makes one split at a time."""

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor, devices
from gpuboost.data import sparse_binning
from gpuboost_kernels.cpu import backend as cpu_backend
from gpuboost_kernels.cpu.scan import _rank_categories
from gpuboost_kernels.cuda import backend as cuda_backend
from gpuboost_kernels.portable.criterion import Terms
from gpuboost_kernels.portable.routing import MISSING_LEFT, feature_of, threshold_of
from support import PLAIN, assert_same_model, classes_of, fit_on_every_device, mixed_table, numeric_table


@dataclass
class Node:
    rows: np.ndarray
    path: tuple = ()
    gain: Fraction = Fraction(0)
    split: tuple = ()
    children: list = field(default_factory=list)


def naive_tree(codes, gradients, leaves, depth, best_first, l2=1, least=1):
    """Exact arithmetic on integer gradients with unit Hessians. Returns the splits in order."""

    def score(rows):
        return Fraction(int(gradients[rows].sum()) ** 2, len(rows) + l2)

    def searched(node):
        for feature, column in enumerate(codes[:, node.rows] if len(node.path) < depth else []):
            for threshold in np.unique(column[column > 0]):
                for missing_left in (False, True):
                    left = np.where(column == 0, missing_left, column <= threshold)
                    sides = node.rows[left], node.rows[~left]
                    gain = sum(map(score, sides)) - score(node.rows) if min(map(len, sides)) >= least else 0
                    if gain > node.gain:
                        heavier = (column > 0).all() and len(sides[0]) >= len(sides[1])
                        node.gain, node.children = gain, sides
                        node.split = feature, threshold, bool(missing_left or heavier)
        return node

    frontier, splits = [searched(Node(np.arange(len(gradients))))], []
    while len(splits) < leaves - 1 and (frontier := [node for node in frontier if node.split]):
        node = min(frontier, key=lambda n: (-n.gain if best_first else len(n.path), n.path))
        splits.append((node.path, *node.split))
        frontier = [other for other in frontier if other is not node]
        frontier += [searched(Node(rows, (*node.path, side))) for side, rows in enumerate(node.children)]
    return splits


def splits_of(model):
    links, paths, splits = model.model_.trees.first(1).forest.links, {0: ()}, []
    for place in sorted(np.flatnonzero(links[:, 1] != np.arange(len(links))), key=lambda p: links[p, 1]):
        rule, left = links[place]
        paths[left], paths[left + 1] = (*paths[place], 0), (*paths[place], 1)
        splits.append((paths[place], feature_of(rule), threshold_of(rule), bool(rule & MISSING_LEFT)))
    return splits


def integer_problem(seed):
    """Targets that sum to 0, so that the first gradients are exact. Odd seeds mirror them: gains tie."""
    x, y = numeric_table(300, seed=seed)
    x, y = np.rint(3 * x), np.rint(20 * y)
    if seed % 2:
        return np.block([[x, np.zeros((300, 1))], [x, np.ones((300, 1))]]), np.r_[y + 99, -y - 99]
    y[0] -= y.sum()
    return x, y


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("policy", "leaves", "depth"),
    [
        ("leafwise", 2, None),
        ("leafwise", 41, None),
        ("leafwise", 20, 5),
        ("depthwise", None, 4),
        ("depthwise", 12, None),
    ],
)
def test_trees_equal_the_naive_growers(device, seed, policy, leaves, depth):
    x, y = integer_problem(seed)
    params = PLAIN | {"grow_policy": policy, "max_leaves": leaves, "max_depth": depth, "device": device}
    model = GPUBoostRegressor(n_estimators=1, **params | {"min_child_weight": 2}).fit(x, y)
    codes = Dataset(x, device="cpu").bins.columns
    assert splits_of(model) == naive_tree(
        codes, -y, leaves or 999, depth or 999, policy == "leafwise", least=2
    )


def test_set_split_is_the_best_of_all_subsets(device):
    rng = np.random.default_rng(0)
    levels = rng.integers(8, size=400)
    y = rng.normal(size=8)[levels] + rng.normal(size=400)
    frame = pd.DataFrame({"level": pd.Series(levels.astype(str)).where(levels > 0)})
    params = PLAIN | {"reg_lambda": 0, "learning_rate": 1, "device": device}
    model = GPUBoostRegressor(n_estimators=1, max_depth=1, **params).fit(frame, y)
    lefts = ((subset >> levels) & 1 == 1 for subset in range(1, 255))
    best = min(y[left].var() * left.sum() + y[~left].var() * (~left).sum() for left in lefts)
    assert ((model.predict(frame) - y) ** 2).sum() == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("levels", [16, 17, 255])
def test_tied_categories_are_ranked_alike_on_every_device(cuda, levels):
    """The least weight of a child forces cuts between levels with equal sums."""
    codes = np.r_[np.arange(levels).repeat(2), -1, -1]
    frame = pd.DataFrame({"level": pd.Categorical.from_codes(codes, range(levels))})
    model = GPUBoostRegressor(n_estimators=2, max_depth=3, **PLAIN | {"min_child_weight": levels // 2 + 3})
    fit_on_every_device(model, frame, (codes % 7 == 0) - 1.0 * (codes == 3))


def rank_categories(_, cells, terms, ranked):
    _rank_categories(cells, len(ranked), 2, terms, ranked)


def test_categories_whose_keys_are_equal_in_float32_are_ranked_exactly():
    rng, cpu = np.random.default_rng(0), cpu_backend.CpuBackend(1)
    gradients = (rng.integers(-2, 3, 200) << 40) + rng.integers(8, size=200)
    cells, ranked = np.c_[np.ones_like(gradients), gradients].ravel(), np.arange(200, dtype=np.uint8)
    cpu.run(cpu.map(rank_categories, 1, cells, Terms(0.0, 0.0, 1.0, 1, -np.inf, np.inf), ranked))
    np.testing.assert_array_equal(ranked, np.argsort(gradients, kind="stable"))


@pytest.mark.parametrize("growth", [{"max_depth": 6}, {"max_leaves": 30}])
@pytest.mark.parametrize("budget", [1, 200_000])
def test_rebuilding_past_the_histogram_budget_changes_nothing(device, monkeypatch, growth, budget):
    x, signal = mixed_table(1000)
    y = classes_of(signal, 3)
    roomy = GPUBoostClassifier(n_estimators=1, **PLAIN | growth).fit(x, y)
    for module in (cpu_backend, cuda_backend):
        monkeypatch.setattr(module, "HISTOGRAM_BYTES", budget)
    assert_same_model(
        roomy, GPUBoostClassifier(n_estimators=1, **PLAIN | growth | {"device": device}).fit(x, y)
    )


@pytest.mark.parametrize("columns", [1, 9, 70])
@pytest.mark.parametrize("random_thresholds", [False, True])
def test_nodes_with_few_rows_split_as_if_they_had_histograms(monkeypatch, columns, random_thresholds):
    """With sparse bins, they do."""
    monkeypatch.setattr(sparse_binning, "DENSE_SHARE", 2)
    rng = np.random.default_rng(columns)
    x = np.where(rng.random((1500, columns)) < 0.1, np.nan, rng.normal(size=(1500, columns)))
    y = np.nan_to_num(x[:, -1]) ** 3 + rng.normal(size=1500)
    params = PLAIN | {"max_leaves": 60, "colsample_bynode": 0.6, "random_thresholds": random_thresholds}
    dense, sparse = (GPUBoostRegressor(n_estimators=3, **params).fit(each, y) for each in (x, csr_array(x)))
    assert_same_model(dense, sparse)


def test_the_host_never_waits_inside_a_depthwise_tree(cuda, monkeypatch):
    gpu, waits = devices.open_gpu(0), []
    monkeypatch.setattr(devices, "open_gpu", lambda number: gpu)
    monkeypatch.setattr(gpu, "to_host", lambda array, read=gpu.to_host: waits.append(1) or read(array))
    counts = []
    for depth in (1, 7):
        GPUBoostRegressor(n_estimators=1, max_depth=depth, **PLAIN | {"device": cuda}).fit(
            *numeric_table(500)
        )
        counts.append(len(waits) - sum(counts))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(("stage", "tree", "level"), [("tree", 3, 3), ("level", 12, 3), ("node", 12, 12)])
def test_column_sampling_draws_the_exact_share_at_its_stage(stage, tree, level):
    """`tree` and `level` are the most columns that one may use. Given the choice, a root takes column 0."""
    x = np.random.default_rng(0).normal(size=(3000, 12))
    params = PLAIN | {f"colsample_by{stage}": 0.25, "learning_rate": 1e-3}
    trees = GPUBoostRegressor(n_estimators=80, max_depth=7, **params).fit(x, x.sum(1) + x[:, 0]).model_.trees
    links, by_tree, by_level = trees.forest.links, [], []
    for start in trees.starts:
        nodes, levels = np.array([start]), []
        while len(nodes := nodes[~trees.is_leaf[nodes]]):
            levels.append(set(feature_of(links[nodes, 0])))
            nodes = (start + links[nodes, 1:] + [0, 1]).ravel()
        by_tree.append(set.union(*levels))
        by_level += levels
    assert (max(map(len, by_tree)), max(map(len, by_level))) == (tree, level)
    assert set.union(*by_tree) == set(range(12))
    assert 0.12 < np.mean(feature_of(links[trees.starts, 0]) == 0) < 0.4


@pytest.mark.parametrize(("share", "count"), [(0.01, 1), (0.3, 2), (0.4, 3), (0.5, 3)])
def test_a_share_of_the_columns_is_the_nearest_number_of_them(share, count):
    x = np.random.default_rng(0).normal(size=(3000, 7))
    params = PLAIN | {"colsample_bytree": share}
    trees = GPUBoostRegressor(n_estimators=1, max_depth=6, **params).fit(x, x.sum(1)).model_.trees
    assert len(set(feature_of(trees.forest.links[~trees.is_leaf, 0]))) == count


def test_row_sampling_uses_that_share_of_the_rows():
    x, y = numeric_table(10_000)
    trees = GPUBoostRegressor(n_estimators=10, **PLAIN | {"subsample": 0.3}).fit(x, y).model_.trees
    rows = trees.forest.weights[trees.starts]
    assert np.abs(rows - 3000).max() < 200 and len(set(rows)) > 5
