"""What every support vector estimator shares: kernel and solver options, and fitted attributes."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.sparsefuncs import mean_variance_axis

from steelyard._support.state import require
from steelyard.errors import InputError, SteelyardWarning, listed, warn
from steelyard.estimator.inputs import as_numbers
from steelyard.estimator.parameters import check_count, check_option, check_positive, seeds
from steelyard.numerics.distances import dense, is_very_sparse, squared_norms
from steelyard.numerics.extremes import column_ranges
from steelyard.numerics.kernel_machine import DualSolver, KernelExpansion, KernelMachine
from steelyard.numerics.kernels import KERNELS, Kernel

#: With more rows than this, `solver="auto"` approximates the kernel.
MOST_EXACT_ROWS = 100_000
_MAX_VARIANCE_INFLATION = 1000.0


class NotConvergedWarning(SteelyardWarning, ConvergenceWarning):
    """A solver stopped short of its tolerance."""

    code = "not_converged"


class KernelEstimator:
    """Mixin for estimators whose fitted state is `machines_` and `solver_`."""

    _not_saved = ("_support_rows",)
    _gamma_rules: ClassVar[tuple[str, ...]] = ("scale", "auto")

    kernel: Any
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    cache_size: float
    max_iter: int
    solver: str
    n_components: int
    random_state: Any
    machines_: list[KernelMachine]
    solver_: str
    _check_fitted: Callable[[], None]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def _robust_to_extremes(self) -> bool:
        """A far row has no say in the RBF kernel. In the user's own it may or may not."""
        return self.kernel not in ("linear", "poly")

    def _numbers(self, X: Any) -> Any:
        X = as_numbers(X, sparse=self.kernel != "precomputed")
        return sparse.csr_array(X) if isinstance(X, sparse.spmatrix) else X

    def _set_machines(self, machines: list[KernelMachine], X: Any) -> None:
        self.machines_, self._expansion = machines, KernelExpansion(machines)
        # The other solvers score without these rows, so a model file does not hold them.
        self._support_rows = None if self.solver_ == "exact" else X[self.support_]

    @cached_property
    def _expansion(self) -> KernelExpansion:
        """The machines, ready to score. Before `fit`, this raises scikit-learn's error."""
        self._check_fitted()
        return KernelExpansion(self.machines_)

    def _make_solver(self, X: Any, weights: np.ndarray) -> DualSolver:
        """Check the options and settle those that depend on the rows of weight above 0."""
        if not callable(self.kernel):
            check_option("kernel", self.kernel, KERNELS)
        check_option("solver", self.solver, ("auto", "exact", "low_rank"))
        if not (isinstance(self.coef0, Real) and np.isfinite(self.coef0)):
            raise InputError(f"coef0 must be a finite number, not {self.coef0!r}.")
        method = self.solver
        if self.kernel == "linear":
            method = "linear"
        elif self.kernel == "precomputed":
            _check_kernel_matrix(X, self.solver)
            method = "exact"
        elif method == "auto":
            # The sigmoid kernel is indefinite, so no inner products of features approximate it.
            many = np.count_nonzero(weights) > MOST_EXACT_ROWS and self.kernel != "sigmoid"
            method = "low_rank" if many else "exact"
        degree = check_count("degree", self.degree, 0)
        kernel = Kernel(self.kernel, self._gamma(X, weights), degree, float(self.coef0))
        self.solver_, is_limited = method, self.max_iter != -1
        return DualSolver(
            kernel,
            method,
            tol=check_positive("tol", self.tol),
            cache_bytes=check_positive("cache_size", self.cache_size) * 2**20,
            max_steps=check_count("max_iter", self.max_iter, 1, "-1 or ") if is_limited else None,
            n_components=check_count("n_components", self.n_components),
            seed=seeds(self.random_state, 1)[0],
        )

    def _gamma(self, X: Any, weights: np.ndarray) -> float:
        if self.gamma not in self._gamma_rules:
            return check_positive("gamma", self.gamma, otherwise=f"{listed(self._gamma_rules)} or ")
        if self.gamma == "auto" or self.kernel not in ("rbf", "poly", "sigmoid"):
            return 1 / int(X.shape[1])
        X = X if weights.all() else X[np.flatnonzero(weights)]
        variance = _variance(X)
        # An offset or an extreme cell swells that variance, but sets no typical rows apart.
        robust = _robust_variance(X) if _may_be_inflated(X, variance) else variance
        if variance > _MAX_VARIANCE_INFLATION * robust > 0:
            if self.kernel == "rbf" and not is_very_sparse(X):
                variance = robust
            elif variance > _MAX_VARIANCE_INFLATION**2 * robust:
                raise InputError(
                    "An extreme value, or a column's distance from 0, drowns the differences "
                    "between rows in this kernel. Put steelyard.features.TableEncoder before it."
                )
        return float(1 / (X.shape[1] * variance)) if variance > 1e-300 else 1.0

    def _warn_if_not_converged(self, gap: float) -> None:
        if not gap <= self.tol:
            message = (
                f"{type(self).__name__} did not converge: after {self.n_iter_:,} steps a gap of "
                f"{gap:.3g} remains in the optimality conditions, above tol={self.tol:g}. Scale "
                "the features, or raise max_iter or tol."
            )
            warn(NotConvergedWarning(message))

    @property
    def support_(self) -> np.ndarray:
        supports = [machine.support for machine in self._expansion.machines]
        return supports[0] if len(supports) == 1 else np.unique(np.concatenate(supports))

    @property
    def support_vectors_(self) -> Any:
        if any(m.vectors is not None for m in self._expansion.machines) and self.solver_ == "exact":
            return self._expansion.vectors[0]
        if (rows := getattr(self, "_support_rows", None)) is None:
            raise AttributeError("This model does not keep its support vectors: use X[support_].")
        return rows

    @property
    def dual_coef_(self) -> np.ndarray:
        support = self.support_
        coefficients = np.zeros((len(self.machines_), len(support)))
        for own, machine in zip(coefficients, self.machines_, strict=True):
            own[np.searchsorted(support, machine.support)] = machine.coefficients
        return coefficients

    @property
    def intercept_(self) -> np.ndarray:
        return self._expansion.intercepts.copy()

    @property
    def objective_(self) -> float:
        return sum(machine.objective for machine in self._expansion.machines)

    @property
    def gamma_(self) -> float:
        return self._expansion.kernel.gamma

    @property
    def gap_(self) -> float:
        return max(machine.gap for machine in self._expansion.machines)

    @property
    def n_iter_(self) -> int:
        return sum(machine.steps for machine in self._expansion.machines)

    def _primal_weights(self, n_features: int) -> np.ndarray:
        if self.solver_ != "linear":
            raise AttributeError("Only kernel='linear' has weights in the features' own space.")
        return self._expansion.primal_weights(n_features)

    def _check_machines(self, count: int, n_features: int) -> None:
        require(
            len(self.machines_) == count and all(m.takes(n_features) for m in self.machines_),
            "the machines match the classes and the features",
        )
        require(self.solver_ in ("exact", "linear", "low_rank"), "the solver is known")


