"""One class described by an estimate of its density."""

from copy import copy
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from steelyard._support.frames import as_table
from steelyard._support.state import require, require_array
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.inputs import check_extremes
from steelyard.estimator.parameters import (
    check_count,
    check_option,
    check_positive,
    parameters,
    seeds,
)
from steelyard.numerics.densities import Mixture, Parzen, expectation_maximisation, moments
from steelyard.numerics.kmeans import kmeans
from steelyard.numerics.threads import serial_blas
from steelyard.oneclass.description import (
    ENOUGH_SCORES,
    Description,
    at_most_distinct,
    holdout_groups,
    holdout_splits,
    sample_rows,
    without_outliers,
)

_MOST_COMPONENTS = 10


@parameters
class DensityDescription(Description):
    """Accepts the rows whose log density, the score, is high. Columns need no scaling.

    Parameters
    ----------
    nu : float in (0, 1], default=0.05
        The share of new rows to reject. The threshold comes from held-out scores.
    method : {"gaussian", "mixture", "parzen"}, default="gaussian"
    n_components : "auto" or int, default="auto"
        The mixture's Gaussians; "auto" chooses up to 10 by BIC.
    bandwidth : "auto" or float, default="auto"
        The Parzen window, in deviations of each column; "auto" chooses by left-out likelihood.
    reg_covar : float, default=1e-4
        Added to each Gaussian's variances, as a share of the column's variance.
    random_state : int, optional

    Attributes
    ----------
    offset_ : the log density on the boundary.
    n_components_, bandwidth_ : what was used; None for the methods that have no such thing.
    mean_, scale_, density_ : the density of `(X - mean_) / scale_`.

    Examples
    --------
    >>> import numpy as np
    >>> normal = np.random.default_rng(0).normal(size=(200, 2))
    >>> DensityDescription().fit(normal).predict([[0, 0], [9, 9]]).tolist()
    [1, -1]
    """

    nu: float = 0.05
    _: KW_ONLY
    method: str = "gaussian"
    n_components: int | str = "auto"
    bandwidth: float | str = "auto"
    reg_covar: float = 1e-4
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        check_option("method", self.method, ("gaussian", "mixture", "parzen"))
        check_positive("reg_covar", self.reg_covar)
        table = as_table(X)
        X, outlier_share = without_outliers(self._start_fit(table))
        check_extremes(X, table)
        (seed,) = seeds(self.random_state, 1)
        self.mean_ = X.mean(axis=0)
        standard = X - self.mean_
        self.scale_ = np.sqrt(np.einsum("ij,ij->j", standard, standard) / len(X))
        for column in np.flatnonzero(self.scale_ <= 1e-9 * np.abs(self.mean_)):
            if not (np.ptp(X[:, column]) and self.scale_[column]):  # Constant, but for rounding.
                self.scale_[column] = 1.0
        standard /= self.scale_
        fit = self._fit_parzen if self.method == "parzen" else self._fit_mixture
        with serial_blas:
            self.density_, held_out = fit(standard, seed)
        self._set_offset(held_out - np.log(self.scale_).sum(), outlier_share)
        return self

    def _fit_parzen(self, X: np.ndarray, seed: int) -> tuple[Mixture | Parzen, np.ndarray]:
        groups = holdout_groups(X)
        if self.bandwidth == "auto":
            window = Parzen.likeliest(X, groups, sample_rows(len(X), 500, seed))
        else:
            window = Parzen(X, check_positive("bandwidth", self.bandwidth, otherwise="'auto' or "))
        return window, window.left_out(groups, sample_rows(len(X), ENOUGH_SCORES, seed))

    def _fit_mixture(self, X: np.ndarray, seed: int) -> tuple[Mixture | Parzen, np.ndarray]:
        if self.method == "gaussian":
            count = 1
        elif self.n_components == "auto":
            count = self._best_count(X[sample_rows(len(X), ENOUGH_SCORES, seed)], seed)
        else:
            count = check_count("n_components", self.n_components, otherwise="'auto' or ")
        splits = holdout_splits(X, seed)
        if count > 1:

            def score_fold(train: np.ndarray, held: np.ndarray) -> np.ndarray:
                # From scratch: a start from the final mixture would flatter the held-out rows.
                return self._mixture(X[train], count, seed).log_density(X[held])

            return self._mixture(X, count, seed), cross_predict(score_fold, splits)[1]
        total, scores = moments(X), []
        for _, held in splits:
            fold = Mixture.from_moments(total - moments(X[held]), self.reg_covar)
            scores.append(fold.log_density(X[held]))
        return Mixture.from_moments(total, self.reg_covar), np.concatenate(scores)

    def _best_count(self, X: np.ndarray, seed: int) -> int:
        """Add Gaussians, each with rows enough for a covariance, until two in turn do not help."""
        most = min(_MOST_COMPONENTS, len(X) // (2 * X.shape[1] + 2))
        criteria: list[float] = []
        for count in range(1, max(most, 1) + 1):
            criteria.append(self._mixture(X, count, seed).bic(X))
            if count - np.argmin(criteria) > 2:
                break
        return int(np.argmin(criteria)) + 1

    def _mixture(self, X: np.ndarray, count: int, seed: int) -> Mixture:
        """EM from k-means, or on a long table from a mixture fitted to a sample of it."""
        count = at_most_distinct(count, X)
        if count == 1:
            return Mixture.from_moments(moments(X), self.reg_covar)
        enough = max(2000, 25 * count * X.shape[1])
        if len(X) > 2 * enough:
            start = self._mixture(X[sample_rows(len(X), enough, seed)], count, seed).expect(X)[1]
        else:
            labels = kmeans(X, count, np.random.default_rng(seed)).labels_
            start = (np.arange(count)[:, None] == labels).astype(np.float64)
        return expectation_maximisation(X, start, self.reg_covar)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        standard = X - self.mean_
        standard /= self.scale_
        if not np.vdot(standard, standard) < 1e200:
            standard.clip(-1e100, 1e100, out=standard)
        return self.density_.log_density(standard) - np.log(self.scale_).sum()

    def _with_windows_on(self, X: Any) -> Self:
        """A fitted Parzen density with its scales, bandwidth and offset, but on these rows."""
        moved = copy(self)
        rows = (without_outliers(self._features(X))[0] - self.mean_) / self.scale_
        moved.density_ = replace(self.density_, rows=rows)
        return moved

    @property
    def n_components_(self) -> int | None:
        return len(self.density_.shares) if isinstance(self.density_, Mixture) else None

    @property
    def bandwidth_(self) -> float | None:
        return self.density_.width if isinstance(self.density_, Parzen) else None

    def _check_state(self) -> None:
        super()._check_state()
        for values in (self.mean_, self.scale_):
            require_array(values, "a figure by column", shape=(self.n_features_in_,))
        require(
            isinstance(self.density_, Mixture | Parzen)
            and self.density_.n_features == self.n_features_in_,
            "the density covers the columns",
        )
