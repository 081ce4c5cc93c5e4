"""Takes in arrays from any library, and leaves them where they are."""

from typing import Any

import numpy as np

from gpuboost import devices
from gpuboost.data.values import COMPLEX_DATA
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.cuda.upload import uploaded
from gpuboost_kernels.steps import Array

DLPACK_GPU_MEMORY = 2, 13  # CUDA's own, and managed


def is_device_array(value: Any) -> bool:
    if devices.is_on_gpu(value):
        return True
    # Arrow has the DLPack methods too, but they raise for most of its types.
    foreign = hasattr(value, "__dlpack_device__") and not hasattr(value, "null_count")
    return foreign and value.__dlpack_device__()[0] in DLPACK_GPU_MEMORY


def as_array(value: Any, argument: str, backend: Backend) -> tuple[Array, Any]:
    """A NumPy or CuPy array that shares the value's memory if it can, and which of the two it is."""
    if is_device_array(value):
        xp = devices.open_gpu(0).xp if backend.xp is np else backend.xp
        _await_other_gpu(value, backend)
        array = xp.asarray(xp.from_dlpack(value) if _needs_dlpack(value) else value)
    else:
        xp, array = np, host_array(value, argument)
    if array.dtype.kind == "c":
        raise ValueError(f"{COMPLEX_DATA}: {argument} is {array.dtype}")
    return array, xp


def _await_other_gpu(value: Any, backend: Backend) -> None:
    """CuPy copies between GPUs without waiting for the work that is queued on the source."""
    home = getattr(value, "device", None)
    if home is not None and hasattr(home, "synchronize") and f"cuda:{home.id}" != backend.name:
        home.synchronize()


def _needs_dlpack(value: Any) -> bool:
    """DLPack waits for the work that is queued on an array. The other interface does if it names a stream."""
    return hasattr(value, "__dlpack__") and "stream" not in getattr(value, "__cuda_array_interface__", ())


def first_true(mask: Array) -> tuple[int, ...] | None:
    """Its index, if there is one. CuPy's `max` comes compiled, but its `any` takes seconds to compile."""
    if not (mask.size and mask.view(np.uint8).max()):
        return None
    return tuple(map(int, np.unravel_index(int(mask.argmax()), mask.shape)))


def module_of(array: Array, xp: Any) -> Any:
    """NumPy for an array on the host, and otherwise `xp`."""
    return np if isinstance(array, np.ndarray) else xp


def on_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()


def rows_of(array: Array, rows: np.ndarray) -> Array:
    """As `array[rows]`, for which CuPy would upload the index its own way (see `uploaded`)."""
    return array[rows if isinstance(array, np.ndarray) else uploaded(devices.open_gpu(0).xp, rows)]


def moved(array: Array, source: Any, target: Any) -> Array:
    """An array of the module `source` as one of the module `target`."""
    if source is target:
        return array
    return source.asnumpy(array) if target is np else uploaded(target, array)


def host_array(value: Any, argument: str) -> np.ndarray:
    if np.ma.isMaskedArray(value) and value.mask.any():
        return np.where(value.mask, np.nan if value.dtype.kind in "biuf" else np.array(None), value.data)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    if hasattr(value, "itercolumns"):  # an Arrow table
        return np.column_stack([host_array(column, argument) for column in value.itercolumns()])
    if hasattr(getattr(value, "type", None), "index_type"):  # Arrow would fill in a dictionary's nulls
        from gpuboost.data.arrow_columns import without_views

        value = (plain := without_views(value)).cast(plain.type.value_type)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{argument} is not a rectangular array: {error}") from None
    if array.dtype.kind in "SU" and isinstance(value, list | tuple):
        objects = np.asarray(value, object)  # NumPy turns the numbers and NaNs beside a string into text
        if not all(isinstance(item, str | bytes) for item in objects.flat):
            return objects
    return array
