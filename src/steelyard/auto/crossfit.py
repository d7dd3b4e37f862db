"""Fitting one member: on each fold to score held-out rows, then on all rows to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from steelyard.auto.members.member import Member, settle
from steelyard.auto.members.models import Prior
from steelyard.auto.members.views import summarise_levels
from steelyard.auto.rows import Rows, thinned_weights
from steelyard.calibration import Calibrator
from steelyard.folds import Split

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

_PATIENCE = 2


@dataclass(frozen=True, eq=False)
class Problem:
    """What all tasks share: the rows, and their splits into training and held-out rows."""

    rows: Rows
    splits: list[Split]


@dataclass(frozen=True)
class Task:
    """One member on one split; or with `split` None on all rows, up to `stage` of its path."""

    member: Member
    seed: int
    split: int | None = None
    stage: int = 0


def row_losses(logits: Floats, codes: Ints) -> Floats:
    return np.asarray(-log_softmax(logits, axis=1)[np.arange(len(codes)), codes])


def _start(rows: Rows, train: Ints, task: Task) -> tuple[list[Any], Iterator[Any], Floats]:
    """The member's steps and path, and the factor by which each class's weights were scaled.

    Large classes are thinned and not weighted back: learners do best when all rows count alike,
    and calibration restores the priors. The rate is that of the whole table, so that the scores
    of a fold and of the final model mean the same.
    """
    weights = thinned_weights(rows.codes, rows.weights, task.member.most_rows, task.seed)
    kept = np.bincount(rows.codes[weights > 0], minlength=rows.n_classes)
    factors = np.divide(kept, rows.class_weights, out=np.ones(len(kept)), where=kept > 0)
    rows = replace(rows, weights=weights * factors[rows.codes]).take(train[weights[train] > 0])
    if np.count_nonzero(rows.class_counts) < 2:
        return [], iter([Prior(np.log(rows.class_counts + 0.5))]), factors
    steps: list[Any]
    steps, rows = summarise_levels(rows, task.seed)
    for view in task.member.views:
        step, rows = view(rows, task.seed)
        steps.append(step)
    return steps, task.member.path(rows, task.seed), factors


def score_split(problem: Problem, task: Task) -> NDArray[np.float32]:
    """(stages, held-out rows, classes) scores along the member's path."""
    rows = problem.rows
    train, held = problem.splits[task.split or 0]
    steps, path, factors = _start(rows, train, task)
    matrix, codes = rows.matrix[held], rows.codes[held]
    for step in steps:
        matrix = step.transform(matrix)
    weights = rows.weights[held] * factors[codes]
    stages, losses = [], []
    for model in path:
        scores = model.scores(matrix)
        stages.append(scores.astype(np.float32))
        losses.append(weights @ row_losses(scores, codes))
        if task.member.stops_early and len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
            break
    return np.stack(stages)


def refit(problem: Problem, task: Task) -> Any:
    """The member's model at the chosen stage, from all rows."""
    steps, path, _ = _start(problem.rows, np.arange(len(problem.rows)), task)
    *_, model = islice(path, task.stage + 1)
    return settle(steps, model)


def choose_stage(problem: Problem, paths: Sequence[NDArray[np.float32]]) -> tuple[int, Floats]:
    """The best stage of a path, and each row's held-out scores (0 for a row never held out).

    Stages are compared after calibration, since a model that ranks better may be overconfident.
    A split's rows are scored at the stage that the other rows prefer, never at their own best.
    """
    rows, helds = problem.rows, [held for _, held in problem.splits]
    times_held = np.bincount(np.concatenate(helds), minlength=len(rows))
    scored = np.flatnonzero(times_held)

    def gather(stages: Sequence[int]) -> Floats:
        scores = np.zeros((len(rows), rows.n_classes))
        for held, path, stage in zip(helds, paths, stages, strict=True):
            scores[held] += path[min(stage, len(path) - 1)]
        return scores / np.maximum(times_held, 1)[:, None]

    n_stages = max(map(len, paths))
    losses = np.zeros((n_stages, len(rows)))
    codes, weights = rows.codes[scored], rows.weights[scored]
    for stage in range(n_stages if n_stages > 1 else 0):
        scores = gather([stage] * len(paths))[scored]
        logits = Calibrator.fit(scores, codes, weights).logits(scores)
        losses[stage, scored] = weights * row_losses(logits, codes)
    totals = losses.sum(axis=1)
    by_others = [int((totals - losses[:, held].sum(axis=1)).argmin()) for held in helds]
    return int(totals.argmin()), gather(by_others)
