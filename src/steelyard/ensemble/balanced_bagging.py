"""Bagging in which every bag has as many rows of one class as of another."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.decisions.costs import Costs
from steelyard.ensemble.bagged import Bagged, Draw
from steelyard.ensemble.base import RareEnsemble
from steelyard.ensemble.draws import balanced_bag, draw_rows, neighbourhoods, smallest
from steelyard.ensemble.trainers import Bag, Trainer
from steelyard.estimator.parameters import parameters
from steelyard.sampling import Plan
from steelyard.sampling.strategy import rarest


def _draws_of(trainer: Trainer, sizes: Any, replace: Any) -> Draw:
    pools = trainer.pools
    return lambda _, rng: balanced_bag(trainer, Plan.of_rows(draw_rows(pools, sizes, replace, rng)))


@parameters
class _BalancedBagging(Bagged, RareEnsemble):
    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    costs: Costs | None = None
    drop: Any = None
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None


class UnderBaggingClassifier(_BalancedBagging):
    """Each bag draws, with replacement, as many rows of every class as the smallest has.

    Wang and Yao (2009). The members vote.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The member: any classifier, with or without weights. None is a full `TreeClassifier`.
    n_estimators : int, default=50
    costs : Costs or None, default=None
        With costs, `predict` gives the decision of least expected cost; without, the vote.
    drop : column names or None, default=None
        Columns that are not features, such as a cost column.
    oob_score : bool or callable, default=False
        Whether to score each training row by the members that never saw it: by accuracy, or by
        a function of the true and the predicted labels.
    n_jobs : int or None, default=None
        How many members are fitted at once. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    estimators_ : list of classifiers
        The members. They take the same tables as the ensemble and give the same labels.
    feature_importances_ : ndarray of shape (n_features,)
    calibration_ : {"out-of-bag", "held-out", "prior shift"}
        How `predict_proba` is brought back to the real class shares.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`: the mean class shares, uncorrected, over the members that saw neither
        the row nor a copy of it. NaN if there is none. It is not saved to a model file.
    oob_score_ : float

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = UnderBaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    def _draw(self, trainer: Trainer) -> Draw:
        return _draws_of(trainer, smallest(trainer), replace=True)


class OverBaggingClassifier(_BalancedBagging):
    """Each bag draws, from a bootstrap sample, as many rows of every class as the largest has.

    Wang and Yao (2009).

    Parameters
    ----------
    estimator, n_estimators, costs, drop, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = OverBaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    def _draw(self, trainer: Trainer) -> Draw:
        counts = trainer.counts

        # Drawn straight from the table, every bag would hold every rare row, and agree too well.
        def draw(_: int, rng: Generator) -> Bag:
            pools = np.split(draw_rows(trainer.pools, counts, True, rng), np.cumsum(counts)[:-1])
            return balanced_bag(trainer, Plan.of_rows(draw_rows(pools, counts.max(), True, rng)))

        return draw


class AsymmetricBaggingClassifier(_BalancedBagging):
    """Each bag has every row of the smallest class once, and as many draws of each other class.

    Tao et al. (2006). No rare row is ever out of the bag.

    Parameters
    ----------
    estimator, n_estimators, costs, drop, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = AsymmetricBaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    def _draw(self, trainer: Trainer) -> Draw:
        is_rarest = np.arange(trainer.n_classes) == rarest(trainer.counts)
        return _draws_of(trainer, smallest(trainer), replace=~is_rarest)


@parameters
class SMOTEBaggingClassifier(Bagged, RareEnsemble):
    """Each bag grows every class to the largest one's size, partly by copies and partly by SMOTE.

    Wang and Yao (2009). The share of copies runs through 10%, 20%, ..., 100% across the bags.

    Parameters
    ----------
    estimator, n_estimators, costs, drop, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.
    k_neighbors : int or neighbour search, default=5
        How many neighbours a new row's partner is drawn from.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = SMOTEBaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    k_neighbors: Any = 5
    costs: Costs | None = None
    drop: Any = None
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None

    def _draw(self, trainer: Trainer) -> Draw:
        pools, size = trainer.pools, int(trainer.counts.max())
        is_smaller = (trainer.counts > 0) & (trainer.counts < size)
        partners = neighbourhoods(trainer, np.flatnonzero(is_smaller), self.k_neighbors).values()

        def draw(number: int, rng: Generator) -> Bag:
            copies = round(size * (number % 10 + 1) / 10)
            real = draw_rows(pools, np.where(is_smaller, copies, size), True, rng)
            new = [near.draw(size - copies, rng) for near in partners]
            return balanced_bag(trainer, Plan.join([Plan.of_rows(real), *new]))

        return draw
