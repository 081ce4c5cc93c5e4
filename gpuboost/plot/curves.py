"""Metrics, round by round."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuboost.plot.axes import LITERAL, Axes, axes_or_new, plot_by_round


def learning_curves(estimator: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """One metric on each evaluation set. The default is the last one, which early stopping watches."""
    check_is_fitted(estimator)
    results = estimator.evals_result_
    recorded = list(dict.fromkeys(name for metrics in results.values() for name in metrics))
    if not recorded:
        raise ValueError("no metrics were recorded: fit with eval_set or early_stopping_rounds")
    if (metric := recorded[-1] if metric is None else metric) not in recorded:
        raise ValueError(f"metric must be one of the recorded {recorded}, not {metric!r}")
    ax = axes_or_new(ax)
    for name, metrics in results.items():
        if metric in metrics:
            plot_by_round(ax, metrics[metric], name)
    if estimator.best_iteration_ is not None:
        rounds = estimator.best_iteration_ + 1
        ax.axvline(rounds, color="grey", linestyle=":", label=f"best, after {rounds}")
    ax.set_ylabel(metric, **LITERAL)
    ax.legend(frameon=False)
    return ax
