"""Checks on the parameters that belong to one loss."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any


def number(params: Mapping[str, Any], name: str, words: str, test: Callable[[float], bool]) -> float:
    value = params[name]
    if isinstance(value, bool) or not (isinstance(value, Real) and test(float(value))):
        raise ValueError(f"{name} must be {words}, not {value!r}")
    return float(value)
