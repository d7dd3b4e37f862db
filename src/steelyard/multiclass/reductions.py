"""One-vs-one, one-vs-rest and output codes: a two-class model for each column of a code."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from steelyard._support.frames import take_rows
from steelyard._support.lazy import DeferredAttribute
from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator
from steelyard.errors import InputError
from steelyard.estimator.base import Classifier, Training
from steelyard.estimator.folds import make_splits
from steelyard.estimator.inputs import linear_scores
from steelyard.estimator.parameters import (
    check_class_weight,
    check_count,
    check_option,
    parameters,
    seeds,
)
from steelyard.estimator.wrapping import (
    class_proba,
    class_scores,
    defer,
    fit_or_constant,
    has_probabilities,
    last_step,
    out_of_fold,
    require_members,
    seeded,
    with_member_inputs,
)
from steelyard.linear.base import LinearClassifier
from steelyard.multiclass import codes
from steelyard.multiclass.default_member import member_template
from steelyard.numerics.threads import thread_map, workers_for

# scikit-learn's classifiers whose margins are linear, and whose probabilities are their softmax.
_LINEAR_PEERS = ("LogisticRegression", "LinearSVC", "RidgeClassifier")
_Linear = tuple[np.ndarray, np.ndarray]


class CodeClassifier(Classifier):
    """Base of the reductions. A subclass gives the code, and may decode it its own way."""

    estimator: Any
    cv: int | None
    n_jobs: int | None
    random_state: Any
    calibrators_ = DeferredAttribute()

    def _make_code(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = self._start_fit(X, y, sample_weight)
        template = member_template(self.estimator, training.features)
        code_seed, seed = seeds(self.random_state, 2)
        self.code_ = self._make_code(np.random.default_rng(code_seed))
        weighted = training
        if (np.count_nonzero(self.code_, axis=0) > 2).any():
            template, weighted = _weigh_by_label(template, training)
        template, workers = seeded(template, seed), workers_for(self.n_jobs)

        def fit_column(column: np.ndarray) -> Any:
            part = _two_class_problem(weighted, column)
            return fit_or_constant(template, part.features, part.y, part.weights, seed)

        self.estimators_ = members = thread_map(fit_column, self.code_.T, workers)
        self._linear = _stacked(members, self.code_, self.classes_)
        self.calibrators_ = [None] * len(members)
        if has_probabilities(template) or self.cv is None:
            return self
        cv, columns = self.cv, list(zip(self.code_.T, members, strict=True))
        real = training.weights

        def calibrate(rows: Training, column: np.ndarray, member: Any) -> Calibrator | None:
            if has_probabilities(member):
                return None
            part = _two_class_problem(rows, column)
            splits = make_splits(cv, part.features, part.codes, None, seed)
            held, scores = out_of_fold(template, part, splits, seed, refitted=member)
            return Calibrator.fit(scores, part.codes[held], real[column[rows.codes] != 0][held])

        self.calibrators_ = defer(
            lambda rows: thread_map(lambda pair: calibrate(rows, *pair), columns, workers), weighted
        )
        if not (isinstance(cv, Integral) and cv > 1):  # A splitter may change, and a bad cv fail.
            self.calibrators_ = list(self.calibrators_)
        return self

    @cached_property
    def _linear(self) -> _Linear | None:
        return _stacked(self.estimators_, self.code_, self.classes_)

    def _linear_margins(self, X: Any) -> np.ndarray | None:
        """`margins` by one product, if the members are linear."""
        try:
            return linear_scores(X, *self._linear) if self._linear else None
        except InputError:  # A member may impute a missing value, or refuse it in its own words.
            return None

    def _by_column(self, output: Callable[[int, Any, np.ndarray, int], np.ndarray]) -> np.ndarray:
        """`output(column, its member, *its sides)`, side by side."""

        def one(column: int) -> np.ndarray:
            sides = _sides(self.code_[:, column], self.classes_)
            return output(column, self.estimators_[column], *sides)

        columns = range(len(self.estimators_))
        return np.column_stack(thread_map(one, columns, workers_for(self.n_jobs)))

    def margins(self, X: Any) -> np.ndarray:
        """Each member's margin (else log odds) for the +1 side of its column: (rows, columns)."""

        def margin(_: int, member: Any, labels: np.ndarray, plus: int) -> np.ndarray:
            if hasattr(member, "decision_function"):
                return np.ravel(member.decision_function(X)) * (2 * plus - 1)
            scores = class_scores(member, X, labels)
            return scores[:, plus] - scores[:, 1 - plus]

        X = self._features(X)
        margins = self._linear_margins(X)
        return self._by_column(margin) if margins is None else margins

    def _decode(self, X: Any) -> np.ndarray:
        """By votes. A member without margins gives its label: under costs, not the likelier."""
        margins = self.margins(X)
        if self._linear:
            return codes.vote_scores(self.code_, margins, votes=margins)
        X = self._features(X)

        def vote(column: int, member: Any, labels: np.ndarray, plus: int) -> np.ndarray:
            if hasattr(member, "decision_function"):
                return margins[:, column]
            return np.where(member.predict(X) == labels[plus], 1.0, -1.0)

        return codes.vote_scores(self.code_, margins, votes=self._by_column(vote))

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, highest for the predicted one; one vector for two classes."""
        scores = self._decode(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class whose row of the code is nearest to the members' outputs."""
        best = self._decode(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: has_probabilities(self.estimator) or self.cv is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The class probabilities that agree best with the members' own."""

        def chance(column: int, member: Any, labels: np.ndarray, plus: int) -> np.ndarray:
            if calibrator := self.calibrators_[column]:
                return calibrator.probabilities(class_scores(member, X, labels))[:, plus]
            return class_proba(member, X, labels)[:, plus]

        X = self._features(X)
        if any(self.calibrators_) or (margins := self._linear_margins(X)) is None:
            return codes.couple(self.code_, self._by_column(chance))
        return codes.couple(self.code_, expit(margins))

    def __sklearn_tags__(self) -> Tags:
        return with_member_inputs(super().__sklearn_tags__(), self.estimator)

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.code_, "code_", kind="i", shape=(len(self.classes_), None))
        require_members(self.estimators_, self.code_.shape[1])
        require(
            len(self.calibrators_) == len(self.estimators_)
            and all(isinstance(each, Calibrator | None) for each in self.calibrators_),
            "each column of the code has its calibrator, or none",
        )


