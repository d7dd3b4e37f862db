"""Out-of-fold margins that a calibrator or a threshold can carry over to the refitted model."""

from typing import Any

import numpy as np

from steelyard._support.frames import take_rows
from steelyard.estimator.base import Training
from steelyard.estimator.folds import Split
from steelyard.estimator.wrapping import class_scores, out_of_fold
from steelyard.numerics.threads import thread_map, workers_for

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

    def one_fold(split: Split) -> tuple[np.ndarray, np.ndarray]:
        train = split[0][training.weights[split[0]] > 0]
        shared = take_rows(training.features, train[:: 1 + len(train) // _ROWS_COMPARED])

        def score(member: Any, X: Any, classes: np.ndarray) -> np.ndarray:
            scores = class_scores(member, X, classes)
            if not np.array_equal(member.classes_, refitted.classes_):
                return scores
            own, wanted = (class_scores(model, shared, classes) for model in (member, refitted))
            stretch = np.sqrt(wanted.var(axis=0).sum() / (own.var(axis=0).sum() or np.inf))
            return wanted.mean(axis=0) + stretch * (scores - own.mean(axis=0))

        return out_of_fold(template, training, [split], seed, score=score)

    rows, scores = zip(*thread_map(one_fold, splits, workers_for(n_jobs)), strict=True)
    return np.concatenate(rows), np.concatenate(scores)
