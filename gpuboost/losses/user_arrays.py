"""Calls a user's function of whole arrays."""

from functools import partial
from typing import Any

import numpy as np

from gpuboost.data.arrays import on_host
from gpuboost_kernels.steps import Array, Function

CUSTOM = "custom:"  # before a function's name in a model file, so that it is never taken for a built-in one


def name_of(function: Any) -> str:
    """What stands for a callable in a model file and in `evals_result_`."""
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def refuse_stored_name(parameter: str, value: object) -> None:
    if isinstance(value, str) and value.startswith(CUSTOM):
        raise ValueError(
            f"{parameter} was the function {value.removeprefix(CUSTOM)}, but a model file holds no code: "
            f"pass it again, with set_params({parameter}=...)"
        )


def as_given(array: Array) -> Array:
    """(rows, columns) as users hold it: one column is a vector."""
    return array[:, 0] if array.shape[1] == 1 else array


class ArrayFunction:
    """Passes copies, on the device. If the function fails on those, it gets NumPy's from then on."""

    def __init__(self, function: Function) -> None:
        self._function, self._needs_host = function, False

    def __call__(self, *arrays: Array, **named: Array) -> Any:
        if not self._needs_host and not isinstance(arrays[0], np.ndarray):
            try:
                return self._call(arrays, named)
            except Exception:
                self._needs_host = True
        return self._call(map(on_host, arrays), {name: on_host(array) for name, array in named.items()})

    def _call(self, arrays: Any, named: dict[str, Array]) -> Any:
        copies = {name: array.copy() for name, array in named.items()}
        return self._function(*(array.copy() for array in arrays), **copies)
