"""Logistic regression."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from steelyard.errors import warn
from steelyard.estimator.parameters import check_class_weight, check_count, check_number, parameters
from steelyard.linear.base import LinearClassifier
from steelyard.numerics.logistic import fit_logistic


@parameters
class NewtonLogisticRegression(LinearClassifier):
    """Logistic regression, multinomial for many classes, fitted by damped Newton steps.

    Minimises `sum(sample_weight * log loss) + alpha * penalty`, where the penalty is
    `l1_ratio * sum(abs(coef_)) + (1 - l1_ratio) / 2 * sum(coef_ ** 2)`. It takes dense or sparse
    numbers, which need no scaling to converge.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty, scikit-learn's `1 / C`. 0 gives maximum likelihood.
    l1_ratio : float from 0 to 1, default=0.0
        0 is ridge, 1 the lasso, which sets coefficients to exactly 0, and between the elastic net.
    class_weight : dict by label or "balanced", optional
        Multiplies the row weights, as in scikit-learn, and so tilts the probabilities.
    fit_intercept : bool, default=True
        Whether there is an intercept. It is never penalised.
    tol : float, default=1e-8
        The last step is the first that promises less than this share of the loss.
    max_iter : int, default=100
        The most Newton steps. Reaching it gives a warning.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    loss_ : float
        The minimised objective; with `alpha=0`, the negative log-likelihood.
    n_iter_ : int
        The Newton steps taken on all rows.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> NewtonLogisticRegression().fit(X, y).predict([[0], [5]]).tolist()
    [0, 1]
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.0
    class_weight: Any = None
    fit_intercept: bool = True
    tol: float = 1e-8
    max_iter: int = 100

    _takes_sparse = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter)
        training = self._start_fit(X, y, sample_weight)
        factors = check_class_weight(self.class_weight, self.classes_, training.class_weights)
        fit = fit_logistic(
            self._training_numbers(training),
            training.codes,
            training.weights * factors[training.codes],
            len(self.classes_),
            alpha=self.alpha * (1 - self.l1_ratio),
            l1=self.alpha * self.l1_ratio,
            fit_intercept=bool(self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
        )
        if fit.separated:
            warn(
                "Some or all of the rows are perfectly separable, so without a penalty the "
                "coefficients have no finite best value and the probabilities are too sure. "
                "Set alpha above 0."
            )
        elif not fit.converged:
            warn(
                f"Logistic regression did not converge in {fit.n_iter} Newton steps. "
                "Raise max_iter or alpha, or scale the columns."
            )
        self.coef_, self.intercept_ = np.asfortranarray(fit.coef), fit.intercept
        self.loss_, self.n_iter_ = fit.loss, fit.n_iter
        return self
