"""Limits on how many rows may be flagged, or get one action, in a call or in a period."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.state import require
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.numerics.arrays import Floats, Ints

PERIODS = ("hour", "day", "week", "month")
_DAY = 86_400
# 1,000 and 1.000 could each be a count or a share, so neither is read.
_AMOUNT = re.compile(r"(?P<count>\d+)|(?P<percent>\d*[.,]?\d+) ?%|(?!1\.000$)\d*\.\d+(e-\d+)?")


@dataclass(frozen=True)
class Limit:
    """At most `amount` rows, or that share of the rows, in a call or in each `period`.

    It counts the rows that get `action`, or without one all that are flagged.
    """

    amount: float
    is_share: bool
    action: Any = None
    period: str | None = None

    def __str__(self) -> str:
        amount = f"{100 * self.amount:.10g}%" if self.is_share else f"{self.amount:.0f}"
        action = "" if self.action is None else f"{self.action}="
        return action + amount + (f"/{self.period}" if self.period else "")

    @property
    def name(self) -> str:
        """What it counts, whatever the amount."""
        return f"{'' if self.action is None else self.action}/{self.period or 'call'}"

    def room(self, rows: Any) -> Any:
        """How many of so many rows, in one call or period, may be taken."""
        if self.is_share:
            return np.floor(np.round(self.amount * rows, 6))  # 0.29 * 100 is 28.999...
        return self.amount + 0 * rows

    def can_rank(self, rows: Any, in_call: float) -> Any:
        """Whether so many rows can compete for the room, or need the stored threshold."""
        return (self.room(rows) >= 1) & (self.is_share or in_call > 1) | (self.amount == 0)

    def periods(self, times: Floats | None, rows: int) -> Ints:
        """A number for each row's period; the whole call is one."""
        if self.period is None:
            return np.zeros(rows, dtype=np.intp)
        if times is None:
            raise InputError(
                f"The capacity {self} needs a time column. Give each row's date with times=, or "
                "give a capacity without a period."
            )
        return period_numbers(times, self.period)

    def _check_state(self) -> None:
        require(
            0 <= self.amount <= (1 if self.is_share else 1e18) and self.period in (None, *PERIODS),
            "a limit is in range",
        )


Limits = tuple[Limit, ...]


class Load:
    """How many rows, by weight, each limit's periods have had."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self.total = limits, 0.0
        self.by_period: list[Counter[int]] = [Counter() for _ in limits]

    def add(self, weights: Floats, times: Floats | None) -> None:
        self.total += float(weights.sum())
        for limit, counts in zip(self._limits, self.by_period, strict=True):
            periods, places = np.unique(limit.periods(times, len(weights)), return_inverse=True)
            counts.update(dict(zip(periods.tolist(), np.bincount(places, weights), strict=True)))

    def shares(self) -> list[float]:
        """The share of all these rows that each limit has room for."""
        loads = (np.array(list(counts.values())) for counts in self.by_period)
        pairs = zip(self._limits, loads, strict=True)
        return [float(np.minimum(x.room(rows), rows).sum() / self.total) for x, rows in pairs]


def local_seconds(times: Any, rows: int) -> Floats | None:
    """Datetimes, if any are given, as their own zone's clock shows them."""
    if times is None:
        return None
    dates = pd.Series(times if isinstance(times, pd.Series | pd.Index) else np.asarray(times))
    if dates.dtype.kind != "M" or len(dates) != rows or dates.isna().any():
        raise InputError(
            f"times needs a datetime for each of the {rows:,} rows, with none missing."
        )
    return np.asarray(dates.dt.tz_localize(None).to_numpy("datetime64[s]").astype(float))


def period_numbers(times: Floats, period: str) -> Ints:
    """From seconds since 1970 on the local clock. A week starts on Monday."""
    days = (times // _DAY).astype(np.intp)
    if period == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp)
    return {"hour": (times // 3600).astype(np.intp), "day": days, "week": (days + 3) // 7}[period]


def read_limits(capacity: Any) -> Limits:
    """From an int (a count), a float (a share), a text, a dict by action, or a list of those."""
    limits = tuple(dict.fromkeys(_each_limit(capacity, None)))
    for limit in limits:
        twice = [x for x in limits if (x.name, x.is_share) == (limit.name, limit.is_share)]
        if len(twice) > 1:
            raise InputError(f"The capacities {listed(twice)} limit the same thing. Give one.")
    return limits


def as_capacity(limits: Limits) -> Any:
    """The plainest `capacity` that gives these limits."""
    if len(limits) != 1:
        return [str(limit) for limit in limits] or None
    (limit,) = limits
    if limit.action is not None or limit.period is not None:
        return str(limit)
    return limit.amount if limit.is_share else int(limit.amount)


def _each_limit(given: Any, action: Any) -> Iterator[Limit]:
    if isinstance(given, Mapping) and action is None:
        for name, own in given.items():
            yield from _each_limit(own, name)
    elif isinstance(given, list | tuple):
        for one in given:
            yield from _each_limit(one, action)
    elif isinstance(given, str):
        yield _written(given, action)
    elif given is not None:
        is_count = isinstance(given, Integral)
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        if not (is_number and 0 <= float(given) <= (1e18 if is_count else 1)):
            raise InputError(
                "capacity must be a count of rows (an int, 0 or more), a share of them (a float "
                f"from 0 to 1) or a text such as '100/day', not {given!r}."
            )
        yield Limit(float(given), not is_count, action)


def _written(text: str, action: Any) -> Limit:
    named, _, rest = (part.strip() for part in text.rpartition("="))
    if "=" in named:
        raise InputError(f"The capacity {text!r} holds several limits. Give each on its own.")
    amount, slash, period = (part.strip() for part in rest.casefold().partition("/"))
    if slash and period not in PERIODS:
        raise InputError(
            f"The capacity {text!r} has no known period; there are {listed(PERIODS)}."
            + did_you_mean(period, PERIODS)
        )
    if found := _AMOUNT.fullmatch("100%" if amount == "none" else amount):
        percent = found["percent"]
        number = float(percent.replace(",", ".")) / 100 if percent else float(found[0])
        if number <= (1e18 if found["count"] else 1):
            return Limit(number, not found["count"], named or action, period or None)
    raise InputError(
        f"The capacity {text!r} is neither a share up to 100% (such as 10% or 0.1) nor a number "
        "of rows (such as 1000, 100/day or review=100/day)."
    )


def as_row_counts(weights: Floats) -> Floats:
    """A capacity counts rows by weight, so weights that are shares are scaled to a mean of 1."""
    return np.asarray(weights / min(1.0, weights[weights > 0].mean()))
