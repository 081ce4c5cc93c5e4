"""Metrics, by the names that `eval_metric` takes. Every module here is imported."""

import difflib
import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from gpuboost.losses.base import Loss
from gpuboost.losses.custom import Custom
from gpuboost.losses.examples import Examples
from gpuboost.losses.user_arrays import name_of, refuse_stored_name
from gpuboost.metrics.base import METRICS, Measurement, Subject, mean_of
from gpuboost.metrics.custom import custom_metric
from gpuboost.metrics.stopping import loss_change, relative_loss

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

Builder = Callable[[Subject], Measurement]
OTHER_NAMES = {"aucpr": "average_precision", "merror": "error", "l1": "mae", "l2": "rmse", "mse": "rmse"}


def measurements(eval_metric: Any, examples: Examples, loss: Loss) -> dict[str, Measurement]:
    """`eval_metric` is "auto", a name, a function or a list of them. Their steps must run in this order."""
    subject = Subject(examples, loss)
    return {name: build(subject) for name, build in _builders(eval_metric, loss).items()}


def stopping_measurements(examples: Examples, loss: Loss, training: Examples) -> dict[str, Measurement]:
    """Those of "auto" when it decides early stopping. All the scores are those before any tree."""
    usual = measurements("auto", examples, loss)
    is_own = isinstance(loss, Custom) and loss.task in ("regression", "classification", "multilabel")
    if is_own and (change := loss_change(examples, loss)):
        return usual | {"loss_change": change}
    if loss.task == "regression" and loss.target_columns > 1:
        relative = relative_loss(
            examples, training, lambda rows: measurements("auto", rows, loss)[loss.metric]
        )
        return usual | {"relative_loss": relative}
    return usual


def metric_names(eval_metric: Any, loss: Loss) -> list[str]:
    """Refuses a metric that does not suit the loss."""
    return list(_builders(eval_metric, loss))


def measure(eval_metric: Any, examples: Examples, loss: Loss) -> dict[str, float]:
    """The metrics at the examples' present scores."""
    backend, named = examples.backend, measurements(eval_metric, examples, loss)
    backend.run([each.steps for each in named.values()])
    return {name: each.finish(backend.to_host(each.totals)) for name, each in named.items()}


def _builders(eval_metric: Any, loss: Loss) -> dict[str, Builder]:
    listed = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    if not listed or not all(isinstance(each, str) or callable(each) for each in listed):
        raise ValueError(f"eval_metric must be a name, a function or a list of them, not {eval_metric!r}")
    builders: dict[str, Builder] = {}
    for each in listed:
        name = name_of(each) if callable(each) else loss.metric if each == "auto" else each
        if name in builders and callable(each):
            raise ValueError(f"eval_metric has two metrics named {name!r}")
        builders.pop(name, None)  # the last one decides early stopping, so a repeat moves to the end
        builders[name] = partial(custom_metric, function=each) if callable(each) else _builder(name, loss)
    return builders


def _builder(spelled: str, loss: Loss) -> Builder:
    refuse_stored_name("eval_metric", spelled)
    name, separator, text = spelled.partition("@")
    if name not in METRICS and spelled == loss.metric:
        return _mean_loss
    suitable = [each for each, metric in METRICS.items() if metric.suits(loss)]
    if name not in suitable:
        suitable += [] if loss.metric.partition("@")[0] in METRICS else [loss.metric]
        close = (
            [OTHER_NAMES[name]]
            if OTHER_NAMES.get(name) in suitable
            else difflib.get_close_matches(name, suitable)
        )
        advice = f"; use {close[0]!r}" if close and name not in METRICS else ""
        listed = ", ".join(map(repr, suitable))
        raise ValueError(f"eval_metric must be one of {listed} for this objective, not {spelled!r}{advice}")
    build, _, option = METRICS[name]
    if not separator:
        return build
    if option is None or not text.replace(".", "", 1).isdecimal() or not option.test(float(text)):
        raise ValueError(
            f"eval_metric {spelled!r}: {name} takes {option.words if option else 'nothing'} after '@'"
        )
    return lambda subject: build(subject, float(text))


def _mean_loss(subject: Subject) -> Measurement:
    term = subject.loss.values(subject.examples)
    if term is None:
        raise ValueError(f"there is no metric {subject.loss.metric!r}")
    return mean_of(subject.examples, term, len(subject.examples.rows.targets))
