"""Early stopping without an eval set: on rows held out of training, with a refit on all rows if asked."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.boosting.held_rows import group_keys, groups_of, held_out
from gpuboost.boosting.monitor import History
from gpuboost.boosting.training import Job, Labelled, Outcome, Saver, check_targets, train
from gpuboost.callbacks import as_callbacks, for_trials, repeatable
from gpuboost.data.arrays import on_host, rows_of
from gpuboost.data.copies import keys_of_copies, row_keys

REFIT_ROUNDS = 1.1  # more rows bear more rounds
FEWEST_HELD = 30  # rows; where groups allow far fewer than were asked for, blind rounds do better
LITTLE_LEARNING = 0.25  # rounds times the learning rate
REFITTING = "refit"  # a stage that a History may be from; `_on_split` names the others


class Choices(NamedTuple):
    """Resolved parameters. The others get a trial if the first calls for a holdout and a refit."""

    first: dict[str, Any]
    others: Sequence[dict[str, Any]] = ()
    handicap: float = 0.0  # the share by which another's held-out score must beat the first's
    blind_rounds: int | None = None  # to take if nothing can be held out; by default all that are allowed


class Holdout(NamedTuple):
    groups: Any  # the user's
    stratified: bool  # the targets are classes
    owns_data: bool  # the dataset's bins may be let go


def train_with_holdout(job: Job, holdout: Holdout, choices: Choices, save: Saver) -> Outcome:
    params, dataset = job.params, job.data.dataset
    groups = groups_of(dataset, holdout.groups)
    if holdout.groups is not None and groups is not None and dataset.categorical_features:
        job = replace(job, groups=group_keys(dataset.shard, groups))
    if job.eval_sets:
        return train(job, save)
    if job.earlier and job.earlier.history.stage == REFITTING:  # early stopping has chosen its rounds
        rounds = job.earlier.params["n_estimators"]
        if params["early_stopping_rounds"] or params["n_estimators"] == rounds:
            return _refit(_for_rounds(job, params, rounds), job.earlier.history, save)
    if not params["early_stopping_rounds"]:
        return train(job, save)
    held, blind_rounds = _held(job, holdout, groups), choices.blind_rounds or params["n_estimators"]
    enough = min(params["validation_fraction"] * dataset.shard.total / 4, FEWEST_HELD)
    if dataset.shard.peers.total(int(held.sum())) < (enough if choices.blind_rounds else 1):
        return train(_for_rounds(job, params, blind_rounds), save)
    check_targets(job)  # on all the rows, so that an error names the first bad one
    dataset.release(rows_too=False)
    trial = _on_split(job, held)
    if not params["refit"]:
        dataset.release(rows_too=holdout.owns_data)
        return train(trial, save)
    if job.earlier:
        raise ValueError("warm_start cannot refit, since the model's trees would stay: set refit=False")
    callbacks = [*map(repeatable, as_callbacks(params["callbacks"]))]
    schedules = for_trials(callbacks)
    first, *others = (
        train(replace(trial, params={**params, **each, "callbacks": schedules}), save)
        for each in ({}, *choices.others)
    )
    del trial
    rivals = [each for each in others if _loss(each) < _loss(first) - choices.handicap * abs(_loss(first))]
    model, history, best = winner = min(rivals, key=_loss, default=first)
    rounds = round(REFIT_ROUNDS * model.rounds) if _loss(winner) < math.inf else blind_rounds
    if params["validation_split"] == "last" and rounds * best["learning_rate"] < LITTLE_LEARNING:
        warnings.warn(
            f"early stopping chose only {rounds} rounds, since more did not help on the last rows. If those "
            "differ from the rest, set n_estimators or pass another eval_set",
            stacklevel=2,
        )
    return _refit(_for_rounds(job, {**best, "callbacks": callbacks}, rounds), history, save)


def _refit(job: Job, on_split: History, save: Saver) -> Outcome:
    """It measures nothing, so it and its checkpoints carry the metrics of the fit on the split."""

    def described(outcome: Outcome, stage: str | None) -> Outcome:
        return outcome._replace(history=replace(on_split, records=outcome.history.records, stage=stage))

    return described(train(job, lambda outcome, path: save(described(outcome, REFITTING), path)), None)


def _on_split(job: Job, held: np.ndarray) -> Job:
    """Its stage has a hash of the held-out rows, so that a warm start can tell whether they are the same."""
    validation = _part(job.data, held)
    hashes = row_keys(validation.dataset) >> np.uint64(32)
    stage = f"split {validation.dataset.shard.peers.total(int(hashes.sum()))}"
    if job.earlier and job.earlier.history.stage != stage:
        raise ValueError(
            "warm_start's model may have been trained on the rows that early stopping would hold out: "
            "pass eval_set"
        )
    groups = None if job.groups is None else job.groups[~held]
    return replace(job, data=_part(job.data, ~held), eval_sets=[validation], stage=stage, groups=groups)


def _held(job: Job, holdout: Holdout, groups: np.ndarray | None) -> np.ndarray:
    """Classes, and events, are held out in proportion. Without an event there is nothing to measure."""
    shard, events, classes = job.data.dataset.shard, job.data.dataset.event, None
    if events is not None:
        classes = on_host(events).astype(np.uint8)
    elif holdout.stratified and job.data.targets.shape[1] == 1:
        classes = on_host(job.data.targets)[:, 0]
    share, split, seed = (job.params[k] for k in ("validation_fraction", "validation_split", "random_state"))
    held = held_out(
        shard, share, split, seed, groups, classes, lambda: keys_of_copies(job.data.dataset, job.data.targets)
    )
    return held & (events is None or shard.peers.total(on_host(events)[held].any()) > 0)


def _loss(outcome: Outcome) -> float:
    score = outcome.history.best_score
    if score is None or math.isnan(score):
        return math.inf
    return -score if outcome.history.higher_is_better else score


def _for_rounds(job: Job, params: Mapping[str, Any], rounds: int) -> Job:
    rounds = max(1, min(rounds, params["n_estimators"]))
    return replace(job, params={**params, "n_estimators": rounds, "early_stopping_rounds": None})


def _part(data: Labelled, mask: np.ndarray) -> Labelled:
    rows = np.flatnonzero(mask)
    weights = None if data.weights is None else rows_of(data.weights, rows)
    return Labelled(data.dataset.take(rows), rows_of(data.targets, rows), weights)
