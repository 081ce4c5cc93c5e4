"""Conversions that more than one library needs."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.translation.source import Params, Source

MOST_BINS = 255


def rescaled(params: Params, hessians: float) -> Params:
    """Grows the same trees where our Hessians are `hessians` times theirs, and the gradients are equal."""
    grown = {name: params[name] * hessians for name in ("learning_rate", "reg_lambda", "min_child_weight")}
    shrunk = {name: params[name] / hessians for name in ("min_split_gain", "max_delta_step")}
    return params | grown | shrunk


def softmax_ratio(classes: int) -> float:
    """Our Hessian, on average 2p(1 - p), over the exact one, which is p for equally likely classes."""
    return 2 * (classes - 1) / classes


def bins(source: Source, name: str, count: int) -> int:
    """Their usual 256 becomes our most."""
    if count > MOST_BINS + 1:
        source.refuse(name, f"there are at most {MOST_BINS} bins")
    return min(count, MOST_BINS)


def limit(count: int) -> int | None:
    return count if count > 0 else None


def sampling(share: float, by_gradient: bool) -> Params:
    return {"subsample": share, "sampling": "gradient" if by_gradient and share < 1 else "uniform"}


def positive_weight(source: Source) -> Params:
    weight = source.get("scale_pos_weight", 1.0)
    return {} if weight == 1 else {"class_weight": {0: 1.0, 1: weight}}


def listed(value: Any) -> list[Any]:
    """From a list, one item, or text with commas."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if np.iterable(value) else [value]


def numbers(text: str) -> list[Any]:
    """From text such as "(1,0)", "1,0", "[[0,1],[2]]" or "[0,1],[2]"."""
    inner = text.strip().removeprefix("(").removesuffix(")").rstrip(",")
    try:
        parsed = json.loads(f"[{inner}]")
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers") from None
    return parsed[0] if len(parsed) == 1 and isinstance(parsed[0], list) else parsed


def constraints(source: Source, unlisted: str = "together") -> Params:
    """Directions become a dict, because their lists may stop before the last column.

    `unlisted` is what the library does with the columns that are in no interaction group.
    """
    directions, groups = source.get("monotone_constraints", ()), source.get("interaction_constraints", ())
    if isinstance(directions, str) and ":" in directions:
        pairs = (item.rpartition(":") for item in listed(directions))
        directions = {int(column) if column.isdecimal() else column: int(way) for column, _, way in pairs}
    if not isinstance(directions, Mapping):
        directions = dict(enumerate(numbers(directions) if isinstance(directions, str) else directions))
    if isinstance(groups, str):
        groups = numbers(groups)
        groups = groups if all(isinstance(group, list) for group in groups) else [groups]
    return {
        "monotone_constraints": {column: way for column, way in directions.items() if way} or None,
        "interaction_constraints": [*map(list, groups), unlisted] if len(groups) else None,
    }


def metrics(source: Source, given: list[Any], names: Mapping[str, str]) -> Params:
    """A cut-off, as in "ndcg@5", carries over."""
    ours = []
    for metric in given:
        name, separator, cut = metric.partition("@") if isinstance(metric, str) else ("", "", "")
        takes_cut = names.get(name) in ("ndcg", "map", "tweedie_deviance")
        if name in names and (not separator or (takes_cut and cut.replace(".", "", 1).isdecimal())):
            ours.append(names[name] + separator + cut)
        else:
            source.complain(f"the metric {metric!r} has no equivalent")
    return {"eval_metric": ours if len(ours) > 1 else ours[0]} if ours else {}


def machine(source: Source, device: Any) -> Params:
    """These never change the model, so they are set only where they were given."""
    params = {} if device is None else {"device": str(device).lower().replace("gpu", "cuda")}
    return params | ({"n_jobs": source.get("n_jobs", 0)} if source.get("n_jobs", 0) > 0 else {})
