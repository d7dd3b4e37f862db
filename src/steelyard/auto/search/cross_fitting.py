"""Fitting one member: on each fold to score held-out rows, then on all rows to keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.member import Member, microseconds
from steelyard.auto.search.learners.models import BoostedTrees, Prior, TransformedModel, Voting
from steelyard.auto.search.learners.views import fit_steps
from steelyard.calibration import Calibrator
from steelyard.estimator.crossfit import held_rows
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import row_losses
from steelyard.numerics.privacy import between_rows
from steelyard.numerics.thinning import thinned_weights
from steelyard.trees.forest import Forest
from steelyard.trees.walking import FEATURE, FIRST_SET, RULE

_PATIENCE = 2
_TRAINING_SHARE = 0.8
# The share of its loss that a larger model must save for each microsecond that it adds to a row.
PRICE_OF_A_MICROSECOND = 5e-4


@dataclass(frozen=True, eq=False)
class FoldScores:
    """A member's path on one split."""

    #: (stages, held-out rows, classes)
    scores: NDArray[np.float32]
    #: (stages,) the modelled time to score a row
    microseconds: Floats


@dataclass(frozen=True, eq=False)
class Candidate:
    """A member that ends at its best stage, with each row's held-out scores (0 if it has none)."""

    member: Member
    scores: Floats
    microseconds: float


def validation_sample(rows: Rows, most: int) -> Rows:
    """The rows without features. A sample of those that are ever held out has all the weight."""
    held = np.zeros(len(rows), dtype=bool)
    held[held_rows(rows.splits)] = True
    weights = np.zeros(len(rows))
    weights[held] = thinned_weights(rows.codes[held], rows.weights[held], most, 0)
    return replace(rows.with_features(rows.matrix[:, :0]), weights=weights)


def priced_losses(scores: Floats, codes: Ints, weights: Floats, time: float) -> Floats:
    """Each row's weighted log loss after calibration, raised by the price of the time to score."""
    logits = Calibrator.fit(scores, codes, weights).logits(scores)
    return weights * row_losses(logits, codes) * (1 + PRICE_OF_A_MICROSECOND * time)


def _sample(rows: Rows, train: Ints, member: Member) -> tuple[Rows, Floats]:
    """The rows that the member learns from, and the factor by which each class's weights grew.

    Large classes are thinned and not weighted back: learners do best when all rows count alike,
    and calibration restores the priors. The rate is that of the whole table, so that the scores
    of a fold and of the final model mean the same.
    """
    weights = thinned_weights(rows.codes, rows.weights, member.most_rows, member.seed)
    kept = np.bincount(rows.codes[weights > 0], minlength=rows.n_classes)
    factors = np.divide(kept, rows.class_weights, out=np.ones(len(kept)), where=kept > 0)
    weights *= factors[rows.codes]
    if rows.recency is None:
        # One total in every fit, so that a penalty shrinks the final model as it did the folds'.
        weights *= _TRAINING_SHARE * weights.sum() / (weights[train].sum() or 1.0)
    else:
        train, fading = rows.faded(train)
        codes, faded = rows.codes[train], rows.weights[train] * fading
        faded = thinned_weights(codes, faded, member.most_rows, member.seed) * factors[codes]
        weights[train] = faded * faded.sum() / (faded @ faded)  # As many rows as they are worth.
    return replace(rows, weights=weights).take(train[weights[train] > 0]), factors


def _start(rows: Rows, member: Member) -> tuple[list[Any], Iterator[Any], Floats]:
    """The member's steps and path, and the matrix that the path learns from."""
    if np.count_nonzero(rows.class_counts) < 2:
        return [], iter([Prior(np.log(rows.class_counts + 0.5))]), rows.matrix
    steps, rows = fit_steps(member, rows)
    return steps, islice(member.path(rows, member.seed), member.most_stages), rows.matrix