def _variance(X: Any) -> float:
    """Of all cells together, as scikit-learn's gamma="scale" takes it."""
    size = X.shape[0] * X.shape[1]
    mean, mean_square = X.sum() / size, squared_norms(X).sum() / size
    if sparse.issparse(X) or mean**2 < mean_square / 2:
        return float(mean_square - mean**2)
    return float(X.var())


def _may_be_inflated(X: Any, variance: float) -> bool:
    """False if a few pairs of rows show that, which spares most tables `_robust_variance`."""
    if sparse.issparse(X) or len(X) < 64:
        return True
    sample = X[:: len(X) // 64]
    differences = np.sort(np.abs(sample[:32] - sample[32:64]), axis=0)
    return bool(variance > _MAX_VARIANCE_INFLATION / 10 * np.mean(differences[8] ** 2))


def _robust_variance(X: Any) -> float:
    """The columns' mean variance, with extreme values drawn in to the others."""
    if is_very_sparse(X):
        return float(mean_variance_axis(X, 0)[1].mean())
    X = dense(X)
    low, high = column_ranges(X)[1]
    return float((X.clip(low, high) - low).var(axis=0).mean())


def _check_kernel_matrix(X: np.ndarray, solver: str) -> None:
    if solver == "low_rank":
        raise InputError("A precomputed kernel is always solved exactly. Use solver='auto'.")
    if X.shape[0] != X.shape[1]:
        raise InputError(
            f"A precomputed kernel must be a square matrix over the training rows, not {X.shape}."
        )
    step = 1 + len(X) // 256
    sample = X[::step, ::step]
    if np.abs(sample - sample.T).max() > 1e-5 * np.abs(sample).max():
        raise InputError("A precomputed kernel must be symmetric. Pass K(X, X) to fit.")
