"""Samplers that remove rows by what lies near them. The rest stay in their order."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steelyard.estimator.parameters import check_option, parameters
from steelyard.numerics.neighbours import farthest, nearest
from steelyard.sampling.base import Sample, Sampler
from steelyard.sampling.neighbour_rules import tomek_linked
from steelyard.sampling.neighbourhood import search_of, warn_of_few_rows, with_search
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import CLEAN, UNDER, rarest


@parameters
class TomekLinks(Sampler):
    """Remove a row if it and a row of another class are each other's nearest neighbour.

    Parameters
    ----------
    sampling_strategy : str or list of labels, default="auto"
        The classes that may lose rows: all but the rarest by default, or "all" for both ends.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.

    Examples
    --------
    >>> TomekLinks().fit_resample([[0], [1], [5], [6], [9]], [0, 0, 0, 1, 1])
    ([[0], [1], [6], [9]], [0, 0, 1, 1])
    """

    _sampling_type = CLEAN

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        linked = tomek_linked(sample.points, sample.codes)
        return Plan.of_rows(np.flatnonzero(~(linked & np.isin(sample.codes, list(wanted)))))

    @staticmethod
    def is_tomek(y: Any, nn_index: Any, class_type: Any) -> np.ndarray:
        """Whether each row is of a class in `class_type` and in a link, given its nearest row."""
        y, closest = np.asarray(y), np.asarray(nn_index)
        is_mutual = closest[closest] == np.arange(len(y))
        return is_mutual & (y[closest] != y) & np.isin(y, list(class_type))


@parameters
class NearMiss(Sampler):
    """Keep the common rows that lie closest to the rarest class.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        As in `RandomUnderSampler`.
    version : {1, 2, 3}, default=1
        1 keeps the rows nearest on average to their nearest rare rows, and 2 to their farthest.
        3 shortlists the nearest rows to each rare row, and of those keeps the farthest from their
        nearest rare rows; if the list is too short, version 1 makes up the count.
    n_neighbors : int or neighbour search, default=3
        How many rare rows a distance is averaged over.
    n_neighbors_ver3 : int or neighbour search, default=3
        How many rows each rare row puts on the shortlist.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.

    Examples
    --------
    >>> NearMiss(n_neighbors=1).fit_resample([[0], [1], [5], [6], [9]], [0, 0, 0, 1, 1])
    ([[1], [5], [6], [9]], [0, 0, 1, 1])
    """

    _sampling_type = UNDER
    nn_ = search_of("n_neighbors", counts_itself=False)
    nn_ver3_ = search_of("n_neighbors_ver3", counts_itself=False)

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    version: int = 1
    n_neighbors: Any = 3
    n_neighbors_ver3: Any = 3
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        check_option("version", self.version, (1, 2, 3))
        points, k = with_search(sample.points, "n_neighbors", self.n_neighbors, False)
        points_3, k_3 = with_search(sample.points, "n_neighbors_ver3", self.n_neighbors_ver3, False)
        search = farthest if self.version == 2 else nearest
        rare_code = rarest(sample.counts)
        rare, chosen = sample.rows_of(rare_code), {}
        if len(rare) < k:
            warn_of_few_rows(sample.classes[rare_code], len(rare), len(rare), k)

        def best_first(rows: np.ndarray, k: int) -> np.ndarray:
            distances = np.einsum("ij->i", np.sqrt(search(points, rows, rare, k)[1]))
            if self.version != 3:
                return rows[np.argsort(distances, kind="stable")]
            shortlisted = np.isin(rows, nearest(points_3, rare, rows, min(k_3, len(rows)))[0])
            return rows[np.lexsort((np.where(shortlisted, -distances, distances), ~shortlisted))]

        for code, count in wanted.items():
            rows = sample.rows_of(code)
            if 0 < count < len(rows):
                rows = best_first(rows, min(k, len(rare) - (code == rare_code)))
            chosen[code] = rows[:count]
        return sample.keeping(chosen)
