"""Chooses the backend for a `device` parameter."""

import re
import shutil
import warnings
from typing import Any

import joblib
from gpuboost_kernels.backend import Backend

INSTALL_ADVICE = "install gpuboost with the cuda12 or cuda13 extra"


def backend_for(device: str, n_jobs: int | None = None) -> Backend:
    """Only "auto" falls back to the CPU, and it says why if there seems to be a GPU."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(device))
    if match is None:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1', not {device!r}")
    threads = thread_count(n_jobs)
    if device != "cpu":
        try:
            return _cuda_backend(int(match[1] or 0))
        except Exception as error:
            reason = f"{error}; {INSTALL_ADVICE}" if isinstance(error, ImportError) else str(error)
            if device != "auto":
                raise RuntimeError(f"device={device!r} has no usable GPU: {reason}") from error
            if shutil.which("nvidia-smi"):
                warnings.warn(f"gpuboost is using the CPU, as the GPU is not usable: {reason}", stacklevel=3)
    from gpuboost_kernels.cpu.backend import CpuBackend

    return CpuBackend(threads)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 are every CPU that the process may use, -2 all but one, and so on."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, joblib.cpu_count() + 1 + (n_jobs or -1))


def is_on_gpu(array: object) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def open_gpu(number: int) -> Any:
    from gpuboost_kernels.cuda.device import Gpu

    return Gpu(number)


def _cuda_backend(number: int) -> Backend:
    gpu = open_gpu(number)
    from gpuboost_kernels.cuda.backend import CudaBackend

    return CudaBackend(gpu)
