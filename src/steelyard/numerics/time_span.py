"""When a log starts and ends, whatever a few rows with stray times say."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Flags

#: At most one row in so many, at either end, can be an outlier.
_ROWS_TO_AN_OUTLIER = 10
#: A log has ended where its rows come at under this share of their usual rate.
_TRICKLE = 0.02
#: As shares of the log. Many start slowly, and only a late end hides immature labels.
_START_MARGIN, _END_MARGIN = 0.1, 0.01
_ROWS_NAMED = 3


@dataclass(frozen=True)
class TimeSpan:
    """The first and last time that are no outliers, in the unit and type of the times given."""

    first: Any
    last: Any

    @classmethod
    def of(cls, times: NDArray[Any]) -> "TimeSpan":
        """Of times in any order, of which one at least is finite. Sound ones give their range."""
        times = np.sort(times[np.isfinite(times)])
        tail = len(times) // _ROWS_TO_AN_OUTLIER
        core = times[tail : len(times) - tail]
        length = float(core[-1] - core[0])
        if not (tail and length):
            return cls(times[0].item(), times[-1].item())
        pause = 2 * float(np.diff(core).max())  # A night or a weekend is no end.
        rate = _TRICKLE * len(core) / length
        before = _rows_within(core[0] - times[tail::-1], rate, max(pause, _START_MARGIN * length))
        after = _rows_within(times[-tail - 1 :] - core[-1], rate, max(pause, _END_MARGIN * length))
        return cls(times[tail - before].item(), times[after - tail - 1].item())

    @property
    def length(self) -> Any:
        return self.last - self.first

    def outliers(self, times: NDArray[Any]) -> Flags:
        return np.asarray((times < self.first) | (times > self.last))

    def name_outliers(
        self, times: NDArray[Any], column: str, spell: Callable[[Any], str]
    ) -> str | None:
        """A warning that names the rows outside the span, counted from 1, if there are any."""
        rows = np.flatnonzero(self.outliers(times))
        if not len(rows):
            return None
        named = ", ".join(
            f"row {row + 1:,}{_year_of(spell(times[row]))}" for row in rows[:_ROWS_NAMED]
        )
        if len(rows) > _ROWS_NAMED:
            named += f" and {len(rows) - _ROWS_NAMED:,} more"
        return (
            f"{column!r} runs from {spell(self.first)} to {spell(self.last)}, but lies far outside "
            f"that in {named}. Such times do not count for when the data starts and ends. Correct "
            "them if they are wrong."
        )


def _year_of(spelled: str) -> str:
    """A fit's warnings are saved and reported, so they give no more of one row than its year."""
    year = re.match(r"\d{4}(?=-)", spelled)
    return f" (in {year[0]})" if year else ""


def _rows_within(distances: NDArray[Any], rate: float, margin: float) -> int:
    """How many rows of a tail belong to the log, by their sorted distances after the core's 0."""
    end = np.argmax(np.arange(len(distances)) - rate * distances)
    return int(np.searchsorted(distances, distances[end] + margin, side="right")) - 1
