"""The cost-sensitive hinge SVM of Masnadi-Shirazi and Vasconcelos."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steelyard.decisions.costs import Costs
from steelyard.errors import InputError
from steelyard.estimator.parameters import check_positive, parameters
from steelyard.numerics.kernel_machine import DualSolver, KernelMachine
from steelyard.svm.classifier import BinaryProblem, CostSVC

#: By default kappa is (cheaper cost / dearer cost) to this power; the benchmark compares powers.
KAPPA_POWER = 0.5


@parameters
class CostSensitiveHingeSVC(CostSVC):
    """A support vector classifier whose margins, as well as its penalties, follow the costs.

    Rows of the dearer class must clear a margin of 1, and rows of the cheaper class only `kappa`.
    So the boundary leans towards the cheaper class even where no training row is misclassified.

    Parameters
    ----------
    costs : Costs, optional
        Class or per-row costs. By default they are balanced.
    kappa : "auto", "published" or float in (0, 1], default="auto"
        "auto" is the square root of the cheaper class's mean cost over the dearer's. With that or
        a number, the penalties are those of `BiasedPenaltySVC`. "published" takes fn and fp as
        they are, for penalties C * fn and C * (2 fp - 1) and kappa = 1 / (2 fp - 1).
    C, kernel, gamma, degree, coef0, tol, class_weight, probability : as in `BiasedPenaltySVC`.
    multiclass, solver, n_components, cache_size, max_iter, drop, random_state : likewise.

    Attributes
    ----------
    kappa_ : the narrower margin; with many classes, an array with one for each machine.

    The others are those of `BiasedPenaltySVC`.

    Examples
    --------
    >>> from steelyard import Costs
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> costs = Costs.binary(positive=0, fn=10, fp=1)
    >>> model = CostSensitiveHingeSVC(costs=costs).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    costs: Costs | None = None
    _: KW_ONLY
    kappa: float | str = "auto"
    C: float = 1.0
    kernel: Any = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    class_weight: Any = None
    probability: bool = False
    multiclass: str = "ovo"
    solver: str = "auto"
    n_components: int = 512
    cache_size: float = 200
    max_iter: int = -1
    drop: Any = None
    random_state: Any = None

    def _prepare(self, columns: list[BinaryProblem]) -> None:
        if self.kappa not in ("auto", "published"):
            check_positive("kappa", self.kappa, most=1, otherwise="'auto', 'published' or ")
        if self.kappa == "published" and self.costs is None:
            raise InputError("kappa='published' reads fn and fp as they are, so it needs costs.")
        kappas = [self._kappa(problem) for problem in columns]
        self.kappa_ = kappas[0] if len(kappas) == 1 else np.array(kappas)

    def _narrow_side(self, problem: BinaryProblem) -> float:
        """The cheaper side. At equal costs, and in the published form, it is the negative one."""
        costs = self.pricing_.costs
        negative = 1.0 if costs.positive is not None and costs.positive == costs.labels[0] else -1.0
        if self.kappa == "published" and costs.positive is not None:
            return negative
        values = problem.price if self.kappa == "published" else problem.regret
        dearer = problem.mean(values, negative) > problem.mean(values, -negative) * (1 + 1e-12)
        return -negative if dearer else negative

    def _kappa(self, problem: BinaryProblem) -> float:
        narrow = self._narrow_side(problem)
        if self.kappa == "published":
            lowest = problem.price[problem.signs == narrow].min(initial=np.inf)
            if lowest <= 0.5:
                raise InputError(
                    f"kappa='published' weighs a false positive by 2 * fp - 1, so fp must be above "
                    f"0.5, not {lowest:g}. Scale the costs up, or use kappa='auto'."
                )
            return 1 / (2 * (problem.mean(problem.price, narrow) or 1.0) - 1)
        if self.kappa != "auto":
            return float(self.kappa)
        cheaper, dearer = (problem.mean(problem.regret, side) for side in (narrow, -narrow))
        return float((cheaper / dearer) ** KAPPA_POWER) if cheaper else 1.0

    def _fit_machine(self, X: Any, problem: BinaryProblem, solver: DualSolver) -> KernelMachine:
        narrow = problem.signs == self._narrow_side(problem)
        if self.kappa != "published":
            margins = np.where(narrow, self._kappa(problem), 1.0)
            return problem.solve(X, solver, self.C * problem.regret, margins)
        penalties = np.where(narrow, 2 * problem.price - 1, problem.price).clip(min=0)
        return problem.solve(X, solver, self.C * penalties, 1 / np.where(narrow, penalties, 1.0))
