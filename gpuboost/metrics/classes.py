"""Metrics of class probabilities that are a mean over rows."""

import numpy as np

from gpuboost.losses.base import PerRow, elementwise
from gpuboost.losses.examples import Rows
from gpuboost.losses.log_loss import (
    binary_surprise,
    class_probabilities,
    class_surprise,
    label_probabilities,
    softmax_normalisers,
    two_probabilities,
)
from gpuboost.metrics.base import Linked, Measurement, Subject, for_tasks, linked_term, mean_of, metric
from gpuboost_kernels.portable.maths import F, exp, log
from gpuboost_kernels.steps import Scalar

has_probabilities = for_tasks("classification", "multilabel")


def _linked_surprise(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
    return -log(linked.values[row, np.int64(rows.targets[0, row])])


@metric("log_loss", has_probabilities)
def log_loss(subject: Subject) -> Measurement:
    """Straight from the scores where the link allows, which keeps the precision of tiny losses."""
    examples, link = subject.examples, subject.loss.link()[0]
    if link in (two_probabilities, label_probabilities):
        return mean_of(examples, PerRow(elementwise(binary_surprise)), subject.loss.outputs)
    if link is class_probabilities:
        normalisers, update = softmax_normalisers(examples)
        return mean_of(examples, PerRow(class_surprise, (normalisers,), update), 1)
    return mean_of(examples, linked_term(subject, _linked_surprise), 1)


def _wrong_class(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
    best, peak = 0, linked.values[row, 0]
    for column in range(1, linked.values.shape[1]):
        if linked.values[row, column] > peak:
            best, peak = column, linked.values[row, column]
    return F(0) if rows.targets[0, row] == F(best) else F(1)


def _wrong_label(row: int, lane: int, rows: Rows, linked: Linked) -> Scalar:
    return F(0) if (linked.values[row, lane] > 0.5) == (rows.targets[lane, row] > F(0.5)) else F(1)


@metric("error", has_probabilities)
def error(subject: Subject) -> Measurement:
    """The share of wrong labels. Of classes that tie, the first is predicted."""
    item = _wrong_label if subject.loss.task == "multilabel" else _wrong_class
    return mean_of(subject.examples, linked_term(subject, item), len(subject.examples.rows.targets))


def _exponential(target: Scalar, score: Scalar) -> Scalar:
    return exp(-score if target > F(0.5) else score)


@metric("exponential_loss", lambda loss: loss.metric == "exponential_loss")
def exponential_loss(subject: Subject) -> Measurement:
    """The score is half the log-odds."""
    return mean_of(subject.examples, PerRow(elementwise(_exponential)), 1)
