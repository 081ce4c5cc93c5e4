"""One suite over every registered loss, and then what is particular to some."""

import pickle

import numpy as np
import pytest

import gpuboost
from gpuboost import Dataset, GPUBoostClassifier, GPUBoostRegressor
from gpuboost.devices import backend_for
from gpuboost.losses.base import OBJECTIVES
from gpuboost.losses.running_sums import running_sums
from gpuboost.metrics import measure
from loss_oracles import total_loss
from problems import Problem, examples_at, problems, scores_for
from support import PLAIN, assert_same_model, classes_of, fit_on_every_device, numeric_table

CPU = backend_for("cpu", 2)
FEW = PLAIN | {"n_estimators": 3, "max_depth": 3, "min_child_weight": 0.01, "max_delta_step": 0}
every_problem = pytest.mark.parametrize("problem", problems(), ids=str)


def derivatives_of(loss, examples):
    """Weighted gradients and Hessians (rows, outputs). The item is plain Python, so it needs no compiler."""
    item, args, before = loss.derivatives(examples)
    examples.backend.run(before)
    rows, outputs = range(examples.count), range(loss.outputs)
    pairs = np.array([[item(row, output, examples.rows, *args) for output in outputs] for row in rows])
    return np.moveaxis(pairs * examples.rows.weights[:, None, None], 2, 0)


def differences(total, scores, rows, step=1e-4):
    slopes, curvatures, middle = np.zeros_like(scores), np.zeros_like(scores), total(scores)
    for cell in np.ndindex(rows, scores.shape[1]):
        nudge = np.zeros_like(scores)
        nudge[cell] = step
        above, below = total(scores + nudge), total(scores - nudge)
        slopes[cell], curvatures[cell] = (above - below) / (2 * step), (above + below - 2 * middle) / step**2
    return slopes[:rows], curvatures[:rows]


@every_problem
def test_derivatives_match_finite_differences(problem):
    loss, (_, y, columns), checked = problem.loss(), problem.data(100), 25
    scores = scores_for(loss, len(y)) + 2**-11
    examples = examples_at(CPU, loss, y, scores, **columns)
    gradients, hessians = (each[:checked] for each in derivatives_of(loss, examples))
    slopes, curvatures = differences(total_loss(problem, loss, y, columns, scores), scores, checked)
    if problem.objective == "normal":
        typical, weights = loss.derivatives(examples).args[0], examples.rows.weights[:checked]
        slopes[:, 0], curvatures[:, 0] = typical * slopes[:, 0], typical * curvatures[:, 0]
        curvatures[:, 1] = (curvatures[:, 1] + weights / 2) / 2
    np.testing.assert_allclose(gradients, slopes, rtol=1e-4, atol=1e-6)
    assert (hessians > 0).all()
    if problem.task == "classification" and loss.outputs > 1:  # the Hessian is a bound
        assert (hessians > curvatures - 1e-3).all() and (hessians < 2 * np.abs(gradients)).all()
    elif problem.objective == "focal":  # it is not convex, and where it is not the Hessian is raised
        assert (hessians > curvatures - 1e-3).all() and np.median(hessians / curvatures) < 1.01
    elif loss.line_search(examples) is None:
        np.testing.assert_allclose(hessians, curvatures, rtol=1e-3, atol=1e-3)


@every_problem
@pytest.mark.parametrize("offset", [None, 0, 9, -9])
def test_the_start_is_optimal(problem, offset):
    loss, (_, y, columns) = problem.loss(), problem.data()
    offsets = np.zeros((len(y), loss.outputs)) if offset is None else scores_for(loss, len(y)) + offset
    examples = examples_at(CPU, loss, y, None if offset is None else offsets, **columns)
    best, total = offsets + loss.start(examples), total_loss(problem, loss, y, columns, offsets)
    np.testing.assert_array_equal(examples.rows.scores.T, offsets)
    for nudge in np.vstack([np.eye(loss.outputs), -np.eye(loss.outputs)]) * 1e-4:
        assert total(best + nudge) >= total(best) - 1e-9


@every_problem
def test_every_device_gives_the_same_model(cuda, problem, tmp_path):
    (x, y, columns), loss = problem.data(), problem.loss()
    offsets = scores_for(loss, len(y)) / 4
    model = fit_on_every_device(
        problem.estimator(**FEW),
        x,
        y,
        lambda model: getattr(model, "predict_proba", model.predict)(x, base_margin=offsets),
        base_margin=offsets,
        **columns,
    )
    before, after = (
        offsets + model.model_.start,
        model.predict_raw(x, base_margin=offsets).reshape(len(y), -1),
    )
    before = offsets + (before - offsets) * model.model_.units.scale + model.model_.units.shifts(loss.outputs)
    total = total_loss(problem, loss, y, columns, before)
    assert total(after) < total(before)
    model.save(tmp_path / "model")
    for copy in gpuboost.load(tmp_path / "model", "cpu"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(x, base_margin=1), model.predict(x, base_margin=1))


