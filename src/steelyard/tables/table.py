"""An opened table, to be read whole or in batches."""

import os
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard._support.formatting import without_passwords
from steelyard._support.names import find_spellings, fold, locate, locate_one
from steelyard.errors import InputError, did_you_mean, listed, warn
from steelyard.tables.database import Database, query_files
from steelyard.tables.files import Location, decompressed, find_files, reading
from steelyard.tables.formats import open_reader, redundant_columns
from steelyard.tables.labels import Labels, count_labels
from steelyard.tables.options import ReadOptions
from steelyard.tables.parquet import Parquet
from steelyard.tables.reader import FormatReader, check_cell_lengths, joined
from steelyard.values.cells import Cells, is_text
from steelyard.values.column_format import READINGS, UNKNOWN_FORMAT, Kind
from steelyard.values.reading import TEXT, Reading
from steelyard.values.series import note_formats
from steelyard.values.type_inference import Context, TypeInference


@dataclass(frozen=True)
class Batch:
    """Rows of a table: typed in `frame`, as they went in in `cells`, numbered in `rows`."""

    frame: pd.DataFrame
    cells: pa.Table
    rows: np.ndarray
    #: In a log, what came before each row.
    history_values: Any = None

    def __len__(self) -> int:
        return len(self.rows)


