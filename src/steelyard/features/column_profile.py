"""One column as training had it, and the test of other rows against that.

New rows and a log's history both pass through `ColumnCounts`. A change is reported if it is large,
beyond chance, and more than training's own periods of that length showed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import rel_entr

from steelyard._support.formatting import grouped_number
from steelyard._support.state import require, require_array
from steelyard.features.kinds import Column
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.privacy import FEWEST_ROWS

_DECILES = np.arange(1, 10) / 10
_MOST_LEVELS, _LEAST_LEVEL_SHARE = 19, 0.005
_MOST_ROWS_FOR_EDGES = 50_000

# A column's totals. The last two are sums over its non-zero numbers.
_ROWS, _MISSING, _UNSEEN, _ZEROS, _NEGATIVES, _SIZED, _LOG_SIZE, _LOG_SQUARE = range(8)
_AVERAGED = np.array([_MISSING, _UNSEEN, _ZEROS, _NEGATIVES, _LOG_SIZE])
_OUT_OF = np.array([_ROWS, _ROWS, _ROWS, _SIZED, _SIZED])
#: How some rows can differ from all of training's, in the order of `ColumnProfile.tolerances`.
DEVIATIONS = ("missing", "unseen", "zeros", "negatives", "size", "distance", "constant")

_SHORTEST_PERIOD, _MOST_PERIODS, _FEWEST_PERIODS = 32, 1024, 4
# Later rows lie further from training's middle than any of its own periods.
_TOLERANCE = 1.5
# With many rows every change is beyond chance, so it must also be this large.
_LARGE_SHIFT, _MANY_UNSEEN, _MANY_ZEROS, _OTHER_UNITS = 0.3, 0.1, 0.5, 1.5
_NEARLY_ALL = 0.99
#: A column whose periods lay this far apart, as a year's do, may go anywhere next.
_MOVES_WITH_TIME = 0.5
_CHECK = "Check the export, or refit on recent rows."


@dataclass(frozen=True, eq=False)
class Bins:
    """`counts` has a bin up to each of `edges`, one past them, and one for missing values."""

    edges: Floats
    counts: Floats

    @classmethod
    def fit(cls, values: Floats, missing: Flags, weights: Floats, is_coded: bool = False) -> Self:
        """Deciles of a number; or the commonest levels, with the rest as one."""
        known = np.isfinite(values)
        edges = (_level_edges if is_coded else _number_edges)(values[known], weights[known])
        counts = np.bincount(_bin_of(edges, values, missing), weights, len(edges) + 2)
        return cls(edges, counts.astype(np.float64))

    def count(self, values: Floats, missing: Flags) -> Ints:
        return np.bincount(_bin_of(self.edges, values, missing), minlength=len(self.counts))

    def _check_state(self) -> None:
        require_array(self.edges, "the edges of bins")
        require_array(self.counts, "the rows in bins", shape=(len(self.edges) + 2,))
        require((self.counts >= 0).all() and self.counts.any(), "some bin has rows")


def _bin_of(edges: Floats, values: Floats, missing: Flags) -> Ints:
    # With so few edges this is quicker than a search. NaN is at or under none of them, so a level
    # that training never saw joins its rare ones.
    bins = len(edges) - (values <= edges[:, None]).sum(axis=0, dtype=np.uint8)
    return np.asarray(bins + missing, np.intp)


def _level_edges(codes: Floats, weights: Floats) -> Floats:
    rows = np.bincount(codes.astype(np.intp), weights)[:_MOST_LEVELS]
    return np.flatnonzero(rows >= _LEAST_LEVEL_SHARE * weights.sum()).astype(np.float64) + 0.5


def _number_edges(values: Floats, weights: Floats) -> Floats:
    if not weights.any():
        return np.empty(0)
    if len(values) > _MOST_ROWS_FOR_EDGES:
        kept = np.random.default_rng(0).integers(len(values), size=_MOST_ROWS_FOR_EDGES)
        values, weights = values[kept], weights[kept]
    deciles = np.quantile(values, _DECILES, weights=weights, method="inverted_cdf")
    cut_points, repeats = np.unique(deciles, return_counts=True)
    # Edges lie between round numbers, so no row's value is kept and none sits on an edge.
    spacing = np.diff(cut_points).min() if len(cut_points) > 1 else abs(cut_points[0]) or 1e-6
    step = 10 ** np.floor(np.log10(np.maximum(spacing / 100, 1e-6 * np.abs(cut_points)) + 1e-300))
    rounded = np.round(cut_points / step)
    # A value that fills a tenth by itself gets a bin of its own.
    return np.unique(np.r_[(rounded + 0.5) * step, ((rounded - 0.5) * step)[repeats > 1]])


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """
    Attributes
    ----------
    totals : weighted counts and sums, as `ColumnCounts` keeps them of other rows.
    limits : the sizes under and over which a number is far outside training's.
    periods : some lengths of period, in rows, shortest first.
    tolerances : for each length, the `DEVIATIONS` that training's own periods stayed within.
    """

    bins: Bins
    totals: Floats
    limits: Floats
    periods: Floats
    tolerances: Floats

    @classmethod
    def fit(cls, column: Column, values: Floats, missing: Flags, weights: Floats) -> Self:
        """Of rows in order of time, with numbers or level codes as their `values`."""
        rows = effective_weights(weights)
        bins = Bins.fit(values, missing, rows, bool(column.levels))
        count = int(np.clip(len(values) // _SHORTEST_PERIOD, 1, _MOST_PERIODS))
        count = 1 << (count.bit_length() - 1)
        period, width = np.arange(len(values)) * count // len(values), len(bins.counts)
        by_period = _totals(column, values, missing, lambda x: np.bincount(period, rows * x)).T
        cells = period * width + _bin_of(bins.edges, values, missing)
        binned = np.bincount(cells, rows, count * width).reshape(count, width)
        starts = np.searchsorted(period, np.arange(count))
        least, most = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)

        totals, periods, tolerances = by_period.sum(axis=0), [], []
        if np.count_nonzero(values[np.isfinite(values)]) < FEWEST_ROWS:
            totals[_NEGATIVES:] = 0  # Their mean size would be a row's number.
        if column.levels:
            # Good and Turing: new rows bring unseen levels as often as a level was seen once.
            codes = np.nan_to_num(values + 1).astype(np.intp)
            totals[_UNSEEN] += rows[(np.bincount(codes)[codes] == 1) & (codes > 0)].sum()
            _, firsts, levels = np.unique(codes, return_index=True, return_inverse=True)
            first_period = np.where(codes > 0, period[firsts][levels], -1)
        merged = 1  # How many of the shortest periods make one.
        while count // merged >= _FEWEST_PERIODS:
            shape = count // merged, merged, -1
            own = by_period.reshape(shape).sum(axis=1)
            if column.levels:  # At first every level is new, so only the later half tells.
                is_new = (first_period // merged == period // merged) & (2 * period >= count)
                own[:, _UNSEEN] += np.bincount(period // merged, rows * is_new)
            found = _deviations(column, own, binned.reshape(shape).sum(axis=1), totals, bins.counts)
            lows, highs = least.reshape(shape[:2]), most.reshape(shape[:2])
            is_constant = np.fmin.reduce(lows, axis=1) == np.fmax.reduce(highs, axis=1)
            # One outage in training must not excuse the next.
            ranked = np.sort(np.c_[found, is_constant], axis=0)
            tolerances.append(_TOLERANCE * ranked[-1 - len(ranked) // 20].clip(0))
            periods.append(weights.sum() / len(own))
            merged *= 4
        limits = _limits(values if column.is_amount else values[:0])
        by_length = np.round(tolerances, 2).reshape(-1, len(DEVIATIONS))
        return cls(bins, totals, limits, np.round(periods), by_length)

    @property
    def rows(self) -> float:
        return float(self.totals[_ROWS])

    def tolerance(self, rows: float) -> Floats:
        """That of the longest period within so many rows."""
        if not len(self.periods):
            return np.zeros(len(DEVIATIONS))
        return self.tolerances[max(0, int(np.searchsorted(self.periods, rows, "right")) - 1)]

    def _check_state(self) -> None:
        require_array(self.totals, "a profile's totals", shape=(_LOG_SQUARE + 1,))
        require_array(self.limits, "a profile's limits", shape=(2,))
        require_array(self.periods, "a profile's periods")
        shape = len(self.periods), len(DEVIATIONS)
        require_array(self.tolerances, "a profile's tolerances", shape=shape)
        require(self.rows > 0, "a profile is of some rows")


def effective_weights(weights: Floats) -> Floats:
    """Scaled to the number of rows that they are worth, so that chance is judged rightly."""
    return np.asarray(weights * weights.sum() / np.square(weights).sum())


def _limits(values: Floats) -> Floats:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if len(sizes) < FEWEST_ROWS:
        return np.array([0.0, np.finfo(float).max])
    # One digit says next to nothing of the rows that hold the extremes.
    return np.array([float(f"{x:.0e}") for x in (sizes.min() / 20, min(sizes.max(), 1e300) * 20)])


def _totals(column: Column, values: Floats, missing: Flags, total: Callable[[Any], Any]) -> Floats:
    """`total` adds up a term of each row."""
    rows = total(np.ones(len(values), bool))
    totals = np.zeros((_LOG_SQUARE + 1, *np.shape(rows)))
    totals[_ROWS], totals[_MISSING] = rows, total(missing)
    if column.levels:
        totals[_UNSEEN] = total(np.isnan(values) & ~missing)
    if column.is_amount:
        sized = np.isfinite(values) & (values != 0)
        logs = np.log(np.where(sized, np.abs(values), 1.0))
        totals[_ZEROS:] = [total(x) for x in (values == 0, values < 0, sized, logs, logs * logs)]
    return totals


def _means(totals: Floats) -> Floats:
    """The shares missing, unseen and zero; then of non-zero numbers, that negative and the size."""
    rows = totals[..., _OUT_OF]
    return np.asarray(totals[..., _AVERAGED] / np.where(rows > 0, rows, np.nan))


def _shares(column: Column, binned: Floats) -> Floats:
    """Of the filled rows: the share of each level's bin, or that up to each edge of a number."""
    shares = binned[..., :-1] / np.maximum(binned[..., :-1].sum(axis=-1, keepdims=True), 1e-300)
    return np.asarray(shares if column.levels else shares.cumsum(axis=-1))


