"""Samplers that remove the rows whose neighbours disagree with them (Wilson, 1972)."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from itertools import repeat
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from steelyard.estimator.parameters import check_count, check_number, check_option, parameters
from steelyard.numerics.points import Points
from steelyard.sampling.base import Sample, Sampler, inner_sampler
from steelyard.sampling.neighbour_rules import REMOVED, commonest, neighbours_of, outvoted
from steelyard.sampling.neighbourhood import search_of, with_search
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import CLEAN, rarest, wanted_counts


class _Editor(Sampler):
    _sampling_type = CLEAN
    nn_ = search_of("n_neighbors")

    n_neighbors: Any
    kind_sel: str

    def _search(self, sample: Sample) -> tuple[Points, int]:
        check_option("kind_sel", self.kind_sel, ("all", "mode"))
        return with_search(sample.points, "n_neighbors", self.n_neighbors)

    def _edited(self, points: Points, codes: np.ndarray, targeted: Iterable[int], k: int) -> Any:
        edited = codes.copy()
        for code in targeted:
            edited[outvoted(points, codes, code, k, self.kind_sel == "all")] = REMOVED
        return edited


@parameters
class EditedNearestNeighbours(_Editor):
    """Remove the rows whose nearest neighbours disagree with their label.

    Parameters
    ----------
    sampling_strategy : str or list of labels, default="auto"
        The classes that may lose rows: all but the rarest by default.
    n_neighbors : int or neighbour search, default=3
        An object does the search itself, and its count includes the row.
    kind_sel : {"all", "mode"}, default="all"
        Whether a row needs all its neighbours to agree, or only their vote. A tied vote goes to
        the label that sorts first. A row with enough of its own class as near as any other stays.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [7], [8], [10]], [0, 0, 0, 0, 1, 1]
    >>> EditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)[0]
    [[0], [1], [3], [8], [10]]
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    n_neighbors: Any = 3
    kind_sel: str = "all"
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        points, k = self._search(sample)
        codes = self._edited(points, sample.codes, wanted, k)
        return Plan.of_rows(np.flatnonzero(codes != REMOVED))


class _Rounds(_Editor):
    """Editing over and over, each time of what the round before has left."""

    def _rounds(
        self, sample: Sample, points: Points, ks: Iterable[int], allow_minority: bool = False
    ) -> Iterator[np.ndarray]:
        """The codes after each, until a class is gone or smaller than the rarest was at first."""
        codes = left = sample.codes
        counts, rare = sample.counts, rarest(sample.counts)
        floors = np.minimum(counts, 1 if allow_minority else counts[rare])
        floors[rare] = 1
        for k in ks:
            # A strategy such as "auto" names its classes by the sizes that they have now.
            targeted = wanted_counts(self.sampling_strategy, CLEAN, sample.classes, counts, left)
            codes = self._edited(points, codes, targeted, k)
            yield codes
            left = codes[codes != REMOVED]
            counts = np.bincount(left, minlength=len(counts))
            if (counts < floors).any():
                return

    @property
    def enn_(self) -> EditedNearestNeighbours:
        """An unfitted sampler with the settings of a round."""
        check_is_fitted(self)
        names = EditedNearestNeighbours().get_params()
        return EditedNearestNeighbours(**{name: getattr(self, name) for name in names})


