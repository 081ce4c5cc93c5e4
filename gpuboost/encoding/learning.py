"""Decides which features to derive, and learns them from the training rows."""

from itertools import count

import numpy as np

from gpuboost.data import Block, Schema
from gpuboost.data.copies import keys_of_copies
from gpuboost.encoding.cells import Cells
from gpuboost.encoding.derived import Derived
from gpuboost.encoding.encoding import Encoding
from gpuboost.encoding.features import features_of
from gpuboost.encoding.ordered import buckets_of
from gpuboost.encoding.pairs import FEW_LEVELS, choose_pairs
from gpuboost.encoding.residuals import Residuals
from gpuboost.encoding.training_rows import TrainingRows
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.portable.routing import MAX_FEATURES

ROWS_PER_SQUARED_LEVEL = 64


def learn_encoding(
    examples: Examples,
    loss: Loss,
    mode: str,
    seed: int,
    allow_sets: bool,
    allow_pairs: bool,
    groups: np.ndarray | None = None,
) -> tuple[Encoding, Bins]:
    """The encoding, and the training rows' codes under it. The examples' scores are at the start."""
    backend, dataset, schema = examples.backend, examples.dataset, examples.dataset.schema
    singles = [(column,) for column in encoded_columns(schema, dataset.shard.total, mode, allow_sets)]
    if not singles:
        return Encoding(schema, sets=allow_sets or not schema.is_categorical.any()), dataset.bins
    keys = keys_of_copies(dataset, examples.targets)
    buckets, has_copies = buckets_of(examples, seed, keys, groups), keys is not None
    del keys  # eight bytes a row
    residuals = Residuals(examples, loss)
    pairs = choose_pairs(examples, loss, residuals, buckets) if allow_pairs else []
    features = schema.n_features - len(singles) + (len(singles) + len(pairs)) * (residuals.lanes + 1)
    if features > MAX_FEATURES:
        raise ValueError(f"the categories would make {features} features, and the limit is {MAX_FEATURES}")
    rows, further = TrainingRows(examples, residuals, buckets, features), count(schema.n_features)
    derived: dict[int, Derived] = {}
    for columns in [*singles, *pairs]:
        cells, counts = Cells.found_in(backend, schema, Block(dataset.rows, dataset.level_codes), columns)
        rows.visit(cells)
        for place, own in enumerate(features_of(rows, cells, counts, schema.max_bin, has_copies)):
            feature = columns[0] if place == 0 and len(columns) == 1 else next(further)
            rows.write(feature, own)
            derived[feature] = own
    return Encoding(schema, derived, allow_sets, int(seed), residuals.standards), rows.bins()


def encoded_columns(schema: Schema, rows: int, mode: str, allow_sets: bool) -> list[int]:
    sizes = {column: len(levels) for column, levels in enumerate(schema.levels) if levels is not None}
    if mode == "sets" and sizes and not allow_sets:
        raise ValueError('these trees cannot split by sets, so category_encoding must be "auto" or "target"')
    if mode != "auto":
        return [*sizes] if mode == "target" else []
    if not allow_sets:  # a threshold and a side for missing values part two levels in every way
        return [column for column, size in sizes.items() if size > 2]
    return [column for column, size in sizes.items() if size > schema.max_bin or _sets_overfit(size, rows)]


def _sets_overfit(levels: int, rows: int) -> bool:
    """More levels give a set split more noise to fit, and fewer rows in each to tell it from signal."""
    return levels > FEW_LEVELS and rows < ROWS_PER_SQUARED_LEVEL * levels * levels
