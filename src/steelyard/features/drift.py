"""A small profile of each training column, and warnings when new rows no longer fit it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard._support.amounts import grouped_number
from steelyard._support.frames import to_pandas
from steelyard._support.state import require, require_array
from steelyard.features.feeds import WATCHED_LEVELS, FeedWatch, beyond_chance, usual_shares
from steelyard.features.kinds import Column, Number
from steelyard.features.schema import TableSchema
from steelyard.features.stability import Bands, Stability
from steelyard.numerics.arrays import Floats
from steelyard.numerics.privacy import FEWEST_ROWS, coarsened

_QUANTILES = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])
# A change must be large as well as beyond chance: with many rows, every change is beyond chance.
_LARGE_SHIFT = 0.3
_MANY_UNSEEN = 0.1
_FALSE_ALARM_RATE = 1e-3
_MOST_WARNINGS = 12

# The totals kept for a column. Its non-zero numbers follow, counted by size between the edges.
_ROWS, _GAPS, _ZEROS, _UNSEEN, _LOG_SIZE, _SIZES = range(6)
_WIDTH = _SIZES + len(_QUANTILES) + 1


@dataclass(frozen=True, eq=False)
class Profile:
    """What the training columns looked like: the schema's, then any other cost columns.

    Attributes
    ----------
    cost_columns : the cost columns that are not features.
    edges : for each column, rounded quantiles of the sizes of its non-zero numbers.
    totals : for each column, the weighted counts that `DriftMonitor` also keeps of new rows.
    flag_share : the share of held-out rows that were worth flagging, whatever the capacity.
    shares : for each column, what `usual_shares` gives.
    bands, score_bands : for the stability of each feature, and of the score. 0.1.0 kept neither.
    """

    cost_columns: tuple[str, ...]
    edges: Floats
    totals: Floats
    flag_share: float
    shares: Floats
    bands: tuple[Bands, ...] = ()
    score_bands: Bands | None = None

    @classmethod
    def fit(
        cls,
        schema: TableSchema,
        features: Any,
        cost_values: Mapping[str, Floats],
        weights: Floats,
        flag_share: float = 0.0,
    ) -> "Profile":
        """`features` has the schema's columns in order; `cost_values` holds the cost columns."""
        others = tuple(name for name in cost_values if name not in schema.kinds)
        # Scaled to the number of rows that they are worth, so that chance is judged rightly.
        weights = weights * weights.sum() / np.square(weights).sum()
        edges, totals, shares, bands = [], [], [], []
        for column, values, gaps in _columns(schema, features, others, cost_values):
            edges.append(_size_edges(values if column.is_amount else values[:0]))
            totals.append(_totals(column, values, gaps, edges[-1], weights))
            if np.count_nonzero(values[np.isfinite(values)]) < FEWEST_ROWS:
                totals[-1][_LOG_SIZE:] = 0  # Their mean size would be a row's number.
            shares.append(usual_shares(column, values, weights))
            if column.name not in others:
                bands.append(Bands.fit(values, gaps, weights, bool(column.levels)))
            if column.levels:
                # Good and Turing: new rows bring unseen levels as often as a level was seen once.
                codes = np.nan_to_num(values + 1).astype(np.intp)
                totals[-1][_UNSEEN] += weights[(np.bincount(codes)[codes] == 1) & (codes > 0)].sum()
        return cls(
            others,
            np.reshape(edges, (-1, len(_QUANTILES))),
            np.reshape(totals, (-1, _WIDTH)),
            float(flag_share),
            np.reshape(shares, (-1, WATCHED_LEVELS + 1)),
            tuple(bands),
        )

    def with_scores(self, risks: Floats, weights: Floats, flag_share: float) -> "Profile":
        rows = weights * weights.sum() / np.square(weights).sum()
        return replace(
            self, flag_share=float(flag_share), score_bands=Bands.fit(risks, np.isnan(risks), rows)
        )

    def _check_state(self) -> None:
        require_array(self.edges, "a profile's edges", shape=(None, len(_QUANTILES)))
        require_array(self.totals, "a profile's totals", shape=(len(self.edges), _WIDTH))
        require_array(
            self.shares, "a profile's shares", shape=(len(self.edges), WATCHED_LEVELS + 1)
        )
        n_features = len(self.edges) - len(self.cost_columns)
        require(len(self.bands) in (0, n_features), "a profile has bands for each feature")
        require(not (np.abs(self.shares - 0.5) > 0.501).any(), "shares lie between 0 and 1")
        require(0 <= self.flag_share <= 1, "the share flagged lies between 0 and 1")


