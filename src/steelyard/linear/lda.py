"""Fisher's linear discriminant analysis."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from steelyard._support.state import require_array
from steelyard.errors import InputError
from steelyard.estimator.parameters import check_count, check_number, check_priors, parameters
from steelyard.linear.base import LinearClassifier
from steelyard.numerics.discriminant import Shrinkage, fit_discriminant, measure_scatter


@parameters
class FisherLDA(TransformerMixin, LinearClassifier):
    """The directions that best separate the classes, as a projection and as a classifier.

    A row goes to the nearest projected class mean, after allowing for the priors.

    Parameters
    ----------
    n_components : int, optional
        How many directions `transform` keeps. Classification always uses all of them.
    priors : "uniform", dict by label or sequence, optional
        Class shares; by default those of the training rows. "uniform" puts the threshold
        midway between the projected means. Priors move the threshold, never the directions.
    shrinkage : float from 0 to 1 or "auto", optional
        How far to shrink the within-class scatter towards its diagonal; "auto" estimates that.
        By default it is estimated only when a singular scatter leaves no answer without it.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The linear scores: one row for two classes, else one for each class.
    directions_ : ndarray of shape (n_components, n_features)
        Unit vectors, best first, pointing towards the last class.
    scalings_ : ndarray of shape (n_features, n_components)
        The same directions, scaled so that projected classes have a pooled variance of 1.
    eigenvalues_ : ndarray of shape (n_components,)
        Between-class over within-class scatter along each direction.
    within_scatter_, between_scatter_ : ndarray of shape (n_features, n_features)
        Weighted sums of outer products, before any shrinkage.
    means_, mean_ : ndarray
        The mean of each class, and of all rows.
    priors_ : ndarray of shape (n_classes,)
    shrinkage_ : float
        The shrinkage that was used.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> FisherLDA().fit(X, y).transform(X).shape
    (150, 2)
    """

    n_components: int | None = None
    _: KW_ONLY
    priors: Any = None
    shrinkage: Shrinkage = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.shrinkage not in (None, "auto"):
            check_number("shrinkage", self.shrinkage, 0, 1, otherwise="None, 'auto' or ")
        training = self._start_fit(X, y, sample_weight)
        n_classes, kept = len(self.classes_), self._component_count()
        self.priors_ = training.class_weights / training.weights.sum()
        if self.priors is not None:
            self.priors_ = check_priors(self.priors, self.classes_)
        rows = self._training_numbers(training)
        scatter = measure_scatter(rows, training.codes, training.weights, n_classes)
        fit = fit_discriminant(scatter, self.shrinkage, self.priors_)

        self.coef_, self.intercept_ = fit.coef, fit.intercept
        if n_classes == 2:
            self.coef_, self.intercept_ = np.diff(fit.coef, axis=0), np.diff(fit.intercept)
        self.scalings_, self.eigenvalues_ = fit.scalings[:, :kept].copy(), fit.eigenvalues[:kept]
        self.within_scatter_, self.between_scatter_ = scatter.within, scatter.between
        self.mean_, self.means_ = scatter.mean, scatter.mean + scatter.offsets
        self.shrinkage_ = fit.shrinkage
        return self

    def _component_count(self) -> int:
        most = min(len(self.classes_) - 1, self.n_features_in_)
        kept = most if self.n_components is None else check_count("n_components", self.n_components)
        if kept > most:
            raise InputError(
                f"n_components={kept} is too many: {len(self.classes_)} classes in "
                f"{self.n_features_in_} columns have at most {most}."
            )
        return kept

    @property
    def directions_(self) -> np.ndarray:
        lengths = np.linalg.norm(self.scalings_, axis=0)
        return (self.scalings_ / np.where(lengths > 0, lengths, 1.0)).T

    def transform(self, X: Any) -> np.ndarray:
        """Each row's position along the directions, from the mean of the training rows."""
        return (self._numbers(self._features(X)) - self.mean_) @ self.scalings_

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"fisherlda{i}" for i in range(self.scalings_.shape[1])], dtype=object)

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.mean_, "mean_", shape=(self.n_features_in_,))
        require_array(self.scalings_, "scalings_", shape=(self.n_features_in_, None))