def _sides(column: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, int]:
    """The two sorted labels that a column's member sees, and which of them is the +1 side."""
    present = np.flatnonzero(column)
    if len(present) == 2:
        return classes[present], int(column[present[1]] > 0)
    return np.array([0, 1]), 1


def _stacked(members: list[Any], code: np.ndarray, classes: np.ndarray) -> _Linear | None:
    """The members' coefficients and intercepts toward each +1 side; None unless all are linear."""
    for kind in set(map(type, members)):
        is_peer = kind.__module__.startswith("sklearn.") and kind.__name__ in _LINEAR_PEERS
        if not (is_peer or issubclass(kind, LinearClassifier)):
            return None
    signs = np.array([2.0 * _sides(column, classes)[1] - 1 for column in code.T])
    coef = np.vstack([member.coef_ for member in members]) * signs[:, None]
    return np.asfortranarray(coef), np.hstack([member.intercept_ for member in members]) * signs


def _two_class_problem(training: Training, column: np.ndarray) -> Training:
    labels, plus = _sides(column, training.classes)
    signs = column[training.codes]
    rows = np.flatnonzero(signs)
    features = training.features if column.all() else take_rows(training.features, rows)
    codes = np.where(signs[rows] > 0, plus, 1 - plus)
    return Training(features, labels, codes, training.weights[rows], 1 - np.eye(2)[None])


def _weigh_by_label(template: Any, training: Training) -> tuple[Any, Training]:
    """Move a `class_weight` that names the user's labels from the member to the rows.

    A member that faces groups of classes sees 0 and 1, for which those names do not stand.
    """
    given = getattr(last_step(template), "class_weight", None)
    if not isinstance(given, Mapping) or set(given) <= {0, 1}:
        return template, training
    by_class = check_class_weight(given, training.classes, training.class_weights)
    template = clone(template)
    last_step(template).set_params(class_weight=None)
    return template, replace(training, weights=training.weights * by_class[training.codes])


@parameters
class _FixedCodeClassifier(CodeClassifier):
    estimator: Any = None
    _: KW_ONLY
    cv: int | None = 3
    n_jobs: int | None = None
    random_state: Any = None


class OneVsOneClassifier(_FixedCodeClassifier):
    """A model for each pair of classes; the class with the most votes wins.

    A tie goes to the largest sum of margins in a class's favour, then to the first class.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression. Each copy sees its two classes under their own labels.
    cv : int or None, default=3
        Folds for turning margins into probabilities, used only if `estimator` has none of its
        own, and fitted when first needed. None leaves such a model without `predict_proba`.
    n_jobs : int, optional
        Threads that fit and apply the members.
    random_state : int, optional
        Seeds the folds, and members that have no seed.

    Attributes
    ----------
    code_ : ndarray of shape (n_classes, n_pairs)
    estimators_ : list
        A fitted member for each column of `code_`.

    Examples
    --------
    >>> from steelyard.linear import FisherLDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> OneVsOneClassifier(FisherLDA()).fit(X, y).predict(X[[0, -10]]).tolist()
    [0, 2]
    """

    def _make_code(self, rng: np.random.Generator) -> np.ndarray:
        return codes.one_vs_one_code(len(self.classes_))


