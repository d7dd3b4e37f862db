"""The one-class SVM and SVDD: one dual problem, with and without a linear term."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from steelyard.errors import InputError
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.inputs import check_weights
from steelyard.estimator.parameters import parameters
from steelyard.numerics.distances import dense, is_very_sparse, squared_distances
from steelyard.numerics.kernel_machine import DualSolver, KernelMachine
from steelyard.numerics.kernels import CachedPoints, kernel_variance
from steelyard.numerics.qp import Problem, with_sum
from steelyard.oneclass.description import Description, holdout_splits
from steelyard.svm.kernel_estimator import KernelEstimator

# New rows are rejected about as often as training rows are support vectors. With
# gamma="adaptive" that share may exceed nu by this much, and gamma is halved at most this often.
_TOLERATED_EXCESS = 0.04
_MOST_HALVINGS = 3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@parameters
class SupportDescription(KernelEstimator, Description):
    """Base of the two methods, which have the same parameters."""

    _gamma_rules = ("adaptive", "scale", "auto")

    nu: float = 0.05
    _: KW_ONLY
    kernel: Any = "rbf"
    gamma: float | str = "adaptive"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    solver: str = "auto"
    n_components: int = 512
    cache_size: float = 200
    max_iter: int = -1
    random_state: Any = None

    def _fit_machine(
        self, X: Any, sample_weight: Any, *, ball: bool
    ) -> tuple[KernelMachine, float]:
        """What `_solve` gives, after any widening that gamma="adaptive" calls for."""
        weights = check_weights(sample_weight, X.shape[0])
        solver = self._make_solver(X, weights)
        machine, square = self._solve(X, weights, solver, ball)
        is_adaptive = self.gamma == "adaptive" and self.kernel == "rbf"
        most = (self.nu + _TOLERATED_EXCESS) * weights.sum()
        if not is_adaptive or weights[machine.support].sum() <= most or len(machine.support) < 2:
            return machine, square
        for _ in range(_MOST_HALVINGS):
            solver = replace(solver, kernel=replace(solver.kernel, gamma=solver.kernel.gamma / 2))
            machine, square = self._solve(X, weights, solver, ball)
            if weights[machine.support].sum() <= most:
                break
        # An RBF ball has the same boundary as the half-space, and an intercept larger by 1/2.
        level = self._held_out_level(X, weights, solver, machine) + (0.5 if ball else 0.0)
        return replace(machine, intercept=max(machine.intercept, level)), square

    def _held_out_level(
        self, X: Any, weights: np.ndarray, solver: DualSolver, fitted: KernelMachine
    ) -> float:
        """The intercept at which the one-class SVM rejects a share nu of rows that it never saw."""
        start = np.zeros(len(weights))
        start[fitted.support] = fitted.coefficients
        counted = np.flatnonzero(weights)
        X, weights, start = X[counted], weights[counted], start[counted]
        # The folds share one kernel matrix, of which they need little more than the support's rows.
        points, fits = solver.kernel.points(X), 8 * len(counted) ** 2 <= solver.cache_bytes
        points = CachedPoints(points) if fits else points
        tol = solver.tol * kernel_variance(solver.kernel, X, np.arange(len(counted)))

        def score(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            if solver.method != "exact":
                machine, _ = self._solve(X[train], weights[train], solver, ball=False)
                return machine(X[held]) - machine.intercept
            bounds, total = self._bounds(weights[train])
            warm = with_sum(total, np.minimum(total * start[train], bounds), 0 * bounds, bounds)
            problem = Problem(0 * bounds, 0 * bounds, bounds, warm)
            duals = replace(solver, tol=tol).solve(points[train], problem).coefficients
            return points[held].times(points[train[duals > 0]], duals[duals > 0] / total)

        rows, scores = cross_predict(score, holdout_splits(X, seed=0))
        return -float(np.quantile(scores, self.nu, weights=weights[rows], method="inverted_cdf"))

    def _bounds(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The dual variables' bounds and their sum."""
        # LIBSVM's scale, on which bounds are 1 and the variables sum to nu * n, sets what `tol`
        # means. Below a sum of 1, or for a kernel that hardly varies, that is far too loose.
        total = max(self.nu * len(weights), 1.0)
        return weights * (total / (self.nu * weights.sum())), total

    def _solve(
        self, X: Any, weights: np.ndarray, solver: DualSolver, ball: bool
    ) -> tuple[KernelMachine, float]:
        """The machine whose dual variables sum to 1, and its |w|^2."""
        rows = np.flatnonzero(weights)
        bounds, total = self._bounds(weights[rows])
        unit = kernel_variance(solver.kernel, X, rows)
        targets = total * solver.kernel.diagonal(X)[rows] / 2 if ball else np.zeros(len(rows))
        start = bounds if self.nu == 1 else _fill(bounds, total)
        problem = Problem(targets, 0 * bounds, bounds, start)
        solver = replace(solver, tol=solver.tol * unit)
        machine, solution = solver.fit(X, rows, problem)

        # Rows on the boundary scatter around it by up to the tolerance. All count as inside, so
        # only rows at their bound are outside, and those are at most a share nu.
        outermost = solution.residual_range()[0]
        level = max(solution.intercept, outermost + solver.tol / 4 + 1e-13 * abs(outermost))
        square = float(np.sum(solution.coefficients * (targets - solution.residuals))) / total**2
        scaled = replace(
            machine,
            weights=machine.weights / total,
            intercept=level / total,
            coefficients=machine.coefficients / total,
            objective=machine.objective / total**2,
            gap=machine.gap / unit,
        )
        return scaled, square

    def _check_state(self) -> None:
        super()._check_state()
        self._check_machines(1, self.n_features_in_)