def _deviations(
    column: Column, totals: Floats, binned: Floats, all_totals: Floats, all_binned: Floats
) -> Floats:
    """All of the `DEVIATIONS` but the last. Missing and unseen values can only be too many."""
    moved = _means(totals) - _means(all_totals)
    moved[np.isnan(moved)] = 0
    moved[..., 2:] = np.abs(moved[..., 2:])
    distance = np.abs(_shares(column, binned) - _shares(column, all_binned)).max(axis=-1)
    distance = distance * binned[..., :-1].any(axis=-1)
    return np.concatenate([moved, distance[..., None]], axis=-1)


class ColumnCounts:
    """What other rows have held in one column, in constant memory."""

    def __init__(self, column: Column, profile: ColumnProfile) -> None:
        self.column, self.profile = column, profile
        self.binned, self.mirrored = np.zeros((2, len(profile.bins.counts)))
        self.totals = np.zeros_like(profile.totals)
        self.least, self.most = np.inf, -np.inf

    def add(self, values: Floats, missing: Flags) -> None:
        """A value that is NaN but not `missing` is a level that training never saw."""
        self.totals += _totals(self.column, values, missing, np.sum)
        self.binned += self.profile.bins.count(values, missing)
        if self.profile.totals[_NEGATIVES]:
            self.mirrored += self.profile.bins.count(-values, missing)
        self.least = np.fmin.reduce(values, initial=self.least)
        self.most = np.fmax.reduce(values, initial=self.most)

    def merge(self, other: "ColumnCounts") -> None:
        self.totals += other.totals
        self.binned += other.binned
        self.mirrored += other.mirrored
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)

    def change(self, chance: float, effect: float = 1.0) -> str | None:
        """The rest of a sentence on what is most wrong with the column, if anything is.

        `chance` is the rate of false warnings to allow. `effect`, from 0 to 1, is how much the
        column counts in decisions: a shift must be the larger the less it does. Signs of a broken
        export are reported whatever the effect.
        """
        if not self.totals[_ROWS]:
            return None
        test = _DriftTest(self, chance, effect)
        # Products and the like keep coming, so among many levels more new ones are to be expected.
        unseen = _LARGE_SHIFT if len(self.column.levels) > MANY_LEVELS else _MANY_UNSEEN
        return (
            test.share_rose("missing", _LARGE_SHIFT, "is empty")
            or test.share_rose("unseen", unseen, "has a category that training never saw")
            or test.share_rose("zeros", _MANY_ZEROS, "is 0")
            or test.constant()
            or test.sign()
            or test.units()
            or test.fewer_zeros()
            or test.shift()
        )


