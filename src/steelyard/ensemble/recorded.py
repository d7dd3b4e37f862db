"""Ensembles that remember each member's rows, and show them as imbalanced-learn's do."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steelyard.ensemble.base import Ensemble
from steelyard.ensemble.trainers import FittedMembers, MemberRows, Trainer
from steelyard.pipeline import Pipeline, make_pipeline
from steelyard.sampling import Plan, RandomUnderSampler


def counted_codes(trainer: Trainer) -> np.ndarray:
    """Each training row's class, or -1 if it has no weight."""
    codes = trainer.training.codes.astype(np.min_scalar_type(-trainer.n_classes))
    codes[trainer.training.weights == 0] = -1
    return codes


class Recorded(Ensemble):
    """Base of those ensembles. Their bags have an `origin`."""

    _not_saved = (*Ensemble._not_saved, "_record", "_codes", "samplers_", "pipelines_")

    def _keep(self, trainer: Trainer, fitted: FittedMembers) -> None:
        super()._keep(trainer, fitted)
        self._record, self._codes = replace(fitted, members=[]), counted_codes(trainer)

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        """In the user's table, of rows that count from a trainer's first."""
        return rows if self._codes.min() >= 0 else np.flatnonzero(self._codes >= 0)[rows]

    def _origins(self) -> list[MemberRows]:
        self._check_fitted()
        if not hasattr(self, "_record") or any(x is None for x in self._record.origins):
            raise AttributeError(
                "The members' rows are not known after loading a model file, or after a warm start "
                "on other rows."
            )
        return [origin for origin in self._record.origins if origin]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The positions of the rows that were drawn for each of `estimators_`."""
        return [self._positions(origin.drawn) for origin in self._origins()]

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
        self._check_fitted()
        return RandomUnderSampler(
            sampling_strategy=self.sampling_strategy, replacement=self.replacement
        )

    @cached_property
    def samplers_(self) -> list[RandomUnderSampler]:
        """For each member, a sampler whose `sample_indices_` are its under-sample."""
        origins, codes, samplers = self._origins(), self._codes, []
        fitted = self.base_sampler_.set_params(random_state=0)
        fitted.fit(np.empty((len(codes), 1)), self.classes_[codes], codes >= 0)
        for number, origin in enumerate(origins):
            rows = self._positions(origin.drawn if origin.kept is None else origin.kept)
            sampler = fitted.with_plan(Plan.of_rows(np.sort(rows)), self.n_features_in_)
            samplers.append(sampler.set_params(random_state=number))
        return samplers

    @cached_property
    def pipelines_(self) -> list[Pipeline]:
        """Each member behind its sampler."""
        return list(map(make_pipeline, self.samplers_, self.estimators_))
