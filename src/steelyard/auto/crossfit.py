"""Fitting one member: on each fold to score held-out rows, then on all rows to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from steelyard.auto.learners.member import Member, settle
from steelyard.auto.learners.models import Prior
from steelyard.auto.learners.views import summarise_levels
from steelyard.auto.rows import Rows
from steelyard.calibration import Calibrator
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import row_losses
from steelyard.numerics.thinning import thinned_weights

_PATIENCE = 2
_TRAINING_SHARE = 0.8
_MOST_JUDGES = 20_000


def judges(rows: Rows) -> Floats:
    """Weights for choosing stages and blends: a sample of the rows that are ever held out."""
    held = np.zeros(len(rows), dtype=bool)
    held[np.concatenate([part for _, part in rows.splits])] = True
    weights = np.zeros(len(rows))
    weights[held] = thinned_weights(rows.codes[held], rows.weights[held], _MOST_JUDGES, 0)
    return weights


@dataclass(frozen=True)
class Task:
    """One member; for a fit on all rows, up to `stage` of its path."""

    member: Member
    seed: int
    stage: int = 0


def _start(rows: Rows, train: Ints, task: Task) -> tuple[list[Any], Iterator[Any], Floats]:
    """The member's steps and path, and the factor by which each class's weights were scaled.

    Large classes are thinned and not weighted back: learners do best when all rows count alike,
    and calibration restores the priors. The rate is that of the whole table, so that the scores
    of a fold and of the final model mean the same.
    """
    weights = thinned_weights(rows.codes, rows.weights, task.member.most_rows, task.seed)
    kept = np.bincount(rows.codes[weights > 0], minlength=rows.n_classes)
    factors = np.divide(kept, rows.class_weights, out=np.ones(len(kept)), where=kept > 0)
    weights *= factors[rows.codes]
    # The same total in every fit, so that a penalty shrinks the final model as it did the folds'.
    weights *= _TRAINING_SHARE * weights.sum() / (weights[train].sum() or 1.0)
    rows = replace(rows, weights=weights).take(train[weights[train] > 0])
    if np.count_nonzero(rows.class_counts) < 2:
        return [], iter([Prior(np.log(rows.class_counts + 0.5))]), factors
    steps: list[Any]
    steps, rows = summarise_levels(rows, task.seed)
    for view in task.member.views:
        step, rows = view(rows, task.seed)
        steps.append(step)
    return steps, task.member.path(rows, task.seed), factors


def score_split(rows: Rows, task: Task, train: Ints, held: Ints) -> NDArray[np.float32]:
    """(stages, held-out rows, classes) scores along the member's path."""
    steps, path, factors = _start(rows, train, task)
    matrix, codes = rows.matrix[held], rows.codes[held]
    for step in steps:
        matrix = step.transform(matrix)
    weights = rows.weights[held] * factors[codes]
    unseen = np.bincount(rows.codes[train], minlength=rows.n_classes) == 0
    stages, losses = [], []
    for model in path:
        scores = model.scores(matrix)
        if unseen.any():  # A learner rules such a class out, which would distort calibration.
            rest = logsumexp(scores[:, ~unseen], axis=1, keepdims=True)
            scores = np.where(unseen, rest - np.log(2 * len(train)), scores)
        stages.append(scores.astype(np.float32))
        losses.append(weights @ row_losses(scores, codes))
        if task.member.stops_early and len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
            break
    return np.stack(stages)


def refit(rows: Rows, task: Task) -> Any:
    """The member's model at the chosen stage, from all rows."""
    steps, path, _ = _start(rows, np.arange(len(rows)), task)
    *_, model = islice(path, task.stage + 1)
    return settle(steps, model)


def choose_stage(rows: Rows, paths: Sequence[NDArray[np.float32]]) -> tuple[int, Floats]:
    """The best stage of a path, and each row's held-out scores (0 for a row never held out).

    Stages are compared after calibration, since a model that ranks better may be overconfident.
    A split's rows are scored at the stage that the other rows prefer, never at their own best.
    """
    helds = [held for _, held in rows.splits]
    times_held = np.bincount(np.concatenate(helds), minlength=len(rows))
    judging = judges(rows)
    scored = np.flatnonzero(judging)

    def gather(stages: Sequence[int], shifts: Floats, scales: Floats) -> Floats:
        scores = np.zeros((len(rows), rows.n_classes))
        for held, path, stage in zip(helds, paths, stages, strict=True):
            scores[held] += (path[min(stage, len(path) - 1)] - shifts[stage]) * scales[stage]
        return scores / np.maximum(times_held, 1)[:, None]

    n_stages = max(map(len, paths))
    means, spreads = np.zeros((n_stages, rows.n_classes)), np.ones(n_stages)
    losses = np.zeros((n_stages, len(rows)))
    codes, weights = rows.codes[scored], judging[scored]
    for stage in range(n_stages if n_stages > 1 else 0):
        scores = gather([stage] * len(paths), means, spreads)[scored]
        logits = Calibrator.fit(scores, codes, weights).logits(scores)
        losses[stage, scored] = weights * row_losses(logits, codes)
        means[stage] = scores.mean(axis=0)
        spreads[stage] = np.std(np.diff(scores - means[stage], axis=1)) or 1.0
    totals = losses.sum(axis=1)
    best = int(totals.argmin())
    by_others = [int((totals - losses[:, held].sum(axis=1)).argmin()) for held in helds]
    # Stages differ in scale, and one calibrator must serve them all: match them to the best.
    return best, gather(by_others, means, spreads[best] / spreads) + means[best]
