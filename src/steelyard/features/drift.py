"""Drift: a profile of the training rows, warnings when new rows do not fit it, and their PSI."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steelyard._support.frames import to_pandas
from steelyard._support.state import require
from steelyard.features.column_profile import (
    Bins,
    ColumnCounts,
    ColumnProfile,
    beyond_chance,
    effective_weights,
)
from steelyard.features.kinds import Column, Number
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Flags, Floats

#: Of one table's warnings, over all its columns.
FALSE_WARNING_RATE = 1e-3
_MOST_WARNINGS = 12
_PERIODS = 8


@dataclass(frozen=True, eq=False)
class Profile:
    """What the training columns looked like: the schema's, then any other cost columns.

    Attributes
    ----------
    cost_columns : the cost columns that are not features.
    effects : how much each column counts in decisions, from 0 to 1.
    flag_share : the share of held-out rows that were worth flagging, whatever the capacity.
    flag_range : the least and the most that it was in any period of them.
    score_bins : for the stability of the score. 0.1.0 kept no bins.
    """

    cost_columns: tuple[str, ...]
    columns: tuple[ColumnProfile, ...]
    effects: tuple[float, ...]
    flag_share: float = 0.0
    flag_range: tuple[float, float] = (0.0, 0.0)
    score_bins: Bins | None = None

    @classmethod
    def fit(
        cls,
        schema: TableSchema,
        features: Any,
        cost_values: Mapping[str, Floats],
        weights: Floats,
        times: Floats | None = None,
        importances: Floats | None = None,
    ) -> "Profile":
        """`features` has the schema's columns in order; `cost_values` holds the cost columns.

        Without `times`, the rows' own order stands for time. `importances` begin with the schema's.
        """
        others = tuple(name for name in cost_values if name not in schema.kinds)
        order = np.arange(len(weights)) if times is None else np.argsort(times, kind="stable")
        order = order[weights[order] > 0]
        columns = tuple(
            ColumnProfile.fit(column, values[order], missing[order], weights[order])
            for column, values, missing in _columns(schema, features, others, cost_values)
        )
        effects = column_effects([*schema.kinds, *others], importances, list(cost_values))
        return cls(others, columns, effects)

    def with_scores(self, risks: Floats, weights: Floats) -> "Profile":
        bins = Bins.fit(risks, np.isnan(risks), effective_weights(weights))
        return replace(self, score_bins=bins)

    def with_flags(self, flagged: Flags, weights: Floats, times: Floats | None = None) -> "Profile":
        """From the held-out rows that were worth flagging."""
        share = float(np.average(flagged, weights=weights))
        profile = replace(self, flag_share=share, flag_range=(share, share))
        return profile.allowing_flags(flagged, weights, times)

    def allowing_flags(self, flagged: Flags, weights: Floats, times: Floats | None) -> "Profile":
        """With the flag rate of each period of these rows in the range that is no drift."""
        periods = [np.arange(len(flagged))]
        if times is not None and len(times) >= _PERIODS:
            periods = np.array_split(np.argsort(times, kind="stable"), _PERIODS)
        shares = [float(np.average(flagged[x], weights=weights[x])) for x in periods]
        shares += self.flag_range
        return replace(self, flag_range=(min(shares), max(shares)))

    def _check_state(self) -> None:
        require(len(self.effects) == len(self.columns), "each column of a profile has an effect")
        shares = self.flag_share, *self.flag_range, *self.effects
        require(all(0 <= share <= 1 for share in shares), "shares lie between 0 and 1")


def column_effects(
    names: Sequence[str], importances: Floats | None, priced: Sequence[str]
) -> tuple[float, ...]:
    """Each column's effect on the log odds over the strongest's. A cost column counts in full."""
    if importances is None or not importances.any():
        return (1.0,) * len(names)
    relative = np.sqrt(importances / importances.max()).tolist()
    return tuple(1.0 if name in priced else relative[at] for at, name in enumerate(names))


@dataclass(frozen=True)
class Shift:
    """A population stability index, and its mean for so many rows if nothing had changed."""

    index: float
    by_chance: float

    @classmethod
    def of(cls, bins: Bins, counts: Floats) -> "Shift":
        both = np.array([bins.counts, counts], float)
        both, totals = both[:, both.any(axis=0)], both.sum(axis=1, keepdims=True)
        shares = both / totals
        # An empty bin is given half a row, or the other side's share if that is less.
        then, now = np.where(shares > 0, shares, np.minimum(0.5 / totals, shares[::-1]))
        by_chance = (len(then) - 1) * (1 / totals).sum()
        return cls(float((now - then) @ np.log(now / then)), float(by_chance))

    @property
    def word(self) -> str:
        """By the customary thresholds of 0.1 and 0.25, unless chance could have passed them."""
        if self.index < max(0.1, 4 * self.by_chance):
            return "none"
        return "moderate" if self.index < 0.25 else "large"


@dataclass(frozen=True, eq=False)
class Stability:
    score: Shift | None
    columns: dict[str, Shift]


class DriftMonitor:
    """Adds up batches of new rows in constant memory, and says how they differ from training."""

    def __init__(self, profile: Profile, schema: TableSchema) -> None:
        self._profile, self._schema = profile, schema
        columns = [*schema.columns, *map(Number, profile.cost_columns)]
        self._columns = list(map(ColumnCounts, columns, profile.columns))
        self._flagged = self._decided = 0
        self._scores = np.zeros(len(profile.score_bins.counts) if profile.score_bins else 0)

    def add(self, features: Any, cost_values: Mapping[str, Floats]) -> None:
        """A cost column that is absent from `cost_values` is not monitored."""
        columns = _columns(self._schema, features, self._profile.cost_columns, cost_values)
        for counts, (_, values, missing) in zip(self._columns, columns, strict=True):
            counts.add(values, missing)

    def add_risks(self, risks: Floats) -> None:
        if bins := self._profile.score_bins:
            self._scores += bins.count(risks, np.isnan(risks))

    def add_gains(self, gains: Floats) -> None:
        """The gains of flagging these rows, if they are under the costs used in training."""
        self._flagged += int((gains > 0).sum())
        self._decided += len(gains)

    def merge(self, other: "DriftMonitor") -> None:
        """Add what another monitor of the same model has seen."""
        for counts, more in zip(self._columns, other._columns, strict=True):
            counts.merge(more)
        self._scores += other._scores
        self._flagged += other._flagged
        self._decided += other._decided

    def stability(self, time_column: str | None = None) -> Stability:
        """The time column is left out, since later rows are later by nature."""
        if (bins := self._profile.score_bins) is None:
            return Stability(None, {})
        return Stability(
            Shift.of(bins, self._scores) if self._scores.any() else None,
            {
                x.column.name: Shift.of(x.profile.bins, x.binned)
                for x in self._columns[: len(self._schema.columns)]
                if x.column.name != time_column and x.binned.any()
            },
        )

    def changes(self) -> dict[str, str | None]:
        """For each column, a sentence on what is most wrong with it, if anything is."""
        chance = FALSE_WARNING_RATE / max(1, len(self._columns))  # A log may have only its history.
        found = {
            counts.column.name: counts.change(chance, effect)
            for counts, effect in zip(self._columns, self._profile.effects, strict=True)
        }
        return {name: change and f"Column {name!r} {change}" for name, change in found.items()}

    def warnings(self) -> list[str]:
        found = list(filter(None, self.changes().values()))
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"{len(found) - _MOST_WARNINGS:,} more columns have changed."]
        return found + self._flag_rate_warning()

    def _flag_rate_warning(self) -> list[str]:
        if not (self._decided and self._columns):
            return []
        rows, trained = self._decided, self._profile.columns[0].rows
        now, then = self._flagged / rows, self._profile.flag_share
        least, most = self._profile.flag_range
        is_near = min(then, least) / 2 <= now <= 2 * max(then, most)
        if is_near or not beyond_chance(now, rows, then, trained, FALSE_WARNING_RATE):
            return []
        return [
            f"The flag rate is far from that of the fit: {now:.1%} of these rows are worth "
            f"flagging, against {then:.1%} in training. The estimated cost may not hold; check "
            "the table, or refit on recent rows."
        ]


def _columns(
    schema: TableSchema, features: Any, others: tuple[str, ...], cost_values: Mapping[str, Floats]
) -> Iterator[tuple[Column, Floats, Flags]]:
    """Each column, its numbers or level codes, and where it is empty."""
    for column, (_, cells) in zip(schema.columns, to_pandas(features).items(), strict=True):
        values = column.first_part(cells)
        yield column, values, column.is_missing(cells, values)
    for name in others:
        values = cost_values.get(name, np.empty(0))
        yield Number(name), values, np.isnan(values)
