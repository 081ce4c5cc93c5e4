"""A dataset's `y`, as columns of numbers."""

import math
import warnings

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gpuboost.data import Dataset
from gpuboost_kernels.steps import Array


def given_targets(dataset: Dataset) -> Array:
    """`y`, which every dataset that reaches a loss has."""
    return dataset.y


def target_columns(dataset: Dataset) -> int:
    return math.prod(given_targets(dataset).shape[1:])


def numeric_targets(dataset: Dataset, columns: int) -> Array:
    targets = given_targets(dataset).reshape(len(dataset), target_columns(dataset))
    if targets.shape[1] != columns:
        raise ValueError(f"y has {targets.shape[1]} columns where {columns} are expected")
    if targets.dtype.kind in "biuf":
        return targets
    if targets.dtype != object or any(isinstance(value, str | bytes) for value in targets.flat):
        raise ValueError(f"y must be numeric, but it has values like {targets.flat[0]!r}")
    return targets.astype(np.float64)


def warn_of_column(dataset: Dataset) -> None:
    """For an estimator with one target, in scikit-learn's words."""
    if dataset.y is not None and dataset.y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
