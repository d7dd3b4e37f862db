"""A neighbour parameter: a count, or an object that searches as `NearestNeighbors` does."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from steelyard.errors import InputError
from steelyard.numerics.points import Points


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
    votes = isinstance(search, BaseEstimator) and is_classifier(search)
    search.fit(matrix[among], *[np.zeros(len(among))] * votes)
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
