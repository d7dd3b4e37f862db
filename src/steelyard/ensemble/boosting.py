"""AdaBoost, and its forms for rare classes."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.metrics import accuracy_score

from steelyard.calibration import Calibrator
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import miss_costs
from steelyard.ensemble.base import Ensemble, RareEnsemble
from steelyard.ensemble.boost_loop import PairWeights, RowWeights, Scheme, boost
from steelyard.ensemble.draws import class_sizes, draw_rows, neighbourhoods
from steelyard.ensemble.priors import prior_shift, restore_shares
from steelyard.ensemble.recorded import Undersampled
from steelyard.ensemble.trainers import Bag, FittedMembers, MemberRows, Trainer, TreeTrainer
from steelyard.estimator.parameters import check_option, check_positive, parameters
from steelyard.sampling import Plan
from steelyard.sampling.strategy import OVER, UNDER


class Boosted(Ensemble):
    """Base of the ensembles whose score is a weighted sum over weak members."""

    _boosted = True
    _voting = True

    def decision_function(self, X: Any) -> np.ndarray:
        """The published rule's total by class; with two classes, the second's lead."""
        return _lead(self._totals(self._inputs(X)))


def _lead(totals: np.ndarray) -> np.ndarray:
    return totals[:, 1] - totals[:, 0] if totals.shape[1] == 2 else totals


class _OneRun(Boosted):
    """One run of the boosting loop. A method supplies its rule and its resampling."""

    learning_rate: float

    def _schemes(self, trainer: Trainer) -> list[Scheme]:
        return [(RowWeights(trainer.codes, trainer.weights), None)]

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        rate = check_positive("learning_rate", self.learning_rate)
        rng = np.random.default_rng(trainer.seed)
        return boost(trainer, self._schemes(trainer), len(numbers), rate, rng)

    @property
    def estimator_weights_(self) -> np.ndarray:
        return self.committee_.weights

    def _staged_totals(self, X: Any) -> Iterator[np.ndarray]:
        inputs, totals = self._inputs(X), np.zeros(1)
        for at in range(len(self.committee_.weights)):
            totals = totals + self.committee_.part(at, at + 1).total(inputs, self._voting)
            yield totals

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return map(_lead, self._staged_totals(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round, with the correction that was found for the last."""
        return (self.calibrator_.probabilities(totals) for totals in self._staged_totals(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        if isinstance(self, RareEnsemble) and self.costs is not None:
            return (self.cheapest_decisions(X, proba) for proba in self.staged_predict_proba(X))
        return map(self._winners, self._staged_totals(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each round."""
        return (accuracy_score(y, x, sample_weight=sample_weight) for x in self.staged_predict(X))


@parameters
class AdaBoostClassifier(_OneRun):
    """Discrete AdaBoost, as SAMME (Zhu et al., 2009) for more than two classes.

    It ends early, with a warning, at a member that is perfect or no better than chance.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The weak learner: any classifier, with or without weights. None is a stump.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
        Multiplies each member's weight.
    n_jobs : int or None, default=None
        Workers for what can run side by side: calibration folds, and members at prediction.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    estimators_ : list of classifiers
        The members. They take the same tables as the ensemble and give the same labels.
    estimator_weights_, estimator_errors_ : ndarray of shape (members,)
    feature_importances_ : ndarray of shape (n_features,)
    n_redraws_, n_restarts_ : int
        How many members no better than chance were thrown away and tried again, and how often
        that failed so that the rows' weights were set back to where they began.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 47 + [1, 0] + [1] * 11
    >>> model = AdaBoostClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    learning_rate: float = 1.0
    n_jobs: int | None = None
    random_state: Any = None

    def _calibrate(self, trainer: Trainer, fitted: FittedMembers) -> tuple[str, Calibrator]:
        if not fitted.weights.any():
            return super()._calibrate(trainer, fitted)
        return "none", prior_shift(trainer.counts, trainer.counts)


@parameters
class RUSBoostClassifier(_OneRun, Undersampled, RareEnsemble):
    """AdaBoost in which each member is trained on a random under-sample.

    Seiffert et al. (2010). Errors are measured on all rows. Members trained on balanced samples
    soon do no better than chance on the unbalanced whole, where imbalanced-learn stops. Here
    boosting then starts afresh with the classes weighted as they are sampled, and so runs all
    `n_estimators` rounds.

    Parameters
    ----------
    estimator, n_estimators, learning_rate, n_jobs, random_state
        As in `AdaBoostClassifier`, whose attributes it also has.
    sampling_strategy : str, float, dict or callable, default="auto"
        The rows to draw of each class, as in `RandomUnderSampler`.
    replacement : bool, default=False
    algorithm : {"deprecated", "SAMME"}, default="deprecated"
        Both mean SAMME. It is there for programs written for imbalanced-learn.
    costs, drop : as in `UnderBaggingClassifier`

    Attributes
    ----------
    samplers_, pipelines_, base_sampler_, estimators_samples_, estimator_, n_classes_
        As in `BalancedRandomForestClassifier`.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = RUSBoostClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    learning_rate: float = 1.0
    sampling_strategy: Any = "auto"
    replacement: bool = False
    algorithm: str = "deprecated"
    costs: Costs | None = None
    drop: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def _schemes(self, trainer: Trainer) -> list[Scheme]:
        check_option("algorithm", self.algorithm, ("deprecated", "SAMME"))
        codes = trainer.codes
        sizes, replaced = class_sizes(trainer, self.sampling_strategy, UNDER, self.replacement)

        def draw(weights: np.ndarray, rng: Generator) -> Bag:
            rows = draw_rows(trainer.pools, sizes, replaced, rng)
            return Bag(Plan.of_rows(rows), weights[rows], origin=MemberRows(rows))

        def draw_keeping_shares(weights: np.ndarray, rng: Generator) -> Bag:
            bag, totals = draw(weights, rng), np.bincount(codes, weights)
            return bag._replace(weights=restore_shares(bag.plan.take(codes), bag.weights, totals))

        as_sampled = RowWeights(codes, restore_shares(codes, trainer.weights, sizes))
        return [(RowWeights(codes, trainer.weights), draw), (as_sampled, draw_keeping_shares)]


@parameters
class SMOTEBoostClassifier(_OneRun, RareEnsemble):
    """AdaBoost.M2 in which each member also gets fresh SMOTE rows.

    Chawla et al. (2003). Classes start with the weights of their sizes after SMOTE. The new rows
    are discarded after each round, and the error is measured on the original rows only.

    M2 steps by a member's confidence, which in a stump is too low to get anywhere, so the default
    stump's class shares are rescaled to run from 0 to 1. A small, pure leaf would leave no room
    for that, so it splits by least error instead of by Gini.

    Parameters
    ----------
    estimator, n_estimators, learning_rate, n_jobs, random_state
        As in `AdaBoostClassifier`, whose attributes it also has.
    sampling_strategy : str, float, dict or callable, default="auto"
        How far each class is grown in a round, as in `SMOTE`. By default they are balanced.
    k_neighbors : int or neighbour search, default=5
    costs, drop : as in `UnderBaggingClassifier`

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = SMOTEBoostClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    _voting = False

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    learning_rate: float = 1.0
    sampling_strategy: Any = "auto"
    k_neighbors: Any = 5
    costs: Costs | None = None
    drop: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        if self.estimator is None and isinstance(trainer, TreeTrainer):
            growth = replace(trainer.growth, even_sides=True)
            trainer = replace(trainer, growth=growth, rescales_leaves=True)
        return super()._fit_members(trainer, numbers)

    def _schemes(self, trainer: Trainer) -> list[Scheme]:
        sizes, _ = class_sizes(trainer, self.sampling_strategy, OVER)
        start, added = restore_shares(trainer.codes, trainer.weights, sizes), sizes - trainer.counts
        partners = neighbourhoods(trainer, np.flatnonzero(added), self.k_neighbors)
        real = Plan.of_rows(np.arange(len(trainer)))

        def resample(weights: np.ndarray, rng: Generator) -> Bag:
            plans, parts = [real], [weights]
            for code, near in partners.items():
                plans.append(near.draw(added[code], rng))
                # Mixtures blur their class, so together they weigh at most as its real rows do.
                share = min(1.0, trainer.counts[code] / added[code])
                parts.append(share * weights.take(plans[-1].source))
            # Each class keeps its weight. Balancing them anew would undo what boosting has learnt.
            plan, totals = Plan.join(plans), np.bincount(trainer.codes, weights)
            return Bag(plan, restore_shares(plan.take(trainer.codes), np.hstack(parts), totals))

        rule = PairWeights(trainer.codes, start, trainer.counts > 0)
        return [(rule, resample if partners else None)]


@parameters
class AdaCostClassifier(_OneRun, RareEnsemble):
    """AdaBoost in which every round multiplies each row's weight by its cost.

    This is the variant AdaC2 (Sun et al., 2007). A row's cost is the mean cost of getting a row of
    its class wrong; costs that differ by row enter once, when deciding.

    Parameters
    ----------
    estimator, n_estimators, learning_rate, n_jobs, random_state
        As in `AdaBoostClassifier`, whose attributes it also has.
    costs : Costs or None, default=None
        With costs, `predict` gives the decision of least expected cost. Without, the members are
        trained with balanced costs, and vote.
    drop : column names or None, default=None
    cost_exponent : float or None, default=None
        Each round multiplies by the cost to this power. None is 1 / `n_estimators`, so that over
        all rounds the costs count once. At 1 they compound, and soon only the costliest counts.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 47 + [1, 0] + [1] * 11
    >>> model = AdaCostClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    learning_rate: float = 1.0
    costs: Costs | None = None
    drop: Any = None
    cost_exponent: float | None = None
    n_jobs: int | None = None
    random_state: Any = None

    def _schemes(self, trainer: Trainer) -> list[Scheme]:
        exponent = 1 / self.n_estimators if self.cost_exponent is None else self.cost_exponent
        costs = miss_costs(self.pricing_.mean_cells[None], trainer.codes)
        factors = (costs / (costs.max() or 1.0)) ** check_positive("cost_exponent", exponent)
        return [(RowWeights(trainer.codes, trainer.weights, factors), None)]
