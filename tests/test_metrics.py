"""Metrics against scikit-learn or brute force, with weights and ties, and the same on every device."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.devices import backend_for
from gpuboost.losses.base import OBJECTIVES
from gpuboost.losses.log_loss import class_log_odds, softmax_normalisers
from gpuboost.metrics import measure
from problems import Problem, examples_at, problems, scores_for
from support import PLAIN, classes_of, numeric_table

CPU = backend_for("cpu", 1)
FEW = PLAIN | {"n_estimators": 3, "max_depth": 3}
ties = pytest.mark.parametrize("step", [2**-16, 0.5, 100], ids=["few ties", "many ties", "all tied"])
sizes = pytest.mark.parametrize("rows", [90, 1300])


def check(backend, loss, y, scores, columns, expected):
    found = measure(list(expected), examples_at(backend, loss, y, scores, **columns), loss)
    assert found == pytest.approx(expected, rel=3e-6)
    assert found == measure(list(expected), examples_at(CPU, loss, y, scores, **columns), loss)


@ties
@sizes
@pytest.mark.parametrize("task, size", [("classification", 2), ("classification", 3), ("multilabel", 3)])
def test_classification(backend, task, size, rows, step):
    problem = Problem(task, "log_loss", size)
    loss, (_, y, columns) = problem.loss(), problem.data(rows)
    scores = scores_for(loss, rows, step)
    if task == "multilabel" or size == 2:
        truth, chances, odds = y.reshape(rows, -1), expit(scores), scores
        pairs = zip(truth.T, chances.T, strict=True)
        log_loss = np.mean([reference.log_loss(*pair, **columns) for pair in pairs])
        error = reference.hamming_loss(truth, chances > 0.5, **columns)
    else:
        truth, chances = np.eye(size)[y], softmax(scores, axis=1)
        log_loss = reference.log_loss(y, chances, **columns)
        error = reference.zero_one_loss(y, chances.argmax(axis=1), **columns)
        # Odds that are equal on paper tie or not by rounding, so the curves take the loss's own.
        normalisers, update = softmax_normalisers(examples := examples_at(CPU, loss, y, scores))
        CPU.run(update)
        odds = np.array(
            [class_log_odds(*at, examples.rows.scores, normalisers) for at in np.ndindex(rows, size)]
        )
        odds = odds.reshape(rows, size)
        others = [logsumexp(np.delete(scores, own, axis=1), axis=1) for own in range(size)]
        assert odds == pytest.approx(scores - np.transpose(others), abs=2e-6)
    expected = {
        "log_loss": log_loss,
        "error": error,
        "rmse": reference.mean_squared_error(truth, chances, **columns) ** 0.5,
        "mae": reference.mean_absolute_error(truth, chances, **columns),
    }
    expected["auc"] = reference.roc_auc_score(truth, odds, **columns)
    expected["average_precision"] = reference.average_precision_score(truth, odds, **columns)
    check(backend, loss, y, scores, columns, expected)


@pytest.mark.parametrize("size", [2, 3])
def test_confident_scores_keep_their_order(backend, size):
    loss, scores = Problem("classification", "log_loss", size).loss(), np.array([-300, -299, 299, 300.0])
    scores = scores if size == 2 else np.outer(scores, [-1, 1, 0])
    assert measure("auc", examples_at(backend, loss, np.array([0, 1, 0, 1]), scores), loss) == {"auc": 0.75}


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("zeros", [False, True])
def test_regression_through_a_log_link(backend, size, zeros):
    problem = Problem("regression", "tweedie", size, {"tweedie_power": 1.2})
    loss, (_, y, columns) = problem.loss(), problem.data()
    y, scores = np.maximum(y - 3 * zeros, 0), scores_for(loss, len(y))
    flat = y.ravel(), np.exp(scores).ravel()
    weights = {"sample_weight": np.repeat(columns["sample_weight"], size)}
    powers = {"poisson_deviance": 1, "tweedie_deviance": 1.2, "tweedie_deviance@1.9": 1.9}
    expected = {
        name: reference.mean_tweedie_deviance(*flat, **weights, power=power)
        for name, power in (powers if zeros else powers | {"gamma_deviance": 2}).items()
    }
    expected["rmse"] = reference.root_mean_squared_error(*flat, **weights)
    expected["mae"] = reference.mean_absolute_error(*flat, **weights)
    expected["pinball@0.8"] = reference.mean_pinball_loss(*flat, **weights, alpha=0.8)
    check(backend, loss, y, scores, columns, expected)


def test_the_deviance_of_large_counts_keeps_its_precision():
    loss, y = Problem("regression", "poisson").loss(), np.random.default_rng(0).poisson(np.exp(14), 500)
    found = measure("auto", examples_at(CPU, loss, y, np.full(len(y), 14.0)), loss)["poisson_deviance"]
    assert found == pytest.approx(reference.mean_poisson_deviance(y, np.full(len(y), np.exp(14))), rel=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES["regression"])
def test_every_regression_is_measured_in_the_target_units(objective):
    x, signal = numeric_table(300)
    y, names = 5000 + 100 * signal, ["rmse", "mae", "gamma_deviance"]
    model = GPUBoostRegressor(objective=objective, eval_metric=names, **FEW).fit(x, y, eval_set=[(x, y)])
    predictions = model.predict(x).reshape(len(y), -1)[:, 0]
    functions = (
        reference.root_mean_squared_error,
        reference.mean_absolute_error,
        reference.mean_gamma_deviance,
    )
    for name, function in zip(names, functions, strict=True):
        assert model.evals_result_["validation_0"][name][-1] == pytest.approx(
            function(y, predictions), rel=1e-4
        )


def test_pinball_averages_over_sorted_quantiles():
    (x, y), levels = numeric_table(300), [0.1, 0.5, 0.9]
    model = GPUBoostRegressor(objective="quantile", quantile=levels, **FEW).fit(x, y, eval_set=[(x, y)])
    each = [
        reference.mean_pinball_loss(y, p, alpha=q) for p, q in zip(model.predict(x).T, levels, strict=True)
    ]
    assert model.evals_result_["validation_0"]["pinball"][-1] == pytest.approx(np.mean(each), rel=1e-5)


@pytest.mark.parametrize("objective", OBJECTIVES["classification"])
def test_every_classifier_is_measured_through_its_link(objective):
    x, signal = numeric_table(300)
    y, names = classes_of(signal, 2), ["auto", "log_loss", "error", "auc"]
    model = GPUBoostClassifier(objective=objective, eval_metric=names, **FEW).fit(x, y, eval_set=[(x, y)])
    last = {name: values[-1] for name, values in model.evals_result_["validation_0"].items()}
    assert last["log_loss"] == pytest.approx(reference.log_loss(y, model.predict_proba(x)), rel=1e-5)
    assert last["error"] == pytest.approx(1 - model.score(x, y))
    assert model.best_score_ == pytest.approx(reference.roc_auc_score(y, model.predict_proba(x)[:, 1]))
    if objective == "exponential":
        assert last["exponential_loss"] == pytest.approx(np.exp((1 - 2 * y) * model.predict_raw(x)).mean())


def average_precision_at(relevant, scores, top):
    above, through = (scores[:, None] < scores).sum(axis=1), scores[:, None] <= scores
    inside = np.clip((top - above) / (through.sum(axis=1) - above), 0, 1)
    precisions = through @ relevant.astype(float) / through.sum(axis=1)
    return (relevant * inside * precisions).sum() / np.clip(relevant.sum(), 1, top)


@ties
@pytest.mark.parametrize("lengths", [[2, 7, 30, 9], [700], [600, 5, 530, 40]], ids=str)
@pytest.mark.parametrize("gain", ["exponential", (0, 0, 5, 1)], ids=str)
def test_ranking(backend, lengths, step, gain):
    loss, rng = Problem("ranking", "lambdarank", 1, {"ndcg_gain": gain}).loss(), np.random.default_rng(0)
    qid = rng.permutation(np.repeat(np.arange(len(lengths)), lengths))
    y, weights = rng.integers(4, size=len(qid)) * (qid != 1), rng.lognormal(size=len(qid))
    scores, gains = (
        scores_for(loss, len(y), step)[:, 0],
        2**y - 1 if gain == "exponential" else np.array(gain)[y],
    )

    def mean_over_queries(function):
        queries = [qid == query for query in range(len(lengths))]
        return np.average([*map(function, queries)], weights=[weights[own].mean() for own in queries])

    expected = {
        "ndcg": mean_over_queries(lambda own: reference.ndcg_score([gains[own]], [scores[own]])),
        "ndcg@5": mean_over_queries(lambda own: reference.ndcg_score([gains[own]], [scores[own]], k=5)),
        "map": mean_over_queries(
            lambda own: y[own].any() and reference.average_precision_score(y[own] > 0, scores[own])
        ),
        "map@5": mean_over_queries(lambda own: average_precision_at(y[own] > 0, scores[own], 5)),
    }
    check(backend, loss, y, scores, {"qid": qid, "sample_weight": weights}, expected)


@ties
@sizes
@pytest.mark.parametrize("spread", [0, 1], ids=["tied times", "distinct times"])
@pytest.mark.parametrize("objective, sign", [("cox", 1), ("aft", -1)])
def test_concordance(backend, objective, sign, spread, rows, step):
    problem = Problem("survival", objective)
    loss, (_, times, columns) = problem.loss(), problem.data(rows)
    scores, event, weights = scores_for(loss, rows, step), columns["event"], columns["sample_weight"]
    times = times + 1e9 + spread * np.random.default_rng(0).random(rows)
    outlasts = (times[:, None] < times) | ((times[:, None] == times) & ~event)
    pairs = np.outer(weights * event, weights) * outlasts
    expected = np.average((1 + sign * np.sign(scores - scores.T)) / 2, weights=pairs)
    check(backend, loss, times, scores, columns, {"concordance": expected})


@pytest.mark.parametrize("problem", problems(), ids=str)
def test_the_default_metric_improves_and_others_are_refused(problem):
    x, y, columns = problem.data()
    dataset = Dataset(x, y, **columns, device="cpu")
    model = problem.estimator(**FEW | {"min_child_weight": 0.01, "max_delta_step": 0})
    assert model.fit(dataset, eval_set=[dataset]).best_iteration_ > 0
    unsuitable = "auc" if problem.task in ("regression", "ranking", "survival") else "ndcg@3"
    with pytest.raises(ValueError, match=f"eval_metric must be one of .* not '{unsuitable}'"):
        model.set_params(eval_metric=unsuitable).fit(dataset, eval_set=[dataset])


@pytest.mark.parametrize(
    "name, message",
    [
        ("logloss", "use 'log_loss'"),
        ("aucpr", "use 'average_precision'"),
        ("auc@3", "takes nothing"),
        ([], "must be a name"),
        (3, "must be a name"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostClassifier(eval_metric=name, **FEW).fit([[0], [1]], [0, 1], eval_set=[([[0]], [0])])


def test_auc_of_one_class_is_nan_with_a_warning():
    loss = Problem("classification", "log_loss", 2).loss()
    with pytest.warns(UndefinedMetricWarning, match="one class"):
        assert np.isnan(measure("auc", examples_at(CPU, loss, np.ones(5, int)), loss)["auc"])
