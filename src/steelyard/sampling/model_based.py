"""Samplers that ask a classifier which rows are at the border, or hard to get right."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from steelyard.decisions.costs import Costs
from steelyard.errors import InputError
from steelyard.estimator.base import Training
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.folds import Split, make_splits
from steelyard.estimator.parameters import check_number, parameters
from steelyard.estimator.wrapping import class_proba, fit_member, out_of_fold, seeded
from steelyard.features import TableSchema
from steelyard.sampling.base import Sample, Sampler, generator
from steelyard.sampling.neighbourhood import Neighbourhood, search_of
from steelyard.sampling.plan import Plan
from steelyard.sampling.smote import Interpolator, foreign_neighbours, warn_if_none
from steelyard.sampling.strategy import UNDER
from steelyard.svm import BiasedPenaltySVC
from steelyard.trees import TreeClassifier
from steelyard.trees.binning import bin_table
from steelyard.trees.random_forests import random_forest

_TREES = 100


@parameters
class SVMSMOTE(Interpolator):
    """SMOTE from an SVM's support vectors: inward where others crowd in, and outward elsewhere.

    Nguyen, Cooper and Kamei (2011). A support vector with fewer than half of its neighbours
    foreign steps away from its partner. One with all of them foreign is passed over as noise. A
    class with no support vector left is sampled as by `SMOTE`, with a warning.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors : as in `SMOTE`
    m_neighbors : int or neighbour search, default=10
        How many neighbours, of any class, decide the direction.
    svm_estimator : classifier with `support_`, or None, default=None
        None is an RBF SVM with the settings of scikit-learn's `SVC()`.
    out_step : float, default=0.5
        The longest outward step, as a share of the distance to the partner.

    Attributes
    ----------
    svm_estimator_ : the fitted SVM, which is not saved to a model file

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0] * 12 + [1] * 8
    >>> np.bincount(SVMSMOTE().fit_resample(X, y)[1]).tolist()
    [12, 12]
    """

    _not_saved = (*Sampler._not_saved, "svm_estimator_")
    nn_k_, nn_m_ = search_of("k_neighbors"), search_of("m_neighbors")

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5
    m_neighbors: Any = 10
    svm_estimator: Any = None
    out_step: float = 0.5

    def _prepare(self, sample: Sample, rng: np.random.Generator) -> None:
        check_number("out_step", self.out_step, 0, 1)
        svm = self.svm_estimator
        if svm is None:
            present = sample.classes[sample.counts > 0]
            svm = BiasedPenaltySVC(Costs.matrix(1 - np.eye(len(present)), present), solver="exact")
        matrix, seed = sample.points.matrix(), int(rng.integers(2**31))
        self.svm_estimator_ = svm = fit_member(svm, matrix, sample.labels, seed=seed)
        if not hasattr(svm, "support_"):
            raise InputError(
                f"svm_estimator must have support_ once it is fitted; {svm!r} has not."
            )

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        rows, shares = sample.rows_of(code), np.ones(len(sample.codes))
        support = np.intersect1d(rows, self.svm_estimator_.support_)
        foreign = foreign_neighbours(sample, support, "m_neighbors", self.m_neighbors)
        shares[support] = foreign.mean(axis=1)
        lack = "is a support vector with a neighbour of its own class"
        chances = warn_if_none(shares[rows] < 1, sample.classes[code], lack)
        plan = Neighbourhood.search(sample, rows, self.k_neighbors).draw(count, rng, chances)
        reach = np.where(shares[plan.source] < 0.5, -self.out_step, 1.0)
        return replace(plan, fraction=plan.fraction * reach)


@parameters
class InstanceHardnessThreshold(Sampler):
    """Keep the common rows whose class a model is surest of, without having trained on them.

    Smith, Martinez and Giraud-Carrier (2014). Ties are drawn by lot, so the count is exact.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, or None, default=None
        None is a random forest of 100 trees, which takes text, dates and missing values.
    sampling_strategy, random_state : as in `RandomUnderSampler`
    cv : int or splitter, default=5
        The folds. Given a number, copies of a row share a fold.
    n_jobs : int or None, default=None
        A limit on the threads, and how many folds of your own estimator are fitted at once.

    Attributes
    ----------
    estimator_ : classifier
        The unfitted estimator; by default, the forest's tree. It is not saved to a model file.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0] * 12 + [1] * 8
    >>> np.bincount(InstanceHardnessThreshold().fit_resample(X, y)[1]).tolist()
    [8, 8]
    """

    _sampling_type = UNDER
    _not_saved = (*Sampler._not_saved, "estimator_")

    _: KW_ONLY
    estimator: Any = None
    sampling_strategy: Any = "auto"
    random_state: Any = None
    cv: Any = 5
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        rng, codes = generator(self.random_state), sample.codes
        seed = int(rng.integers(2**31))
        cv = self.cv
        if isinstance(cv, list | tuple):  # Its positions count the rows of no weight too.
            cv = [[np.flatnonzero(np.isin(sample.given, rows)) for rows in split] for split in cv]
        splits = make_splits(cv, sample.table, codes, None, seed)
        if self.estimator is None:
            self.estimator_ = TreeClassifier(max_features="sqrt")
            held, proba = _forest_proba(sample, splits, seed)
        elif hasattr(self.estimator, "predict_proba"):
            self.estimator_ = seeded(self.estimator, seed)
            costs = 1 - np.eye(len(sample.classes))[None]
            rows = Training(sample.table, sample.classes, codes, np.ones(len(codes)), costs)
            held, proba = out_of_fold(self.estimator_, rows, splits, seed, self.n_jobs, class_proba)
        else:
            raise InputError(f"estimator must have predict_proba; {self.estimator!r} has not.")
        times = np.bincount(held, minlength=len(codes))
        if not times.all():
            raise InputError("cv must hold out every row, or some would have no hardness.")
        confidence = np.bincount(held, proba[np.arange(len(held)), codes[held]]) / times
        order = np.lexsort((rng.random(len(codes)), -confidence))
        return sample.keeping({code: order[codes[order] == code][:n] for code, n in wanted.items()})


def _forest_proba(sample: Sample, splits: list[Split], seed: int) -> tuple[np.ndarray, np.ndarray]:
    schema = TableSchema.fit(sample.table, sample.codes)
    matrix = schema.encode(sample.table)
    table = bin_table(matrix, schema.level_counts, sample.codes, None, len(sample.classes))

    def score(train: np.ndarray, held: np.ndarray) -> np.ndarray:
        return random_forest(table, train, _TREES, seed).scores(matrix[held]) / _TREES

    return cross_predict(score, splits)