class OneVsRestClassifier(_FixedCodeClassifier):
    """A model for each class against all others; the highest score wins.

    That also settles rows which no model claims, or several. A tie goes to the first class.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression. Each copy sees its class as 1 and the rest as 0; with two
        classes there is one copy, which sees their own labels.
    cv, n_jobs, random_state
        As for `OneVsOneClassifier`.

    Attributes
    ----------
    code_ : ndarray of shape (n_classes, n_classes), or (2, 1)
    estimators_ : list
        A fitted member for each column of `code_`.

    Examples
    --------
    >>> from steelyard.linear import FisherLDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> OneVsRestClassifier(FisherLDA()).fit(X, y).predict(X[[0, -10]]).tolist()
    [0, 2]
    """

    def _make_code(self, rng: np.random.Generator) -> np.ndarray:
        return codes.one_vs_rest_code(len(self.classes_))

    def _decode(self, X: Any) -> np.ndarray:
        # Hinge decoding of this code ranks the classes as their own margins do.
        margins = self.margins(X)
        return margins if len(self.classes_) > 2 else margins @ self.code_.T / 2


@parameters
class ECOCClassifier(CodeClassifier):
    """Error-correcting output codes: a model for each column of a matrix with a row per class.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression. A copy that has one class on each side sees their own
        labels; any other sees 0 and 1.
    code : {"dense", "sparse", "exhaustive"} or array of shape (n_classes, n_columns)
        Random over -1 and +1 (the default); random with half the entries 0, which leaves a class
        out; every split of the classes; or your own matrix, its rows in sorted order of labels.
    n_columns : int, optional
        The length of a random code. By default `10 log2(n_classes)`, or 15 times if sparse.
    decoding : {"loss", "hamming", "euclidean"}, default="loss"
        The distance from the members' outputs to a class's row. Hamming ties go to the largest
        sum of margins in a class's favour; any tie that remains goes to the first class.
    loss : {"hinge", "logistic", "exponential"}, default="hinge"
        The loss that `decoding="loss"` sums.
    cv, n_jobs
        As for `OneVsOneClassifier`.
    random_state : int, optional
        Seeds the code, the folds, and members that have no seed.

    Attributes
    ----------
    code_ : ndarray of shape (n_classes, n_columns)
    estimators_ : list
        A fitted member for each column of `code_`.
    min_distance_ : float
        The Hamming distance between the two nearest rows of `code_`.

    Examples
    --------
    >>> from steelyard.linear import FisherLDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ECOCClassifier(FisherLDA()).fit(X, y).predict(X[[0, -10]]).tolist()
    [0, 2]
    """

    estimator: Any = None
    _: KW_ONLY
    code: Any = "dense"
    n_columns: int | None = None
    decoding: str = "loss"
    loss: str = "hinge"
    cv: int | None = 3
    n_jobs: int | None = None
    random_state: Any = None

    def _make_code(self, rng: np.random.Generator) -> np.ndarray:
        self._check_decoding()
        if not isinstance(self.code, str):
            return codes.check_code(self.code, self.classes_)
        check_option("code", self.code, ("dense", "sparse", "exhaustive"))
        if self.code == "exhaustive":
            return codes.exhaustive_code(len(self.classes_))
        if self.n_columns is not None:
            check_count("n_columns", self.n_columns)
        sparse = self.code == "sparse"
        return codes.random_code(len(self.classes_), rng, sparse=sparse, n_columns=self.n_columns)

    def _check_decoding(self) -> None:
        check_option("decoding", self.decoding, codes.DECODINGS)
        check_option("loss", self.loss, codes.LOSSES)

    def _decode(self, X: Any) -> np.ndarray:
        self._check_decoding()  # It can be changed without a refit.
        if self.decoding == "hamming":
            return super()._decode(X)
        margins = self.margins(X)
        return -codes.code_distances(self.code_, margins, self.decoding, self.loss)

    @property
    def min_distance_(self) -> float:
        distances = codes.code_distances(self.code_, self.code_)
        return float(distances[np.triu_indices_from(distances, 1)].min())
