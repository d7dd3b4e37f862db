"""The SVM whose penalties are the costs, with FSVM-CIL's weights for instance complexity."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import expit

from steelyard.decisions.costs import Costs
from steelyard.estimator.parameters import check_option, check_positive, parameters
from steelyard.numerics.kernel_machine import DualSolver, KernelMachine
from steelyard.numerics.kernels import squared_distances_from_mean
from steelyard.svm.classifier import BinaryProblem, CostSVC


@parameters
class BiasedPenaltySVC(CostSVC):
    """A support vector classifier that penalises each row by what getting it wrong costs.

    A positive row's penalty is C * (fn - tp) and a negative row's C * (fp - tn), never below 0.
    Neither features nor costs are scaled.

    Parameters
    ----------
    costs : Costs, optional
        Class or per-row costs. By default they are balanced, which gives the imbalance ratio.
    C : float, default=1.0
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two matrices and returns the kernel between their rows.
    gamma, degree, coef0, tol : as in scikit-learn's `SVC`, with its defaults.
    class_weight : dict by label or "balanced", optional
        In place of `costs`, as in `SVC`: what missing each class costs, or 1 if it is not named.
    complexity : {None, "class_centre", "centre", "margin"}, default=None
        Lower a row's penalty with its distance d from its class's mean, from the mean of all
        rows, or from the boundary of a plain SVM fitted first (FSVM-CIL).
    decay : "linear" or float, default="linear"
        The factor for `complexity`: 1 - d / (1.01 max d), or 2 / (1 + exp(decay * d)).
    probability : bool, default=False
        Calibrate on five folds. `predict` then takes the decision of least expected cost.
    multiclass : {"ovo", "ovr", "ecoc"}, default="ovo"
    solver : {"auto", "exact", "low_rank"}, default="auto"
        "auto" is exact up to 100,000 rows. The linear kernel is exact at any size.
    n_components : int, default=512
        The rank of the low-rank solver, which takes 4 bytes a row for each.
    cache_size : float, default=200
        Megabytes for kernel values.
    max_iter : int, default=-1
        The most SMO steps, Newton steps or passes; -1 leaves the limit to the solver.
    drop : column names or positions, optional
        Columns that are not features. Costs may still read them.
    random_state : int, optional
        Seeds calibration folds, landmarks and random codes.

    Attributes
    ----------
    solver_ : "exact", "linear" or "low_rank".
    gamma_ : the number that `gamma` stood for.
    gap_, n_iter_ : the largest breach of the optimality conditions, and the steps taken.
    intercept_, coef_ : one entry for each machine; `coef_` for the linear kernel only.
    support_, support_vectors_, n_support_ : the support rows, and their count by class.
    dual_coef_ : each machine's signed dual variables, with a column for each of `support_`.
    objective_ : the dual objective, summed over the machines.
    machines_, code_ : the two-class machines, and each class's side in each.

    Examples
    --------
    >>> from steelyard import Costs
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> costs = Costs.binary(positive=0, fn=10, fp=1)
    >>> model = BiasedPenaltySVC(costs=costs).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    costs: Costs | None = None
    _: KW_ONLY
    C: float = 1.0
    kernel: Any = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    class_weight: Any = None
    complexity: str | None = None
    decay: float | str = "linear"
    probability: bool = False
    multiclass: str = "ovo"
    solver: str = "auto"
    n_components: int = 512
    cache_size: float = 200
    max_iter: int = -1
    drop: Any = None
    random_state: Any = None

    def _prepare(self, columns: list[BinaryProblem]) -> None:
        check_option("complexity", self.complexity, (None, "class_centre", "centre", "margin"))
        if self.decay not in ("linear", 0):
            check_positive("decay", self.decay, otherwise="'linear', 0 or ")

    def _fit_machine(self, X: Any, problem: BinaryProblem, solver: DualSolver) -> KernelMachine:
        penalties = self.C * problem.regret
        if self.complexity and len(penalties):
            penalties *= self._membership(self._distances(X, problem, solver))
        return problem.solve(X, solver, penalties)

    def _distances(self, X: Any, problem: BinaryProblem, solver: DualSolver) -> np.ndarray:
        if self.complexity == "margin":
            plain = problem.solve(X, solver, np.full(len(problem.rows), float(self.C)))
            return np.abs(plain(X[problem.rows]))
        table = solver.kernel.points(X) if self.kernel == "precomputed" else X
        groups = problem.signs if self.complexity == "class_centre" else np.zeros(len(problem.rows))
        squares = np.empty(len(groups))
        for group in np.unique(groups):
            own = groups == group
            points = table[problem.rows[own]]
            squares[own] = squared_distances_from_mean(points, problem.weights[own])
        return np.sqrt(squares)

    def _membership(self, distances: np.ndarray) -> np.ndarray:
        if self.decay == "linear":
            return 1 - distances / (1.01 * distances.max() or 1.0)
        return 2 * expit(-float(self.decay) * distances)
