"""A model as XGBoost's JSON document."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.explain.columns import column_names
from gpuboost.export.splits import (
    ExportError,
    are_int64,
    levels_as_text,
    summed_trees,
    used_features,
)
from gpuboost.export.xgboost_objectives import objective_of
from gpuboost.export.xgboost_trees import Shapes
from gpuboost.model.model import Model
from gpuboost.model.trees import Trees

VERSION = [3, 1, 0]  # the first that stores levels
INT64_LEVELS = 15  # XGBoost's number for the type
UNREADABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # JSON has to escape them in ways that XGBoost lacks
DWARFING = 4096  # a target's median over its spread
LARGEST, SMALLEST = float(np.finfo(np.float32).max), float(np.finfo(np.float32).smallest_normal)


def xgboost_json(model: Model, store_levels: bool, sparse: bool) -> bytes:
    schema, outputs = model.schema, model.loss.outputs
    trees, objective = summed_trees(model), objective_of(model.loss)
    _refuse_pairs(model, trees)
    if unreadable := [name for name in schema.names or () if UNREADABLE.search(name)]:
        raise ExportError(f"XGBoost cannot read the control character in the column name {unreadable[0]!r}")
    levels = {column: _levels(schema, column) for column in schema.numberings}
    level_codes = {column: np.array([*own.values()], int) for column, own in levels.items()}
    shapes = Shapes(model.encoding, trees.forest, level_codes, sparse)
    entries = [*_tree_entries(model, trees, shapes, objective.stretch)]
    # XGBoost would take a column with no level for numbers.
    by_column = [[*levels[column]] or [""] if column in levels else [] for column in range(schema.n_features)]
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(entries))},
        "iteration_indptr": [*range(0, len(entries) + 1, outputs)],
        "tree_info": [number % outputs for number in range(len(entries))],
        "trees": [entry | {"id": number} for number, entry in enumerate(entries)],
        "cats": _stored_levels(by_column if any(levels.values()) and store_levels else []),
    }
    learner = {
        "attributes": {},
        "feature_names": schema.names or [],
        "feature_types": np.where(schema.is_categorical, "c", "float").tolist() if levels else [],
        "gradient_booster": {"name": "gbtree", "model": booster},
        "learner_model_param": {
            "base_score": str(objective.neutral),
            "boost_from_average": "0",
            "num_class": str(objective.classes),
            "num_feature": str(schema.n_features),
            "num_target": str(1 if objective.classes else outputs),
        },
        "objective": {"name": objective.name, **objective.settings},
    }
    document = {"learner": learner, "version": VERSION}
    # XGBoost does not read \u escapes.
    return json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def _refuse_pairs(model: Model, trees: Trees) -> None:
    for feature in used_features(trees):
        if len(model.encoding.sources[feature]) > 1:
            name = model.encoding.derived[feature].name(column_names(model.schema))
            raise ExportError(
                f"the trees split on {name}, which is looked up from two columns, and an XGBoost split "
                "reads one; use to_onnx, or fit with category_encoding='sets'"
            )


def _levels(schema: Schema, column: int) -> dict[Any, int]:
    """The levels in XGBoost's order, which is the sorted one, with our level codes."""
    own = [*schema.numberings[column]]
    stored: list[Any] = own if are_int64(own) else levels_as_text(schema, column)
    return dict(sorted((level, code) for code, level in enumerate(stored, 1)))


def _stored_levels(columns: list[list[Any]]) -> dict[str, Any]:
    """What XGBoost needs to match a data frame's categories by value."""

    def stored(levels: list[Any]) -> dict[str, Any]:
        if are_int64(levels):
            return {"type": INT64_LEVELS, "values": levels}
        texts = [level.encode() for level in levels]
        offsets = np.cumsum([0, *map(len, texts)]).tolist() if texts else []
        joined = np.frombuffer(b"".join(texts), np.uint8)
        # Older releases read the text from "values".
        return {"offsets": offsets, "utf8_bytes": joined.tolist(), "values": joined.view(np.int8).tolist()}

    return {
        "enc": [*map(stored, columns)],
        "feature_segments": np.cumsum([0, *map(len, columns)]).tolist() if columns else [],
        "sorted_idx": [place for levels in columns for place in range(len(levels))],
    }


def _tree_entries(model: Model, trees: Trees, shapes: Shapes, stretch: float) -> Iterator[dict[str, Any]]:
    """A tree with vector leaves becomes one tree for each output, which every reader of the format takes."""
    values, width = _leaf_values(model, trees, stretch), trees.forest.values.shape[1]
    gains = np.minimum(trees.forest.gains.astype(np.float64) * model.units.scale**2 / width, LARGEST)
    for start in trees.starts.tolist():
        shape = shapes.of_tree(start)
        sizes = {
            "num_deleted": "0",
            "num_feature": str(model.schema.n_features),
            "num_nodes": str(len(shape.nodes)),
            "size_leaf_vector": "1",
        }
        for leaves in values[shape.nodes].T:
            yield shape.fields | {
                "tree_param": sizes,
                "loss_changes": gains[shape.nodes].tolist(),
                "base_weights": np.where(shape.is_leaf, leaves, 0.0).tolist(),
                "split_conditions": np.where(shape.is_leaf, leaves, shape.conditions).tolist(),
            }


def _leaf_values(model: Model, trees: Trees, stretch: float) -> np.ndarray:
    """In the target's units, with the start scores in the first round.

    As a base score they would be rounded through the link, and dropped whenever there is a `base_margin`.
    A start that dwarfs the leaves goes in the last round, or XGBoost's float32 sum would lose them.
    """
    units, per_round = model.units, model.trees_per_round
    values = trees.forest.values.astype(np.float64) * units.scale
    starts = units.shifts(model.loss.outputs) + units.scale * model.start.astype(np.float64)
    first = len(trees) - per_round if np.abs(units.shift).max() > DWARFING * units.scale else 0
    added = np.repeat(starts.reshape(per_round, -1), trees.sizes[first:][:per_round], axis=0)
    values[trees.starts[first] :][: len(added)] += added
    peak = stretch * np.abs(values).max()
    if peak > LARGEST or 0 < peak < SMALLEST:
        raise ExportError(
            f"XGBoost's leaves are float32, which cannot hold scores near {peak:.3g}; use to_onnx"
        )
    return (values * stretch).astype(np.float32).astype(np.float64)
