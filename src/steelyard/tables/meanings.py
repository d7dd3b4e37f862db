"""What the columns of a file mean: settled once, then applied to every batch alike."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from steelyard.errors import InputError
from steelyard.numerics.threads import thread_map
from steelyard.tables.columns import Reading, day_count_note, read_column
from steelyard.tables.options import ReadOptions
from steelyard.values.cells import Cells, as_text

_ADVICE = {
    "number": "Pass --decimal point or --decimal comma to name the decimal mark.",
    "date": "Pass --date-order dmy or --date-order mdy.",
}
_CONVENTIONS = {"number": {".", ","}, "date": {"dmy", "mdy"}}
_ROWS_WORTH_THREADS = 5_000


class Meanings:
    """Each column's kind, and the decimal mark or date order that its cells have proven."""

    def __init__(self, kinds: dict[str, str | None], options: ReadOptions, separator: str) -> None:
        self.kinds = kinds
        self.notes: list[str] = []
        self._options = options
        self._separator = separator
        self._proven: dict[str, set[str]] = {name: set() for name in kinds}
        self._grouped: set[str] = set()

    @property
    def decimal(self) -> str:
        """The mark with which to write numbers back."""
        votes = [mark for proven in self._proven.values() for mark in proven]
        return self._options.decimal or ("," if votes.count(",") > votes.count(".") else ".")

    def only(self, name: str) -> "Meanings":
        return Meanings({name: self.kinds[name]}, self._options, self._separator)

    def settle(self, batches: Iterable[Cells]) -> dict[str, Reading]:
        """Learn from the first batch, and from later ones while a column is still in doubt.

        Returns the readings of the first batch, which spares reading it again.
        """
        first: dict[str, Reading] = {}
        doubts: dict[str, str] = {}
        unsettled = list(self.kinds)
        for cells in batches:
            readings = self._read(cells, unsettled)
            first = first or readings
            for name, reading in readings.items():
                inferred = self.kinds[name] is None
                self.kinds[name] = reading.kind
                self._proven[name] |= reading.proven
                if reading.grouped:
                    self._grouped.add(name)
                if note := reading.note or (inferred and day_count_note(cells, name, reading)):
                    self.notes.append(note)
                if reading.doubt is not None:
                    doubts.setdefault(name, _cell(cells, name, reading.doubt))
            unsettled = [n for n in unsettled if self._is_open(n, readings[n], doubts.get(n))]
            if not unsettled:
                break
        choices = {name: self._convention(name, set(), cell) for name, cell in doubts.items()}
        for name, choice in choices.items():
            self._proven[name] |= {choice} if choice else set()
        self.kinds = {name: kind or "number" for name, kind in self.kinds.items()}
        return first

    def _is_open(self, name: str, reading: Reading, doubt: str | None) -> bool:
        if reading.kind is None:
            return True
        if self._proven[name] or not (reading.ways or doubt):
            return False
        if reading.kind == "date":  # A file sorted by date shows its order only on the 13th.
            return self._options.date_order is None
        return doubt is not None and self._convention(name, set(), doubt) is None

    def _read(self, cells: Cells, names: list[str]) -> dict[str, Reading]:
        def read(name: str) -> Reading:
            return read_column(cells, name, self.kinds[name], self._options.missing)

        workers = None if len(cells) >= _ROWS_WORTH_THREADS else 1
        return dict(zip(names, thread_map(read, names, workers), strict=True))

    def _convention(self, name: str, proven: set[str], cell: str) -> str | None:
        """An option decides; then the column's own cells; then the other columns; then custom."""
        kind = self.kinds[name] or "number"
        if given := self._options.decimal if kind == "number" else self._options.date_order:
            return given
        own = proven | self._proven[name]
        shown = own or _CONVENTIONS[kind] & set().union(*self._proven.values())
        if shown:
            return next(iter(shown)) if len(shown) == 1 else None
        if kind == "date":
            return "dmy" if "." in cell[:3] else None
        # Semicolons come from places where a point may group thousands.
        return None if "," in cell or self._separator == ";" or name in self._grouped else "."

    def frame(self, cells: Cells, readings: dict[str, Reading] | None = None) -> pd.DataFrame:
        readings = readings or self._read(cells, list(self.kinds))
        columns = {name: self._values(cells, name, reading) for name, reading in readings.items()}
        return pd.DataFrame(columns, copy=False)

    def _values(self, cells: Cells, name: str, reading: Reading) -> object:
        values = reading.values
        if reading.kind == "category":
            return pd.array(values, dtype="str")
        if reading.doubt is not None:
            cell = _cell(cells, name, reading.doubt)
            if (convention := self._convention(name, reading.proven, cell)) is None:
                raise InputError(
                    f"{cells.place(name, reading.doubt)}: {cell!r} can be read in two ways, and "
                    f"the file does not settle which. {_ADVICE[reading.kind or 'number']}"
                )
            values = reading.ways[convention]
        if reading.kind == "date":
            usable = np.abs(values) < 2.0**62
            ticks = np.where(usable, values, 0).astype(np.int64).view("datetime64[us]")
            return np.where(usable, ticks, np.datetime64("NaT", "us"))
        if _are_whole(values[:100]) and _are_whole(values):
            return values.astype(np.int64)
        return np.require(values, requirements="W")  # Arrow's own memory is read-only.


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all() and (np.abs(values) < 2**53).all())


def _cell(cells: Cells, name: str, index: int) -> str:
    return as_text(cells.table[name][index : index + 1])[0].as_py().strip()
