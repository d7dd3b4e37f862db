"""Samplers that make new rare rows between neighbouring ones."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steelyard.errors import warn
from steelyard.estimator.inputs import check_option
from steelyard.estimator.parameters import parameters
from steelyard.sampling.base import Sample, Sampler, generator, neighbour_count
from steelyard.sampling.choosing import foreign_neighbours
from steelyard.sampling.drawing import Neighbourhood
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import OVER


class _Interpolator(Sampler):
    """The input's rows, then the new rows of each class in turn."""

    _sampling_type = OVER
    random_state: Any

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        raise NotImplementedError

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        rng = generator(self.random_state)
        added = [
            self._new_rows(sample, code, count - sample.counts[code], rng)
            for code, count in wanted.items()
            if count > sample.counts[code]
        ]
        return Plan.join([Plan.of_rows(np.arange(len(sample.codes))), *added])


def _own_class(sample: Sample, code: int, k: int) -> Neighbourhood:
    features, levels = sample.encoded
    return Neighbourhood.search(features, sample.rows_of(code), k, levels, sample.classes[code])


def _unless_none(chances: np.ndarray, label: object, lack: str) -> np.ndarray | None:
    if chances.any():
        return chances.astype(np.float64)
    warn(f"No row of class {str(label)!r} {lack}, so new rows come from all of it, as in SMOTE.")
    return None


@parameters
class SMOTE(_Interpolator):
    """Add rare rows at random points between a rare row and one of its nearest rare neighbours.

    Numbers are mixed, and rounded if their column holds integers. Categories, booleans, dates
    and gaps all come from the nearer parent. Sparse matrices stay sparse.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to grow to the commonest one's size; or the ratio of each other class to the
        commonest afterwards; or the rows wanted by label.
    random_state : int, RandomState, Generator or None, default=None
    k_neighbors : int, default=5
        How many neighbours a partner is drawn from. A smaller class uses fewer, with a warning.
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        k = neighbour_count("k_neighbors", self.k_neighbors)
        return _own_class(sample, code, k).draw(count, rng)


@parameters
class BorderlineSMOTE(_Interpolator):
    """SMOTE from the rows at the border: half or more of their neighbours, not all, are foreign.

    A class with no such row is sampled as by `SMOTE`, with a warning.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors : as in `SMOTE`
    m_neighbors : int, default=10
        How many neighbours, of any class, decide whether a row is at the border.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        In the second kind a partner can be of another class; the new row then lies less than
        halfway to it.
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5
    m_neighbors: Any = 10
    kind: str = "borderline-1"

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        check_option("kind", self.kind, ("borderline-1", "borderline-2"))
        k = neighbour_count("k_neighbors", self.k_neighbors)
        m = neighbour_count("m_neighbors", self.m_neighbors)
        rows = sample.rows_of(code)
        found, foreign = foreign_neighbours(sample.points, sample.codes, rows, max(k, m))
        shares = foreign[:, :m].mean(axis=1)
        at_border = (shares >= 0.5) & (shares < 1)
        chances = _unless_none(at_border, sample.classes[code], "lies at the border")
        if self.kind == "borderline-1" or chances is None:
            return _own_class(sample, code, k).draw(count, rng, chances)
        plan = Neighbourhood(rows, found[:, :k]).draw(count, rng, chances)
        reach = np.where(sample.codes[plan.partner] == code, 1.0, 0.5)
        return Plan(plan.source, plan.partner, plan.fraction * reach)


@parameters
class ADASYN(_Interpolator):
    """SMOTE in which a row's share of the new rows follows how many of its neighbours are foreign.

    A class with no foreign neighbours is sampled as by `SMOTE`, with a warning.

    Parameters
    ----------
    sampling_strategy, random_state : as in `SMOTE`
    n_neighbors : int, default=5
        How many neighbours of any class set a row's share, and how many of its own class a
        partner is drawn from.
    """

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: Any = 5

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        k = neighbour_count("n_neighbors", self.n_neighbors)
        foreign = foreign_neighbours(sample.points, sample.codes, sample.rows_of(code), k)[1]
        chances = _unless_none(foreign.sum(axis=1), sample.classes[code], "has foreign neighbours")
        return _own_class(sample, code, k).draw(count, rng, chances)