@parameters
class RepeatedEditedNearestNeighbours(_Rounds):
    """Edit again and again, until nothing is removed (Tomek, 1976).

    It also stops after a round that leaves a class empty, or smaller than the rarest one was.

    Parameters
    ----------
    sampling_strategy, n_neighbors, kind_sel, n_jobs : as in `EditedNearestNeighbours`
    max_iter : int, default=100
        The most rounds.

    Attributes
    ----------
    n_iter_ : int
        The rounds that were run.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [7], [10], [11], [13]], [0, 0, 0, 0, 0, 1, 1]
    >>> RepeatedEditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)[0]
    [[0], [1], [3], [7], [11], [13]]
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    n_neighbors: Any = 3
    max_iter: int = 100
    kind_sel: str = "all"
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        points, k = self._search(sample)
        ks = repeat(k, check_count("max_iter", self.max_iter))
        before, self.n_iter_ = sample.codes, 0
        for codes in self._rounds(sample, points, ks):
            self.n_iter_ += 1
            if np.array_equal(before, codes):
                break
            before = codes
        return Plan.of_rows(np.flatnonzero(codes != REMOVED))


@parameters
class AllKNN(_Rounds):
    """Edit by the nearest neighbour, then by the two nearest, and so on (Tomek, 1976).

    Parameters
    ----------
    sampling_strategy, kind_sel, n_jobs : as in `EditedNearestNeighbours`
    n_neighbors : int or neighbour search, default=3
        The neighbours of the last round.
    allow_minority : bool, default=False
        Whether to go on once a class is smaller than the rarest one was. An empty class ends it.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [8], [10], [11], [13]], [0, 0, 0, 0, 0, 1, 1]
    >>> AllKNN(n_neighbors=2).fit_resample(X, y)[0]
    [[0], [1], [3], [11], [13]]
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    n_neighbors: Any = 3
    kind_sel: str = "all"
    allow_minority: bool = False
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        points, most = self._search(sample)
        *_, codes = self._rounds(sample, points, range(1, most + 1), self.allow_minority)
        return Plan.of_rows(np.flatnonzero(codes != REMOVED))


@parameters
class NeighbourhoodCleaningRule(Sampler):
    """Edit the common classes, and remove the neighbours of rare rows that they outvote.

    Laurikkala (2001). As in imbalanced-learn, a rare row is one of its own `n_neighbors` voters.

    Parameters
    ----------
    sampling_strategy, n_jobs : as in `EditedNearestNeighbours`
    edited_nearest_neighbours : EditedNearestNeighbours or None, default=None
        The first step. None edits by the vote of `n_neighbors` rows.
    n_neighbors : int or neighbour search, default=3
        As in `EditedNearestNeighbours`.
    threshold_cleaning : float, default=0.5
        The second step takes only from classes larger than this many times the rarest.

    Attributes
    ----------
    edited_nearest_neighbours_ : the fitted first step, which is not saved to a model file
    classes_to_clean_ : list
        The labels that the second step takes from.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [6], [10], [12], [13], [15]], [0, 0, 0, 0, 0, 1, 0, 0]
    >>> NeighbourhoodCleaningRule().fit_resample(X, y)[0]
    [[0], [1], [3], [6], [12]]
    """

    _sampling_type = CLEAN
    _not_saved = (*Sampler._not_saved, "edited_nearest_neighbours_")
    nn_ = search_of("n_neighbors")

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    edited_nearest_neighbours: Any = None
    n_neighbors: Any = 3
    threshold_cleaning: float = 0.5
    n_jobs: int | None = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        points, k = with_search(sample.points, "n_neighbors", self.n_neighbors)
        threshold = check_number("threshold_cleaning", self.threshold_cleaning, 0)
        editor = self.edited_nearest_neighbours
        if editor is None:
            editor = EditedNearestNeighbours(
                sampling_strategy=self.sampling_strategy,
                n_neighbors=self.n_neighbors,
                kind_sel="mode",
            )
        editor = inner_sampler("edited_nearest_neighbours", editor, CLEAN)
        self.edited_nearest_neighbours_ = editor.fit(sample.table, sample.labels)

        rare, codes = rarest(sample.counts), sample.codes
        large = [code for code in wanted if sample.counts[code] > threshold * sample.counts[rare]]
        self.classes_to_clean_ = sample.classes[large].tolist()
        rows = sample.rows_of(rare)
        found = neighbours_of(points, codes, rows, k)
        outvoters = found[commonest(codes[np.column_stack([rows, found])[:, :k]]) != rare]
        removed = outvoters[np.isin(codes[outvoters], large)]
        return Plan.of_rows(np.setdiff1d(editor.sample_indices_, removed))
