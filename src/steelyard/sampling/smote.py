"""Samplers that make new rare rows between neighbouring ones."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steelyard.errors import warn
from steelyard.estimator.parameters import check_option, parameters
from steelyard.sampling.base import Sample, Sampler, generator
from steelyard.sampling.neighbour_rules import neighbours_of
from steelyard.sampling.neighbourhood import Neighbourhood, search_of, with_search
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import OVER


class Interpolator(Sampler):
    """The input's rows, then the new rows of each class in turn."""

    _sampling_type = OVER
    random_state: Any

    def _prepare(self, sample: Sample, rng: np.random.Generator) -> None:
        """Check the options, and learn what all classes share."""

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        raise NotImplementedError

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        rng = generator(self.random_state)
        self._prepare(sample, rng)
        added = [
            self._new_rows(sample, code, count - sample.counts[code], rng)
            for code, count in wanted.items()
            if count > sample.counts[code]
        ]
        return Plan.join([Plan.of_rows(np.arange(len(sample.codes))), *added])


def foreign_neighbours(sample: Sample, rows: np.ndarray, name: str, search: Any) -> np.ndarray:
    """Whether each of these rows' neighbours, as that parameter finds them, is of another class."""
    points, k = with_search(sample.points, name, search)
    return sample.codes[neighbours_of(points, sample.codes, rows, k)] != sample.codes[rows, None]


def warn_if_none(chances: np.ndarray, label: object, lack: str) -> np.ndarray | None:
    if chances.any():
        return chances
    warn(f"No row of class {str(label)!r} {lack}, so new rows come from all of it, as in SMOTE.")
    return None


@parameters
class SMOTE(Interpolator):
    """Add rare rows at random points between a rare row and one of its nearest rare neighbours.

    Numbers are mixed, and rounded if their column holds integers. Categories, booleans, dates
    and missing values all come from the nearer parent. Sparse matrices stay sparse.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to grow to the commonest one's size; or the ratio of each other class to the
        commonest afterwards; or the rows wanted by label.
    random_state : int, RandomState, Generator or None, default=None
    k_neighbors : int or neighbour search, default=5
        How many neighbours a partner is drawn from. A smaller class uses fewer, with a warning.
        An object such as `NearestNeighbors(n_neighbors=6, metric="cosine")` does the search
        itself, and its count includes the row.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0, 0, 1, 0, 1] * 4
    >>> np.bincount(SMOTE().fit_resample(X, y)[1]).tolist()
    [12, 12]
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5

    nn_k_ = search_of("k_neighbors")

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        return Neighbourhood.search(sample, sample.rows_of(code), self.k_neighbors).draw(count, rng)


@parameters
class BorderlineSMOTE(Interpolator):
    """SMOTE from the rows at the border: half or more of their neighbours, not all, are foreign.

    A class with no such row is sampled as by `SMOTE`, with a warning.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors : as in `SMOTE`
    m_neighbors : int or neighbour search, default=10
        How many neighbours, of any class, decide whether a row is at the border.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        In the second kind a partner can be of another class; the new row then lies less than
        halfway to it.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0, 0, 1, 0, 1] * 4
    >>> np.bincount(BorderlineSMOTE().fit_resample(X, y)[1]).tolist()
    [12, 12]
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5
    m_neighbors: Any = 10
    kind: str = "borderline-1"

    nn_k_, nn_m_ = search_of("k_neighbors"), search_of("m_neighbors")
    _not_saved = (*Sampler._not_saved, "_in_danger")

    def _prepare(self, sample: Sample, rng: np.random.Generator) -> None:
        check_option("kind", self.kind, ("borderline-1", "borderline-2"))
        self._in_danger: dict[Any, np.ndarray] = {}

    @property
    def in_danger_indices(self) -> dict[Any, np.ndarray]:
        """By label, which of the class's own rows are at the border."""
        return self._in_danger

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        rows, label = sample.rows_of(code), sample.classes.tolist()[code]
        shares = foreign_neighbours(sample, rows, "m_neighbors", self.m_neighbors).mean(axis=1)
        at_border = (shares >= 0.5) & (shares < 1)
        self._in_danger[label] = np.flatnonzero(at_border)
        chances = warn_if_none(at_border, label, "lies at the border")
        if self.kind == "borderline-1" or chances is None:
            return Neighbourhood.search(sample, rows, self.k_neighbors).draw(count, rng, chances)
        points, k = with_search(sample.points, "k_neighbors", self.k_neighbors)
        found = neighbours_of(points, sample.codes, rows, k)
        plan = Neighbourhood(rows, found).draw(count, rng, chances)
        reach = np.where(sample.codes[plan.partner] == code, 1.0, 0.5)
        return Plan(plan.source, plan.partner, plan.fraction * reach)


@parameters
class ADASYN(Interpolator):
    """SMOTE in which a row's share of the new rows follows how many of its neighbours are foreign.

    A class with no foreign neighbours is sampled as by `SMOTE`, with a warning.

    Parameters
    ----------
    sampling_strategy, random_state : as in `SMOTE`
    n_neighbors : int or neighbour search, default=5
        How many neighbours of any class set a row's share, and how many of its own class a
        partner is drawn from.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0, 0, 1, 0, 1] * 4
    >>> np.bincount(ADASYN().fit_resample(X, y)[1]).tolist()
    [12, 12]
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: Any = 5

    nn_ = search_of("n_neighbors")

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        rows = sample.rows_of(code)
        foreign = foreign_neighbours(sample, rows, "n_neighbors", self.n_neighbors)
        chances = warn_if_none(foreign.sum(axis=1), sample.classes[code], "has foreign neighbours")
        return Neighbourhood.search(sample, rows, self.n_neighbors).draw(count, rng, chances)
