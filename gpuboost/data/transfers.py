"""Copies long arrays on several threads, which share the first touch of the target's pages too.

Between the host and a GPU they go through pinned memory. The driver would do that on one thread.
"""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from gpuboost.data.arrays import module_of
from gpuboost.data.workers import COPY_CELLS, Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.cuda.upload import PINNED_BYTES, Uploader, pinned
from gpuboost_kernels.steps import Array

FEWEST_STAGED_BYTES = 4 << 20


def copied(array: Array, backend: Backend, workers: Workers, xp: Any = None) -> Array:
    """A new array beside the old one, or else of the module `xp`, which is NumPy or the backend's."""
    target = (xp or module_of(array, backend.xp)).empty(array.shape, array.dtype)
    copy_into(target, array, backend, workers)
    return target


def copy_into(target: Array, source: Array, backend: Backend, workers: Workers) -> None:
    """They have one shape and type, and `target` is C-contiguous. Each is on the host or on the backend."""
    to_host, from_host = isinstance(target, np.ndarray), isinstance(source, np.ndarray)
    if to_host and from_host:
        _copy_on_host(target, source, workers)
    elif to_host == from_host or target.nbytes < FEWEST_STAGED_BYTES:
        target[...] = backend.to_host(source) if to_host else backend.to_device(source)
    else:
        transfer = _download if to_host else _upload
        pieces = spans(0, target.size, PINNED_BYTES // target.itemsize)
        transfer(target.reshape(-1), source.ravel(), pieces, backend.xp, workers)


def _copy_on_host(target: np.ndarray, source: np.ndarray, workers: Workers) -> None:
    pieces = spans(0, len(source), max(1, COPY_CELLS * len(source) // max(source.size, 1)))
    workers.map(lambda piece: np.copyto(target[piece], source[piece]), pieces, source.size)


def _download(target: np.ndarray, source: Array, pieces: list[slice], cupy: Any, workers: Workers) -> None:
    buffer = pinned(cupy, pieces[0].stop, source.dtype)
    for piece in pieces:
        _copy_on_host(target[piece], source[piece].get(out=buffer[: piece.stop - piece.start]), workers)


def _upload(target: Array, source: np.ndarray, pieces: list[slice], cupy: Any, workers: Workers) -> None:
    with closing(Uploader(cupy, pieces[0].stop, source.dtype)) as uploader:
        for piece in pieces:
            uploader.send(target[piece], partial(_copy_on_host, source=source[piece], workers=workers))
