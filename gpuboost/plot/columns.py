"""Plots with a line for each of the columns that matter most."""

from typing import Any

import numpy as np

from gpuboost.data.arrays import on_host
from gpuboost.explain.columns import column_names, column_values
from gpuboost.plot.axes import LITERAL, Axes, axes_or_new, mark_zero, require_between, shortened

IMPORTANCE_LABELS = {"gain": "Share of the gain", "splits": "Splits"}
COLOURS, NO_COLOUR = "plasma", "darkgrey"
SWARM_BINS = 100
SWARM_HEIGHT = 0.8  # of a line


def importances(
    estimator: Any, kind: str = "gain", *, max_features: int = 20, ax: Axes | None = None
) -> Axes:
    """A bar for each column: its share of the "gain", or its number of "splits"."""
    values = estimator.importances(kind)
    ax, shown = _ranked_axes(estimator, values, max_features, ax)
    ax.barh(range(len(shown)), values[shown])
    ax.set_xlabel(IMPORTANCE_LABELS[kind])
    return ax


def shap_summary(
    estimator: Any,
    X: Any,
    *,
    output: int | None = None,
    base_margin: Any = None,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """A dot for each row's SHAP value of each column, coloured by the rank of the row's value in it.

    Categories and missing values are grey. A model with several scores needs the number of one `output`.
    """
    backend, model = estimator._backend(), estimator.model_
    output = 0 if output is None and model.loss.outputs == 1 else output
    require_between("output", output, 0, model.loss.outputs - 1)
    values = on_host(estimator.shap_values(X, base_margin=base_margin))
    values = values.reshape(len(values), model.loss.outputs, -1)[:, output, :-1]
    columns, span = column_values(model.schema, X, backend), (values.min(), values.max())
    ax, shown = _ranked_axes(estimator, np.abs(values).mean(axis=0), max_features, ax)
    mark_zero(ax)
    for line, column in enumerate(shown):
        heights, ranks = line + _swarm(values[:, column], span), _ranks(columns[column])
        dots = ax.scatter(values[:, column], heights, 8, ranks, cmap=COLOURS, plotnonfinite=True)
        dots.set(cmap=dots.cmap.with_extremes(bad=NO_COLOUR), clim=(0, 1), linewidth=0, rasterized=True)
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, label="The column's value")
    bar.set_ticks([0, 1], labels=["low", "high"])
    score = "the score" if model.loss.outputs == 1 else f"the score of {estimator._output_names()[output]}"
    ax.set_xlabel(f"SHAP value: effect on {score}", **LITERAL)
    return ax


def _ranked_axes(estimator: Any, sizes: np.ndarray, most: int, ax: Axes | None) -> tuple[Axes, np.ndarray]:
    """Names the columns with the greatest sizes, from the top down, and gives their positions."""
    require_between("max_features", most, 1)
    shown, names = np.argsort(-sizes, kind="stable")[:most], column_names(estimator.model_.schema)
    ax = axes_or_new(ax, 7.0, max(2.2, 1 + 0.35 * len(shown)))
    ax.set_yticks(range(len(shown)), [shortened(names[column]) for column in shown], **LITERAL)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return ax, shown


def _swarm(values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """Heights that spread the dots in proportion to how many others are near them."""
    bins = np.digitize(values, np.linspace(*span, SWARM_BINS))
    crowds = np.bincount(bins)[bins]
    return (np.random.default_rng(0).random(len(values)) - 0.5) * SWARM_HEIGHT * (crowds - 1) / crowds.max()


def _ranks(column: np.ndarray) -> np.ndarray:
    """From 0 to 1, or NaN where a value has no rank."""
    ranks = np.full(len(column), np.nan)
    if column.dtype != object and (present := ~np.isnan(column)).any():
        _, places, counts = np.unique(column[present], return_inverse=True, return_counts=True)
        middles = counts.cumsum() - counts / 2
        ranks[present] = ((middles - middles[0]) / np.ptp(middles))[places] if len(counts) > 1 else 0.5
    return ranks
