"""Out-of-fold margins that a calibrator or a threshold can carry over to the refitted model."""

from typing import Any

import numpy as np

from steelyard._support.frames import take_rows
from steelyard.estimator.base import Training
from steelyard.estimator.crossfit import each_split, held_rows
from steelyard.estimator.folds import Split
from steelyard.estimator.wrapping import class_scores, fit_fold

_ROWS_COMPARED = 1000


def held_out_margins(
    template: Any,
    refitted: Any,
    training: Training,
    splits: list[Split],
    seed: int,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out rows and their scores, each fold's moved onto the scale of the refitted model.

    Margins have no common unit: with a rare class, a linear SVM's can be a thousand times wider
    in one fold than in the next. Mean and spread are matched on rows that both models trained on.
    """

    def score_fold(train: np.ndarray, held: np.ndarray) -> np.ndarray:
        X, classes = training.features, training.classes
        member = fit_fold(template, training, train, seed)
        scores = class_scores(member, take_rows(X, held), classes)
        if not np.array_equal(member.classes_, refitted.classes_):
            return scores
        train = train[training.weights[train] > 0]
        shared = take_rows(X, train[:: 1 + len(train) // _ROWS_COMPARED])
        own, wanted = (class_scores(model, shared, classes) for model in (member, refitted))
        stretch = np.sqrt(wanted.var(axis=0).sum() / (own.var(axis=0).sum() or np.inf))
        return wanted.mean(axis=0) + stretch * (scores - own.mean(axis=0))

    return held_rows(splits), np.concatenate(each_split(score_fold, splits, n_jobs))
