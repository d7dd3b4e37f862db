"""Samplers that keep the common rows which a nearest-neighbour rule cannot do without."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from steelyard.estimator.parameters import check_count, parameters
from steelyard.sampling.base import Sample, Sampler, generator
from steelyard.sampling.neighbour_rules import REMOVED, misclassified, tomek_linked
from steelyard.sampling.neighbourhood import with_search
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import CLEAN, rarest


@parameters
class _Condenser(Sampler):
    """Each class is condensed against the rarest one, which stays whole."""

    _sampling_type = CLEAN
    _not_saved = (*Sampler._not_saved, "estimators_")
    _one_by_one: ClassVar[bool]

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: Any = None
    n_seeds_S: int = 1
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        search = 1 if self.n_neighbors is None else self.n_neighbors
        points, k = with_search(sample.points, "n_neighbors", search, counts_itself=False)
        n_seeds, rng = check_count("n_seeds_S", self.n_seeds_S), generator(self.random_state)
        rare_code = rarest(sample.counts)
        rare, chosen, self.estimators_ = sample.rows_of(rare_code), {}, []
        for code in sorted(wanted.keys() - {rare_code}):
            rows = sample.rows_of(code)
            seeds = rng.choice(rows, min(n_seeds, len(rows)), replace=False)
            rest, wins_ties = np.setdiff1d(rows, seeds), code < rare_code
            added = misclassified(points, rest, seeds, rare, k, wins_ties, self._one_by_one)
            chosen[code] = np.concatenate([seeds, added])
            voters = np.concatenate([rare, chosen[code] if self._one_by_one else seeds])
            voter = KNeighborsClassifier(k) if isinstance(search, Integral) else search
            labels = sample.classes[sample.codes[voters]]
            self.estimators_.append(clone(voter, safe=False).fit(points.matrix(voters), labels))
        return sample.keeping(chosen)


class CondensedNearestNeighbour(_Condenser):
    """Keep a common row only if the rows kept before it would call it rare (Hart, 1968).

    Parameters
    ----------
    sampling_strategy : str or list of labels, default="auto"
        The classes that may lose rows. Each is set against the rarest, which stays whole.
    random_state : int, RandomState, Generator or None, default=None
    n_neighbors : int, neighbour search or None, default=None
        How many rows vote. None is 1.
    n_seeds_S : int, default=1
        How many random rows of the class are kept to begin with.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.

    Attributes
    ----------
    estimators_ : list of KNeighborsClassifier
        The rule for each condensed class. It is not saved to a model file.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [20], [21]], [0, 0, 0, 0, 1, 1]
    >>> CondensedNearestNeighbour().fit_resample(X, y)[1]
    [0, 1, 1]
    """

    _one_by_one = True


class OneSidedSelection(_Condenser):
    """Keep the common rows that a few seeds misclassify, less those in Tomek links.

    Kubat and Matwin (1997).

    Parameters
    ----------
    sampling_strategy, random_state, n_neighbors, n_seeds_S, n_jobs
        As in `CondensedNearestNeighbour`, whose attributes it also has.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [20], [21]], [0, 0, 0, 0, 1, 1]
    >>> OneSidedSelection().fit_resample(X, y)[1]
    [0, 1, 1]
    """

    _one_by_one = False

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        kept, codes = super()._plan(sample, wanted).source, np.full(len(sample.codes), REMOVED)
        codes[kept] = sample.codes[kept]
        removed = tomek_linked(sample.points, codes) & np.isin(codes, list(wanted))
        return Plan.of_rows(kept[~removed[kept]])
