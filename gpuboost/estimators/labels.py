"""Class labels of any type, to class numbers and back."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from gpuboost.data import Dataset
from gpuboost.data.arrays import first_true, module_of, on_host
from gpuboost.data.row_arrays import Numbering
from gpuboost.data.transfers import copied
from gpuboost.data.workers import Workers
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array

MOST_CLASSES = 65535
STORABLE = str, int, float, np.integer, np.floating, np.bool_
FEW_LABELS = 1 << 17  # the host numbers so few in the time that a GPU takes to start


def placed(labels: Array, backend: Backend) -> Array:
    """Many numeric labels go to the backend, where they are sorted and numbered faster."""
    kind = labels.dtype
    movable = kind.kind in "biuf" and kind.itemsize <= 8 and kind.isnative
    if not movable or len(labels) <= FEW_LABELS or module_of(labels, backend.xp) is backend.xp:
        return labels
    with Workers(backend.threads) as workers:
        return copied(labels, backend, workers, backend.xp)


def _distinct(labels: Array, xp: Any) -> np.ndarray:
    if labels.dtype.kind in "OT":
        return np.array(sorted(set(labels.tolist())), object)
    return on_host(module_of(labels, xp).unique(labels))


def find_classes(labels: Array, backend: Backend) -> np.ndarray:
    """The distinct labels of all the peers, sorted, on the host."""
    try:
        classes = _distinct(np.concatenate(backend.peers.gather(_distinct(labels, backend.xp))), np)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y mixes labels that cannot be ordered ({error})") from None
    for label in classes.tolist():
        if isinstance(label, float | np.floating) and label != int(label):
            raise ValueError(f"Unknown label type: y is continuous (it has {label}); use a regressor")
        if classes.dtype == object and not isinstance(label, STORABLE):
            raise ValueError(
                f"Unknown label type: y has {label!r}, which a model file cannot hold. "
                "Pass the labels as text or integers, such as y.astype(str)"
            )
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, and the limit is {MOST_CLASSES}")
    return classes


def class_numbers(labels: Array, classes: np.ndarray, xp: Any, source_row: Numbering = int) -> Array:
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        xp = module_of(labels, xp)
        known = xp.asarray(classes)
        numbers = xp.searchsorted(known[:-1], labels) if len(classes) > 1 else xp.zeros(len(labels), np.int64)
        unknown = known[numbers] != labels
    else:
        index = {label: number for number, label in enumerate(classes.tolist())}
        numbers = np.fromiter((index.get(label, -1) for label in labels.tolist()), np.int64, len(labels))
        unknown = numbers < 0
    if cell := first_true(unknown):
        (row,) = cell
        label = labels[row : row + 1].tolist()[0]
        raise ValueError(f"y has the label {label!r} at row {source_row(row)}, which training did not have")
    return numbers.astype(np.uint16)


def labels_of(numbers: Array, classes: np.ndarray, xp: Any) -> Array:
    """Labels that a GPU cannot hold come back on the host."""
    if isinstance(numbers, np.ndarray):
        return classes[numbers]
    return xp.asarray(classes)[numbers] if classes.dtype.kind in "biuf" else classes[numbers.get()]


def class_weights(chosen: Any, classes: np.ndarray, numbers: Array, dataset: Dataset) -> np.ndarray:
    """What `class_weight` multiplies each class's rows by. "balanced" gives all classes one total."""
    if isinstance(chosen, str) and chosen == "balanced":
        totals = _class_totals(on_host(numbers), len(classes), dataset)
        least = totals[totals > 0].min()
        return least / np.maximum(totals, least)
    if not isinstance(chosen, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by label, not {chosen!r}")
    labels = classes.tolist()
    for label, weight in chosen.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"class_weight must hold numbers of at least 0, but {label!r} has {weight!r}")
        # A fold may lack a class. That is a mistake only if it leaves another without a weight.
        if label not in labels and not chosen.keys() >= set(labels):
            raise ValueError(f"class_weight has the label {label!r}, which y does not have")
    factors = np.array([chosen.get(label, 1) for label in labels], np.float64)
    if not factors.any():
        raise ValueError("class_weight is zero for every class: some weight must be positive")
    return factors


def _class_totals(numbers: np.ndarray, classes: int, dataset: Dataset) -> np.ndarray:
    """Weights are summed as integers, in units of their class's largest, so that order cannot matter."""
    peers = dataset.shard.peers
    if dataset.sample_weight is None:
        return peers.total(np.bincount(numbers, minlength=classes))
    weights, peaks = on_host(dataset.sample_weight).astype(np.float64), np.zeros(classes)
    np.maximum.at(peaks, numbers, weights)
    peaks[:] = np.max(peers.gather(peaks.copy()), axis=0)
    whole = 2.0 ** (62 - dataset.shard.total.bit_length())
    totals = np.zeros(classes, np.int64)
    np.add.at(totals, numbers, (weights / peaks[numbers] * whole).astype(np.int64))
    return peers.total(totals) / whole * peaks
