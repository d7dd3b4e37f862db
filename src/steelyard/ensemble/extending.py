"""`warm_start` and `verbose`, for ensembles whose members do not depend on each other."""

import time
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from steelyard.ensemble.committees import TreeCommittee
from steelyard.ensemble.recorded import Recorded, counted_codes
from steelyard.ensemble.trainers import FittedMembers, Trainer, TreeTrainer, make_trainer
from steelyard.errors import InputError, warn
from steelyard.estimator.base import Training
from steelyard.estimator.inputs import align_columns
from steelyard.estimator.parameters import check_count


class Extensible(Recorded):
    """Base of those ensembles."""

    warm_start: bool
    verbose: int
    #: During a warm start, the model as it was.
    _before: Any = None

    def _size(self) -> int:
        """The members or stages that there are."""
        return len(self.committee_.weights)

    def _shares_bins(self) -> bool:
        return True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit all members; with `warm_start`, only those that `n_estimators` adds."""
        if not (self.warm_start and hasattr(self, "committee_")):
            return super().fit(X, y, sample_weight)
        if check_count("n_estimators", self.n_estimators) < self._size():
            raise InputError(
                f"n_estimators={self.n_estimators} must be larger or equal to the {self._size()} "
                "members that there are when warm_start=True."
            )
        if self.n_estimators == self._size():
            warn("Warm-start fitting without increasing n_estimators does not fit new members.")
            return self
        longer = copy(self)  # A refusal leaves this model whole.
        longer._before, longer.warm_start = self, False
        longer.fit(align_columns(self, X), y, sample_weight)
        del longer._before
        self.__dict__ = vars(longer) | {"warm_start": self.warm_start}
        return self

    def _train(self, training: Training, seed: int) -> tuple[Trainer, FittedMembers]:
        schema = getattr(self._before and self._before.committee_, "schema", None)
        trainer = make_trainer(self._member(), training, seed, self._shares_bins(), schema)
        started, first = time.perf_counter(), self._before._size() if self._before else 0
        fitted = self._fit_members(trainer, range(first, self.n_estimators))
        if self.verbose:
            seconds = time.perf_counter() - started
            which = f"{first + 1} to {self.n_estimators}"
            print(f"[{type(self).__name__}] Fitted members {which} in {seconds:.1f} s.")
        return trainer, self._joined(trainer, fitted) if first else fitted

    def _joined(self, trainer: Trainer, new: FittedMembers) -> FittedMembers:
        before, count = self._before, self._before._size()
        if not (
            np.array_equal(before.classes_, self.classes_)
            and np.array_equal(before.used_columns_, self.used_columns_)
            and isinstance(before.committee_, TreeCommittee) == isinstance(trainer, TreeTrainer)
        ):
            raise InputError(
                "warm_start needs the same classes, columns and kind of member as the first fit. "
                "Set warm_start=False to begin again."
            )
        record = getattr(before, "_record", None)
        # Old members may have seen any row of another table, and so have none out of bag.
        origins = [None] * count
        in_bag = [np.full_like(bits, 255) for bits in new.in_bag[:1]] * count
        if record and np.array_equal(before._codes, counted_codes(trainer)):
            origins, in_bag = record.origins, record.in_bag
        trained = new.trained
        if record and record.trained is not None and trained is not None:
            trained = trained + (record.trained - trained) * (count / self.n_estimators)
        return replace(
            new,
            members=[*before.committee_.members(), *new.members],
            weights=np.concatenate([before.committee_.weights, new.weights]),
            trained=trained,
            origins=[*origins, *new.origins],
            in_bag=[*in_bag, *new.in_bag],
            attributes={k: np.append(getattr(before, k), x) for k, x in new.attributes.items()},
        )
