"""The cost-sensitive SVM classifier. A method only states each row's penalty and margin."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import costs_of_truth, regrets, take_cells
from steelyard.errors import InputError
from steelyard.estimator.base import CostClassifier, Training, best_class
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.folds import make_splits
from steelyard.estimator.inputs import as_numbers, check_extremes, linear_scores
from steelyard.estimator.parameters import check_class_weight, check_option, check_positive
from steelyard.multiclass import codes
from steelyard.numerics.kernel_machine import DualSolver, KernelMachine
from steelyard.numerics.qp import Problem
from steelyard.numerics.threads import serial_blas
from steelyard.svm.kernel_estimator import KernelEstimator

_CALIBRATION_FOLDS = 5


@dataclass(frozen=True, eq=False)
class BinaryProblem:
    """The rows of one two-class problem, none with a weight of 0.

    `price` is what deciding the other side costs, and `regret` how much of that being right saves.
    """

    rows: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    price: np.ndarray
    regret: np.ndarray

    @classmethod
    def of(cls, training: Training, column: np.ndarray) -> Self:
        """The problem that a column of the code matrix sets."""
        rows = np.flatnonzero(column[training.codes] * training.weights)
        actual, opposed = training.codes[rows], np.outer(column, column) < 0
        shares = opposed / np.maximum(opposed.sum(axis=1, keepdims=True), 1)
        cells = take_cells(training.cells, rows)
        price, regret = (
            costs_of_truth(np.einsum("nad,ad->na", each, shares), actual)
            for each in (cells, regrets(cells))
        )
        return cls(rows, column[actual].astype(np.float64), training.weights[rows], price, regret)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def mean(self, values: np.ndarray, sign: float) -> float:
        """The weighted mean over one side; 0 if it is empty."""
        weights = self.weights * (self.signs == sign)
        return float(np.sum(weights * values) / (weights.sum() or 1.0))

    def solve(
        self, X: Any, solver: DualSolver, penalties: np.ndarray, margins: Any = 1.0
    ) -> KernelMachine:
        """Minimise |w|^2 / 2 + sum of weight * penalty * max(0, margin - sign * f(x))."""
        bounds = self.weights * penalties
        kept = np.flatnonzero(bounds)
        signs = self.signs[kept]
        if abs(signs.sum()) == len(signs):  # only one kind of error has a price
            return KernelMachine.constant(solver.kernel, float(np.sign(signs.sum())))
        targets, signed = (self.signs * margins)[kept], signs * bounds[kept]
        dual = Problem(targets, np.minimum(signed, 0), np.maximum(signed, 0), np.zeros(len(kept)))
        return solver.fit(X, self.rows[kept], dual)[0]


class CostSVC(KernelEstimator, CostClassifier):
    """Base of the two-class SVMs, which reach many classes through a code matrix."""

    C: float
    probability: bool
    multiclass: str
    class_weight: Any
    calibrators_: list[Calibrator]

    def _fit_machine(self, X: Any, problem: BinaryProblem, solver: DualSolver) -> KernelMachine:
        raise NotImplementedError

    def _prepare(self, columns: list[BinaryProblem]) -> None:
        """Check the method's own options, and record what it derives from the costs."""

    def _stated_costs(self) -> Costs | None:
        if self.class_weight is None:
            return self.costs
        if self.costs is not None:
            raise InputError("class_weight and costs both say what an error costs. Give only one.")
        n_classes = len(self.classes_)
        misses = check_class_weight(self.class_weight, self.classes_, np.ones(n_classes))
        if self.class_weight == "balanced":
            return None
        return Costs.matrix(misses[:, None] * (1 - np.eye(n_classes)), self.classes_)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_positive("C", self.C)
        check_option("multiclass", self.multiclass, ("ovo", "ovr", "ecoc"))
        training = self._start_fit(X, y, sample_weight)
        X = self._numbers(training.features)
        check_extremes(X, training.features, are_harmless=self._robust_to_extremes)
        solver = self._make_solver(X, training.weights)
        self.code_ = self._code(solver.seed)
        columns = [BinaryProblem.of(training, column) for column in self.code_.T]
        self._prepare(columns)
        with serial_blas:
            self._set_machines([self._fit_machine(X, problem, solver) for problem in columns], X)
        gap = self.gap_
        self.calibrators_ = []
        if self.probability:
            gap = max(gap, self._calibrate(X, training, columns, solver))
        self._warn_if_not_converged(gap)
        return self

    def _code(self, seed: int) -> np.ndarray:
        n_classes = len(self.classes_)
        if self.multiclass == "ovo" or n_classes == 2:
            return codes.one_vs_one_code(n_classes)
        if self.multiclass == "ovr":
            return codes.one_vs_rest_code(n_classes)
        return codes.random_code(n_classes, np.random.default_rng(seed))

    def _calibrate(
        self, X: Any, training: Training, columns: list[BinaryProblem], solver: DualSolver
    ) -> float:
        """Fit a sigmoid to each machine's held-out margins; return the largest gap met."""
        splits = make_splits(_CALIBRATION_FOLDS, X, training.codes, None, solver.seed)
        gaps = []

        def score_fold(problem: BinaryProblem, train: np.ndarray, held: np.ndarray) -> np.ndarray:
            machine = self._fit_machine(X, problem[np.isin(problem.rows, train)], solver)
            gaps.append(machine.gap)
            return machine(X[held])

        for problem in columns:
            _, scores = cross_predict(partial(score_fold, problem), splits)
            sides = (problem.signs > 0).astype(np.intp)
            self.calibrators_.append(
                Calibrator.fit(scores[problem.rows], sides, problem.weights)
                if len(sides)
                else Calibrator(0.0, np.zeros(2))
            )
        return max(gaps)

    def _margins(self, X: Any) -> np.ndarray:
        X, expansion = self._features(X), self._expansion
        if self.solver_ == "linear":
            with serial_blas:
                return linear_scores(X, expansion.primal_weights(X.shape[1]), expansion.intercepts)
        if expansion.kernel.form in ("rbf", "poly", "sigmoid"):
            return expansion(as_numbers(X, sparse=True, keep_float32=True))
        return expansion(self._numbers(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """The margin in favour of `classes_[1]`; with more classes, a score for each."""
        margins = self._margins(X)
        if len(self.classes_) == 2:
            return margins[:, 0]
        if self.code_.all():
            return -codes.code_distances(self.code_, margins, "loss")
        return codes.vote_scores(self.code_, margins, votes=margins)

    def _has_probabilities(self) -> bool:
        if not self.probability:
            raise AttributeError("predict_proba needs probability=True.")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities of the real population: the costs do not tilt them."""
        margins = self._margins(X)
        if not self.calibrators_:
            raise InputError("This model was fitted with probability=False. Fit it again.")
        pairs = [c.probabilities(m) for c, m in zip(self.calibrators_, margins.T, strict=True)]
        if len(self.classes_) == 2:
            return pairs[0]
        return codes.couple(self.code_, np.column_stack([pair[:, 1] for pair in pairs]))

    def predict(self, X: Any) -> np.ndarray:
        """The side of the margin; with `probability=True`, the decision of least expected cost."""
        if self.probability:
            return super().predict(X)
        self._check_fitted()
        # Hinge decoding of one-vs-rest ranks the classes as their own margins do.
        is_ovr = np.array_equal(self.code_, 2 * np.eye(len(self.classes_)) - 1)
        best = best_class(self._margins(X) if is_ovr else self.decision_function(X))
        return self.classes_[best]

    @property
    def coef_(self) -> np.ndarray:
        self._check_fitted()
        return self._primal_weights(len(self.used_columns_))

    @property
    def n_support_(self) -> np.ndarray:
        support = self.support_
        if (np.count_nonzero(self.code_, axis=0) > 2).any():
            raise AttributeError("Support vectors are counted by class under multiclass='ovo'.")
        class_of = np.zeros(support.max(initial=0) + 1, np.intp)
        for machine, column in zip(self.machines_, self.code_.T, strict=True):
            is_plus = machine.coefficients > 0
            class_of[machine.support] = np.where(is_plus, column.argmax(), column.argmin())
        return np.bincount(class_of[support], minlength=len(self.classes_))

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.code_, "code_", kind="i", shape=(len(self.classes_), None))
        require(self.code_.size, "the code has a column")
        self._check_machines(self.code_.shape[1], len(self.used_columns_))
        require(
            len(self.calibrators_) in (0, len(self.machines_))
            and all(len(each.intercepts) == 2 for each in self.calibrators_),
            "each machine has a two-class calibrator",
        )
