"""The model file: a signature, a format version, a SHA-256 of the rest, and then a NumPy archive.

The archive holds arrays of plain numbers and one JSON document. Nothing in it is pickled.
"""

import hashlib
import io
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuboost.paths import FilePath, replacing

SIGNATURE, VERSION = b"GPUBOOST", 1
HEADER = struct.Struct("<8sIQ32s")  # signature, version, the archive's length, its checksum
Arrays = dict[str, np.ndarray]


class ModelFileError(ValueError):
    """The file is not a whole gpuboost model that this version can read."""


def write(path: FilePath, document: dict[str, Any], arrays: Arrays) -> None:
    text, archive = json.dumps(document, default=_plain), io.BytesIO()
    contents: dict[str, Any] = {"document": np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(archive, allow_pickle=False, **contents)
    body = archive.getvalue()
    with replacing(path) as partial:
        partial.write_bytes(HEADER.pack(SIGNATURE, VERSION, len(body), hashlib.sha256(body).digest()) + body)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a model file cannot hold {value!r}")


@contextmanager
def reading(path: FilePath) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yields what `write` was given. An error inside the block is put down to the file."""
    with open(path, "rb") as file:
        header = file.read(HEADER.size)
        if not header.startswith(SIGNATURE):
            raise ModelFileError(f"{path} is not a gpuboost model: it does not begin with the signature")
        _, version, length, checksum = HEADER.unpack(header.ljust(HEADER.size, b"\0"))
        if version > VERSION:
            raise ModelFileError(
                f"{path} has format {version}; this gpuboost reads up to {VERSION}: upgrade it"
            )
        body = file.read()
    if len(header) < HEADER.size or len(body) < length:
        raise ModelFileError(f"{path} is truncated: it ends after {len(header) + len(body)} bytes")
    if version < 1 or len(body) != length or hashlib.sha256(body).digest() != checksum:
        raise ModelFileError(f"{path} is damaged: its checksum does not match")
    try:
        with np.load(io.BytesIO(body), allow_pickle=False) as archive:
            arrays = dict(archive)
        yield json.loads(arrays.pop("document").tobytes()), arrays
    except Exception as error:
        raise ModelFileError(f"{path} does not hold a valid model: {error!r}") from error
