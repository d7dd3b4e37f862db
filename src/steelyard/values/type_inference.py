"""What the columns of a table mean: settled once, then applied to every batch alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from steelyard.errors import ROW, InputError, warn
from steelyard.numerics.threads import thread_map
from steelyard.values.cells import Cells, as_text, is_text, matches
from steelyard.values.column_format import CONVENTIONS, UNKNOWN_FORMAT, ColumnFormat
from steelyard.values.columns import clean_text, content_of, day_count_note, read_column
from steelyard.values.dates import last_year_around, years_of
from steelyard.values.reading import Ambiguity, Reading
from steelyard.values.text_parser import MARK
from steelyard.values.zones import fixed_offset, seasonal_place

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
_ZERO_OFFSET = r":\d\d[\d.]* ?[-+]00"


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
    """Each column's kind (None until it is known) and format."""

    def __init__(
        self, kinds: dict[str, str | None], formats: Mapping[str, ColumnFormat], context: Context
    ) -> None:
        self.kinds, self.context = kinds, context
        self.formats = {name: formats.get(name, UNKNOWN_FORMAT) for name in kinds}
        self.notes: dict[str, str] = {}  # By column.
        self._proven: dict[str, set[str]] = {name: set() for name in kinds}
        self._marks: dict[str, set[str]] = {name: set() for name in kinds}
        self._settled: dict[str, str] = {}

    @property
    def decimal(self) -> str:
        """The mark with which to write numbers back."""
        votes = [mark for proven in self._proven.values() for mark in proven]
        return self.context.decimal or ("," if votes.count(",") > votes.count(".") else ".")

    def only(self, name: str) -> "TypeInference":
        return TypeInference({name: self.kinds[name]}, self.formats, self.context)

    def settle(self, batches: Iterable[Cells], numbers_beside: bool = False) -> dict[str, Reading]:
        """Learn from the first batch, and from later ones while a column is still ambiguous.

        Returns the readings of the first batch, which spares reading it again. `numbers_beside`
        says that the table has typed numbers besides these columns.
        """
        first: dict[str, Reading] = {}
        ambiguous: dict[str, Ambiguity] = {}
        unsettled = list(self.kinds)
        for cells in batches:
            readings = self._read(cells, unsettled)
            if self.context.keeps_types:
                self._keep_codes(cells, readings, numbers_beside)
            first = first or readings
            for name, reading in readings.items():
                self._learn(cells, name, reading)
                if reading.ambiguity:
                    ambiguous.setdefault(name, reading.ambiguity)
            unsettled = [n for n in unsettled if self._is_open(n, readings[n], ambiguous.get(n))]
            if not unsettled:
                break
        for name, found in ambiguous.items():
            if choice := self._convention(name, found):
                self._settled[name] = choice
        for name, marks in self._marks.items():
            shown = {self._settled[name]} if name in self._settled else self._proven[name]
            if marks and len(shown) == 1:
                mark, [convention] = "".join(sorted(marks)), shown
                self.formats[name] = replace(self.formats[name], mark=mark, convention=convention)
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
        self._marks[name].update(reading.marks)
        if note := reading.note or (inferred and day_count_note(cells, name, reading)):
            self.notes[name] = note
        learnt: dict[str, Any] = {}
        if reading.kind == "number" and self.formats[name].unit is None:
            learnt["unit"] = reading.unit
        if reading.kind == "number" and inferred:
            learnt["content"] = "duration" if reading.durations else content_of(reading.values)
        if reading.kind == "date" and self.formats[name].last_year is None:
            learnt["last_year"] = last_year_around(reading.values)
        if reading.kind == "date" and inferred:
            learnt.update(years=years_of(reading.values, 0.01), zone=_zone_of(cells, name, reading))
        self.formats[name] = replace(self.formats[name], **learnt)

    def _is_open(self, name: str, reading: Reading, found: Ambiguity | None) -> bool:
        if reading.kind is None:
            return True
        if self._proven[name] or not (reading.by_convention or found) or self._given(name):
            return False
        # A file sorted by date shows its order only on the 13th.
        return reading.kind == "date" or (found is not None and not self._default(name, found))

    def _read(self, cells: Cells, names: list[str]) -> dict[str, Reading]:
        def read(name: str) -> Reading:
            return read_column(cells, name, self.kinds[name], self.formats[name])

        workers = None if len(cells) >= _ROWS_WORTH_THREADS else 1
        return dict(zip(names, thread_map(read, names, workers), strict=True))

    def _given(self, name: str) -> str | None:
        return self.context.date_order if self.kinds[name] == "date" else self.context.decimal

    def _convention(self, name: str, found: Ambiguity) -> str | None:
        """By an option, else the column's cells, the other columns, training or the default."""
        if given := self._given(name):
            return given
        settled = {self._settled[name]} if name in self._settled else set()
        if own := found.proven | self._proven[name] | settled:
            return next(iter(own)) if len(own) == 1 else None
        if found.likely:
            return found.likely
        others = set().union(*self._proven.values()) & {*CONVENTIONS[self.kinds[name] or "number"]}
        format, default = self.formats[name], self._default(name, found)
        trained = format.convention if found.mark in format.mark else None
        if len(others) != 1:
            choice, source = trained or (None if others else default), "in training"
        else:
            choice, source = others.pop(), "in other columns"
        if choice and choice != default and (found.in_file or choice != trained):
            self.notes.setdefault(
                name,
                f"{found.place}: {found.cell!r} can be read in two ways, and the column does not "
                f"settle which. It is read {_WORDED[choice]}, as {source}.",
            )
        return choice

    def _default(self, name: str, found: Ambiguity) -> str | None:
        """The convention that a cell with this mark has where nothing speaks for another."""
        if self.kinds[name] == "date":
            return "dmy" if found.mark == "." else None
        # Semicolons come from places where a point may group thousands.
        return None if found.mark == "," or self.context.separator == ";" or found.grouped else "."

    def resolved(
        self, cells: Cells, readings: dict[str, Reading] | None = None
    ) -> dict[str, Reading]:
        """Each column's reading under its convention, or a refusal."""
        known = {name: x for name, x in (readings or {}).items() if x.kind == self.kinds[name]}
        known |= self._read(cells, [name for name in self.kinds if name not in known])
        readings = {name: known[name] for name in self.kinds}
        for name, reading in readings.items():
            if found := reading.ambiguity:
                if (convention := self._convention(name, found)) is None:
                    raise _ambiguous(cells, name, reading.kind or "number", found.at)
                reading.values = reading.by_convention[convention]
        return readings

    def frame(self, cells: Cells, readings: dict[str, Reading] | None = None) -> pd.DataFrame:
        columns = {name: x.column() for name, x in self.resolved(cells, readings).items()}
        return pd.DataFrame(columns, copy=False)


