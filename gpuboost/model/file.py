"""The model file: a signature, a format version, a SHA-256 of the rest, and then a NumPy archive.

The archive holds arrays of plain numbers and one JSON document. Nothing in it is pickled.
"""

import hashlib
import io
import json
import math
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.encoding import Encoding
from gpuboost.losses.base import KINDS
from gpuboost.losses.examples import Units
from gpuboost.model.model import Model
from gpuboost.model.trees import Trees
from gpuboost_kernels.portable.layout import Forest

SIGNATURE, VERSION = b"GPUBOOST", 1
HEADER = struct.Struct("<8sIQ32s")  # signature, version, the archive's length, its checksum
FilePath = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]


class ModelFileError(ValueError):
    """The file is not a whole gpuboost model that this version can read."""


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yields a temporary path to write. It replaces `path` only if the block ends without an error."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
        yield (partial := Path(folder, target.name))
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)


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


def model_state(model: Model) -> tuple[dict[str, Any], Arrays]:
    schema, schema_arrays = model.schema.to_state()
    encoding, encoding_arrays = model.encoding.to_state()
    loss = {"kind": type(model.loss).__name__, **asdict(model.loss)}
    arrays = {"start": model.start, "sizes": model.trees.sizes, **model.trees.forest._asdict()}
    document = {
        "schema": schema,
        "encoding": encoding,
        "loss": loss,
        "units": asdict(model.units),
        "offsets": model.needs_offsets,
    }
    return document, arrays | prefixed("schema", schema_arrays) | prefixed("encoding", encoding_arrays)


def model_from_state(document: dict[str, Any], arrays: Arrays) -> Model:
    schema = Schema.from_state(document["schema"], section("schema", arrays))
    encoding = Encoding.from_state(schema, document["encoding"], section("encoding", arrays))
    fields = _with_tuples(document["loss"])
    loss, units = KINDS[fields.pop("kind")](**fields), Units(**_with_tuples(document["units"]))
    trees = Trees(Forest(*(arrays[name] for name in Forest._fields)), arrays["sizes"])
    trees.validate(len(encoding.sources))
    model = Model(encoding, loss, units, arrays["start"], trees, document["offsets"])
    if model.start.dtype != np.float32 or model.start.shape != units.shifts(loss.outputs).shape:
        raise ValueError("the start scores do not match the loss")
    if trees.forest.values.shape[1] not in (1, loss.outputs) or len(trees) % model.trees_per_round:
        raise ValueError("the trees do not match the loss")
    if not all(type(number) is float and math.isfinite(number) for number in (units.scale, *units.shift)):
        raise ValueError("the target's units are not numbers")
    _try_link(model)
    return model


def _try_link(model: Model) -> None:
    """As plain Python, a link that does not fit the scores raises, where a kernel would read past them."""
    link, columns = model.loss.link()
    if type(model.loss.outputs) is not int or not 1 <= columns <= 2 * len(model.start):
        raise ValueError("the loss has the wrong number of outputs")
    with np.errstate(all="ignore"):
        link(0, np.zeros((len(model.start), 1), np.float32), model.shifts, 1.0, np.zeros((1, columns)))


def prefixed(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}.{key}": array for key, array in arrays.items()}


def section(name: str, arrays: Arrays) -> Arrays:
    return {
        key.removeprefix(f"{name}."): array for key, array in arrays.items() if key.startswith(f"{name}.")
    }


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
