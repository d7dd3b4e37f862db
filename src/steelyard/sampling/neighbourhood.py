"""Neighbours, as a sampler's parameter asks for them, and new rows drawn between them.

The parameter is a count, or an object that searches as `NearestNeighbors` does.
"""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from steelyard.errors import InputError, warn
from steelyard.numerics.neighbours import nearest
from steelyard.numerics.points import Points
from steelyard.sampling.base import Sample
from steelyard.sampling.plan import Plan


def neighbour_count(name: str, value: Any, counts_itself: bool = True) -> int:
    """The neighbours asked for. As in imbalanced-learn, an object's count has the row itself."""
    count = value
    if hasattr(value, "kneighbors") and isinstance(getattr(value, "n_neighbors", 0.0), Integral):
        count = value.n_neighbors - counts_itself
    if not isinstance(count, Integral) or int(count) < 1:
        raise InputError(
            f"{name} must be a number of neighbours, 1 or more, or an object with kneighbors and "
            f"an n_neighbors of {1 + counts_itself} or more, not {value!r}."
        )
    if getattr(value, "weights", None) not in (None, "uniform"):
        raise InputError(f"{name} has weights={value.weights!r}, but neighbours count alike here.")
    return int(count)


def with_search(
    points: Points, name: str, value: Any, counts_itself: bool = True
) -> tuple[Points, int]:
    """The points as this parameter searches them, and its count."""
    count = neighbour_count(name, value, counts_itself)
    if isinstance(value, Integral) or _is_plain_euclidean(value):
        return points, count
    return replace(points, finder=partial(_ask, value, points.matrix())), count


def _is_plain_euclidean(search: Any) -> bool:
    """Whether our own search, which is faster, finds what this one would."""
    if type(search) not in (NearestNeighbors, KNeighborsClassifier) or search.metric_params:
        return False
    return search.metric == "euclidean" or (search.metric, search.p) == ("minkowski", 2)


def _ask(search: Any, matrix: Any, queries: np.ndarray, among: np.ndarray, count: int) -> Any:
    search = clone(search, safe=False)
    needs_labels = isinstance(search, BaseEstimator) and is_classifier(search)
    labels = [np.zeros(len(among))] if needs_labels else []
    search.fit(matrix[among], *labels)
    return search.kneighbors(matrix[queries], n_neighbors=count)


def check_neighbors_object(nn_name: str, nn_object: Any, additional_neighbor: int = 0) -> Any:
    """An unfitted neighbour search, from a count or as a clone of one.

    Parameters
    ----------
    nn_name : str
        The parameter's name, for the message if it is refused.
    nn_object : int or neighbour search
    additional_neighbor : int, default=0
        Added to a count, for a search that will find each row itself.

    Examples
    --------
    >>> check_neighbors_object("k_neighbors", 3, additional_neighbor=1)
    NearestNeighbors(n_neighbors=4)
    """
    count = neighbour_count(nn_name, nn_object, counts_itself=False)
    if isinstance(nn_object, Integral):
        return NearestNeighbors(n_neighbors=count + additional_neighbor)
    return clone(nn_object, safe=False)


def search_of(parameter: str, counts_itself: bool = True) -> Any:
    """The fitted attribute, such as `nn_`, that shows a parameter as a neighbour search."""

    def get(sampler: Any) -> Any:
        check_is_fitted(sampler)
        return check_neighbors_object(parameter, getattr(sampler, parameter), counts_itself)

    return property(get, doc=f"`{parameter}` as an unfitted neighbour search.")


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The positions of a class's rows, shape (m,), and of the partners of each, shape (m, k).

    An ensemble can draw a plan for each member without searching again.
    """

    rows: np.ndarray
    partners: np.ndarray

    @classmethod
    def search(cls, sample: Sample, rows: np.ndarray, k: Any, warns: bool = True) -> Self:
        """Each row's k nearest among `rows`, which are of one class. `k` is as `k_neighbors`."""
        features, levels = sample.encoded
        label = sample.classes[sample.codes[rows[0]]] if warns else None
        return cls.among(rows, Points.from_features(features[rows], levels), k, label)

    @classmethod
    def among(cls, rows: np.ndarray, points: Points, k: Any, label: object) -> Self:
        """The same where `points` are these rows alone. Given a label, too few get a warning."""
        points, k = with_search(points, "k_neighbors", k)
        if label is not None and len(rows) <= k:
            warn_of_few_rows(label, len(rows), len(rows) - 1, k)
        if len(rows) == 1:
            return cls(rows, rows[:, None])
        own = np.arange(len(rows))
        return cls(rows, rows[nearest(points, own, own, min(k, len(rows) - 1))[0]])

    def draw(self, count: int, rng: np.random.Generator, chances: np.ndarray | None = None) -> Plan:
        """`count` new rows. Each source gets its share by `chances`, to within one row."""
        shares = np.ones(len(self.rows)) if chances is None else chances
        picks = systematic_sample(shares * (count / shares.sum()), count, rng)
        places = picks * self.partners.shape[1] + rng.integers(self.partners.shape[1], size=count)
        source, partner = self.rows.take(picks), self.partners.take(places)
        return Plan(source, partner, rng.random(count) * (source != partner))


def warn_of_few_rows(label: object, rows: int, used: int, asked: int) -> None:
    has = f"Class {str(label)!r} has only {rows} {'row' if rows == 1 else 'rows'}"
    if used:
        neighbours = "neighbour" if used == 1 else "neighbours"
        warn(f"{has}, so {used} {neighbours} will be used instead of {asked}.")
    else:
        warn(f"{has} and so no neighbours: its new rows are copies.")


def systematic_sample(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: position i comes up `shares[i]` times, rounded up or down."""
    order = rng.permutation(np.flatnonzero(shares))
    ends = np.ceil(np.cumsum(shares[order]) - rng.random()).clip(0, count).astype(np.intp)
    ends[-1:] = count
    return np.repeat(order, np.diff(ends, prepend=0))