def read_alone(cells: Cells, name: str, kind: str, format: ColumnFormat) -> Reading:
    """A fitted column's cells, each by what training showed, whatever the cells beside it."""
    reading = read_column(cells, name, kind, format, alone=True)
    if reading.ambiguity is None:
        return reading
    one, other = reading.by_convention.values()
    differing = np.flatnonzero((one < other) | (one > other))
    text = pc.utf8_normalize(as_text(cells.table[name].take(differing)), "NFKC")
    marks = np.asarray(pc.struct_field(pc.extract_regex(text, MARK), "mark").fill_null(","))
    for mark in pd.unique(marks):
        rows = differing[marks == mark]
        if (convention := format.convention_alone(kind, mark)) is None:
            raise _ambiguous(cells, name, kind, rows[0])
        reading.values[rows] = reading.by_convention[convention][rows]
        if reading.proven and convention not in reading.proven:
            warn(
                f"Column {name!r}: {_cell(cells, name, rows[0])!r} is read {_WORDED[convention]}, "
                f"as it would be alone, though other rows are not. {_PLAIN_FORMS[kind]}",
                code="ambiguous_value",
                column=name,
                row=cells.rows[rows[0]],
            )
    return reading


def _ambiguous(cells: Cells, name: str, kind: str, at: int) -> InputError:
    place = cells.place(name, at) if cells.file else f"Column {name!r}, {ROW}"
    advice = (_OPTIONS if cells.file else _PLAIN_FORMS)[kind]
    return InputError(
        f"{place}: {_cell(cells, name, at)!r} can be read in two ways, and nothing settles which. "
        f"{advice}",
        code="ambiguous_value",
        column=name,
        row=cells.rows[at],
    )


def _cell(cells: Cells, name: str, at: int) -> str:
    return str(as_text(cells.table[name][at : at + 1])[0].as_py()).strip()


def _zone_of(cells: Cells, name: str, reading: Reading) -> str:
    """`ColumnFormat.zone`. `Z`, and a stored zone of that name, are UTC all the year round."""
    if reading.offsets is None:
        return ""
    zone, column = reading.zone or "UTC", cells.table[name]
    if fixed_offset(zone) is None:
        return zone
    if reading.zone == "UTC" and not (is_text(column) and matches(column, _ZERO_OFFSET).any()):
        return zone
    return seasonal_place(reading.values, reading.offsets) or zone