def _fill(bounds: np.ndarray, total: float) -> np.ndarray:
    """A feasible start with few rows in it, spread over the table in case that is sorted."""
    order = np.argsort(np.arange(len(bounds)) * _GOLDEN_RATIO % 1)
    start = np.empty(len(bounds))
    start[order] = total - (np.cumsum(bounds[order]) - bounds[order])
    return np.where(start > bounds - 1e-12 * total, bounds, start) * (start > 1e-12 * total)


class OneClassSVM(SupportDescription):
    """The half-space, in the kernel's space, that parts the rows from the origin most widely.

    The dual variables sum to 1, so scores are scikit-learn's divided by nu * n.

    Parameters
    ----------
    nu : float in (0, 1], default=0.05
        At most this share of the training rows is rejected, and at least this share are
        support vectors.
    gamma : "adaptive", "scale", "auto" or float, default="adaptive"
        "adaptive" is "scale", unless the RBF boundary would then reject far more than `nu` of new
        rows, as with few rows in many columns. The kernel is then widened, and the boundary moved
        out as far as held-out rows call for. The others give the plain optimum.
    kernel, degree, coef0, tol : as in `steelyard.svm.BiasedPenaltySVC`.
    solver, n_components, cache_size, max_iter, random_state : likewise.

    Attributes
    ----------
    offset_ : rho, the score on the boundary.
    coef_ : the weights, for the linear kernel.
    solver_, gamma_, gap_, n_iter_ : as for the SVMs.
    support_, support_vectors_, dual_coef_, objective_ : likewise.

    Examples
    --------
    >>> import numpy as np
    >>> normal = np.random.default_rng(0).normal(size=(200, 2))
    >>> OneClassSVM().fit(normal).predict([[0, 0], [9, 9]]).tolist()
    [1, -1]
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = self._start_fit(X)
        machine, _ = self._fit_machine(X, sample_weight, ball=False)
        self._set_machines([machine], X)
        self.offset_ = -machine.intercept
        self._warn_if_not_converged(self.gap_)
        return self

    def _scores(self, X: Any) -> np.ndarray:
        return self._expansion(X)[:, 0] + self.offset_

    @property
    def coef_(self) -> np.ndarray:
        self._check_fitted()
        return self._primal_weights(self.n_features_in_)


class SVDD(SupportDescription):
    """Support vector data description: the smallest ball, in the kernel's space, around most rows.

    A row's score is the squared radius less its squared distance from the centre.

    Parameters
    ----------
    nu : float in (0, 1], default=0.05
        At most this share of the training rows is outside the ball. Tax and Duin's C is
        1 / (nu * n).
    gamma : as in `OneClassSVM`.
    kernel, degree, coef0, tol : as in `steelyard.svm.BiasedPenaltySVC`.
    solver, n_components, cache_size, max_iter, random_state : likewise.

    Attributes
    ----------
    radius_, radius_squared_ : in the kernel's space.
    centre_ : for the linear kernel, the only one whose centre is a point among the rows.
    offset_ : 0, since the score is already 0 on the boundary.
    solver_, gamma_, gap_, n_iter_ : as for the SVMs.
    support_, support_vectors_, dual_coef_, objective_ : likewise.

    Examples
    --------
    >>> import numpy as np
    >>> normal = np.random.default_rng(0).normal(size=(200, 2))
    >>> SVDD().fit(normal).predict([[0, 0], [9, 9]]).tolist()
    [1, -1]
    """

    radius_squared_: float
    diagonal_: float | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = given = self._start_fit(X)
        # A ball moves with its rows, and squares of far-off rows would swamp their differences.
        movable = self.kernel == "linear" and not is_very_sparse(X)
        origin = dense(X).mean(axis=0) if movable else 0.0
        X = dense(X) - origin if movable else X
        machine, square = self._fit_machine(X, sample_weight, ball=True)
        self.radius_squared_ = max(2 * machine.intercept + square, 0.0)
        if movable:
            centre = machine.weights @ machine.vectors + origin
            machine = replace(machine, vectors=centre[None], weights=np.ones(1))
        self._set_machines([machine], given)
        self.offset_ = 0.0
        self.diagonal_ = _constant(X.diagonal()) if self.kernel == "precomputed" else None
        self._warn_if_not_converged(self.gap_)
        return self

    def score_samples(self, X: Any, diagonal: Any = None) -> np.ndarray:
        """R^2 - squared distance. A precomputed kernel needs `diagonal`, each new row's K(x, x),
        unless that was the same for all training rows."""
        X = self._features(X)
        if self.solver_ == "linear":
            return self.radius_squared_ - squared_distances(X, self.centre_)
        return 2 * self._expansion(X)[:, 0] - self._own_kernel(X, diagonal)

    def decision_function(self, X: Any, diagonal: Any = None) -> np.ndarray:
        """The same as `score_samples`: negative outside the ball."""
        return self.score_samples(X, diagonal)

    def predict(self, X: Any, diagonal: Any = None) -> np.ndarray:
        """+1 for rows inside the ball or on it, -1 for the others."""
        return np.where(self.score_samples(X, diagonal) >= 0, 1, -1)

    def _own_kernel(self, X: Any, diagonal: Any) -> Any:
        if self._expansion.kernel.form != "precomputed":
            return self._expansion.kernel.diagonal(X)
        if diagonal is None and self.diagonal_ is not None:
            return self.diagonal_
        if np.shape(diagonal) != (len(X),):
            raise InputError(
                "A distance needs each row's kernel value with itself, which a precomputed matrix "
                f"does not hold. Pass those {len(X):,} values as diagonal=."
            )
        return np.asarray(diagonal, dtype=np.float64)

    @property
    def radius_(self) -> float:
        self._check_fitted()
        return float(np.sqrt(self.radius_squared_))

    @property
    def centre_(self) -> np.ndarray:
        self._check_fitted()
        return self._primal_weights(self.n_features_in_)[0]


def _constant(values: np.ndarray) -> float | None:
    return float(values[0]) if np.allclose(values, values[0], rtol=1e-12, atol=0) else None