def score_split(rows: Rows, member: Member, train: Ints, held: Ints) -> FoldScores:
    rows = rows.seen_by(held)
    sample, factors = _sample(rows, train, member)
    steps, path, _ = _start(sample, member)
    matrix, codes = rows.matrix[held], rows.codes[held]
    for step in steps:
        matrix = step.transform(matrix)
    weights = rows.weights[held] * factors[codes]
    unseen = np.bincount(rows.codes[train], minlength=rows.n_classes) == 0
    stages, losses, times = [], [], []
    for model in path:
        scores = model.scores(matrix)
        if unseen.any():  # A learner rules such a class out, which would distort calibration.
            rest = logsumexp(scores[:, ~unseen], axis=1, keepdims=True)
            scores = np.where(unseen, rest - np.log(2 * len(train)), scores)
        stages.append(scores.astype(np.float32))
        losses.append(weights @ row_losses(scores, codes))
        times.append(sum(map(microseconds, [*steps, model])))
        if member.stops_early and len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
            break
    return FoldScores(np.stack(stages), np.array(times))


def refit(rows: Rows, member: Member) -> Any:
    """The last model of the member's path on all rows, as data to be saved, behind its steps."""
    sample, _ = _sample(rows, np.arange(len(rows)), member)
    steps, (*_, model), matrix = _start(sample, member)
    model = model.as_data() if hasattr(model, "as_data") else model
    if isinstance(model, BoostedTrees | Voting):
        model = replace(model, forest=_with_round_thresholds(model.forest, matrix))
    for step in reversed(steps):
        model = TransformedModel(step, model)
    return model


def _with_round_thresholds(forest: Forest, matrix: Floats) -> Forest:
    thresholds, features = forest.thresholds.copy(), forest.splits[:, FEATURE]
    on_numbers = forest.splits[:, RULE] < FIRST_SET
    for feature in np.unique(features[on_numbers]):
        own, column = on_numbers & (features == feature), matrix[:, feature]
        thresholds[own] = between_rows(thresholds[own], np.unique(column[~np.isnan(column)]))
    return replace(forest, thresholds=thresholds)


def choose_stage(validation: Rows, member: Member, folds: Sequence[FoldScores]) -> Candidate:
    """Early stopping and hyperparameter tuning: the member at the best stage of its path.

    Stages are compared after calibration, since a model that ranks better may be overconfident.
    A split's rows are scored at the stage that the other rows prefer, never at their own best.
    """
    helds, paths = [held for _, held in validation.splits], [fold.scores for fold in folds]
    times_held = np.bincount(np.concatenate(helds), minlength=len(validation))
    scored = np.flatnonzero(validation.weights)

    def gather(stages: Sequence[int], shifts: Floats, scales: Floats) -> Floats:
        scores = np.zeros((len(validation), validation.n_classes))
        for held, path, stage in zip(helds, paths, stages, strict=True):
            scores[held] += (path[min(stage, len(path) - 1)] - shifts[stage]) * scales[stage]
        return scores / np.maximum(times_held, 1)[:, None]

    times = max((fold.microseconds for fold in reversed(folds)), key=len)
    n_stages = len(times)
    means, spreads = np.zeros((n_stages, validation.n_classes)), np.ones(n_stages)
    losses = np.zeros((n_stages, len(validation)))
    codes, weights = validation.codes[scored], validation.weights[scored]
    for stage in range(n_stages if n_stages > 1 else 0):
        scores = gather([stage] * len(paths), means, spreads)[scored]
        losses[stage, scored] = priced_losses(scores, codes, weights, times[stage])
        means[stage] = scores.mean(axis=0)
        spreads[stage] = np.std(np.diff(scores - means[stage], axis=1)) or 1.0
    totals = losses.sum(axis=1)
    best = int(totals.argmin())
    by_others = [int((totals - losses[:, held].sum(axis=1)).argmin()) for held in helds]
    # Stages differ in scale, and one calibrator must serve them all: match them to the best.
    scores = gather(by_others, means, spreads[best] / spreads) + means[best]
    return Candidate(replace(member, most_stages=best + 1), scores, float(times[best]))
