"""Ensembles that remember each member's rows, and show them as imbalanced-learn's do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from steelyard.ensemble.base import Ensemble, FittedMembers
from steelyard.ensemble.trainers import MemberRows, Trainer
from steelyard.pipeline import Pipeline, make_pipeline
from steelyard.sampling import Plan, RandomUnderSampler


@dataclass(frozen=True, eq=False)
class FitRecord:
    """What is known of a fit beyond its members. It is not saved to a model file."""

    #: Each training row's class, or -1 if it has no weight.
    codes: np.ndarray
    origins: list[MemberRows | None]
    seen: list[np.ndarray]
    trained: np.ndarray | None

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """In the user's table, of rows that count from a trainer's first."""
        return rows if self.codes.min() >= 0 else np.flatnonzero(self.codes >= 0)[rows]


def counted_codes(trainer: Trainer) -> np.ndarray:
    codes = trainer.training.codes.astype(np.min_scalar_type(-trainer.n_classes))
    codes[trainer.training.weights == 0] = -1
    return codes


class Recorded(Ensemble):
    """Base of those ensembles. Their bags have an `origin`."""

    _not_saved = (*Ensemble._not_saved, "_record", "samplers_", "pipelines_")

    def _train(self, trainer: Trainer, seed: int) -> FittedMembers:
        return self._recorded(trainer, super()._train(trainer, seed))

    def _recorded(self, trainer: Trainer, fitted: FittedMembers) -> FittedMembers:
        self._record = FitRecord(
            counted_codes(trainer), fitted.origins, fitted.seen, fitted.trained
        )
        return fitted

    def _origins(self) -> list[MemberRows]:
        check_is_fitted(self, "committee_")
        if not hasattr(self, "_record") or any(x is None for x in self._record.origins):
            raise AttributeError(
                "The members' rows are not known after loading a model file, or after a warm start "
                "on other rows."
            )
        return [origin for origin in self._record.origins if origin]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The positions of the rows that were drawn for each of `estimators_`."""
        return [self._record.positions(origin.drawn) for origin in self._origins()]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The positions of the columns that each of `estimators_` learnt from."""
        return [self.used_columns_ for _ in self.estimators_]


class Undersampled(Recorded):
    """Base of those whose members each get a random under-sample."""

    sampling_strategy: Any
    replacement: bool

    @property
    def base_sampler_(self) -> RandomUnderSampler:
        """An unfitted sampler that draws as the ensemble does."""
        check_is_fitted(self, "committee_")
        return RandomUnderSampler(
            sampling_strategy=self.sampling_strategy, replacement=self.replacement
        )

    @cached_property
    def samplers_(self) -> list[RandomUnderSampler]:
        """For each member, a sampler whose `sample_indices_` are its under-sample."""
        origins, codes, samplers = self._origins(), self._record.codes, []
        fitted = self.base_sampler_.set_params(random_state=0)
        fitted.fit(np.empty((len(codes), 1)), self.classes_[codes], codes >= 0)
        for number, origin in enumerate(origins):
            rows = self._record.positions(origin.drawn if origin.kept is None else origin.kept)
            samplers.append(sampler := clone(fitted))
            vars(sampler).update(
                vars(fitted), random_state=number, plan_=Plan.of_rows(np.sort(rows))
            )
            sampler.n_features_in_ = self.n_features_in_
        return samplers

    @cached_property
    def pipelines_(self) -> list[Pipeline]:
        """Each member behind its sampler."""
        pairs = zip(self.samplers_, self.estimators_, strict=True)
        return [make_pipeline(sampler, member) for sampler, member in pairs]
