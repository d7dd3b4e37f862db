"""What the columns of a table mean: settled once, then applied to every batch alike."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from steelyard.errors import InputError
from steelyard.numerics.threads import thread_map
from steelyard.values.cells import Cells, as_text, is_text
from steelyard.values.column_format import CONVENTIONS, NO_HABITS, ColumnFormat
from steelyard.values.columns import clean_text, day_count_note, read_column
from steelyard.values.dates import last_year_around
from steelyard.values.reading import Reading

_OPTIONS = {
    "number": "Pass --decimal point or --decimal comma to name the decimal mark.",
    "date": "Pass --date-order dmy or --date-order mdy.",
}
_PLAIN_FORMS = {"number": "Give it as a number.", "date": "Give it as a date, or as 2026-01-31."}
_WORDED = {
    ".": "with a decimal point",
    ",": "with a decimal comma",
    "dmy": "day first",
    "mdy": "month first",
}
_ROWS_WORTH_THREADS = 5_000


@dataclass(frozen=True)
class Context:
    """What the user and the format say of all the columns.

    Attributes
    ----------
    decimal, date_order : conventions that overrule the cells.
    separator : between the cells of a text file.
    keeps_types : whether numbers would have been stored as numbers, as in a frame or Parquet.
    """

    decimal: str | None = None
    date_order: str | None = None
    separator: str = ","
    keeps_types: bool = False


class TypeInference:
    """Each column's kind (None until it is known) and habits."""

    def __init__(
        self, kinds: dict[str, str | None], habits: Mapping[str, ColumnFormat], context: Context
    ) -> None:
        self.kinds, self.context = kinds, context
        self.habits = {name: habits.get(name, NO_HABITS) for name in kinds}
        self.notes: dict[str, str] = {}  # By column.
        self._proven: dict[str, set[str]] = {name: set() for name in kinds}
        self._settled: dict[str, str] = {}

    @property
    def decimal(self) -> str:
        """The mark with which to write numbers back."""
        votes = [mark for proven in self._proven.values() for mark in proven]
        return self.context.decimal or ("," if votes.count(",") > votes.count(".") else ".")

    def only(self, *names: str) -> "TypeInference":
        return TypeInference({name: self.kinds[name] for name in names}, self.habits, self.context)

    def settle(self, batches: Iterable[Cells], numbers_beside: bool = False) -> dict[str, Reading]:
        """Learn from the first batch, and from later ones while a column is still in doubt.

        Returns the readings of the first batch, which spares reading it again. `numbers_beside`
        says that the table has typed numbers besides these columns.
        """
        first: dict[str, Reading] = {}
        doubts: dict[str, _Doubt] = {}
        unsettled = list(self.kinds)
        for cells in batches:
            readings = self._read(cells, unsettled)
            if self.context.keeps_types:
                self._keep_codes(cells, readings, numbers_beside)
            first = first or readings
            for name, reading in readings.items():
                self._learn(cells, name, reading)
                if reading.doubt is not None:
                    doubts.setdefault(name, _Doubt.of(cells, name, reading))
            unsettled = [n for n in unsettled if self._is_open(n, readings[n], doubts.get(n))]
            if not unsettled:
                break
        for name, doubt in doubts.items():
            if choice := self._convention(name, doubt):
                self._settled[name] = choice
                self.habits[name] = replace(self.habits[name], mark=doubt.mark, convention=choice)
        self.kinds = {name: kind or "number" for name, kind in self.kinds.items()}
        return first

    def _keep_codes(self, cells: Cells, readings: dict[str, Reading], typed: bool) -> None:
        """Digits were made text on purpose, unless the table has all its numbers as text."""
        numbers = [n for n, reading in readings.items() if reading.kind == "number"]
        digits = [name for name in numbers if readings[name].digits and is_text(cells.table[name])]
        if typed or digits == numbers or not all(is_text(cells.table[name]) for name in numbers):
            for name in digits:
                readings[name] = Reading("category", clean_text(cells.table[name], ()))

    def _learn(self, cells: Cells, name: str, reading: Reading) -> None:
        inferred = self.kinds[name] is None
        self.kinds[name] = reading.kind
        self._proven[name] |= reading.proven
        if note := reading.note or (inferred and day_count_note(cells, name, reading)):
            self.notes[name] = note
        if reading.kind == "date" and self.habits[name].last_year is None:
            last_year = last_year_around(reading.values)
            self.habits[name] = replace(self.habits[name], last_year=last_year)

    def _is_open(self, name: str, reading: Reading, doubt: "_Doubt | None") -> bool:
        if reading.kind is None:
            return True
        if self._proven[name] or not (reading.ways or doubt) or self._given(name):
            return False
        # A file sorted by date shows its order only on the 13th.
        return reading.kind == "date" or (doubt is not None and not self._custom(name, doubt))

    def _read(self, cells: Cells, names: list[str]) -> dict[str, Reading]:
        def read(name: str) -> Reading:
            return read_column(cells, name, self.kinds[name], self.habits[name])

        workers = None if len(cells) >= _ROWS_WORTH_THREADS else 1
        return dict(zip(names, thread_map(read, names, workers), strict=True))

    def _given(self, name: str) -> str | None:
        return self.context.date_order if self.kinds[name] == "date" else self.context.decimal

    def _convention(self, name: str, doubt: "_Doubt") -> str | None:
        """An option decides; then the column's own cells; the other columns; training; custom."""
        if given := self._given(name):
            return given
        settled = {self._settled[name]} if name in self._settled else set()
        if own := doubt.proven | self._proven[name] | settled:
            return next(iter(own)) if len(own) == 1 else None
        if doubt.likely:
            return doubt.likely
        others = set().union(*self._proven.values()) & {*CONVENTIONS[self.kinds[name] or "number"]}
        habits, custom = self.habits[name], self._custom(name, doubt)
        trained = habits.convention if habits.mark == doubt.mark else None
        if len(others) != 1:
            choice, source = trained or (None if others else custom), "in training"
        else:
            choice, source = others.pop(), "in other columns"
        if choice and choice != custom and (doubt.in_file or choice != trained):
            self.notes.setdefault(
                name,
                f"{doubt.place}: {doubt.cell!r} can be read in two ways, and the column does not "
                f"settle which. It is read {_WORDED[choice]}, as {source}.",
            )
        return choice

    def _custom(self, name: str, doubt: "_Doubt") -> str | None:
        if self.kinds[name] == "date":
            return "dmy" if doubt.mark == "." else None
        # Semicolons come from places where a point may group thousands.
        return None if doubt.mark == "," or self.context.separator == ";" or doubt.grouped else "."

    def resolved(
        self, cells: Cells, readings: dict[str, Reading] | None = None
    ) -> dict[str, Reading]:
        """Each column's reading under its convention, or a refusal."""
        readings = readings or self._read(cells, list(self.kinds))
        for name, reading in readings.items():
            if reading.doubt is not None:
                doubt, kind = _Doubt.of(cells, name, reading), reading.kind or "number"
                if (convention := self._convention(name, doubt)) is None:
                    advice = (_OPTIONS if cells.file else _PLAIN_FORMS)[kind]
                    raise InputError(
                        f"{doubt.place}: {doubt.cell!r} can be read in two ways, and the table "
                        f"does not settle which. {advice}",
                        code="ambiguous_value",
                        column=name,
                    )
                reading.values = reading.ways[convention]
        return readings

    def frame(self, cells: Cells, readings: dict[str, Reading] | None = None) -> pd.DataFrame:
        columns = {name: x.column() for name, x in self.resolved(cells, readings).items()}
        return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True)
class _Doubt:
    """The first cell of a column that can be read in two ways, and what its batch suggests."""

    place: str
    in_file: bool
    cell: str
    mark: str
    proven: set[str]
    likely: str | None
    grouped: bool

    @classmethod
    def of(cls, cells: Cells, name: str, reading: Reading) -> "_Doubt":
        at = reading.doubt or 0
        cell = as_text(cells.table[name][at : at + 1])[0].as_py().strip()
        mark = next(iter(re.findall(r"\d([-/.,])\d", cell)), ",")
        hints = reading.proven, reading.likely, reading.grouped
        return cls(cells.place(name, at), bool(cells.file), cell, mark, *hints)
