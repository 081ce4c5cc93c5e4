"""Class labels of any type, to class numbers and back."""

from typing import Any

import numpy as np

from gpuboost.data import Dataset
from gpuboost_kernels.steps import Array

MOST_CLASSES = 65535


def _library(array: Array, xp: Any) -> Any:
    return np if isinstance(array, np.ndarray) else xp


def find_classes(labels: Array, xp: Any) -> np.ndarray:
    """The distinct labels, sorted, on the host."""
    try:
        if labels.dtype == object:
            classes = np.array(sorted(set(labels.tolist())), object)
        else:
            classes = _library(labels, xp).unique(labels)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y mixes labels that cannot be ordered ({error})") from None
    classes = classes if isinstance(classes, np.ndarray) else classes.get()
    for label in classes.tolist():
        if isinstance(label, float) and label != int(label):
            raise ValueError(f"Unknown label type: y is continuous (it has {label}); use a regressor")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, and the limit is {MOST_CLASSES}")
    return classes


def class_numbers(dataset: Dataset, labels: Array, classes: np.ndarray, xp: Any) -> Array:
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        xp = _library(labels, xp)
        known = xp.asarray(classes)
        numbers = xp.searchsorted(known[:-1], labels) if len(classes) > 1 else xp.zeros(len(labels), np.int64)
        unknown = known[numbers] != labels
    else:
        index = {label: number for number, label in enumerate(classes.tolist())}
        numbers = np.fromiter((index.get(label, -1) for label in labels.tolist()), np.int64, len(labels))
        unknown = numbers < 0
    if unknown.any():
        row = int(unknown.argmax())
        label = labels[row : row + 1].tolist()[0]
        raise ValueError(
            f"y has the label {label!r} at row {dataset.source_row(row)}, which training did not have"
        )
    return numbers.astype(np.uint16)


def labels_of(numbers: Array, classes: np.ndarray, xp: Any) -> Array:
    """Labels that a GPU cannot hold come back on the host."""
    if isinstance(numbers, np.ndarray):
        return classes[numbers]
    return xp.asarray(classes)[numbers] if classes.dtype.kind in "biuf" else classes[numbers.get()]
