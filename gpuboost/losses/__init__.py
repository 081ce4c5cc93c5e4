"""Losses. Every module here is imported, so a new one needs no other edit."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.losses.base import OBJECTIVES, Loss
from gpuboost.losses.custom import custom_loss
from gpuboost.losses.user_arrays import name_of, refuse_stored_name

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")


def loss_for(task: str, params: Mapping[str, Any], size: int, estimator: type | None = None) -> Loss:
    """`size` is the number of classes or of target columns. The `estimator` class has the defaults."""
    chosen, known = params["objective"], OBJECTIVES[task]
    if callable(chosen):
        builder, own = None, tuple[str, ...]()
    elif isinstance(chosen, str) and chosen in known:
        builder, own = known[chosen]
    else:
        refuse_stored_name("objective", chosen)
        raise ValueError(
            f"objective must be one of {', '.join(map(repr, known))} or a function, not {chosen!r}"
        )
    for name, (_, parameters) in known.items():
        for parameter in set(parameters) - set(own):
            if estimator and not np.array_equal(params[parameter], getattr(estimator, parameter)):
                shown = name_of(chosen) if callable(chosen) else repr(chosen)
                raise ValueError(f"{parameter} is for objective={name!r}, but the objective is {shown}")
    return custom_loss(task, params, size) if builder is None else builder(params, size)
