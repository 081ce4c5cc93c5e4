"""Boosted trees for large tables on NVIDIA GPUs, with the same model on every device."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# Nothing is imported until it is used: the command line must start at once, and some modules need an extra.
if TYPE_CHECKING:
    from gpuboost import dask as dask
    from gpuboost import plot as plot
    from gpuboost.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.isidentifier() and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        if name == "__all__" or (not name.startswith("_") and name in __getattr__("__all__")):
            return globals().setdefault(name, getattr(import_module(f"{__name__}.public"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
