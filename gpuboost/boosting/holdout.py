"""Early stopping without an eval set: on rows held out of training, with a refit on all rows if asked."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.boosting.training import Job, Labelled, Outcome, train
from gpuboost.data import Dataset
from gpuboost.data.row_arrays import row_array
from gpuboost.losses.examples import on_host
from gpuboost.model.file import FilePath
from gpuboost_kernels.portable.hashing import HOLDOUT, draw_key, mix

REFIT_ROUNDS = 1.1  # more rows bear more rounds
ROUNDS_WITHOUT_HOLDOUT = 100


class Holdout(NamedTuple):
    groups: Any  # the user's, with a value for each row of X
    stratified: bool  # the targets are classes
    alternatives: Sequence[Mapping[str, Any]]  # changes to the parameters, tried too if rows are held out
    owns_data: bool  # the dataset's bins may be let go


def train_with_holdout(job: Job, holdout: Holdout, save: Callable[[Outcome, FilePath], None]) -> Outcome:
    params, dataset = job.params, job.data.dataset
    units = _units(dataset, holdout.groups, job)
    if job.eval_sets or not params["early_stopping_rounds"]:
        return train(job, save)
    classes = (
        on_host(job.data.targets)[:, 0] if holdout.stratified and job.data.targets.shape[1] == 1 else None
    )
    share, split, seed = params["validation_fraction"], params["validation_split"], params["random_state"]
    held = held_out(len(dataset), share, split, seed, units, classes)
    if not held.any():
        return train(_for_rounds(job, params, ROUNDS_WITHOUT_HOLDOUT), save)
    dataset.release(rows_too=False)
    trial = replace(job, data=_part(job.data, ~held), eval_sets=[_part(job.data, held)])
    if not params["refit"]:
        dataset.release(rows_too=holdout.owns_data)
        return train(trial, save)
    changes = [{"callbacks": None} | dict(change) for change in ({}, *holdout.alternatives)]
    model, history, best = min(
        (train(replace(trial, params={**params, **each}), save) for each in changes), key=_loss
    )
    del trial
    final = train(
        _for_rounds(job, {**best, "callbacks": params["callbacks"]}, round(REFIT_ROUNDS * model.rounds)), save
    )
    return final._replace(history=replace(history, records=final.history.records))


def _loss(outcome: Outcome) -> float:
    score = outcome.history.best_score
    if score is None or math.isnan(score):
        return math.inf
    return -score if outcome.history.higher_is_better else score


def _for_rounds(job: Job, params: Mapping[str, Any], rounds: int) -> Job:
    rounds = max(1, min(rounds, params["n_estimators"]))
    return replace(job, params={**params, "n_estimators": rounds, "early_stopping_rounds": None})


def _units(dataset: Dataset, groups: Any, job: Job) -> np.ndarray | None:
    """What must stay whole: the user's groups, or else queries."""
    if groups is None:
        return None if dataset.qid is None else on_host(dataset.qid)
    return dataset.kept(on_host(row_array(groups, "groups", dataset.source_length, job.backend)))


def held_out(
    rows: int, share: float, split: str, seed: int, groups: np.ndarray | None, classes: np.ndarray | None
) -> np.ndarray:
    """A mask of about that share of the rows. Groups stay whole, and every class stays in training."""
    if groups is None:
        units, firsts = np.arange(rows), np.arange(rows)
    else:
        _, firsts, units = np.unique(groups, return_index=True, return_inverse=True)
    with np.errstate(over="ignore"):
        keys = -firsts if split == "last" else mix(draw_key(seed, 0, HOLDOUT), firsts.astype(np.uint64))
    held = np.zeros(len(firsts), bool)
    if groups is None and classes is not None and split == "random":
        order = np.argsort(classes, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
            held[members[_smallest(keys[members], share)]] = True
    else:
        held[_smallest(keys, share)] = True
    if classes is not None:
        lost = np.setdiff1d(classes[held[units]], classes[~held[units]])
        held[units[np.isin(classes, lost)]] = False
    return held[units]


def _smallest(keys: np.ndarray, share: float) -> np.ndarray:
    count = min(round(share * len(keys)), len(keys) - 1)
    return np.argpartition(keys, count)[:count]


def _part(data: Labelled, mask: np.ndarray) -> Labelled:
    rows = np.flatnonzero(mask)
    return Labelled(
        data.dataset.subset(rows), data.targets[rows], None if data.weights is None else data.weights[rows]
    )
