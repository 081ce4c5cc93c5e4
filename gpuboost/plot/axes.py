"""What the plots share: their axes, and text that Matplotlib must not interpret."""

from numbers import Integral
from typing import Any

type Axes = Any  # Matplotlib's, which is imported only to make a figure

LITERAL = {"parse_math": False, "usetex": False}  # a `$` in a user's name is a dollar sign


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """The size is in inches."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("gpuboost.plot needs Matplotlib: install gpuboost with the plot extra") from error
    ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_by_round(ax: Axes, values: Any, label: str) -> None:
    """A single round is a dot, since it makes no line."""
    ax.plot(range(1, len(values) + 1), values, label=label, marker="o" if len(values) == 1 else "")
    ax.set_xlabel("Rounds")
    ax.locator_params(axis="x", integer=True)


def mark_zero(ax: Axes) -> None:
    ax.axvline(0, color="grey", linewidth=0.8, zorder=0)


def require_between(name: str, value: Any, least: int, most: float = float("inf")) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {limits}, not {value!r}")


def shortened(text: str, length: int = 40) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
