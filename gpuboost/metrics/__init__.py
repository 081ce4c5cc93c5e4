"""Metrics, by the names that `eval_metric` takes."""

from typing import Any

from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost.metrics.base import Measurement
from gpuboost.metrics.pointwise import log_loss, rmse

METRICS = {"log_loss": log_loss, "rmse": rmse}


def measurements(eval_metric: Any, examples: Examples, loss: Loss) -> dict[str, Measurement]:
    """`eval_metric` is "auto", a metric or a list of them."""
    return {name: METRICS[name](examples, loss) for name in metric_names(eval_metric, loss)}


def metric_names(eval_metric: Any, loss: Loss) -> list[str]:
    """Refuses a metric that does not suit the loss."""
    listed = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    if not listed or any(name not in ("auto", loss.metric) for name in listed):
        raise ValueError(f"eval_metric must be {loss.metric!r} for this objective, not {eval_metric!r}")
    return [loss.metric]
