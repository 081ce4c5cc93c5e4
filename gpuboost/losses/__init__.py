"""Losses. Every module here is imported, so a new one needs no other edit."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from gpuboost.losses.base import OBJECTIVES, Loss

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")


def loss_for(task: str, params: Mapping[str, Any], size: int) -> Loss:
    """`size` is the number of classes or of target columns."""
    name, known = params["objective"], OBJECTIVES[task]
    if name not in known:
        raise ValueError(f"objective must be one of {', '.join(map(repr, known))}, not {name!r}")
    return known[name][0](params, size)
