"""Folds that are equally hard."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, cross_val_predict

from steelyard._support.frames import row_count
from steelyard.decisions.costs import label_position
from steelyard.errors import InputError, warn
from steelyard.estimator.folds import Split, splits_of
from steelyard.estimator.inputs import check_target
from steelyard.estimator.parameters import check_count, parameters

__all__ = ["InstanceHardnessCV"]


@parameters
class InstanceHardnessCV(BaseCrossValidator):
    """Stratified folds that share out each class's hard rows, so that their scores vary less.

    Each class's rows are ranked by a cross-validated probability, and dealt to the folds in turn.
    That helps to choose among models. The spread of the folds' scores is then no guide to how
    uncertain their mean is.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
    n_splits : int, default=5
    pos_label : label or None, default=None
        The class whose probability ranks the rows. None is the second of two, and with more
        classes each row's own.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = np.arange(20.0)[:, None], np.repeat([0, 1], [14, 6])
    >>> [int(y[held].sum()) for _, held in InstanceHardnessCV(GaussianNB(), n_splits=2).split(X, y)]
    [3, 3]
    """

    estimator: Any
    _: KW_ONLY
    n_splits: int = 5
    pos_label: Any = None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return check_count("n_splits", self.n_splits, 2)

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[Split]:
        """The positions of each fold's training rows and test rows."""
        if groups is not None:
            warn("InstanceHardnessCV ignores groups, so a group can be split among folds.")
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError(f"estimator must have predict_proba; {self.estimator!r} has not.")
        classes, codes = check_target(y, row_count(X))
        count = self.get_n_splits()
        ranking: Any = 1 if len(classes) == 2 else codes
        if self.pos_label is not None:
            ranking = label_position(self.pos_label, classes.tolist(), "pos_label")
        proba = cross_val_predict(self.estimator, X, y, cv=count, method="predict_proba")
        folds = np.lexsort((proba[np.arange(len(codes)), ranking], codes)).argsort() % count
        yield from splits_of(folds)
