"""SMOTE, then a cleaning of old and new rows alike (Batista, Prati and Monard, 2004)."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from steelyard.errors import InputError
from steelyard.estimator.parameters import parameters
from steelyard.sampling.base import Sample, Sampler, inner_sampler
from steelyard.sampling.editing import EditedNearestNeighbours
from steelyard.sampling.plan import Plan
from steelyard.sampling.pruning import TomekLinks
from steelyard.sampling.smote import SMOTE
from steelyard.sampling.strategy import CLEAN, OVER


class _Combined(Sampler):
    _sampling_type = OVER
    _not_saved = (*Sampler._not_saved, "smote_", "enn_", "tomek_")
    #: The parameter that holds the cleaning step, and its default class.
    _cleaning: ClassVar[tuple[str, Any]]

    smote: Any
    random_state: Any

    def _oversampler(self) -> Sampler:
        oversampler = inner_sampler("smote", SMOTE() if self.smote is None else self.smote, OVER)
        if self.sampling_strategy != "auto":
            if oversampler.sampling_strategy not in ("auto", self.sampling_strategy):
                raise InputError("sampling_strategy is set both here and in smote. Keep one.")
            oversampler.sampling_strategy = self.sampling_strategy
        if getattr(oversampler, "shrinkage", None):
            raise InputError("smote has shrinkage, whose noise a plan cannot hold. Leave it out.")
        if getattr(oversampler, "random_state", 0) is None:
            oversampler.set_params(random_state=self.random_state)
        return oversampler

    def _strategy(self) -> Any:
        return self._oversampler().sampling_strategy

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        name, kind = self._cleaning
        given = getattr(self, name)
        cleaner = kind(sampling_strategy="all") if given is None else given
        cleaner = inner_sampler(name, cleaner, CLEAN)
        setattr(self, f"{name}_", cleaner)
        self.smote_ = self._oversampler()
        cleaner.fit(*self.smote_.fit_resample(sample.table, sample.labels))
        return self.smote_.plan_[cleaner.sample_indices_]


@parameters
class SMOTEENN(_Combined):
    """SMOTE, then removal of the rows of any class whose neighbours disagree with them.

    Parameters
    ----------
    sampling_strategy, random_state : as in `SMOTE`
        They also reach a `smote` that has none of its own.
    smote : a sampler that adds rows, or None, default=None
        None is `SMOTE()`.
    enn : EditedNearestNeighbours or None, default=None
        None edits all classes.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.

    Attributes
    ----------
    smote_, enn_ : the fitted steps, which are not saved to a model file

    Examples
    --------
    >>> X, y = [[x] for x in (*range(9), 22.5, *range(20, 26))], [0] * 10 + [1] * 6
    >>> SMOTEENN(random_state=0).fit_resample(X, y)[1].count(0)
    9
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    smote: Any = None
    enn: Any = None
    n_jobs: int | None = None

    _cleaning = "enn", EditedNearestNeighbours


@parameters
class SMOTETomek(_Combined):
    """SMOTE, then removal of both ends of every Tomek link.

    Parameters
    ----------
    sampling_strategy, random_state, smote, n_jobs : as in `SMOTEENN`
    tomek : TomekLinks or None, default=None
        None removes both ends.

    Attributes
    ----------
    smote_, tomek_ : the fitted steps, which are not saved to a model file

    Examples
    --------
    >>> X, y = [[x] for x in (*range(9), 19.99, *range(20, 26))], [0] * 10 + [1] * 6
    >>> len(SMOTETomek(random_state=0).fit_resample(X, y)[1])
    18
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    smote: Any = None
    tomek: Any = None
    n_jobs: int | None = None

    _cleaning = "tomek", TomekLinks
