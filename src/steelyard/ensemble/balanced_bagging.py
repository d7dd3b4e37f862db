"""Bagging in which every bag has as many rows of one class as of another."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.decisions.costs import Costs
from steelyard.ensemble.bag_loop import Draw
from steelyard.ensemble.bagged import Bagged
from steelyard.ensemble.base import RareEnsemble
from steelyard.ensemble.draws import balanced_bag, class_sizes, draw_rows, neighbourhoods, smallest
from steelyard.ensemble.trainers import Bag, Trainer
from steelyard.estimator.parameters import parameters
from steelyard.sampling import Plan
from steelyard.sampling.strategy import UNDER, rarest
from steelyard.trees import TreeClassifier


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
    feature_importances_ : ndarray of shape (n_features_in_,)
    calibration_ : {"out-of-bag", "held-out", "prior shift"}
        How `predict_proba` is brought back to the real class shares.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`: the mean class shares, uncorrected, over the members that saw neither
        the row nor a copy of it. NaN if there is none. It is not saved to a model file.
    oob_score_ : float
    """

    def _draw(self, trainer: Trainer) -> Draw:
        return _draws_of(trainer, smallest(trainer), replace=True)


class OverBaggingClassifier(_BalancedBagging):
    """Each bag draws, with replacement, as many rows of every class as the largest has.

    Wang and Yao (2009). Parameters and attributes are those of `UnderBaggingClassifier`.
    """

    def _draw(self, trainer: Trainer) -> Draw:
        return _draws_of(trainer, trainer.counts.max(), replace=True)


class AsymmetricBaggingClassifier(_BalancedBagging):
    """Each bag has every row of the smallest class once, and as many draws of each other class.

    Tao et al. (2006). Parameters and attributes are those of `UnderBaggingClassifier`. No rare
    row is ever out of the bag.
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


@parameters
class BalancedRandomForestClassifier(Bagged, RareEnsemble):
    """A random forest in which each tree gets an equal draw from every class.

    Chen, Liaw and Breiman (2004).

    Parameters
    ----------
    n_estimators : int, default=100
    max_depth, min_samples_leaf, max_leaf_nodes, max_features, splitter
        As in `TreeClassifier`, but `max_features` is "sqrt" by default.
    sampling_strategy : str, float, dict or callable, default="all"
        The rows to draw of each class, as in `RandomUnderSampler`.
    replacement : bool, default=True
    bootstrap : bool, default=False
        Whether each tree gets a bootstrap sample of that draw, again within each class.
    costs, drop, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.
    """

    n_estimators: int = 100
    _: KW_ONLY
    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_leaf_nodes: int | None = None
    max_features: float | str | None = "sqrt"
    splitter: str = "best"
    sampling_strategy: Any = "all"
    replacement: bool = True
    bootstrap: bool = False
    costs: Costs | None = None
    drop: Any = None
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None

    def _member(self) -> TreeClassifier:
        return TreeClassifier(
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            max_leaf_nodes=self.max_leaf_nodes,
            max_features=self.max_features,
            splitter=self.splitter,
        )

    def _draw(self, trainer: Trainer) -> Draw:
        sizes = class_sizes(trainer, self.sampling_strategy, UNDER)
        if not self.bootstrap:
            return _draws_of(trainer, sizes, self.replacement)

        def draw(_: int, rng: Generator) -> Bag:
            rows = draw_rows(trainer.pools, sizes, self.replacement, rng)
            pools = np.split(rows, np.cumsum(sizes)[:-1])
            return balanced_bag(trainer, Plan.of_rows(draw_rows(pools, sizes, True, rng)))

        return draw
