"""Greedily chooses the pairs of columns that predict held-out rows beyond what single columns do."""

import math
from itertools import combinations

import numpy as np

from gpuboost.data.edges import SAMPLE_ROWS
from gpuboost.encoding.cells import Side
from gpuboost.encoding.residuals import Residuals
from gpuboost.encoding.sample import Columns, Sample
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost_kernels.steps import Array

FEW_LEVELS = 16  # trees tell so many apart on any table
FEW_CODES = 64  # a numeric column with no more may be a side of a pair
MOST_COLUMNS = 128  # are measured singly
MOST_SIDES = 16
MOST_PAIRS = 8
MOST_LANES = 3
ROW_VISITS = 1 << 23  # about the work of a search: a narrow table gets a larger sample
LEAST_GAIN = 0.005  # of the variance
NOISE = 32  # chance alone very seldom explains this many rows' worth of variance


def choose_pairs(examples: Examples, loss: Loss, residuals: Residuals, buckets: Array) -> list[Columns]:
    schema = examples.dataset.schema
    eligible = schema.is_categorical | (schema.widths <= FEW_CODES)
    if eligible.sum() < 2:
        return []
    if residuals.lanes > MOST_LANES:
        residuals = Residuals(examples, loss, most_outputs=MOST_LANES)
    columns = np.lexsort((~eligible, ~schema.is_categorical))[:MOST_COLUMNS].tolist()
    passes = math.comb(min(int(eligible.sum()), MOST_SIDES), 2) + 4 * len(columns)
    most_rows = max(SAMPLE_ROWS, ROW_VISITS // passes)
    sample = Sample(examples.backend, examples.dataset, columns, residuals.values, buckets, most_rows)
    singly = sample.gains([(column,) for column in columns])
    columns.sort(key=lambda column: -singly[(column,)])
    sides = [column for column in columns if eligible[column]][:MOST_SIDES]
    # Small columns go first: they explain with less noise whatever they share with large ones.
    known = sorted({*sides, *columns[:MOST_SIDES]}, key=lambda column: (Side.of(schema, column).size, column))
    # Twice, since correlated columns undo each other's work.
    sample.take_out([(column,) for column in known + known[::-1]])
    left = sample.gains([(column,) for column in sides])  # which any pair would take up
    least = max(LEAST_GAIN, NOISE / sample.count)
    hurdles: dict[Columns, float] = {}
    for pair in combinations(sorted(sides), 2):
        # Trees can part numbers and few levels in any way, so they find such a pair by themselves if
        # the effects of its columns alone lead them to it.
        easy = all(len(schema.levels[column] or ()) <= FEW_LEVELS for column in pair)
        led = singly[pair[:1]] + singly[pair[1:]] if easy else 0.0
        hurdles[pair] = max(least, led) + max(left[pair[:1]], 0.0) + max(left[pair[1:]], 0.0)
    return _greedily(sample, hurdles)


def _greedily(sample: Sample, hurdles: dict[Columns, float]) -> list[Columns]:
    """A choice leaves less to explain, so a pair that once fails its hurdle is not measured again."""
    chosen: list[Columns] = []
    pairs = [*hurdles]
    while pairs and len(chosen) < MOST_PAIRS:
        if chosen:
            sample.take_out(chosen[-1:])
        gains = sample.gains(pairs)
        if pairs := [pair for pair in pairs if gains[pair] > hurdles[pair]]:
            chosen.append(max(pairs, key=gains.__getitem__))
            pairs.remove(chosen[-1])
    return chosen
