"""The role of each column of a log, and its rows as events."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import as_table, column_at, column_names, find_columns, to_pandas
from steelyard._support.names import locate_one
from steelyard._support.state import require, require_array
from steelyard.errors import ROW, InputError, refuse_rows
from steelyard.features.kinds import Column
from steelyard.features.time_column import refuse_missing_times, time_cells, time_kinds
from steelyard.history.events import (
    ARRIVAL,
    LABEL,
    NA,
    NEGATIVE,
    NEVER,
    POSITIVE,
    TIME,
    UNLABELLED,
    Events,
    Field,
    Longs,
)
from steelyard.history.keys import IdFormat, check_id, check_ids, key_of, keys_of
from steelyard.history.rolling import Values
from steelyard.history.timeline import A_DAY, MOST_TICKS, Timeline
from steelyard.numerics.arrays import Floats
from steelyard.values.column_format import ColumnFormat
from steelyard.values.labels import NO_LABEL, LabelMap

_LARGEST_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class LogLabels:
    """A log's labels, and when they become known.

    Attributes
    ----------
    target : their column's name, if it has one.
    classes, usual : the labels, and the position of the negative one. Any other is positive.
    arrival : the column with each label's time, if there is one.
    delay : ticks until a label is known; with `arrival`, the most for which one is awaited.
        None if labels are not used.
    slack : ticks added to each label's time. A bare date stands for the end of its day.
    pooled : the class of each label, where classes are made of several. Any other is negative.
    """

    target: str | None = None
    classes: tuple[Any, ...] = ()
    usual: int = 0
    arrival: str | None = None
    delay: int | None = None
    slack: int = 0
    pooled: dict[str, str] = field(default_factory=dict)

    def signs(self, labels: Any) -> NDArray[np.int8]:
        if isinstance(labels, list) and len(labels) == 1:  # A request's, which must be quick.
            return np.array([self.sign(labels[0])], np.int8)
        positions, distinct = pd.factorize(as_series(labels))
        return np.array([*map(self.sign, distinct.tolist()), UNLABELLED], np.int8)[positions]

    def sign(self, label: Any) -> int:
        code = self._map.code(label)
        return UNLABELLED if code == NO_LABEL else NEGATIVE if code == self.usual else POSITIVE

    @cached_property
    def _map(self) -> LabelMap:
        return LabelMap(self.classes, self.pooled)

    def _check_state(self) -> None:
        require(
            self.delay is None or (type(self.delay) is int and 0 <= self.delay <= MOST_TICKS),
            "a label delay is a count of ticks",
        )
        require(self.delay is None or self.usual in range(len(self.classes)), "a class is negative")
        require(
            self.slack in (0, A_DAY) and {*self.pooled.values()} <= {*self.classes},
            "a label's time is exact or a day, and labels pool into classes",
        )


@dataclass(frozen=True, eq=False)
class Log:
    """The columns of a log that history is made from.

    Attributes
    ----------
    categories, numbers : the other columns that are followed through an entity's past.
    scales : for each of `numbers`, its centre and the worth of a step in a window's sums.
    missing : more words and codes that stand for no id or level.
    id_formats : by entity. Before model format 3 there were none, and look-alikes were merged.
    """

    timeline: Timeline
    entities: tuple[str, ...]
    categories: tuple[str, ...]
    numbers: tuple[Column, ...]
    scales: Floats
    outcomes: LogLabels
    missing: tuple[str, ...] = ()
    id_formats: dict[str, IdFormat] = field(default_factory=dict)

    def as_read(self, formats: Mapping[str, ColumnFormat], missing: Sequence[str]) -> "Log":
        """With what a reader saw of the columns before it made a frame of them."""
        timeline = replace(self.timeline, column=self.timeline.column.with_formats(formats))
        numbers = tuple(x.with_formats(formats) for x in self.numbers)
        return replace(self, timeline=timeline, numbers=numbers, missing=tuple(missing))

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
        return [*time_kinds(self.timeline.column), *self.fields]

    @property
    def fields(self) -> list[str]:
        """The columns that an event holds beside its time."""
        return [*self.entities, *self.categories, *self.number_names]

    @property
    def kinds(self) -> dict[str, str]:
        """How a reader is to read each of `columns`."""
        texts = dict.fromkeys((*self.entities, *self.categories), "category")
        return texts | time_kinds(self.timeline.column) | {x.name: x.reading for x in self.numbers}

    @cached_property
    def exact_entities(self) -> frozenset[str]:
        """Those whose ids are told apart by case, blanks and leading zeros too."""
        return frozenset(name for name, written in self.id_formats.items() if written.exact)

    @property
    def uses_labels(self) -> bool:
        return self.outcomes.delay is not None

    def labels_in(self, X: Any) -> pd.Series | None:
        """The table's column of labels, if it has one and they are used."""
        return _column(X, self.outcomes.target) if self.uses_labels else None

    def read(self, X: Any, labels: Any = None) -> Events:
        """Rows with their labels, if any."""
        frame, names = to_pandas(X), column_names(X)
        found = find_columns(self.columns, names, "which the history of each entity needs")
        cells = {name: frame.iloc[:, at] for name, at in zip(self.columns, found, strict=True)}
        cells[self.time] = time_cells(frame, self.timeline.column)
        times = self.timeline.read(cells[self.time], self.time)
        refuse_missing_times(self.time, times == NEVER)
        columns: dict[Field, NDArray[Any]] = {TIME: times}
        for name in (*self.entities, *self.categories):
            columns[name] = keys_of(cells[name], self.missing, name in self.exact_entities)
        for name, written in self.id_formats.items():
            check_ids(name, cells[name], written)
        columns |= {x.name: read_numbers(x, cells[x.name]) for x in self.numbers}
        events = self._unlabelled(columns, self.timeline.zone_of(cells[self.time]))
        if labels is None:
            return events
        return self.labelled(events, labels, _column(frame, self.outcomes.arrival))

    def read_row(self, cells: Mapping[str, Any]) -> Events:
        """What `read` gives for one row without a label, but quickly if its cells are plain."""
        time = self.timeline.plain_ticks(cells.get(self.time))
        numbers = [x.encode_cell(cells.get(x.name)) for x in self.numbers]
        if time is None or None in numbers or not all(name in cells for name in self.columns):
            return self.read(as_table(dict(cells)))
        columns: dict[Field, NDArray[Any]] = {TIME: np.array(time[:1])}
        for name in (*self.entities, *self.categories):
            exact = name in self.exact_entities
            key = key_of(cells[name], exact)
            is_missing = any(key == key_of(word, exact) for word in self.missing)
            columns[name] = np.array([NA if is_missing else key], np.int64)
        for name, written in self.id_formats.items():
            check_id(name, cells[name], written)
        singles = _as_singles(np.array(numbers, np.float64))
        columns |= zip(self.number_names, singles, strict=True)
        return self._unlabelled(columns, time[1])

    def _unlabelled(self, columns: dict[Field, NDArray[Any]], zone: str) -> Events:
        columns[LABEL] = np.full(len(columns[TIME]), UNLABELLED, np.int8)
        if self.outcomes.arrival is not None:
            columns[ARRIVAL] = np.full(len(columns[TIME]), NEVER)
        return Events.of(columns, zone)

    def labelled(self, events: Events, labels: Any, label_times: Any) -> Events:
        """The same events with these labels, and with their times if each has its own."""
        if not self.outcomes.classes:
            return events
        if len(labels) != len(events):
            raise InputError(f"There are {len(labels):,} labels for {len(events):,} rows.")
        signs, arrival = self.outcomes.signs(labels), self.outcomes.arrival
        if arrival is None or (signs == UNLABELLED).all():
            return events.replacing({LABEL: signs})
        if label_times is None:
            raise InputError(
                f"There are labels but no {arrival!r}, which says when each became known. Add that "
                "column, or leave the labels out."
            )
        times, given = events[TIME], self.timeline.read(as_series(label_times), arrival)
        message = (
            f"{arrival!r} is earlier than {self.time!r} in {ROW}, but a label cannot be known "
            "before its event. Correct it."
        )
        refuse_rows(given < times - self.outcomes.slack, message, arrival)
        return events.replacing({LABEL: signs, ARRIVAL: self.arrivals(times, given)})

    def arrivals(self, times: Longs, given: Longs) -> Longs:
        """When labels count: after their own row, and never if they took longer than awaited."""
        slack = self.outcomes.slack
        awaited = given <= times + (self.outcomes.delay or 0) - slack
        return np.where(awaited, np.maximum(given * awaited + slack, times + 1), NEVER)

    def _check_state(self) -> None:
        require_array(self.scales, "the scales of a log's numbers", shape=(len(self.numbers), 2))
        require(
            len(set(self.columns)) == len(self.columns)
            and np.isfinite(self.scales).all()
            and (self.scales[:, 1] > 0).all(),
            "a log has distinct columns and finite scales",
        )


def _column(X: Any, name: str | None) -> pd.Series | None:
    position = None if name is None else locate_one(name, column_names(X))
    return None if position is None else column_at(X, position)


def as_series(values: Any) -> pd.Series:
    return values if isinstance(values, pd.Series) else pd.Series(np.ravel(np.asarray(values)))


def read_numbers(column: Column, values: pd.Series) -> Values:
    return _as_singles(column.encode(values)[:, 0])


def _as_singles(numbers: Floats) -> Values:
    """Single precision, so that a Parquet float and its text in a CSV are one number."""
    return np.where(np.abs(numbers) < _LARGEST_VALUE, numbers, np.nan).astype(np.float32)
