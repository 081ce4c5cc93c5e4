"""Workers that share a fit's rows train the model that one process does. Threads stand in for them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score

import gpuboost
from gpuboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GPUBoostClassifier,
    GPUBoostRanker,
    GPUBoostRegressor,
    GPUBoostSurvival,
)
from gpuboost.data import edges
from gpuboost.data.shards import Shard
from gpuboost.encoding import cells
from gpuboost_kernels.cpu import backend as cpu_backend
from peers import ThreadPeers, fit_on_threads, on_each
from support import assert_same_model, classes_of, mixed_table, numeric_table

# Worker 0 has two stretches, worker 2 a few rows, and worker 3 none.
CUTS, OWNERS = [0.3, 0.302, 0.8, 1.0], [0, 2, 1, 0, 3]
FRAME, SIGNAL = mixed_table(1500, levels=60)
RNG = np.random.default_rng(5)
WEIGHTS = RNG.lognormal(size=len(SIGNAL)) * (RNG.random(len(SIGNAL)) > 0.1)
WEIGHTS[450:453] = 0  # all that worker 2 has
BINARY, THREE, POSITIVE = SIGNAL > 0, classes_of(SIGNAL, 3), np.exp(SIGNAL / 3)
QUERIES, EVENTS = RNG.integers(40, size=len(SIGNAL)), RNG.random(len(SIGNAL)) < 0.7
FEW = {"n_estimators": 4, "max_depth": 4}
STOPPED = {"n_estimators": 12, "max_depth": 4, "learning_rate": 0.9, "early_stopping_rounds": 2}


def check(estimator, table, eval_set=(), cuts=CUTS, owners=OWNERS, **options):
    alone = clone(estimator).set_params(device="cpu").fit(**table, eval_set=list(eval_set))
    assert alone.model_.trees.sizes.max() > 1
    for member in fit_on_threads(estimator, table, cuts, owners, eval_set, **options):
        assert_same_model(alone, member)
        assert repr(member._history) == repr(alone._history)
        np.testing.assert_array_equal(getattr(member, "classes_", []), getattr(alone, "classes_", []))
    return alone


@gpuboost.loss
def scalar_loss(y, score):
    return score - y, 1.0


def centred_loss(y, score):
    return score - y - (score - y).mean(), np.ones_like(y)


def f1(y, chances):
    return f1_score(y, chances > 0.5)


CASES = {
    "defaults": (
        GPUBoostClassifier(learning_rate=0.5),
        {"y": classes_of(SIGNAL + 2 * RNG.normal(size=len(SIGNAL)), 3)},
    ),
    "regression defaults": (
        GPUBoostRegressor(learning_rate=0.5),
        {"y": SIGNAL * 1e6, "sample_weight": WEIGHTS},
    ),
    "classes": (GPUBoostClassifier(**FEW, class_weight="balanced"), {"y": THREE, "sample_weight": WEIGHTS}),
    "vector leaves": (GPUBoostClassifier(**FEW, multi_strategy="multi_output_tree"), {"y": THREE}),
    "labels": (GPUBoostClassifier(**FEW), {"y": np.column_stack([BINARY, THREE == 1])}),
    "leafwise": (GPUBoostClassifier(n_estimators=4, max_leaves=40, min_child_samples=5), {"y": THREE}),
    "unlimited": (GPUBoostRegressor(n_estimators=2, max_depth=None), {"y": SIGNAL}),
    "symmetric": (GPUBoostRegressor(**FEW, grow_policy="symmetric"), {"y": SIGNAL}),
    "sampled": (GPUBoostRegressor(**FEW, subsample=0.6, colsample_bytree=0.6), {"y": SIGNAL}),
    "by gradient": (GPUBoostClassifier(**FEW, sampling="gradient"), {"y": BINARY}),
    "dart": (GPUBoostRegressor(**FEW, dropout_rate=0.5), {"y": SIGNAL}),
    "monotone": (GPUBoostRegressor(**FEW, monotone_constraints={"e": 1}), {"y": SIGNAL}),
    "friedman": (GPUBoostClassifier(**FEW, step="gradient"), {"y": BINARY}),
    "huber": (GPUBoostRegressor(**FEW, objective="huber"), {"y": SIGNAL, "sample_weight": WEIGHTS}),
    "quantiles": (GPUBoostRegressor(**FEW, objective="quantile", quantile=[0.2, 0.7]), {"y": SIGNAL}),
    "offsets": (GPUBoostRegressor(**FEW, objective="poisson"), {"y": POSITIVE, "base_margin": WEIGHTS / 9}),
    "normal": (GPUBoostRegressor(**FEW, objective="normal"), {"y": SIGNAL}),
    "scalar loss": (GPUBoostRegressor(**FEW, objective=scalar_loss), {"y": SIGNAL}),
    "array loss": (GPUBoostRegressor(**FEW, objective=centred_loss), {"y": SIGNAL}),
    "stopped array loss": (GPUBoostRegressor(**STOPPED, objective=centred_loss), {"y": SIGNAL}),
    "stopped targets": (GPUBoostRegressor(**STOPPED), {"y": np.column_stack([SIGNAL, 100 * POSITIVE])}),
    "last rows": (GPUBoostClassifier(**STOPPED, validation_split="last"), {"y": THREE}),
    "groups and target statistics": (
        GPUBoostRegressor(category_encoding="target", **STOPPED),
        {"y": SIGNAL, "groups": QUERIES.astype(object)},
    ),
    "groups": (GPUBoostClassifier(**STOPPED), {"y": THREE, "groups": QUERIES, "sample_weight": WEIGHTS}),
    "sorted metrics": (GPUBoostClassifier(**STOPPED, eval_metric=[f1, "error", "auc"]), {"y": BINARY}),
    "lambdarank": (GPUBoostRanker(**STOPPED, eval_metric=["map", "ndcg@5"]), {"y": THREE, "qid": QUERIES}),
    "pairwise": (GPUBoostRanker(**FEW, objective="pairwise"), {"y": THREE, "qid": QUERIES.astype(str)}),
    "cox": (
        GPUBoostSurvival(**STOPPED, eval_metric=["concordance", "cox_nll"]),
        {"y": POSITIVE, "event": EVENTS},
    ),
    "aft": (GPUBoostSurvival(**STOPPED, objective="aft"), {"y": POSITIVE, "event": EVENTS}),
    "samme": (AdaBoostClassifier(**FEW), {"y": THREE, "sample_weight": WEIGHTS}),
    "real": (AdaBoostClassifier(**FEW, algorithm="real"), {"y": BINARY}),
    "r2": (AdaBoostRegressor(**FEW), {"y": SIGNAL}),
}


@pytest.mark.parametrize("case", CASES)
def test_workers_train_the_model_of_one_process(case):
    estimator, columns = CASES[case]
    check(estimator, {"X": FRAME, **columns})


def test_workers_find_copies_of_each_others_rows():
    rows = np.arange(len(FRAME)) % (len(FRAME) // 3)
    check(GPUBoostRegressor(**STOPPED), {"X": FRAME.iloc[rows], "y": SIGNAL[rows]})


@pytest.mark.parametrize(
    "case", ["classes", "leafwise", "symmetric", "by gradient", "sorted metrics", "samme"]
)
def test_gpus_and_cpus_can_share_a_fit(case, cuda):
    estimator, columns = CASES[case]
    check(estimator, {"X": FRAME, **columns}, devices=[cuda, "cpu", cuda, cuda])


def test_eval_sets_are_shared_too():
    frame, signal = mixed_table(700, seed=3)
    others = [{"X": frame[frame.columns[::-1]], "y": signal > 0, "sample_weight": WEIGHTS[:700]}]
    model = check(
        GPUBoostClassifier(**STOPPED, eval_metric=["auc", "log_loss"]), {"X": FRAME, "y": BINARY}, others
    )
    assert len(model.evals_result_["validation_0"]["auc"]) == 12


def test_what_only_one_worker_sees_is_known_to_all(monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 200)
    frame, labels = (
        FRAME.assign(flag=0.0, note=pd.Series([None] * len(FRAME), dtype=object)),
        THREE.astype(str),
    )
    unsampled = np.setdiff1d(np.arange(450, 453), edges.sample_rows(len(frame), 200))[0]
    frame.loc[unsampled, ["flag", "note", "city"]], labels[451] = (1.0, "only here", "rare"), "z"
    model = check(GPUBoostClassifier(**FEW), {"X": frame, "y": labels})
    schema = model.model_.schema
    assert (schema.edges[-2].tolist(), schema.levels[-1], model.classes_[-1]) == ([0.5], ["only here"], "z")


def test_pairs_of_columns_are_found_across_workers(monkeypatch):
    monkeypatch.setattr(cells, "DENSE_KEYS", 0)
    rng = np.random.default_rng(0)
    first, second = rng.integers(50, size=(2, 9000))
    frame, effects = pd.DataFrame({"a": first, "b": second}).astype(str), rng.normal(size=(50, 50))
    model = check(GPUBoostRegressor(**FEW, max_bin=32), {"X": frame, "y": effects[first, second]})
    assert (0, 1) in model.model_.encoding.sources


def test_histograms_past_the_budget_are_summed(monkeypatch):
    monkeypatch.setattr(cpu_backend, "HISTOGRAM_BYTES", 200_000)
    x, signal = numeric_table(3000)
    check(GPUBoostRegressor(n_estimators=2, max_depth=7), {"X": x, "y": signal})


def test_a_full_tree_exchanges_one_histogram_for_each_split_above_its_last_level():
    x, summed = np.random.default_rng(0).normal(size=(4000, 5)), []
    for rounds in (1, 2):
        group = ThreadPeers.group(2)
        model = GPUBoostRegressor(n_estimators=rounds, max_depth=4)
        check(model, {"X": x, "y": x.sum(axis=1)}, cuts=[0.5], owners=[0, 1], group=group)
        summed.append(group[0].numbers_summed)
    assert summed[1] - summed[0] == 2**3 * 5 * 256 * 2 + 512


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"y": np.where(np.arange(1500) == 1300, np.nan, POSITIVE)}, "y must not contain NaN.* row 1300 "),
        ({"y": np.where(np.arange(1500) == 1300, -1, POSITIVE), "sample_weight": WEIGHTS}, "row 1300 has -1"),
        ({"y": POSITIVE, "sample_weight": 0 * WEIGHTS}, "zero in every row"),
    ],
)
def test_errors_number_rows_as_the_whole_table_does(columns, message):
    with pytest.raises(ValueError, match=message):
        fit_on_threads(GPUBoostRegressor(**FEW, objective="poisson"), {"X": FRAME, **columns}, CUTS, OWNERS)


@pytest.mark.parametrize("seed", range(10))
def test_shards_agree_with_indexing_the_whole(seed):
    rng = np.random.default_rng(seed)
    sizes, owners = rng.integers(6, size=8), rng.integers(3, size=8)
    holders, values = np.repeat(owners, sizes), rng.random(sizes.sum())
    picked = np.flatnonzero(rng.random(len(values)) < 0.5)

    def work(peers):
        shard, own = Shard(peers, sizes, owners), np.flatnonzero(holders == peers.rank)
        assert shard.numbers().tolist() == own.tolist() == [*map(shard.number_of, range(len(own)))]
        assert shard.sample(values[own], picked).tolist() == values[picked].tolist()
        assert shard.limits(values[own]) == (values.min(), values.max())
        kept = shard.own(picked)
        return shard.select(kept).joined(values[own][kept]).tolist()

    assert on_each(ThreadPeers.group(3), work) == [values[picked].tolist()] * 3
