"""Chooses the backend for a `device` parameter."""

import os
import re
import shutil
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import joblib
import numpy as np

from gpuboost_kernels.backend import Backend

INSTALL_ADVICE = "install gpuboost with the cuda12 or cuda13 extra"


def backend_for(device: str, n_jobs: int | None = None, memory_limit: int | None = None) -> Backend:
    """Only "auto" falls back to the CPU, and it says why if there seems to be a GPU."""
    if memory_limit is not None and not (is_integer(memory_limit) and memory_limit >= 0):
        raise ValueError(f"memory_limit must be None or a number of bytes, not {memory_limit!r}")
    backend = _opened(device, thread_count(n_jobs))
    backend.memory_limit = memory_limit
    return backend


def _opened(device: str, threads: int) -> Backend:
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(device))
    if match is None:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1', not {device!r}")
    number = int(match[1] or 0)
    if device == "auto" and (problem := _problem_with(open_gpu)):
        if _has_driver():
            warnings.warn(f"gpuboost is using the CPU, as the GPU is not usable: {problem}", stacklevel=4)
    elif device != "cpu":
        try:
            gpu = open_gpu(number)
        except Exception as error:
            raise RuntimeError(f"device={device!r} has no usable GPU: {_reason(error)}") from error
        from gpuboost_kernels.cuda.backend import CudaBackend

        return CudaBackend(gpu, threads)
    from gpuboost_kernels.cpu.backend import CpuBackend

    return CpuBackend(threads)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 are every CPU that the process may use, -2 all but one, and so on."""
    if n_jobs is not None and not (is_integer(n_jobs) and n_jobs != 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, _cpu_count() + 1 + (n_jobs or -1))


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def is_on_gpu(array: object) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def open_gpu(number: int) -> Any:
    from gpuboost_kernels.cuda.device import Gpu

    return Gpu(number)


def _reason(error: Exception) -> str:
    return f"{error}; {INSTALL_ADVICE}" if isinstance(error, ImportError) else str(error) or repr(error)


@cache
def _problem_with(opener: Callable[[int], Any]) -> str | None:
    """Why the first GPU cannot be used. Finding out is too slow to repeat for every prediction."""
    try:
        opener(0)
    except Exception as error:
        return _reason(error)
    return None


@cache
def _has_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


_cpu_count = cache(joblib.cpu_count)  # it follows affinity and a container's quota

if hasattr(os, "register_at_fork"):  # a child may have other CPUs, and cannot use its parent's CUDA
    os.register_at_fork(after_in_child=_cpu_count.cache_clear)
    os.register_at_fork(after_in_child=_problem_with.cache_clear)
