"""SMOTE's forms for categories, whose values the neighbours vote on (Chawla et al., 2002)."""

from dataclasses import KW_ONLY, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from steelyard._support.frames import (
    column_names,
    find_columns,
    select_columns,
    take_rows,
    to_pandas,
)
from steelyard.errors import InputError
from steelyard.estimator.parameters import parameters
from steelyard.features import TableSchema
from steelyard.numerics.neighbours import in_blocks, smallest_of_each
from steelyard.numerics.points import Points, class_shares, value_differences
from steelyard.sampling.base import Sample, Sampler, generator
from steelyard.sampling.neighbourhood import Neighbourhood, neighbour_count, search_of
from steelyard.sampling.plan import Plan, VotedPlan
from steelyard.sampling.strategy import OVER

# What a neighbour search has by default, or for distances that it is handed.
_DEFAULT_METRICS = ("minkowski", "euclidean", "precomputed")


class _Voter(Sampler):
    _sampling_type = OVER
    _not_saved = (*Sampler._not_saved, "categorical_encoder_", "_categories")
    _default_encoder: ClassVar[Any]
    nn_k_ = search_of("k_neighbors")

    categorical_encoder: Any
    random_state: Any

    @cached_property
    def categorical_encoder_(self) -> Any:
        """The encoder, fitted. The default one is not needed to sample, so it waits until asked."""
        given = self.categorical_encoder
        return clone(self._default_encoder if given is None else given).fit(self._categories)

    def _remember(self, categories: Any) -> None:
        self.__dict__.pop("categorical_encoder_", None)
        self._categories = categories.toarray() if sparse.issparse(categories) else categories

    def _voted(
        self, sample: Sample, wanted: dict[int, int], columns: np.ndarray, search: Any
    ) -> VotedPlan:
        """`search(code)` gives a class's neighbourhood."""
        rng, n_rows = generator(self.random_state), len(sample.codes)
        plans, votes = [Plan.of_rows(np.arange(n_rows))], [np.full(n_rows, -1)]
        donors = np.empty((0, len(columns)), dtype=np.intp)
        for code, count in wanted.items():
            if count > sample.counts[code]:
                near = search(code)
                plans.append(near.draw(count - sample.counts[code], rng))
                places = np.cumsum(sample.codes == code) - 1
                votes.append(len(donors) + places[plans[-1].source])
                levels = _level_codes(take_rows(self._categories, near.rows))
                donors = np.vstack([donors, near.rows[_winners(levels, places[near.partners])]])
        plan = Plan.join(plans)
        pairs = plan.source, plan.partner, plan.fraction
        return VotedPlan(*pairs, columns, donors, np.hstack(votes))


def _level_codes(table: Any) -> np.ndarray:
    """Each cell's number among its column's values. Missing is a value like any other."""
    columns = table.T if isinstance(table, np.ndarray) else (x for _, x in to_pandas(table).items())
    codes = [pd.factorize(column, use_na_sentinel=False)[0] for column in columns]
    return np.array(codes, dtype=np.int32).T


def _winners(levels: np.ndarray, voters: np.ndarray) -> np.ndarray:
    """For each row and column, the nearest of its voters to have their commonest value."""
    ballots = levels[voters.T]
    support = np.array([(ballots == ballot).sum(axis=0, dtype=np.int32) for ballot in ballots])
    return np.take_along_axis(voters, support.argmax(axis=0), axis=1)


