"""One tree, with its root on the left so that long names have room."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.explain.table import node_table
from gpuboost.plot.axes import LITERAL, Axes, axes_or_new, require_between, shortened

Node = dict[str, Any]  # a row of `trees_to_table`

SPLIT_COLOUR, LEAF_COLOUR, HIDDEN_COLOUR = "#dbe9f6", "#e2f0d9", "#eeeeee"
LEVEL_INCHES, LINE_INCHES = 2.5, 0.55
DIGITS = 4
MOST_LISTED = 3  # categories or outputs


def tree(estimator: Any, index: int = 0, *, max_depth: int | None = 4, ax: Axes | None = None) -> Axes:
    """The tree with this number in `trees_to_table`, down to `max_depth` splits. None draws all of it."""
    check_is_fitted(estimator)
    require_between("index", index, 0, len(estimator.model_.trees) - 1)
    if max_depth is not None:
        require_between("max_depth", max_depth, 1)
    nodes = node_table(estimator.model_, np.array([index])).to_pylist()
    places: dict[int, tuple[int, float]] = {}
    _place(nodes, 0, max_depth, count(), places)
    levels, lines = (max(each) + 1 for each in zip(*places.values(), strict=True))
    ax = axes_or_new(ax, LEVEL_INCHES * levels, 0.5 + LINE_INCHES * lines)
    digits = _digits([nodes[number] for number in places])
    for number, place in places.items():
        node = nodes[number]
        text, colour = _caption(node, digits, is_open=node["left"] in places)
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "grey"}
        ax.text(*place, text, ha="center", va="center", fontsize=8, bbox=box, color="black", **LITERAL)
        for side, answer in [("left", "yes"), ("right", "no")]:
            if node[side] in places:
                _branch(ax, place, places[node[side]], answer + ", missing" * (node["missing"] == side))
    ax.set(xlim=(-0.5, levels - 0.5), ylim=(lines - 0.5, -0.5), title=f"Tree {index}")
    ax.set_axis_off()
    return ax


def _place(
    nodes: list[Node], number: int, max_depth: int | None, lines: Iterator[int], places: dict[int, Any]
) -> float:
    """Each end of a branch takes the next line, and a parent is midway between its children."""
    node = nodes[number]
    if node["left"] is None or node["depth"] == max_depth:
        line: float = next(lines)
    else:
        line = sum(_place(nodes, node[side], max_depth, lines, places) for side in ("left", "right")) / 2
    places[number] = node["depth"], line
    return line


def _branch(ax: Axes, parent: tuple[int, float], child: tuple[int, float], label: str) -> None:
    bend = parent[0] + 0.45
    across, down = [parent[0], bend, bend, child[0]], [parent[1], parent[1], child[1], child[1]]
    ax.plot(across, down, color="grey", linewidth=0.8)
    alignment = "bottom" if child[1] < parent[1] else "top"
    ax.text(bend, child[1], f"{label} ", ha="right", va=alignment, fontsize=7, color="dimgrey")


def _digits(nodes: list[Node]) -> int:
    """Enough to tell each feature's thresholds apart."""
    splits = {(node["feature"], node["threshold"]) for node in nodes if node["threshold"] is not None}
    return next(
        digits
        for digits in count(DIGITS)
        if len({(name, _number(at, digits)) for name, at in splits}) == len(splits)
    )


def _caption(node: Node, digits: int, is_open: bool) -> tuple[str, str]:
    cover = f"cover {_number(node['cover'])}"
    if node["left"] is None:
        values = node["value"] if isinstance(node["value"], list) else [node["value"]]
        return f"{_listed([*map(_number, values)])}\n{cover}", LEAF_COLOUR
    if not is_open:
        return f"more splits\n{cover}", HIDDEN_COLOUR
    name = shortened(node["feature"], 28)
    gap = " " if len(name) < 16 else "\n"
    if node["categories"]:
        question = f"{name} in\n{_listed([shortened(level, 10) for level in node['categories']])}"
    elif node["threshold"] is None:
        question = f"{name}{gap}is missing"
    else:
        question = f"{name}{gap}≤ {_number(node['threshold'], digits)}"
    return f"{question}\n{cover}", SPLIT_COLOUR


def _listed(items: list[str]) -> str:
    if len(items) <= MOST_LISTED:
        return ", ".join(items)
    return f"{', '.join(items[: MOST_LISTED - 1])} and {len(items) - MOST_LISTED + 1} more"


def _number(value: float, digits: int = DIGITS) -> str:
    """Large numbers keep their whole digits, which may be a date or an identifier."""
    if 1000 <= abs(value) < 1e15:
        return f"{value:.{1 + digits - DIGITS}f}".rstrip("0").removesuffix(".")
    return f"{value:.{digits}g}"
