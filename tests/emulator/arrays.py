"""A stand-in for CuPy. Its arrays are as strict as CuPy's about mixing with the host's.

New arrays end at an unreadable page, and `empty` holds rubbish.
"""

import ctypes
import mmap
import operator
import weakref
from types import SimpleNamespace

import numpy as np

LIVE = weakref.WeakValueDictionary()  # every allocation that something still refers to
PAGED = weakref.WeakValueDictionary()  # the same, for host memory that kernels can use
CAPACITY = 16 << 30
mprotect = ctypes.CDLL(None).mprotect


class OutOfMemoryError(MemoryError):
    pass


def free_bytes():
    return CAPACITY - sum(len(pages) for ref in LIVE.valuerefs() if (pages := ref()) is not None)


def pages_of(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return getattr(array, "obj", array)


def allocate(shape, dtype, register=LIVE):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if register is LIVE and size > free_bytes():
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
    pages = mmap.mmap(-1, size + -size % mmap.PAGESIZE + mmap.PAGESIZE)
    register[id(pages)] = pages
    memory = np.frombuffer(pages, np.uint8)
    memory.fill(0x55)
    mprotect(ctypes.c_void_p(memory[-mmap.PAGESIZE :].ctypes.data), mmap.PAGESIZE, 0)
    return memory[-mmap.PAGESIZE - size : -mmap.PAGESIZE].view(dtype).reshape(shape)


def unwrap(value):
    if isinstance(value, DeviceArray):
        return value.host
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("a host array was used where CuPy needs a device array")
    return value


def wrap(value):
    if isinstance(value, tuple | list):
        return type(value)(map(wrap, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function):
    return lambda *args, **options: wrap(
        function(*unwrap(args), **{k: unwrap(v) for k, v in options.items()})
    )


class DeviceArray:
    __array_ufunc__ = None

    def __init__(self, host):
        if host.dtype.kind not in "biuf":
            raise TypeError(f"CuPy has no arrays of {host.dtype}")
        self.host = host

    def __array__(self, *args, **options):
        raise TypeError("implicit conversion of a device array to NumPy")

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__

    def __getattr__(self, name):
        if name.startswith("__") or name in ("ctypes", "host"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return on_device(value) if callable(value) else wrap(value)

    def __getitem__(self, key):
        return wrap(self.host[key.host if isinstance(key, DeviceArray) else _index(key)])

    def __setitem__(self, key, value):
        self.host[_index(key)] = unwrap(value)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self, out=None):
        if out is None:
            return self.host.copy()
        assert out.dtype == self.dtype and out.shape == self.shape
        out[...] = self.host
        return out

    def set(self, values, stream=None):
        assert values.dtype == self.dtype and values.shape == self.shape
        if stream is not None:
            stream.copying.append(values)
        self.host[...] = values


def _index(key):
    """CuPy accepts host arrays as indices."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    return key.host if isinstance(key, DeviceArray) else key


BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
OTHERS = ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "len", "bool", "int", "float"]
for name in [*OTHERS, *(prefix + name for name in BINARY for prefix in ("", "r", "i"))]:
    setattr(DeviceArray, f"__{name}__", on_device(getattr(np.ndarray, f"__{name}__")))
DeviceArray.__index__ = lambda self: operator.index(self.host)


class Stream:
    """Copies at once, but keeps the source read-only until the host has waited for the copy."""

    ptr = 0

    def __init__(self):
        self.copying = []

    def record(self):
        sources = [values.base for values in self.copying]
        self.copying.clear()

        def allow_writes(allowed):
            for source in sources:
                source.flags.writeable = allowed

        allow_writes(False)
        return SimpleNamespace(done=True, synchronize=lambda: allow_writes(True))


class EmulatedCupy:
    ndarray = DeviceArray
    cuda = SimpleNamespace(get_current_stream=Stream, alloc_pinned_memory=bytearray)

    def __getattr__(self, name):
        value = getattr(np, name)
        return on_device(value) if callable(value) and not isinstance(value, type) else value

    def empty(self, shape, dtype=float):
        return DeviceArray(allocate(shape, dtype))

    def full(self, shape, value, dtype):
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    def zeros(self, shape, dtype=float):
        return self.full(shape, 0, dtype)

    def from_dlpack(self, values):
        return DeviceArray(np.from_dlpack(values))

    def asarray(self, values, dtype=None):
        if not isinstance(values, DeviceArray) and hasattr(values, "__cuda_array_interface__"):
            owner = SimpleNamespace(__array_interface__=values.__cuda_array_interface__, values=values)
            values = DeviceArray(np.asarray(owner))
        if isinstance(values, DeviceArray):
            return values if dtype is None else values.astype(dtype, copy=False)
        values = np.asarray(values, dtype)
        array = self.empty(values.shape, values.dtype)
        array.set(values)
        return array

    def asnumpy(self, array):
        return array.get() if isinstance(array, DeviceArray) else np.asarray(array)