class Table:
    """A table in any supported format, opened but not yet read.

    Parameters
    ----------
    path : str or path
        A file; a folder or pattern of Parquet files; a database's URL; or "-" for standard input.
    options : ReadOptions, optional
    target : str, optional
        The column of labels, by name, by position from 1, or "last". It is read as text.
    kinds : mapping, optional
        Columns that must be there, each with its kind: "number", "category", "date" or
        "time". Those of a model's ``schema_.kinds`` also bring what its training rows settled.
    infer : bool, default=True
        Whether to work out the kinds of the other columns, or to leave them as text.

    Attributes
    ----------
    name : str
        What messages call the table.
    files : list of Path
    options : ReadOptions
    columns : list of str
    target : str or None
        As the file spells it.
    """

    def __init__(
        self,
        path: Location,
        options: ReadOptions | None = None,
        *,
        target: str | int | None = None,
        kinds: Mapping[str, str] | None = None,
        infer: bool = True,
    ) -> None:
        options = options or ReadOptions()
        expected = {name: _expected(kind) for name, kind in (kinds or {}).items()}
        wanted = [str(name) for name in (*expected, target) if name is not None]
        numbers = [name for name, kind in expected.items() if kind.reads == "number"]
        self._open(os.fspath(path), options, wanted, numbers)
        if not self.columns:
            raise InputError(f"{self.name} is empty. Export the table again.")
        self.target = None if target is None else self._target(str(target))

        chosen: dict[str, str | None] = {
            name: self.source.kinds.get(name) if infer else "category" for name in self.columns
        }
        chosen |= dict.fromkeys(self._find(options.categories), "category")
        formats = dict.fromkeys(self.columns, UNKNOWN_FORMAT) | self.source.formats
        formats = {name: replace(x, missing=tuple(options.missing)) for name, x in formats.items()}
        present = find_spellings(list(expected), self.columns)
        optional = [name for name, kind in expected.items() if kind.column_format.optional]
        self._absent = [name for name in optional if name not in present]
        expected = {name: kind for name, kind in expected.items() if name not in self._absent}
        for name, kind in zip(self._find(expected), expected.values(), strict=True):
            own = kind.column_format
            words = (*options.missing, *own.missing, *own.missing_in_files)
            chosen[name], formats[name] = kind.reads, replace(own, missing=words)
        if self.target is not None:
            chosen[self.target] = "category"
        source = self.source
        decimal = source.decimal or options.decimal
        context = Context(decimal, options.date_order, source.separator, source.keeps_types)
        self.inference = TypeInference(chosen, formats, context)
        self.options = options
        self._settled = False

    def _open(
        self, location: str, options: ReadOptions, wanted: list[str], numbers: list[str]
    ) -> None:
        self.name = "standard input" if location == "-" else without_passwords(location)
        self.source: FormatReader
        redundant: set[str] = set()
        with reading(self.name):
            if database := Database.at(location):
                self.source = database.read(options.table, options.query)
                self.name, self.files = self.source.file, [database.path] if database.path else []
            elif options.query is not None:
                read = partial(_typed_batches, options=replace(options, query=None))
                self.source, self.files = query_files(location, options.query, read)
            else:
                self.files = find_files(location, owner=self)
                if options.table is not None:
                    raise InputError(
                        f"--table names a table in a database, and {self.name} is none. A "
                        "workbook has --sheet, and --query can pick from files."
                    )
                paths = [decompressed(path, self.name, owner=self) for path in self.files]
                self.source = open_reader(paths, self.name, options, wanted, numbers)
                redundant = redundant_columns(self.source, wanted)
        self.columns = [name for name in self.source.names if name not in redundant]
        self.source = self.source.only(self.columns)
        self._held: list[Cells] = []  # All the rows, once it is known that they are one batch.

    @property
    def notes(self) -> list[str]:
        """What a user should know about the reading; complete once the rows have been read."""
        return [*self.source.notes, *self.inference.notes.values()]

    @property
    def has_text_labels(self) -> bool:
        """Whether the format stores the target as text, though it could have stored numbers."""
        if not self.source.keeps_types:
            return False
        return is_text(next(self.labels_only().cells()).table[self.target])

    def column(self, name: str) -> str:
        """The file's own spelling of a column name."""
        return self._find([name])[0]

    def _find(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        found = find_spellings(names, self.columns)
        if absent := [name for name in names if name not in found]:
            unclaimed = set(self.columns).difference(found.values())
            fix = "Add the column, or correct its name."
            if len(self.columns) == 1:
                fix = "If that is several columns, name what separates them with --separator."
            advice = did_you_mean(absent[0], unclaimed) or f" It has {listed(self.columns)}. {fix}"
            if None not in locate(str(absent[0]).split(","), self.columns):
                advice = " Name one column at a time, and repeat the option."
            if not self.source.named:
                advice = (
                    f" It seems to have no header, so its columns are {listed(self.columns, 2)}; "
                    "a target can be a position from 1, or 'last'. If it has one, pass --header."
                )
            advice += "".join(f" {note}" for note in self.source.notes)  # They may hold the cause.
            message = f"{self.source.file} has no column {listed(absent)}.{advice}"
            raise InputError(message, code="missing_column", column=absent[0])
        return [found[name] for name in names]

    def _target(self, asked: str) -> str:
        if locate_one(asked, self.columns) is None:
            number = {"first": "1", "last": "-1"}.get(fold(asked), asked)
            if number.removeprefix("-").isdecimal() and len(number) < 9:
                position = int(number)
                if not 1 <= abs(position) <= len(self.columns):
                    raise InputError(
                        f"{self.name} has no column {asked}: positions run from 1 to "
                        f"{len(self.columns)}."
                    )
                return self.columns[position - 1 if position > 0 else position]
        return self.column(asked)

    def cells(self, at_once: bool = False) -> Iterator[Cells]:
        """The rows in batches, as the file holds them."""
        count = 0
        with reading(self.name):
            for cells in self._held or (self.source.whole() if at_once else self.source.batches()):
                count += 1
                own = cells.only(self.columns)
                check_cell_lengths(own)
                yield own
        if not (count or self._settled):
            raise InputError(f"{self.source.file} has no rows. Export the table again.")
        if count == 1 and not (at_once or self.divisible):
            self._held[:] = [cells]

    def _settle(self, batches: Iterable[Cells]) -> dict[str, Reading] | None:
        """The first batch's readings, if they are made now."""
        readings = None if self._settled else self.inference.settle(batches)
        self._settled = True
        return readings

    def read(self) -> Batch:
        """Every row at once."""
        cells = joined(list(self.cells(at_once=True)))
        return self._batch(cells, self._settle([cells]))

    def batches(self) -> Iterator[Batch]:
        """Every row in order, a bounded number at a time, read in the same way throughout."""
        for cells in self.cells():
            yield self._batch(cells, self._settle(chain([cells], islice(self.cells(), 1, None))))

    def _batch(self, cells: Cells, readings: dict[str, Reading] | None) -> Batch:
        frame = self.inference.frame(cells, readings)
        for name in self._absent:
            frame[name] = np.nan
        return Batch(frame, cells.table, cells.rows)

    def labels_only(self) -> "Table":
        """The same rows with only the target in their frames, which is quicker to read."""
        target, narrow = str(self.target), copy(self)
        narrow.inference, narrow._settled = self.inference.only(target), True
        narrow.source, narrow.columns = self.source.only([target]), [target]
        return narrow

    @property
    def divisible(self) -> bool:
        """Only Parquet can be entered in the middle."""
        return isinstance(self.source, Parquet)

    def parts(self) -> list["Table"]:
        """Of a divisible table: tables that hold its rows, in order, to be read anywhere."""
        assert isinstance(self.source, Parquet)
        self._settle(self.cells())
        parts = []
        for source in self.source.parts():
            part = copy(self)
            part.source, part.files = source, []
            parts.append(part)
        return parts


def _typed_batches(path: Path, options: ReadOptions) -> Iterator[pa.Table]:
    """A file's rows for a query. `categories` may name columns of other files too."""
    table = Table(path, replace(options, categories=()))
    for name in find_spellings(options.categories, table.columns).values():
        table.inference.kinds[name] = "category"
    if isinstance(table.source, Parquet):
        yield from (cells.table for cells in table.cells())
    else:
        yield from (pa.Table.from_pandas(x.frame, preserve_index=False) for x in table.batches())
    for note in table.notes:
        warn(note)


def read_table(
    path: Location,
    *,
    target: str | int | None = None,
    kinds: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a table as people save them, into numbers, dates and text.

    Parameters
    ----------
    path : str or path
        CSV, TSV (also gzipped), Parquet (a file, folder or pattern), xlsx, xls, JSON Lines, ARFF,
        KEEL, LIBSVM, SPSS, Stata or SAS; "-" is standard input. Or a SQLite or DuckDB file, or a
        URL such as ``postgresql://user@host/db``.
    target : str or int, optional
        The column of labels. It points to the sheet and the header, and is read as integers,
        booleans or text with one spelling for each label. Rows without a label are left out.
    kinds : mapping, optional
        Column -> "number", "category", "date" or "time", such as a model's ``schema_.kinds``.
    **options
        `sheet`, `separator`, `encoding`, `header`, `decimal`, `date_order`, `missing`,
        `categories`, `table` and `query`, as in `steelyard.tables.ReadOptions`.

    Examples
    --------
    >>> with open("claims.csv", "w") as file:
    ...     for line in ("amount;paid", "1.200,50;yes", "80,25;no"):
    ...         print(line, file=file)
    >>> read_table("claims.csv")["amount"].tolist()
    [1200.5, 80.25]
    """
    table = Table(path, ReadOptions(**options), target=target, kinds=kinds)
    declared = {name for name, kind in table.inference.kinds.items() if kind} - {table.target}
    frame, notes = table.read().frame, table.notes
    for name in declared:
        # Text that could pass for figures must stay categories when a model is fitted on it.
        if table.inference.kinds[name] == "category" and frame[name].str.contains(r"\d").any():
            frame[name] = frame[name].astype("category")
    if table.target is not None:
        column = frame[table.target]
        labels = Labels.found(count_labels(column), table.target, as_text=table.has_text_labels)
        y, labelled = labels.clean(column)
        frame = frame[labelled].reset_index(drop=True)
        frame[table.target] = pd.array(y, dtype=TEXT) if y.dtype == object else y
        notes += labels.notes
    for note in notes:
        warn(note)
    return note_formats(frame, table.inference.formats)


def _expected(kind: str) -> Kind:
    if isinstance(kind, Kind):
        return kind
    if kind in READINGS:
        return Kind.of(kind, kind, UNKNOWN_FORMAT)
    from steelyard.features.kinds import KINDS  # Slow to import, and seldom needed.

    if kind not in KINDS:
        raise InputError(f"A column's kind is one of {listed(KINDS)}, not {kind!r}.")
    return Kind.of(kind, KINDS[kind].reads, UNKNOWN_FORMAT)
