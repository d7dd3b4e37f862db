"""Plain bagging, alone or around any sampler."""

from dataclasses import KW_ONLY, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard._support.frames import take_rows
from steelyard._support.state import require
from steelyard.calibration import RULED_OUT, Calibrator
from steelyard.ensemble.bag_loop import Draw
from steelyard.ensemble.bagged import Bagged
from steelyard.ensemble.base import Ensemble, Fitted
from steelyard.ensemble.draws import draw_rows, fit_sampler
from steelyard.ensemble.trainers import Bag, Trainer
from steelyard.errors import InputError
from steelyard.estimator.base import Training
from steelyard.estimator.parameters import parameters
from steelyard.sampling import Plan, Sampler


@parameters
class BaggingClassifier(Bagged):
    """Members trained on bootstrap samples, whose probabilities are averaged.

    Rows are drawn within each class, so no bag lacks one. With a `sampler`, each bootstrap sample
    is resampled, the members vote, and `predict_proba` is corrected for the resampling.

    Parameters
    ----------
    estimator, n_estimators, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.
    sampler : a sampler from `steelyard.sampling`, or None, default=None
    max_samples : int or float, default=1.0
        The rows to draw for each bag: a count, or a share of the table.
    bootstrap : bool, default=True
        Whether they are drawn with replacement.
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    sampler: Any = None
    max_samples: float = 1.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None

    def _start_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        training = super()._start_fit(X, y, sample_weight)
        self.sampler_ = None
        if self.sampler is None:
            return training
        self.sampler_ = fit_sampler(
            self.sampler, training.features, training.y, training.weights, 0
        )
        del self.sampler_.plan_
        if hasattr(self.sampler_, "used_columns_"):
            self.used_columns_ = self.sampler_.used_columns_
        return replace(training, features=self.sampler_.kept_columns(training.features))

    def _draw(self, trainer: Trainer) -> Draw:
        pools, sizes = trainer.pools, np.ceil(trainer.counts * self._share(len(trainer)) - 1e-9)

        def draw(_: int, rng: Generator) -> Bag:
            rows = draw_rows(pools, sizes.astype(np.intp), self.bootstrap, rng)
            plan = Plan.of_rows(rows)
            if self.sampler is not None:
                table = take_rows(trainer.source, trainer.rows[rows])
                labels, seed = self.classes_[trainer.codes[rows]], int(rng.integers(2**31))
                inner = fit_sampler(self.sampler, table, labels, trainer.weights[rows], seed).plan_
                plan = Plan(rows[inner.source], rows[inner.partner], inner.fraction)
            return Bag(plan, plan.take(trainer.weights))

        return draw

    def _share(self, n_rows: int) -> float:
        size = self.max_samples
        share = size / n_rows if isinstance(size, Integral) else size
        if not isinstance(share, Real) or not 0 < share <= 1:
            raise InputError(
                f"max_samples must be a count of at most the {n_rows:,} rows, or a share above 0 "
                f"and at most 1.0, not {size!r}."
            )
        return float(share)

    def _calibrate(self, trainer: Trainer, fitted: Fitted, seed: int) -> tuple[str, Calibrator]:
        if self.sampler_ is None:
            self._score_out_of_bag(trainer, fitted)
            return "none", Calibrator(1.0, np.zeros(trainer.n_classes))
        return super()._calibrate(trainer, fitted, seed)

    def _shift_by_row(self, scores: np.ndarray, X: Any) -> np.ndarray:
        if self.sampler_ is None:
            return scores
        by_row, by_class = self.sampler_.class_factors(X), self.sampler_.class_factors_
        known = (by_row > 0) & (by_class > 0)
        excess = np.log(np.divide(by_row, by_class, out=np.ones(by_row.shape), where=known))
        return np.where(scores > RULED_OUT, scores - excess, scores)

    def _tally(self, inputs: Any) -> np.ndarray:
        return Ensemble._tally(self, inputs) if self.sampler_ is None else super()._tally(inputs)

    def _check_state(self) -> None:
        super()._check_state()
        require(
            self.sampler_ is None
            or (
                isinstance(self.sampler_, Sampler)
                and len(self.sampler_.classes_) == len(self.classes_)
            ),
            "the sampler has the ensemble's classes",
        )