class _DriftTest:
    """Each method gives the rest of a sentence if the column has changed in its way."""

    def __init__(self, counts: ColumnCounts, chance: float, effect: float) -> None:
        self._counts, self._column, self._profile = counts, counts.column, counts.profile
        self._chance, self._effect = chance, effect
        new, old = counts.totals, counts.profile.totals
        self._new, self._old = new.tolist(), old.tolist()
        self._filled = new[_ROWS] - new[_MISSING], old[_ROWS] - old[_MISSING]
        self._now = dict(zip(DEVIATIONS, _means(new).tolist(), strict=False))
        self._then = dict(zip(DEVIATIONS, _means(old).tolist(), strict=False))
        found = _deviations(self._column, new, counts.binned, old, self._profile.bins.counts)
        self._moved = dict(zip(DEVIATIONS, found.tolist(), strict=False))
        self._tolerance = dict(zip(DEVIATIONS, self._profile.tolerance(new[_ROWS]), strict=True))

    def _is_unusual(self, deviation: str, least: float = 0.0) -> bool:
        return bool(self._moved[deviation] > max(least, self._tolerance[deviation]))

    def _matters(self, deviation: str, least: float) -> bool:
        weighed = self._moved[deviation] * self._effect
        return self._is_unusual(deviation, least) and weighed > least / 2

    def _share_differs(self, deviation: str, of: int = _ROWS) -> bool:
        now, then = self._now[deviation], self._then[deviation]
        return beyond_chance(now, self._new[of], then, self._old[of], self._chance)

    def share_rose(self, deviation: str, least: float, state: str) -> str | None:
        now, then = self._now[deviation], self._then[deviation]
        is_dead = now == 1 or (now >= _NEARLY_ALL and now - then > least)
        # No tolerance reaches 100% unless training's periods did.
        is_dead = is_dead and then + self._tolerance[deviation] / _TOLERANCE < _NEARLY_ALL
        is_large = now > then and (is_dead or self._matters(deviation, least))
        if not (is_large and self._share_differs(deviation)):
            return None
        return _against_training(f"{state} in", now, then)

    def fewer_zeros(self) -> str | None:
        now, then = self._now["zeros"], self._then["zeros"]
        if now < then and self._matters("zeros", _LARGE_SHIFT) and self._share_differs("zeros"):
            return _against_training("is 0 in only", now, then)
        return None

    def constant(self) -> str | None:
        value, bins, levels = self._counts.least, self._profile.bins, self._column.levels
        if value != self._counts.most or self._new[_UNSEEN] or self._tolerance["constant"]:
            return None
        if self._filled[0] < 20 or not self._filled[1] or not (levels or self._column.is_amount):
            return None
        share = min(1.0, bins.counts[np.searchsorted(bins.edges, value)] / self._filled[1])
        if not beyond_chance(1.0, self._filled[0], share, self._filled[1], self._chance):
            return None
        shown = _level_name(self._column, int(value)) if levels else grouped_number(value)
        return f"has become one constant: it is {shown} wherever it is filled in. {_CHECK}"

    def sign(self) -> str | None:
        now, then = self._now["negatives"], self._then["negatives"]
        had_one_sign = min(then, 1 - then) < 0.1 and self._is_unusual("negatives", 0.5)
        if (had_one_sign and self._share_differs("negatives", _SIZED)) or self._is_mirrored():
            return (
                f"may have changed its sign: {now:.0%} of its non-zero values are negative, "
                f"against {then:.0%} in training. {_CHECK}"
            )
        return None

    def _is_mirrored(self) -> bool:
        """Whether the rows fit training's far better with their signs reversed."""
        mirrored, column = self._counts.mirrored, self._column
        if not (mirrored.any() and self._is_unusual("distance", self._distance_by_chance())):
            return False
        left = np.abs(_shares(column, mirrored) - _shares(column, self._profile.bins.counts)).max()
        return bool(left < self._moved["distance"] / 2 and self._moved["negatives"] > left)

    def _distance_by_chance(self) -> float:
        """The Kolmogorov-Smirnov bound."""
        rarity = sum(1 / max(rows, 1e-9) for rows in self._filled)
        return float(np.sqrt(np.log(2 / self._chance) / 2 * rarity))

    def units(self) -> str | None:
        rows, trained, moved = self._new[_SIZED], self._old[_SIZED], self._moved["size"]
        if not (rows and trained) or moved <= np.log(_OTHER_UNITS):
            return None
        spread = np.sqrt(max(0.0, self._old[_LOG_SQUARE] / trained - self._then["size"] ** 2))
        by_chance = 5 * spread * np.sqrt(1 / rows + 1 / trained) if rows >= 5 else np.inf
        # In a column whose sizes vary widely, only a large factor stands out.
        least = max(min(0.75 * spread, np.log(5)), by_chance)
        now, then = np.exp([self._now["size"], self._then["size"]])
        # A few rows are never beyond chance, but they can lie far outside.
        low, high = self._profile.limits
        is_outside = trained >= 200 and (now > high or (now < low and rows > 1))
        if not (is_outside or self._is_unusual("size", least)):
            return None
        return (
            f"may have changed its units: its typical size is {_rounded(now)}, against "
            f"{_rounded(then)} in training. Convert it, or refit on recent rows."
        )

    def shift(self) -> str | None:
        column, edges = self._column, self._profile.bins.edges
        if not (column.levels or column.is_amount) or not len(edges):
            return None
        if self._tolerance["distance"] > _MOVES_WITH_TIME:
            return None
        if not self._matters("distance", _LARGE_SHIFT / 2):
            return None
        now, then = _shares(column, self._counts.binned), _shares(column, self._profile.bins.counts)
        # Of two levels that trade places, the one that has taken over is named.
        at = int((np.abs(now - then) + 1e-9 * (now > then)).argmax())
        has_gone = bool(column.levels) and max(now[at], then[at]) > 10 * min(now[at], then[at])
        if not (has_gone or self._matters("distance", _LARGE_SHIFT)):
            return None
        # The new levels that are to be expected swell the bin of the rare ones.
        if self._moved["distance"] <= self._distance_by_chance() + self._then["unseen"]:
            return None
        if column.levels:
            state = _level_name(column, int(edges[at])) if at < len(edges) else "a rare level"
        else:
            edge = float(f"{edges[at]:.5g}")
            state = f"{'under' if edge > edges[at] else 'at most'} {grouped_number(edge)}"
        return _against_training(f"is {state} in", now[at], then[at])


def _against_training(start: str, now: float, then: float) -> str:
    return f"{start} {now:.0%} of the rows, against {then:.0%} in training. {_CHECK}"


def _rounded(size: float) -> str:
    return grouped_number(float(f"{size:.3g}"))


def beyond_chance(
    share: float, rows: float, other: float, other_rows: float, chance: float
) -> bool:
    """Whether two sets of rows differ in a share: the G-test, with Chernoff's bound on its tail."""
    shares, sizes = np.clip([share, other], 0, 1), np.array([rows, other_rows])
    pooled = np.clip(shares @ sizes / sizes.sum(), 1e-12, 1 - 1e-12)
    nats = sizes @ (rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled))
    return bool(nats > -np.log(chance))


def _level_name(column: Column, code: int) -> str:
    return repr(column.levels[code]) if code < len(column.named_levels) else "one id"
