"""The part that each column of a log plays, and its rows as events."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import column_names, find_columns, to_pandas
from steelyard._support.names import locate
from steelyard._support.state import require, require_array
from steelyard.errors import InputError, listed
from steelyard.features.kinds import Column
from steelyard.history.events import (
    ARRIVAL,
    LABEL,
    NEGATIVE,
    NEVER,
    POSITIVE,
    TIME,
    UNLABELLED,
    Events,
    Field,
    Longs,
)
from steelyard.history.keys import keys_of
from steelyard.history.timeline import MOST_TICKS, Timeline, zone_of
from steelyard.numerics.arrays import Floats
from steelyard.values.numbers import is_gap_word

_LARGEST_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A log's labels, and when they become known.

    Attributes
    ----------
    target : their column's name, if it has one.
    classes, usual : the labels, and the position of the negative one. Any other is positive.
    arrival : the column with each label's time, if there is one.
    delay : ticks until a label is known; with `arrival`, the most for which one is awaited.
        None if labels are not used.
    """

    target: str | None = None
    classes: tuple[Any, ...] = ()
    usual: int = 0
    arrival: str | None = None
    delay: int | None = None

    def signs(self, labels: Any) -> NDArray[np.int8]:
        positions, distinct = pd.factorize(as_series(labels))
        signs = []
        for label, found in ((x, locate([x], self.classes)[0]) for x in distinct.tolist()):
            if found is None and not is_gap_word(label):
                raise InputError(
                    f"The label {label!r} is not one of {listed(self.classes)}. Correct it, or "
                    "leave it empty if it is not known yet."
                )
            signs.append(
                UNLABELLED if found is None else NEGATIVE if found == self.usual else POSITIVE
            )
        return np.array([*signs, UNLABELLED], np.int8)[positions]

    def _check_state(self) -> None:
        require(
            self.delay is None or (type(self.delay) is int and 0 <= self.delay <= MOST_TICKS),
            "a label delay is a count of ticks",
        )
        require(self.delay is None or self.usual in range(len(self.classes)), "a class is usual")


@dataclass(frozen=True, eq=False)
class Log:
    """The columns of a log that history is made from.

    Attributes
    ----------
    categories, numbers : the other columns that are followed through an entity's past.
    scales : for each of `numbers`, its centre and the worth of a step in a window's sums.
    """

    timeline: Timeline
    entities: tuple[str, ...]
    categories: tuple[str, ...]
    numbers: tuple[Column, ...]
    scales: Floats
    outcomes: Outcomes

    def narrowed(self, names: Collection[str]) -> "Log":
        """The same log, following only these columns."""
        kept = [at for at, name in enumerate(self.number_names) if name in names]
        return replace(
            self,
            categories=tuple(name for name in self.categories if name in names),
            numbers=tuple(self.numbers[at] for at in kept),
            scales=self.scales[kept],
        )

    @property
    def time(self) -> str:
        return self.timeline.column.name

    @property
    def number_names(self) -> list[str]:
        return [column.name for column in self.numbers]

    @property
    def columns(self) -> list[str]:
        """Those that every row needs; a label and its time may be absent."""
        return [self.time, *self.entities, *self.categories, *self.number_names]

    @property
    def uses_labels(self) -> bool:
        return self.outcomes.delay is not None

    def labels_in(self, X: Any) -> pd.Series | None:
        """The table's column of labels, if it has one and they are used."""
        if not self.uses_labels or self.outcomes.target is None:
            return None
        [position] = locate([self.outcomes.target], column_names(X))
        return None if position is None else to_pandas(X).iloc[:, position]

    def read(self, X: Any, labels: Any = None, row_numbers: Sequence[int] | None = None) -> Events:
        """Rows with their labels, if any. Messages use `row_numbers`, by default from 1."""
        frame, names = to_pandas(X), column_names(X)
        numbered = range(1, len(frame) + 1) if row_numbers is None else row_numbers
        found = find_columns(self.columns, names, "which the history of each entity needs")
        cells = {name: frame.iloc[:, at] for name, at in zip(self.columns, found, strict=True)}
        times = self.timeline.read(cells[self.time], self.time)
        for row in np.flatnonzero(times == NEVER)[:1]:
            raise InputError(
                f"{self.time!r} is empty in row {numbered[row]:,}. In a log each row needs its "
                "time: fill it in, or remove the row."
            )
        columns: dict[Field, NDArray[Any]] = {TIME: times}
        columns |= {name: keys_of(cells[name]) for name in (*self.entities, *self.categories)}
        columns |= {x.name: read_numbers(x, cells[x.name]) for x in self.numbers}
        columns[LABEL] = np.full(len(frame), UNLABELLED, np.int8)
        if labels is not None and self.outcomes.classes:
            if len(labels) != len(frame):
                raise InputError(f"There are {len(labels):,} labels for {len(frame):,} rows.")
            columns[LABEL] = self.outcomes.signs(labels)
        if (arrival := self.outcomes.arrival) is not None:
            columns[ARRIVAL] = np.full(len(frame), NEVER)
            if (columns[LABEL] != UNLABELLED).any():
                [at] = find_columns([arrival], names, "which says when each label became known")
                arrivals = self.timeline.read(frame.iloc[:, at], arrival)
                self._refuse_early_labels(arrivals < times, numbered)
                columns[ARRIVAL] = self.arrivals(times, arrivals)
        return Events.of(columns, zone_of(cells[self.time]))

    def arrivals(self, times: Longs, given: Longs) -> Longs:
        """When labels count: after their own row, and never if they took longer than awaited."""
        awaited = given <= times + (self.outcomes.delay or 0)
        return np.where(awaited, np.maximum(given, times + 1), NEVER)

    def _refuse_early_labels(self, early: NDArray[np.bool_], numbered: Sequence[int]) -> None:
        for row in np.flatnonzero(early)[:1]:
            raise InputError(
                f"{self.outcomes.arrival!r} is earlier than {self.time!r} in row "
                f"{numbered[row]:,}, but a label cannot be known before its event. Correct it; if "
                "it is a date with no time of day, give the day after."
            )

    def _check_state(self) -> None:
        require_array(self.scales, "the scales of a log's numbers", shape=(len(self.numbers), 2))
        require(
            isinstance(self.timeline, Timeline)
            and isinstance(self.outcomes, Outcomes)
            and all(isinstance(column, Column) for column in self.numbers)
            and all(isinstance(name, str) for name in self.columns)
            and len(set(self.columns)) == len(self.columns)
            and np.isfinite(self.scales).all()
            and (self.scales[:, 1] > 0).all(),
            "a log has a timeline, outcomes and distinct columns",
        )


def as_series(labels: Any) -> pd.Series:
    return labels if isinstance(labels, pd.Series) else pd.Series(np.ravel(np.asarray(labels)))


def read_numbers(column: Column, values: pd.Series) -> Floats:
    """Single precision, so that a Parquet float and its text in a CSV are one number."""
    numbers = column.encode(values)[:, 0]
    return np.where(np.abs(numbers) < _LARGEST_VALUE, numbers, np.nan).astype(np.float32)
