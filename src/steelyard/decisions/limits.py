"""Limits on how many rows may be flagged."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats


@dataclass(frozen=True)
class Limit:
    """At most `amount` rows, or that share of the rows."""

    amount: float
    is_share: bool

    @property
    def value(self) -> float:
        """As `capacity=` takes it."""
        return self.amount if self.is_share else int(self.amount)

    def room(self, rows: Any) -> Any:
        """How many of so many rows may be flagged."""
        if self.is_share:
            return np.floor(np.round(self.amount * rows, 6))  # 0.29 * 100 is 28.999...
        return self.amount

    def can_rank(self, rows: float) -> bool:
        """Whether a call of so many rows can compete for the room, or needs the stored cut."""
        return not self.amount or (self.room(rows) >= 1 if self.is_share else rows > 1)

    def _check_state(self) -> None:
        require(0 <= self.amount <= (1 if self.is_share else np.inf), "a limit is in range")


Limits = tuple[Limit, ...]


def read_limits(capacity: Any) -> Limits:
    """None is no limit, an int a count and a float a share."""
    if capacity is None:
        return ()
    if isinstance(capacity, Real) and not isinstance(capacity, bool) and float(capacity) >= 0:
        is_count = isinstance(capacity, Integral)
        if is_count or float(capacity) <= 1:
            return (Limit(float(capacity), not is_count),)
    raise InputError(
        f"capacity must be a count of rows (an int, 0 or more) or a share of them (a float from "
        f"0 to 1), not {capacity!r}."
    )


def as_row_counts(weights: Floats) -> Floats:
    """A capacity counts rows by weight, so weights that are shares are scaled to a mean of 1."""
    return np.asarray(weights / min(1.0, weights[weights > 0].mean()))