class DriftMonitor:
    """Adds up batches of new rows in constant memory, and says how they differ from training."""

    def __init__(self, profile: Profile, schema: TableSchema) -> None:
        self._profile, self._schema = profile, schema
        self._totals = np.zeros_like(profile.totals)
        self._flagged = self._decided = 0
        columns = [*schema.columns, *map(Number, profile.cost_columns)]
        self._feeds = list(map(FeedWatch, columns, profile.shares))
        self._in_bands = [np.zeros_like(bands.counts) for bands in profile.bands]
        self._scores_in_bands: Any = 0

    def add(self, features: Any, cost_values: Mapping[str, Floats]) -> None:
        """A cost column that is absent from `cost_values` is not watched."""
        columns = _columns(self._schema, features, self._profile.cost_columns, cost_values)
        for at, (column, values, gaps) in enumerate(columns):
            edges = self._profile.edges[at]
            self._totals[at] += _totals(column, values, gaps, edges, np.ones(len(values)))
            self._feeds[at].add(values[~gaps])
            if at < len(self._in_bands):
                self._in_bands[at] += self._profile.bands[at].count(values, gaps)

    def add_risks(self, risks: Floats) -> None:
        if bands := self._profile.score_bands:
            self._scores_in_bands += bands.count(risks, np.isnan(risks))

    def add_gains(self, gains: Floats) -> None:
        """The gains of flagging these rows, if they are under the costs used in training."""
        self._flagged += int((gains > 0).sum())
        self._decided += len(gains)

    def merge(self, other: "DriftMonitor") -> None:
        """Add what another watch of the same model has seen."""
        self._totals += other._totals
        for feed, more in zip(self._feeds, other._feeds, strict=True):
            feed.merge(more)
        for counts, others in zip(self._in_bands, other._in_bands, strict=True):
            counts += others
        self._scores_in_bands += other._scores_in_bands
        self._flagged += other._flagged
        self._decided += other._decided

    def stability(self, clock: str | None = None) -> Stability:
        """The clock is left out, since later rows are later by nature."""
        score, counts = self._profile.score_bands, self._scores_in_bands
        columns = zip(self._schema.kinds, self._profile.bands, self._in_bands, strict=False)
        return Stability(
            score.shift(counts) if score and np.any(counts) else None,
            {name: bands.shift(x) for name, bands, x in columns if name != clock and x.any()},
        )

    def changes(self) -> dict[str, str | None]:
        """For each column, a sentence on what is most wrong with it, if anything is."""
        names = [*self._schema.kinds, *self._profile.cost_columns]
        chance = _FALSE_ALARM_RATE / max(1, len(names))  # A log may have only its history.
        columns = zip(names, self._totals, self._profile.totals, self._feeds, strict=True)
        found = {x: new[_ROWS] and _change(new, old, feed, chance) for x, new, old, feed in columns}
        return {x: f"Column {x!r} {change}" if change else None for x, change in found.items()}

    def warnings(self) -> list[str]:
        if not (changes := self.changes()):
            return []
        found = list(filter(None, changes.values()))
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"{len(found) - _MOST_WARNINGS:,} more columns have changed."]
        return found + self._flag_rate_warning()

    def _flag_rate_warning(self) -> list[str]:
        if not self._decided:
            return []
        rows, trained = self._decided, self._profile.totals[0, _ROWS]
        now, then = self._flagged / rows, self._profile.flag_share
        rose = now > 2 * then and beyond_chance(now, rows, then, trained, _FALSE_ALARM_RATE / 4)
        fell = then > 2 * now and beyond_chance(then, trained, now, rows, _FALSE_ALARM_RATE / 4)
        if not (rose or fell):
            return []
        return [
            f"The flag rate is far from that of the fit: {now:.1%} of these rows are worth "
            f"flagging, against {then:.1%} in training. The estimated cost may not hold; check "
            "the table, or refit on recent rows."
        ]


