"""What the bagging methods share: voting, and probabilities from out-of-bag rows."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from steelyard._support.frames import take_rows
from steelyard.calibration import Calibrator, log_scores
from steelyard.ensemble.bag_loop import Draw, fit_bags, left_out, mean_shares
from steelyard.ensemble.base import Ensemble, FittedMembers
from steelyard.ensemble.priors import enough_to_calibrate, judged_rows, restore_shares
from steelyard.ensemble.trainers import Trainer
from steelyard.errors import listed, warn
from steelyard.numerics.threads import workers_for


class Bagged(Ensemble):
    """Base of the bagging methods. A method supplies `_draw`."""

    oob_score: Any

    def _draw(self, trainer: Trainer) -> Draw:
        raise NotImplementedError

    def _fit_members(self, trainer: Trainer, seed: int) -> FittedMembers:
        return self._fit_some(trainer, seed, range(self.n_estimators))

    def _fit_some(self, trainer: Trainer, seed: int, numbers: range) -> FittedMembers:
        return fit_bags(trainer, self._draw(trainer), numbers, seed, workers_for(self.n_jobs))

    def _calibrate(
        self, trainer: Trainer, fitted: FittedMembers, seed: int
    ) -> tuple[str, Calibrator]:
        self._score_out_of_bag(trainer, fitted)
        rows = judged_rows(trainer.codes, seed)
        unseen = left_out(trainer, fitted.seen, rows)
        rows, unseen = rows[unseen.any(axis=0)], unseen[:, unseen.any(axis=0)]
        codes = trainer.codes[rows]
        if not enough_to_calibrate(codes, trainer.counts):
            return super()._calibrate(trainer, fitted, seed)
        shares = mean_shares(trainer, fitted.members, rows, unseen, workers_for(self.n_jobs))
        scores = self._shift_by_row(
            log_scores(shares), take_rows(trainer.source, trainer.rows[rows])
        )
        weights = restore_shares(codes, trainer.weights[rows], trainer.class_weights)
        return "out-of-bag", Calibrator.fit(scores, codes, weights)

    def _score_out_of_bag(self, trainer: Trainer, fitted: FittedMembers) -> None:
        if not self.oob_score:
            return
        rows = np.arange(len(trainer))
        unseen = left_out(trainer, fitted.seen, rows)
        shares = mean_shares(trainer, fitted.members, rows, unseen, workers_for(self.n_jobs))
        self.oob_decision_function_ = np.full((len(trainer.training.codes), len(shares.T)), np.nan)
        self.oob_decision_function_[trainer.rows] = shares
        known = unseen.any(axis=0)
        labels = self.classes_[trainer.codes]
        if lacking := sorted(set(labels).difference(labels[known])):
            warn(
                f"Every row of class {listed(lacking)} is in every bag, so oob_score_ is NaN. "
                "Judge this model by cross-validation."
            )
            self.oob_score_ = np.nan
            return
        if not known.all():
            warn(
                f"{np.count_nonzero(~known):,} rows are in every bag, so they have NaN in "
                "oob_decision_function_. More members would leave each row out of some."
            )
        truth, decided = labels[known], self._winners(shares[known])
        if callable(self.oob_score):
            self.oob_score_ = float(self.oob_score(truth, decided))
        else:
            weights = trainer.weights[known]
            self.oob_score_ = float(accuracy_score(truth, decided, sample_weight=weights))

    def _tally(self, inputs: Any) -> np.ndarray:
        """The members' votes. Where they are level, the mean class shares decide."""
        workers = workers_for(self.n_jobs)
        votes = self.committee_.total(inputs, True, workers)
        top = np.maximum.reduce(list(votes.T))
        level = np.flatnonzero(np.add.reduce([column == top for column in votes.T]) > 1)
        if len(level):
            shares = self.committee_.total(take_rows(inputs, level), False, workers)
            votes[level] += shares / (2 * len(self.committee_.weights))
        return votes