@pytest.mark.parametrize(
    "problem", [each for each in problems() if each.objective in ("normal", "focal", "cox", "aft")], ids=str
)
def test_a_loss_that_is_its_own_metric(problem):
    loss, (_, y, columns) = problem.loss(), problem.data()
    scores = scores_for(loss, len(y))
    value = measure("auto", examples_at(CPU, loss, y, scores, **columns), loss)[loss.metric]
    assert value == pytest.approx(total_loss(problem, loss, y, columns, scores)(scores) / y.size, rel=1e-5)


INVALID = {"poisson": -1, "tweedie": -1, "gamma": 0, "lambdarank": -1, "cox": -1, "aft": 0, "normal": 1e30}


@every_problem
def test_invalid_labels_are_refused_by_name_and_row(problem):
    x, y, columns = problem.data()
    columns["sample_weight"][2] = 0
    for value in (
        np.nan,
        np.inf,
        2 if problem.task == "multilabel" else INVALID.get(problem.objective, -np.inf),
    ):
        bad = y.astype(float)
        bad[[7, 20]] = value
        with pytest.raises(ValueError, match=r"^y .* row 7 has"):
            problem.estimator(**FEW).fit(x, bad, **columns)


@pytest.mark.parametrize("task", OBJECTIVES)
def test_a_parameter_of_another_objective_is_an_error(task):
    for name, (_, parameters) in OBJECTIVES[task].items():
        for parameter in parameters:
            other = Problem(task, next(each for each in OBJECTIVES[task] if each != name), 2)
            x, y, columns = other.data()
            y = y[:, 0] if y.ndim == 2 and task != "multilabel" else y
            with pytest.raises(ValueError, match=f"{parameter} is for objective='{name}'"):
                other.estimator(**FEW, **{parameter: 0.25}).fit(x, y, **columns)
            with pytest.raises(ValueError, match=f"{parameter} must"):
                other.estimator(**FEW, **{parameter: -1}).set_params(objective=name).fit(x, y, **columns)


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie", "normal"])
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40])
def test_predictions_scale_with_the_target(objective, factor):
    x, y, _ = Problem("regression", objective).data()
    model = GPUBoostRegressor(objective=objective, **FEW | {"reg_lambda": 1e-3})
    plain, scaled = model.fit(x, y).predict(x), model.fit(x, y * factor).predict(x)
    np.testing.assert_allclose(
        scaled / ([factor, factor**2] if plain.ndim == 2 else factor), plain, rtol=2e-3
    )


def test_normal_learns_the_variance_of_a_shifted_target():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(8000, 2))
    y = 1e9 + 3 * x[:, 0] + (1 + 2 * x[:, 1]) * rng.normal(size=len(x))
    model = GPUBoostRegressor(objective="normal", **FEW | {"n_estimators": 40}).fit(x, y)
    means, variances = model.predict([[0, 0], [1, 1]]).T
    np.testing.assert_allclose(means - 1e9, [0, 3], atol=0.2)
    np.testing.assert_allclose(variances, [1, 9], rtol=0.1)
    assert model.score(x, y) == pytest.approx(2.25 / 7.25, abs=0.03)


@pytest.mark.parametrize("problem", [each for each in problems() if each.task != "classification"], ids=str)
@pytest.mark.parametrize("rows", [1, 50])
def test_nothing_to_learn_stays_finite(problem, rows):
    x, y, columns = problem.data()
    columns = {
        name: np.zeros_like(values[:rows]) for name, values in columns.items() if name != "sample_weight"
    }
    y = np.full_like(y[:rows], problem.objective in ("gamma", "aft"))
    model = problem.estimator(**FEW | {"n_estimators": 300, "reg_lambda": 0}).fit(x[:rows], y, **columns)
    assert np.isfinite(model.predict(x)).all()


def test_exposure_as_an_offset_recovers_the_rate():
    x, y, _ = Problem("regression", "poisson").data()
    exposure = np.random.default_rng(0).uniform(1e-3, 1e-2, len(y))
    model = GPUBoostRegressor(objective="poisson", **FEW).fit(
        np.ones_like(x), y, base_margin=np.log(exposure)
    )
    np.testing.assert_allclose(model.predict(x, base_margin=0), y.sum() / exposure.sum(), rtol=1e-5)


def test_multilabel_is_one_binary_model_for_each_label():
    x, y, _ = Problem("multilabel", "log_loss", 3).data()
    model, single = GPUBoostClassifier(**FEW).fit(x, y), GPUBoostClassifier(**FEW).fit(x, y[:, 2])
    np.testing.assert_allclose(model.predict_proba(x)[:, 2], single.predict_proba(x)[:, 1], atol=1e-5)
    np.testing.assert_array_equal(model.predict(x)[:, 2], single.predict(x))
    assert model.predict(x).shape == y.shape and model.classes_.tolist() == [0, 1, 2]


