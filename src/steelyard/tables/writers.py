"""Write a table in the format that its name asks for."""

import gzip
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from steelyard._support.atomic import atomic_path, check_writable
from steelyard._support.formatting import without_passwords
from steelyard.errors import InputError, listed, warn
from steelyard.numerics.threads import background
from steelyard.tables import sinks
from steelyard.tables.database import TableOutput
from steelyard.tables.files import Location
from steelyard.tables.reader import ArrowSpool
from steelyard.tables.table import Batch, Table
from steelyard.values.cells import is_text

_SINKS = {
    ".csv": sinks.csv_sink,
    ".tsv": sinks.csv_sink,
    ".txt": sinks.csv_sink,
    ".csv.gz": sinks.csv_sink,
    ".tsv.gz": sinks.csv_sink,
    ".parquet": sinks.parquet_sink,
    ".xlsx": sinks.xlsx_sink,
    ".jsonl": sinks.json_sink,
}
_TABLE = "table"  # In place of an ending, for one in a database.
_TYPED = (".parquet", ".jsonl", ".xlsx", _TABLE)

#: Opens a destination for batches of this schema.
Sink = Callable[[pa.Schema, sinks.Style], AbstractContextManager[sinks.Write]]


def _ending(output: Location) -> str:
    name = os.fspath(output).lower()
    if name == "-":
        return ".csv"
    for ending in _SINKS:
        if name.endswith(ending):
            return ending
    raise InputError(f"Cannot tell what to write to {output}. End the name in {listed(_SINKS)}.")


def check_table_output(output: Location | TableOutput, inputs: Iterable[Location | None]) -> None:
    """Refuse, before any work is done, an output that is an input or in no known format."""
    if isinstance(output, TableOutput):
        output.check()
    elif os.fspath(output) != "-":
        _check_place(output, inputs)
        _ending(output)


def check_model_output(output: Location, inputs: Iterable[Location | None]) -> None:
    """The same for a model, which a slip must not put in the place of a table."""
    _check_place(output, inputs)
    name = os.fspath(output).lower()
    if name == "-" or name.endswith((*_SINKS, ".arff", ".xls", ".sav", ".dta", ".sas7bdat")):
        raise InputError(f"{output} is a name for a table. Choose a name such as model.steelyard.")


def check_report_output(output: Location | None, inputs: Iterable[Location | None]) -> None:
    """The same for a report, if there is one, which must replace nothing but a page."""
    if output is not None:
        _check_place(output, inputs)
        if not os.fspath(output).lower().endswith((".html", ".htm")):
            raise InputError(f"{output} is no name for a page. Choose one such as report.html.")


def _check_place(output: Location, inputs: Iterable[Location | None]) -> None:
    if re.match(r"[A-Za-z][\w+]+:/", os.fspath(output)):  # As a path, a URL loses a slash.
        raise InputError(f"{without_passwords(output)} is a URL, and this output must be a file.")
    target = check_writable(output)
    for given in inputs:
        if given and target.exists() and Path(given).exists() and target.samefile(given):
            raise InputError(f"The output {output} is also an input. Choose another name for it.")


