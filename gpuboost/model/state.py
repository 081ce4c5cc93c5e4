"""A model, to and from the document and the arrays that its file holds."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.encoding import Encoding
from gpuboost.losses.base import KINDS
from gpuboost.losses.examples import Units
from gpuboost.model.file import Arrays
from gpuboost.model.model import Model
from gpuboost.model.trees import Trees
from gpuboost_kernels.portable.layout import Forest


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
