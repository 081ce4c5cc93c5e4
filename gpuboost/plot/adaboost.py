"""AdaBoost's theory: its margins, and the bound on its training error."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.estimators.adaboost import AdaBoostClassifier
from gpuboost.plot.axes import Axes, axes_or_new, mark_zero, plot_by_round, require_between

LEVELS = np.linspace(-1, 1, 801)  # of the margin


def margins(
    estimator: Any, X: Any, y: Any, rounds: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The cumulative distribution of the margins after these numbers of rounds: by default, three."""
    _require_adaboost(estimator)
    total = estimator.n_estimators_
    rounds = [-(-total // 25), -(-total // 5), total] if rounds is None else rounds
    for each in rounds:
        require_between("each of rounds", each, 1, total)
    stages = islice(estimator.staged_margins(X, y), max(rounds, default=0))
    shares = {
        done: np.searchsorted(np.sort(stage), LEVELS, side="right") / len(stage)
        for done, stage in enumerate(stages, 1)
        if done in rounds
    }
    ax = axes_or_new(ax)
    for done, below in shares.items():
        ax.plot(LEVELS, below, drawstyle="steps-post", label=f"{done} round{'s' * (done > 1)}")
    mark_zero(ax)
    ax.set(xlabel="Margin", ylabel="Share of rows with at most that margin")
    ax.legend(frameon=False, loc="upper left")
    return ax


def error_bound(
    estimator: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The bound on the training error by round, and the error on these rows, if any, while it is above 0."""
    _require_adaboost(estimator)
    if (X is None) != (y is None):
        raise ValueError("pass both X and y, or neither")
    curves = {"bound on the training error": estimator.training_error_bound_}
    if X is not None:
        stages = estimator.staged_margins(X, y)
        curves["error"] = np.array([np.average(stage <= 0, weights=sample_weight) for stage in stages])
    ax = axes_or_new(ax)
    for label, values in curves.items():
        plot_by_round(ax, np.where(values > 0, values, np.nan), label)
    ax.set(ylabel="Share of rows", yscale="log" if any(each.any() for each in curves.values()) else "linear")
    ax.legend(frameon=False)
    return ax


def _require_adaboost(estimator: Any) -> None:
    if not isinstance(estimator, AdaBoostClassifier):
        raise TypeError(f"this plot is of an AdaBoostClassifier, not of a {type(estimator).__name__}")
    check_is_fitted(estimator)