class Writer:
    """Takes a table's rows in order. The first batch fixes the columns."""

    def __init__(self, sink: Sink, ending: str, like: Table | None, stack: ExitStack) -> None:
        self._sink, self._ending, self._like, self._stack = sink, ending, like, stack
        self._schema: pa.Schema | None = None

    def write(
        self, frame: pd.DataFrame, beside: Batch | None = None, stale: Collection[str] = ()
    ) -> None:
        """Write `frame`, to the right of the cells of `beside` as they went in.

        The columns of `beside` that are in `frame` too, or in `stale`, are renamed.
        """
        added = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
        names, columns = added.column_names, added.columns
        if beside is not None:
            given = beside.cells.column_names
            names = [*renamed_inputs(given, [*names, *stale]), *names]
            moved = {old: new for old, new in zip(given, names, strict=False) if old != new}
            if moved and self._schema is None:
                warn(
                    f"To make way for the added columns, the input's {listed(moved, 3)} will be "
                    f"written as {listed(moved.values(), 3)}."
                )
            if self._ending == ".xlsx" and self._like:
                sinks.check_sheet_rows(self._like.source.row_count or 0)
            own = self._typed_cells(beside) if self._ending in _TYPED else beside.cells.columns
            columns = [*own, *columns]
        table = pa.table(columns, names=names)
        if self._schema is None:
            # A column that is empty so far may hold text later.
            self._schema = pa.schema(
                field.with_type(pa.large_string()) if pa.types.is_null(field.type) else field
                for field in table.schema
            )
            write = self._stack.enter_context(self._sink(self._schema, self._style()))
            self._write = self._stack.enter_context(_in_background(write))
        if len(table):
            if self._ending == ".parquet":
                table = _cast_to_schema(table, self._schema)
            self._write(table)

    def _typed_cells(self, batch: Batch) -> Iterator[Any]:
        """Cells that were read as numbers or dates go into a typed format as such."""
        for name, column in zip(batch.cells.column_names, batch.cells.columns, strict=True):
            read = batch.frame[name]
            if read.dtype.kind == "M":
                zoned = isinstance(read.dtype, pd.DatetimeTZDtype)  # The next offset may differ.
                parsed = not (zoned or pa.types.is_temporal(column.type))
            else:
                parsed = is_text(column) and read.dtype.kind in "if"
                # A float would round the end of a time in nanoseconds.
                parsed = parsed and not 2**53 <= read.abs().min() < 2**63
            if parsed and read.dtype.kind == "i" and self._ending == ".parquet":
                read = read.astype(float)  # A later batch may have nulls or fractions.
            yield pa.array(read, from_pandas=True) if parsed else column

    def _style(self) -> sinks.Style:
        tabs = "\t" if self._ending.startswith(".tsv") else None
        if self._like is None:
            return sinks.Style(tabs or ",")
        source = self._like.source
        return sinks.Style(tabs or source.separator, self._like.inference.decimal, source.needs_bom)


@contextmanager
def _in_background(write: sinks.Write) -> Iterator[sinks.Write]:
    """A batch is written while the next is made."""
    with background() as submit:
        writing = submit(lambda: None)

        def start(table: pa.Table) -> None:
            nonlocal writing
            writing.result()
            writing = submit(write, table)

        yield start
        writing.result()


def _cast_to_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    for field, column in zip(schema, table.columns, strict=True):
        if pa.types.is_timestamp(field.type) and is_text(column):
            raise InputError(
                f"Column {field.name!r} has times with an offset after rows without one, and a "
                "Parquet column cannot hold both. Write CSV or JSON Lines instead."
            )
    return table.cast(schema)


def renamed_inputs(inputs: list[str], added: list[str]) -> list[str]:
    """Move input columns out of the way of added ones, as when last month's output comes back."""
    taken = {*inputs, *added}
    names = []
    for name in inputs:
        if name in added:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        names.append(name)
    return names


@contextmanager
def open_writer(output: Location | TableOutput, like: Table | None = None) -> Iterator[Writer]:
    """Write a table that appears whole or not at all; "-" is CSV on standard output.

    CSV takes its separator and decimal mark from `like`, which it may not overwrite.
    """
    check_table_output(output, like.files if like else [])
    with ExitStack() as stack:
        if isinstance(output, TableOutput):
            if like and like.name == str(output):
                raise InputError(f"The output {output} is also an input. Choose another name.")
            yield Writer(partial(_table_sink, output), _TABLE, like, stack)
            return
        if os.fspath(output) == "-":
            stream: Any = stack.enter_context(_standard_output())
        else:
            stream = stack.enter_context(Path(stack.enter_context(atomic_path(output))).open("wb"))
        ending = _ending(output)
        if ending.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 4, stream, mtime=0))
        yield Writer(partial(_SINKS[ending], stream), ending, like, stack)


@contextmanager
def _table_sink(output: TableOutput, *_: object) -> Iterator[sinks.Write]:
    rows = ArrowSpool()
    yield rows.append
    output.write(rows)


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    stream: Any = sys.stdout.buffer
    if isinstance(stream, io.RawIOBase):  # As under `python -u`, where a write may stop short.
        stream = io.BufferedWriter(io.FileIO(stream.fileno(), "w", closefd=False))
    try:
        yield stream
        stream.flush()
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write to standard output: {error.strerror}. What was written is not whole; "
            "send it to a place that has room."
        ) from error
