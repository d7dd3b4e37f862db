"""The one bagging loop, with its votes and its out-of-bag estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.metrics import accuracy_score

from steelyard._support.frames import take_rows
from steelyard.calibration import Calibrator, log_scores
from steelyard.ensemble.base import Ensemble
from steelyard.ensemble.priors import enough_to_calibrate, restore_shares
from steelyard.ensemble.trainers import Bag, FittedMembers, Trainer
from steelyard.errors import listed, warn
from steelyard.numerics.threads import thread_map, workers_for

#: Gives the bag of the member with this number.
Draw = Callable[[int, Generator], Bag]

_ROWS_PER_TASK = 2560


class Bagged(Ensemble):
    """Base of the bagging methods. A method supplies `_draw`."""

    oob_score: Any

    def _draw(self, trainer: Trainer) -> Draw:
        raise NotImplementedError

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        draw = self._draw(trainer)

        def fit(number: int) -> tuple[Any, ...]:
            rng = np.random.default_rng([trainer.seed, number])
            bag = draw(number, rng)
            plan = bag.plan
            in_bag = np.zeros(len(trainer), np.bool_)
            in_bag[plan.source] = in_bag[plan.partner] = True
            codes = bag.built[1] if bag.built else trainer.codes.take(plan.source)
            trained = np.bincount(codes, bag.weights, trainer.n_classes)
            added = len(plan) - len(trainer)
            copied = max(0.0, 1 - np.count_nonzero(plan.synthetic) / added) if added > 0 else 0.0
            member = trainer.fit(bag, int(rng.integers(2**31)))
            return member, trained, bag.origin, np.packbits(in_bag), copied

        results = thread_map(fit, numbers, workers_for(self.n_jobs))
        members, trained, origins, in_bag, copied = map(list, zip(*results, strict=True))
        weights, mean, share = np.ones(len(members)), np.mean(trained, 0), float(np.mean(copied))
        return FittedMembers(members, weights, mean, origins, in_bag=in_bag, copied=share)

    def _out_of_bag(self, trainer: Trainer, fitted: FittedMembers, rows: np.ndarray) -> np.ndarray:
        """Each row's mean class shares over the members that saw nothing of it, no copy and no
        mixture; NaN if there is none.
        """
        groups, unseen = trainer.copies(), np.empty((len(fitted.in_bag), len(rows)), np.bool_)
        for member, bits in enumerate(fitted.in_bag):
            in_bag = np.unpackbits(bits, count=len(trainer)).view(np.bool_)
            if groups is not None:
                in_bag = (np.bincount(groups, in_bag) > 0)[groups]
            unseen[member] = ~in_bag[rows]

        def average(start: int) -> np.ndarray:
            block = slice(start, start + _ROWS_PER_TASK)
            part = trainer.subset(rows[block])
            total = sum(map(part.shares_where, fitted.members, unseen[:, block]))
            with np.errstate(invalid="ignore"):
                return (total / unseen[:, block].sum(axis=0)).T

        starts = range(0, len(rows), _ROWS_PER_TASK)
        return np.concatenate(thread_map(average, starts, workers_for(self.n_jobs)))

    def _calibrates_at_once(self, trainer: Trainer) -> bool:
        return bool(self.oob_score) or super()._calibrates_at_once(trainer)

    def _calibrate(self, trainer: Trainer, fitted: FittedMembers) -> tuple[str, Calibrator]:
        rows = trainer.calibration_rows()
        if self.oob_score:
            shares = self._score_out_of_bag(trainer, fitted)[rows]
        else:
            shares = self._out_of_bag(trainer, fitted, rows)
        known = ~np.isnan(shares[:, 0])
        rows, shares, codes = rows[known], shares[known], trainer.codes[rows[known]]
        if not enough_to_calibrate(codes, trainer.counts):
            return super()._calibrate(trainer, fitted)
        table = take_rows(trainer.training.table, trainer.rows[rows])
        scores = self._shift_by_row(log_scores(shares), table)
        weights = restore_shares(codes, trainer.weights[rows], trainer.class_weights)
        return "out-of-bag", Calibrator.fit(scores, codes, weights)

    def _score_out_of_bag(self, trainer: Trainer, fitted: FittedMembers) -> np.ndarray:
        """Set the attributes of `oob_score`, and give the shares of the trainer's rows."""
        shares = self._out_of_bag(trainer, fitted, np.arange(len(trainer)))
        self.oob_decision_function_ = np.full((len(trainer.training.codes), len(shares.T)), np.nan)
        self.oob_decision_function_[trainer.rows] = shares
        known, labels = ~np.isnan(shares[:, 0]), self.classes_[trainer.codes]
        if lacking := sorted(set(labels).difference(labels[known])):
            warn(
                f"Every row of class {listed(lacking)} is in every bag, so oob_score_ is NaN. "
                "Judge this model by cross-validation."
            )
            self.oob_score_ = np.nan
            return shares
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
        return shares

    def _totals(self, inputs: Any) -> np.ndarray:
        """The members' votes. Where they are tied, the mean class shares decide."""
        workers = workers_for(self.n_jobs)
        votes = self.committee_.total(inputs, True, workers)
        top = np.maximum.reduce(list(votes.T))  # NumPy is slow along short rows.
        tied = np.flatnonzero(np.add.reduce([column == top for column in votes.T]) > 1)
        if len(tied):
            shares = self.committee_.total(take_rows(inputs, tied), False, workers)
            votes[tied] += shares / (2 * len(self.committee_.weights))
        return votes