def test_class_weights_are_row_weights(device, tmp_path):
    x, signal = numeric_table(300)
    numbers = np.minimum(classes_of(signal, 4), 1)
    weights, labels = np.random.default_rng(0).integers(1, 4, len(x)), numbers * 7
    few = FEW | {"device": device}
    for chosen, factors in [({0: 4}, np.array([4, 1])), ("balanced", 1 / np.bincount(numbers, weights))]:
        model = GPUBoostClassifier(class_weight=chosen, **few).fit(x, labels, weights)
        same = Dataset(
            x, labels, sample_weight=weights * factors[numbers], reference=model.model_.schema, device=device
        )
        assert_same_model(model, GPUBoostClassifier(**few).fit(same))
        model.save(tmp_path / "model")
        assert gpuboost.load(tmp_path / "model").class_weight == chosen


@pytest.mark.parametrize("chosen", ["even", {5: 1}, {0: -1}, {0: 0, 1: 0}])
def test_bad_class_weights(chosen):
    with pytest.raises(ValueError, match="class_weight"):
        GPUBoostClassifier(class_weight=chosen, **FEW).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("objective", OBJECTIVES["ranking"])
@pytest.mark.parametrize("ids", [np.array(list("babacc")), np.array(["b", 1, "b", 1, 2.5, 2.5], object)])
def test_queries_fit_as_if_grouped(objective, ids):
    problem = Problem("ranking", objective)
    (x, y, _), qid, order = (
        problem.data(),
        np.tile(ids, 50),
        np.argsort(np.tile([1, 0, 1, 0, 2, 2], 50), stable=True),
    )
    model = problem.estimator(**FEW).fit(x, y, qid=qid)
    grouped = problem.estimator(**FEW).fit(x[order], y[order], qid=qid[order])
    assert_same_model(model, grouped)
    np.testing.assert_array_equal(model.predict(x)[order], grouped.predict(x[order]))
    assert model.score(x, y, qid=qid) > 0.8
    with pytest.warns(UserWarning, match="no qid"):
        assert_same_model(model.fit(x, y), grouped.fit(x, y, qid=np.zeros(len(y))))


def long_queries():
    x, signal = numeric_table(2300)
    qid = np.random.default_rng(0).permutation(np.repeat(range(5), [1100, 300, 1, 799, 100]))
    return x, classes_of(signal, 3), {"qid": qid, "sample_weight": 1 + (qid + np.arange(len(x))) % 2}


@pytest.mark.parametrize("objective", OBJECTIVES["ranking"])
def test_long_and_short_queries_on_every_device(cuda, objective):
    x, y, columns = long_queries()
    model = fit_on_every_device(Problem("ranking", objective).estimator(**FEW), x, y, **columns)
    assert model.score(x, y, qid=columns["qid"]) > 0.7


@pytest.mark.parametrize("objective", OBJECTIVES["ranking"])
def test_gradients_of_long_queries(objective):
    problem, (_, y, columns) = Problem("ranking", objective), long_queries()
    loss = problem.loss()
    scores = scores_for(loss, len(y), step=0.25)
    scores[:6] += 4  # some of the checked rows are in the top ranks
    gradients, _ = derivatives_of(loss, examples_at(CPU, loss, y, scores, **columns))
    slopes, _ = differences(total_loss(problem, loss, y, columns, scores), scores, 10)
    sampled = objective == "pairwise"
    np.testing.assert_allclose(
        gradients[:10], slopes, rtol=0.2 if sampled else 1e-3, atol=0.02 if sampled else 1e-6
    )


def test_events_must_be_zero_or_one():
    problem = Problem("survival", "cox")
    x, y, _ = problem.data()
    with pytest.raises(ValueError, match=r"event must .* row 2 has 2"):
        problem.estimator(**FEW).fit(x, y, event=np.arange(len(y)))


@pytest.mark.parametrize("objective", OBJECTIVES["survival"])
def test_survival_scores_as_its_eval_set_does(objective):
    problem = Problem("survival", objective)
    x, y, columns = problem.data()
    dataset = Dataset(x, y, **columns, device="cpu")
    model = problem.estimator(**FEW, eval_metric="concordance").fit(dataset, eval_set=[dataset])
    assert model.score(x, y, **columns) == model.evals_result_["validation_0"]["concordance"][-1] > 0.65


@pytest.mark.parametrize("count", [1, 31, 32, 33, 1024, 2100])
def test_running_sums(count):
    values = np.random.default_rng(0).lognormal(sigma=30, size=(2, count))
    sums, steps = running_sums(CPU, values)
    CPU.run(steps)
    np.testing.assert_allclose(sums[1], np.append(0, values[1].cumsum()), rtol=1e-13)
