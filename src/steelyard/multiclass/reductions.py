"""One-vs-one, one-vs-rest and error-correcting output codes."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steelyard.estimator.inputs import check_count, check_option
from steelyard.estimator.parameters import parameters
from steelyard.multiclass import codes
from steelyard.multiclass.base import CodeClassifier
from steelyard.multiclass.codes import DECODINGS, LOSSES, code_scores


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
        own. None saves that time, and leaves such a model without `predict_proba`.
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

    def _decode(self, X: Any) -> np.ndarray:
        margins = self.margins(X)
        return code_scores(self.code_, margins, votes=self._votes(X, margins))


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
        check_option("decoding", self.decoding, DECODINGS)
        check_option("loss", self.loss, LOSSES)

    def _decode(self, X: Any) -> np.ndarray:
        self._check_decoding()  # It can be changed without a refit.
        margins = self.margins(X)
        votes = self._votes(X, margins) if self.decoding == "hamming" else None
        return code_scores(self.code_, margins, self.decoding, self.loss, votes)

    @property
    def min_distance_(self) -> float:
        return float(codes.row_distances(self.code_).min())