@parameters
class SMOTENC(_Voter):
    """SMOTE for numbers and categories: each category is the commonest among the neighbours.

    A tie goes to the nearest neighbour. Columns are voted on one by one, so a new row can have a
    combination that no real row has; `SMOTE` takes them all from one parent instead.

    Parameters
    ----------
    categorical_features : "auto", or positions, names or a mask of columns
        "auto" takes a frame's categories, text and booleans. Text is a category in any case.
    categorical_encoder : one-hot encoder or None, default=None
        Encodes the categories for distances, for example to merge the infrequent ones.
    sampling_strategy, random_state, k_neighbors : as in `SMOTE`

    Attributes
    ----------
    categorical_features_, continuous_features_ : ndarray of int
        The positions of the columns of each kind.
    median_std_ : dict
        By label, the numbers' median standard deviation: how far apart two categories are.
    categorical_encoder_ : the fitted encoder, which is not saved to a model file

    Examples
    --------
    >>> X = [[1.0, 7], [2.0, 7], [3.0, 7], [4.0, 9], *([x, 8] for x in range(5))]
    >>> SMOTENC([1], k_neighbors=3).fit_resample(X, [1] * 4 + [0] * 5)[0][-1][1]
    7
    """

    categorical_features: Any
    _: KW_ONLY
    categorical_encoder: Any = None
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5

    _default_encoder = OneHotEncoder(handle_unknown="ignore")

    @property
    def n_features_(self) -> int:
        return int(self.n_features_in_)

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        columns = self.categorical_features_ = self._categorical(sample.table)
        self.continuous_features_ = np.setdiff1d(np.arange(sample.table.shape[1]), columns)
        self.median_std_: dict[Any, float] = {}
        self._remember(select_columns(sample.table, columns))
        return self._voted(sample, wanted, columns, partial(self._neighbourhood, sample))

    def _categorical(self, table: Any) -> np.ndarray:
        names, given = column_names(table), self.categorical_features
        kinds = TableSchema.fit(table).kinds.values()
        mask = np.array([kind not in ("number", "date") for kind in kinds])
        entries = np.atleast_1d([] if isinstance(given, str) and given == "auto" else given)
        if entries.dtype.kind == "b" and entries.shape == mask.shape:
            mask |= entries
        elif entries.dtype.kind in "iu" and np.isin(entries, range(-len(mask), len(mask))).all():
            mask[entries] = True
        elif all(isinstance(entry, str) for entry in entries):
            mask[find_columns(entries.tolist(), names, "which categorical_features names")] = True
        else:
            raise InputError(
                f"categorical_features must be 'auto', or the names or positions of some of the "
                f"{len(mask)} columns, or True or False for each, not {given!r}."
            )
        if not mask.any():
            raise InputError(
                "No column is a category. Name those that hold codes in categorical_features, or "
                "use SMOTE."
            )
        return np.flatnonzero(mask)

    def _neighbourhood(self, sample: Sample, code: int) -> Neighbourhood:
        rows, label = sample.rows_of(code), sample.classes.tolist()[code]
        numbers, deviation = np.empty((len(rows), 0)), 0.0
        if len(self.continuous_features_):
            table = select_columns(take_rows(sample.table, rows), self.continuous_features_)
            numbers = replace(sample, table=table).points.matrix()
            deviation = float(np.median(_deviations(numbers)))
        self.median_std_[label] = deviation
        # Where most numbers are constant, categories must still count for something.
        mismatch = deviation**2 or 1.0
        categories = take_rows(self._categories, rows)
        if self.categorical_encoder is None and not sparse.issparse(numbers):
            points = Points(numbers, np.ascontiguousarray(_level_codes(categories)), mismatch)
        else:
            hot = sparse.csr_array(self.categorical_encoder_.transform(categories))
            parts = [sparse.csr_array(numbers), hot * (mismatch / 2) ** 0.5]
            points = Points.from_features(sparse.hstack(parts))
        return Neighbourhood.among(rows, points, self.k_neighbors, label)


def _deviations(numbers: Any) -> np.ndarray:
    if not sparse.issparse(numbers):
        return numbers.std(axis=0)
    return np.sqrt(np.maximum((numbers * numbers).mean(axis=0) - numbers.mean(axis=0) ** 2, 0))


@parameters
class SMOTEN(_Voter):
    """SMOTE for categories alone: each value is the commonest among the neighbours.

    Every column is taken for a category. Two values are near if the classes have the same shares
    in both, as in `steelyard.metrics.ValueDifferenceMetric`. A tie goes to the nearest neighbour.

    Parameters
    ----------
    categorical_encoder : ordinal encoder or None, default=None
        Numbers the values for distances, for example to merge the infrequent ones.
    sampling_strategy, random_state : as in `SMOTE`
    k_neighbors : int or neighbour search, default=5
        How many neighbours vote. An object gives its count, which includes the row.

    Attributes
    ----------
    categorical_encoder_ : the fitted encoder, which is not saved to a model file

    Examples
    --------
    >>> X = [["red"], ["red"], ["red"], ["blue"], *[["green"]] * 5]
    >>> SMOTEN(k_neighbors=3).fit_resample(X, [1] * 4 + [0] * 5)[0][-1]
    ['red']
    """

    categorical_encoder: Any = None
    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5

    _default_encoder = OrdinalEncoder()

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        k = neighbour_count("k_neighbors", self.k_neighbors)
        if getattr(self.k_neighbors, "metric", "minkowski") not in _DEFAULT_METRICS:
            raise InputError("k_neighbors has a metric, but SMOTEN measures by value differences.")
        self._remember(sample.table)
        table = self._categories
        if self.categorical_encoder is not None:
            table = self.categorical_encoder_.transform(table)
        levels = _level_codes(table).T
        tables = [class_shares(column, sample.codes, len(sample.classes)) for column in levels]

        def search(code: int) -> Neighbourhood:
            rows = sample.rows_of(code)
            shares = np.array([t[column[rows]] for t, column in zip(tables, levels, strict=True)])
            # With two classes, the distance is Euclidean in the share of either.
            points = Points.from_features(shares[:, :, code].T)
            if np.count_nonzero(sample.counts) > 2:
                points = replace(points, finder=partial(_nearest_by_shares, shares))
            return Neighbourhood.among(rows, points, k, sample.classes[code])

        return self._voted(sample, wanted, np.arange(len(levels)), search)


def _nearest_by_shares(shares: np.ndarray, queries: np.ndarray, among: Any, count: int) -> Any:
    others = shares[:, among]

    def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return smallest_of_each(value_differences(shares[:, rows], others, 1, 2), count)

    return in_blocks(search, queries, max(16, 2**17 // len(among)))
