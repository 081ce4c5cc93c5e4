"""Users' losses and metrics."""

import math
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, roc_auc_score

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor, loss
from gpuboost.devices import backend_for
from gpuboost.losses.user_code import portable
from gpuboost_kernels.arguments import signature
from problems import Problem
from support import PLAIN, classes_of, fit_on_every_device, numeric_table

FEW = PLAIN | {"n_estimators": 3, "max_depth": 3}
NOTEBOOK = """
import math
import numpy as np
import gpuboost.math
from gpuboost import loss

WIDTH, POWER, MIXTURE = 2, 2.0, (0.25, 0.75)

def squash(value, gain=1.5):
    total = 0.0
    for index in range(2):
        total += MIXTURE[index] * np.tanh(value / (index + gain))
    return total

@loss
def robust(y, score):
    residual = (score - y) / WIDTH
    root = math.sqrt(1 + residual**POWER)
    if abs(residual) > 3:
        return np.clip(squash(residual), -0.9, 1), np.where(y > 0, 0.1, 0.2)
    return residual / root, max(math.exp(-3 * gpuboost.math.log(root)), 1e-3) * pow(root, 0.5) / root**2
"""


def defined(source):
    exec(source, scope := {})
    return scope


def squared_error(y, scores):
    return scores - y, 1.0


def test_a_scalar_log_loss_matches_the_built_in_one_in_float32():
    @loss
    def log_loss(y, score):
        probability = 1 / (1 + math.exp(-score))
        return probability - y, probability * (1.0 - probability)

    x, signal = numeric_table(500)
    y = np.where(signal > 1, "yes", "no")
    ours, built_in = (GPUBoostClassifier(objective=each, **FEW).fit(x, y) for each in (log_loss, "log_loss"))
    np.testing.assert_allclose(ours.predict_proba(x), built_in.predict_proba(x), atol=1e-5)
    assert log_loss(1, 0) == (-0.5, 0.25)
    assert {type(each) for each in log_loss.compiled().__code__.co_consts[-3:]} == {np.float32}


def test_a_loss_without_source_on_every_device(cuda, tmp_path):
    x, y = numeric_table(500)
    model = fit_on_every_device(GPUBoostRegressor(objective=defined(NOTEBOOK)["robust"], **FEW), x, 2 * y)
    model.save(tmp_path / "model")
    loaded, unpickled = gpuboost.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for copy in loaded, unpickled, clone(unpickled).fit(x, 2 * y):
        np.testing.assert_array_equal(copy.predict(x), model.predict(x))
    assert loaded.objective == "custom:robust"
    with pytest.raises(ValueError, match="objective was the function robust"):
        loaded.fit(x, y)
    assert loaded.evaluate(x, y, metrics="rmse") == model.evaluate(x, y, metrics="rmse")


def test_the_portable_copy_computes_what_python_does_and_follows_globals():
    scope = defined(NOTEBOOK)
    for scope["WIDTH"] in 2, 0.7:
        copy = portable(scope["robust"].scalar_function)
        for score in np.linspace(-9, 9, 19):
            np.testing.assert_allclose(
                copy(np.float32(1), np.float32(score)), scope["robust"](1, score), 1e-5
            )


def test_a_users_cubin_is_never_cached_on_disk(cuda, tmp_path, monkeypatch):
    from gpuboost_kernels.cuda import compiler

    function, backend = loss(lambda y, score: (score - y, 1)).compiled(), backend_for(cuda)
    monkeypatch.setattr(compiler, "cache_folder", lambda: tmp_path)

    def users(index, out):
        out[index] = function(out[index], out[index])[1]

    def ours(index, out):
        out[index] = 1

    for item, files in (users, 0), (ours, 1):
        kernel, _, args, threads, _ = backend.map(item, 1, np.zeros(1, np.float32))
        compiler.Compilation(kernel, signature(args), threads).cubin((7, 5))
        assert len([*tmp_path.iterdir()]) == files


@pytest.mark.parametrize(
    "body, message",
    [
        ("return math.sin(score), 1", r"line 4\) uses math.sin. Use"),
        ("return np.random.rand(), 1", "uses np.random.rand"),
        ("print(y); return y, 1", "uses print"),
        ("return TABLE[0], 1", "uses TABLE"),
        ("return missing, 1", "missing, which is not defined"),
        ("return score**0.5, 1", "gpuboost.math.pow"),
        ("return score**y, 1", "gpuboost.math.pow"),
        ("return score ** (y if y > 0 else 2), 1", "gpuboost.math.pow|must take"),
        ("return score % 2, 1", "% operator"),
        ("assert y > 0; return y, 1", "raise or assert"),
        ("return bad(y, score)", "calls itself"),
        ("return score - y", "returns float32"),
        ("return score + 'one', 1", r"return \(gradient, hessian\)"),
        ("return y.shape[0] * [1], 1", r"return \(gradient, hessian\)"),
    ],
)
def test_what_cannot_compile_gets_a_readable_error(body, message):
    function = defined(f"import math, numpy as np\nTABLE = [1]\ndef bad(y, score):\n    {body}")["bad"]
    with pytest.raises(TypeError, match=f"(?s)cannot be compiled: bad .*({message})"):
        GPUBoostRegressor(objective=loss(function), **FEW).fit([[0], [1]], [0, 1])


