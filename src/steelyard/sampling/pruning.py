"""Samplers that remove rows by what lies near them. The rest stay in their order."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steelyard.estimator.inputs import check_option
from steelyard.estimator.parameters import parameters
from steelyard.sampling.base import Sample, Sampler, neighbour_count
from steelyard.sampling.choosing import near_miss_order, outvoted, tomek_linked
from steelyard.sampling.drawing import warn_of_few_rows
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
    """

    _sampling_type = CLEAN

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        linked = tomek_linked(sample.points, sample.codes)
        return Plan.of_rows(np.flatnonzero(~(linked & np.isin(sample.codes, list(wanted)))))


@parameters
class EditedNearestNeighbours(Sampler):
    """Remove the rows whose nearest neighbours disagree with their label.

    Parameters
    ----------
    sampling_strategy : str or list of labels, default="auto"
        The classes that may lose rows: all but the rarest by default.
    n_neighbors : int, default=3
    kind_sel : {"all", "mode"}, default="all"
        Whether a row needs all its neighbours to agree, or only their vote. A tied vote goes to
        the label that sorts first. A row with enough of its own class as near as any other stays.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.
    """

    _sampling_type = CLEAN

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    n_neighbors: Any = 3
    kind_sel: str = "all"
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        check_option("kind_sel", self.kind_sel, ("all", "mode"))
        k = neighbour_count("n_neighbors", self.n_neighbors)
        kept = np.ones(len(sample.codes), dtype=bool)
        for code in wanted:
            kept[outvoted(sample.points, sample.codes, code, k, self.kind_sel == "all")] = False
        return Plan.of_rows(np.flatnonzero(kept))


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
    n_neighbors : int, default=3
        How many rare rows a distance is averaged over.
    n_neighbors_ver3 : int, default=3
        How many rows each rare row puts on the shortlist.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.
    """

    _sampling_type = UNDER

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    version: int = 1
    n_neighbors: Any = 3
    n_neighbors_ver3: Any = 3
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        check_option("version", self.version, (1, 2, 3))
        k = neighbour_count("n_neighbors", self.n_neighbors, counts_itself=False)
        listed = neighbour_count("n_neighbors_ver3", self.n_neighbors_ver3, counts_itself=False)
        rare_code = rarest(sample.counts)
        rare, chosen = sample.rows_of(rare_code), {}
        if len(rare) < k:
            warn_of_few_rows(sample.classes[rare_code], len(rare), len(rare), k)
        for code, count in wanted.items():
            if not count:
                chosen[code] = rare[:0]
            elif count < sample.counts[code]:
                rows, used = sample.rows_of(code), min(k, len(rare) - (code == rare_code))
                order = near_miss_order(sample.points, rows, rare, self.version, used, listed)
                chosen[code] = order[:count]
        return sample.keeping(chosen)