def _columns(
    schema: TableSchema, features: Any, others: tuple[str, ...], cost_values: Mapping[str, Floats]
) -> Iterator[tuple[Column, Floats, NDArray[np.bool_]]]:
    """Each column, its numbers or level codes, and where it is empty."""
    for column, (_, cells) in zip(schema.columns, to_pandas(features).items(), strict=True):
        values = column.first_part(cells)
        yield column, values, column.gaps(cells, values)
    for name in others:
        values = cost_values.get(name, np.empty(0))
        yield Number(name), values, np.isnan(values)


def _size_edges(values: Floats) -> Floats:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes):
        return np.zeros(len(_QUANTILES))
    # The outer edges stand well clear of the training rows, so that any row past them is odd.
    logs = np.sort(np.log(sizes))
    quantiles = np.exp(np.sort(coarsened(np.quantile(logs, _QUANTILES), logs)))
    edges = quantiles * np.r_[0.05, np.ones(len(_QUANTILES) - 2), 20]
    return np.array([float(f"{edge:.4g}") for edge in edges])


def _totals(
    column: Column, values: Floats, gaps: NDArray[np.bool_], edges: Floats, weights: Floats
) -> Floats:
    totals = np.zeros(_WIDTH)
    totals[_ROWS], totals[_GAPS] = weights.sum(), weights[gaps].sum()
    totals[_UNSEEN] = weights[np.isnan(values) & ~gaps].sum()
    if column.is_amount:
        totals[_ZEROS] = weights[values == 0].sum()
        sized = np.isfinite(values) & (values != 0)
        sizes, weights = np.abs(values[sized]), weights[sized]
        totals[_LOG_SIZE] = (np.log(sizes) * weights).sum()
        # The margin keeps a value on an edge in its bin when it is read as float32 instead.
        bins = (sizes > edges[:, None] * (1 + 1e-6)).sum(axis=0, dtype=np.uint8)
        totals[_SIZES:] = np.bincount(bins, weights, len(edges) + 1)
    return totals


def _change(new: Floats, old: Floats, feed: FeedWatch, chance: float) -> str | None:
    """The rest of a sentence on what is most wrong with a column, if anything is."""
    for total, least, state, advice in (
        (_GAPS, _LARGE_SHIFT, "is empty", "Check the export"),
        (_UNSEEN, _MANY_UNSEEN, "has a category that training never saw", "Check its spelling"),
        (_ZEROS, 0.5, "is 0", "Check the export"),
    ):
        now, then = new[total] / new[_ROWS], old[total] / old[_ROWS]
        large = now - then > least or (now == 1 and total == _GAPS)
        if large and beyond_chance(now, new[_ROWS], then, old[_ROWS], chance):
            return (
                f"{state} in {now:.0%} of the rows, against {then:.0%} expected from training. "
                f"{advice}, or refit on recent rows."
            )
    if change := feed.change(old[_ROWS] - old[_GAPS], chance):
        return change
    now, then = new[_ZEROS] / new[_ROWS], old[_ZEROS] / old[_ROWS]
    if then - now > _LARGE_SHIFT and beyond_chance(then, old[_ROWS], now, new[_ROWS], chance):
        return (
            f"is 0 in only {now:.0%} of the rows, against {then:.0%} in training. Check the "
            "export, or refit on recent rows."
        )
    return _change_of_size(new, old, chance)


def _change_of_size(new: Floats, old: Floats, chance: float) -> str | None:
    rows, trained = new[_SIZES:].sum(), old[_SIZES:].sum()
    if not (rows and trained):
        return None
    distance = np.abs(np.cumsum(new[_SIZES:] / rows - old[_SIZES:] / trained)).max()
    # The Kolmogorov-Smirnov bound. A few rows cannot pass it, but they can lie far outside.
    by_chance = np.sqrt(np.log(2 / chance) / 2 * (1 / rows + 1 / trained))
    all_outside = trained >= 200 and rows in (new[-1], new[_SIZES] if rows > 1 else 0)
    if distance <= max(_LARGE_SHIFT, by_chance) and not all_outside:
        return None
    now, then = np.exp(new[_LOG_SIZE] / rows), np.exp(old[_LOG_SIZE] / trained)
    sizes = f"its typical size is {_rounded(now)}, against {_rounded(then)} in training"
    if max(now / then, then / now) < 1.5:
        return f"has shifted: {sizes}. Check the export, or refit on recent rows."
    return f"may have changed its units: {sizes}. Convert it, or refit on recent rows."


def _rounded(size: float) -> str:
    return grouped_number(float(f"{size:.3g}"))