def test_mathematical_functions():
    values = np.concatenate([np.linspace(-20, 20, 81), np.geomspace(1e-9, 1, 50)]).astype(np.float32)
    for name in "expm1", "tanh":
        found = [*map(getattr(gpuboost.math, name), values)]
        np.testing.assert_allclose(found, getattr(np, name)(values.astype(float)), rtol=2e-6)
    np.testing.assert_allclose(
        [gpuboost.math.pow(abs(each), 1.5) for each in values], abs(values) ** 1.5, 1e-5
    )


@pytest.mark.parametrize("columns", [1, 2])
def test_an_array_loss_gets_the_devices_arrays(device, columns, tmp_path):
    (x, y, weights), seen = Problem("regression", "squared_error", columns).data(), set()

    def spy(y, scores):
        seen.add(type(scores))
        scores -= y  # these are copies
        return scores, y * 0 + 1

    few = FEW | {"device": device}
    models = [GPUBoostRegressor(objective=f, **few).fit(x, y, **weights) for f in (spy, squared_error)]
    assert seen == {backend_for(device).xp.ndarray}
    models[0].save(tmp_path / "model")
    expected = GPUBoostRegressor(**few).fit(x, y, **weights).predict(x)
    for model in gpuboost.load(tmp_path / "model"), pickle.loads(pickle.dumps(models[1])):
        np.testing.assert_allclose(model.predict(x), expected, atol=1e-4)


def test_a_numpy_softmax_loss_runs_on_any_device(device):
    def softmax(y, scores):
        chances = np.exp(np.asarray(scores)) / np.exp(scores).sum(axis=1, keepdims=True)
        gradient = chances - np.eye(3)[y.astype(int)]
        return gradient, abs(gradient)

    x, y, weights = Problem("classification", "log_loss", 3).data()
    ours, built_in = (
        GPUBoostClassifier(objective=f, **FEW | {"device": device}) for f in (softmax, "log_loss")
    )
    np.testing.assert_allclose(
        *(each.fit(x, y, **weights).predict_proba(x) for each in (ours, built_in)), atol=1e-5
    )
    with pytest.raises(ValueError, match="function of arrays"):
        GPUBoostClassifier(objective=loss(squared_error), **FEW).fit(x, y)


@pytest.mark.parametrize("task, size, sign", [("ranking", 1, 1), ("survival", 1, -1), ("multilabel", 3, 1)])
def test_every_estimator_takes_a_custom_loss(task, size, sign):
    problem = Problem(task, lambda y, scores: (scores - sign * (y - y.mean()), 1), size)
    x, y, columns = problem.data()
    assert problem.estimator(**FEW).fit(x, y, **columns).score(x, y, **columns) > 0.6


@pytest.mark.parametrize("function", [lambda y, scores: scores, lambda y, scores: (scores[1:], 1)])
def test_an_array_loss_of_the_wrong_shape(function):
    with pytest.raises(ValueError, match="the objective <lambda>"):
        GPUBoostRegressor(objective=function, **FEW).fit([[0], [1], [2]], [0, 1, 2])


def test_the_start_survives_a_hessian_that_is_far_off():
    y = np.linspace(1e6, 2e6, 101)
    model = GPUBoostRegressor(objective=lambda y, scores: (np.sign(scores - y), 1), **FEW).fit(y[:, None], y)
    assert model.model_.start[0] == pytest.approx(1.5e6, rel=1e-4)


def test_custom_metrics(device, tmp_path):
    (x, signal), few = numeric_table(300), FEW | {"device": device}
    weighted = gpuboost.Dataset(x, 1e3 + signal, sample_weight=abs(signal), device=device)
    model = GPUBoostRegressor(eval_metric=["mae", mean_absolute_error], **few).fit(
        weighted, eval_set=[weighted]
    )
    np.testing.assert_allclose(*model.evals_result_["validation_0"].values(), rtol=1e-5)

    def misses(y, probabilities):
        return ((probabilities > 0.5) != y).mean()

    y, names = classes_of(signal, 2), ["error", misses, "auc", roc_auc_score]
    model = GPUBoostClassifier(eval_metric=names, **few).fit(x, y, eval_set=[(x, y)])
    values = model.evals_result_["validation_0"]
    np.testing.assert_allclose(
        [values["misses"], values["roc_auc_score"]], [values["error"], values["auc"]], 1e-6
    )
    assert model.best_score_ == max(values["roc_auc_score"])
    model.save(tmp_path / "model")
    assert gpuboost.load(tmp_path / "model").eval_metric[-1].removeprefix("custom:") == list(values)[-1]
    with pytest.raises(ValueError, match="eval_metric was the function misses"):
        gpuboost.load(tmp_path / "model").evaluate(x, y)
