"""CSV and its relatives, split into cells by Arrow."""

import codecs
import csv
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from steelyard.errors import InputError
from steelyard.tables.dialect import Dialect, find_dialect
from steelyard.tables.files import TextFile, scratch_file
from steelyard.tables.layout import HEAD_ROWS, find_layout
from steelyard.tables.options import ReadOptions
from steelyard.tables.reader import MOST_LINE_BYTES, FormatReader, without_empty_rows
from steelyard.values.cells import BLANKS, Cells

_END = "end"  # A line put after the last, which an unclosed quote swallows.
_MOST_FOOTNOTES = 20
_BLOCK_BYTES = MOST_LINE_BYTES  # Arrow needs a whole row in a block.


class Delimited(FormatReader):
    _noted_rows_in_cell = False

    def __init__(self, text: TextFile, options: ReadOptions, wanted: Collection[str]) -> None:
        super().__init__(text.file)
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))
        sample = list(_within(text.lines(), MOST_LINE_BYTES // 4))
        self._dialect = find_dialect(sample, text.lines(), options.separator, wanted, self.file)
        self.separator, self._aligned = self._dialect.separator, bool(self._dialect.aligned)
        codec = codecs.lookup(text.encoding).name
        self.needs_bom = codec not in ("utf-8", "ascii")
        if not self._dialect.is_plain or codec not in ("utf-8", "utf-8-sig"):
            text = self._plain_copy(text)
        self._text = text

        reader = self._dialect.records(_within(text.lines(), MOST_LINE_BYTES))
        head, ends = [], [0]
        for record in islice(reader, HEAD_ROWS):
            head.append(record)
            ends.append(reader.line_num)
        self._layout = find_layout(head, wanted, options.header, self.file)
        self._lines_above = ends[self._layout.start]
        self.names = self.distinct_names(self._layout.columns.values())
        self.named, self.nameless = self._layout.named, self._layout.nameless
        self.notes |= dict.fromkeys(self._layout.notes)

    def _plain_copy(self, text: TextFile) -> TextFile:
        """The file in UTF-8 and a plain dialect: what Arrow reads."""
        path = scratch_file(self)
        with path.open("w", encoding="utf-8", newline="") as copy:
            if self._dialect.is_plain:
                copy.writelines(text.lines())
            else:
                writer = csv.writer(copy, delimiter=self.separator)
                records = self._dialect.records(text.lines(), _END)
                row, last = 1, None
                for record, last in pairwise(records):  # noqa: B007
                    writer.writerow(record)
                    row += 1
                if last != [_END]:
                    raise self._unclosed(row)
                self._dialect = Dialect(self.separator)
        return TextFile(path, self.file, "utf-8")

    def _arrow(self, read: Callable[..., Any], on_odd_row: Callable[..., str] | None = None) -> Any:
        names = [str(position) for position in range(self._layout.width)]
        compression = "gzip" if self._text.gzipped else None
        return read(
            pa.input_stream(self._text.path, compression=compression),
            arrow_csv.ReadOptions(
                use_threads=on_odd_row is None,  # Arrow numbers rows only on one thread.
                block_size=_BLOCK_BYTES,
                skip_rows=self._lines_above,
                column_names=names,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self._dialect.quote,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def whole(self) -> list[Cells]:
        try:
            table = self._arrow(arrow_csv.read_csv)
        except pa.ArrowInvalid:  # The pass on one thread says which row, or finds it harmless.
            return super().whole()
        rows = np.arange(len(table)) + self._lines_above + 1
        return list(self.without_totals([self._tidy(table, rows)]))

    def batches(self) -> Iterator[Cells]:
        return self.without_totals(super().batches())

    def pieces(self) -> Iterator[Cells]:
        skipped: list[int] = []
        odd: list[arrow_csv.InvalidRow] = []

        def on_odd_row(row: arrow_csv.InvalidRow) -> str:
            skipped.append(row.number)
            if row.text.strip(BLANKS + self.separator):
                odd.append(row)
            return "skip" if len(odd) <= _MOST_FOOTNOTES else "error"

        next_row = self._lines_above + 1
        try:
            for block in self._arrow(arrow_csv.open_csv, on_odd_row):
                ahead = [number for number in skipped if number >= next_row]
                rows = np.arange(next_row, next_row + len(block) + len(ahead))
                rows = rows[~np.isin(rows, ahead)][: len(block)]
                next_row = rows[-1] + 1 if len(rows) else next_row
                cells = self._tidy(pa.Table.from_batches([block]), rows)
                if odd and len(cells) and odd[0].number < cells.rows[-1]:
                    raise self._ragged(odd[0])
                yield cells
        except pa.ArrowInvalid as error:
            if odd:
                raise self._ragged(odd[0]) from None
            if "UTF8" in str(error):
                raise UnicodeError(f"bytes that are not UTF-8, after row {next_row}") from None
            raise InputError(
                f"{self.file}: after row {next_row - 1}, a quote is never closed or a row is "
                f"longer than the limit of {MOST_LINE_BYTES:,} bytes. Mend that row."
            ) from None
        for row in odd:
            if row.actual_columns > 1 or row.text[0] in f"0123456789{self._dialect.quote}":
                raise self._ragged(row)
            self.note(f"{self.file}: row {row.number}, {row.text[:40]!r}, was left out.")

    def _ragged(self, row: arrow_csv.InvalidRow) -> InputError:
        mark = " " if self._aligned else self.separator
        return InputError(
            f"{self.file}, row {row.number}: {row.actual_columns} cells where the table has "
            f"{row.expected_columns}, in {row.text[:60].replace(self.separator, mark)!r}. Complete "
            f"or remove the row, and put quotes around text that holds {mark!r}; or name another "
            "--separator."
        )

    def _unclosed(self, row: int) -> InputError:
        return InputError(
            f"{self.file}, row {row}: a quote is never closed, so the rows after it would be "
            "lost. Close or remove it."
        )

    @cached_property
    def _quotes_close(self) -> bool:
        """Arrow lets a last cell run to the end of the file, taking every later row with it."""
        records = self._dialect.records(self._text.lines(), _END)
        return deque(records, maxlen=1)[0] == [_END]

    def _tidy(self, table: pa.Table, rows: np.ndarray) -> Cells:
        ending = table.columns[-1][-1].as_py() if len(table) else ""
        swallowed = ending.splitlines()[1:]
        if any(swallowed) and not self._quotes_close:
            raise self._unclosed(rows[-1])
        for position in set(range(table.num_columns)).difference(self._layout.columns):
            if found := without_empty_rows(Cells(table.select([position]), rows, self.file)):
                raise InputError(
                    f"{self.file}, row {found.rows[0]}: column {position + 1} has a value but no "
                    "name. Name the column in the header, or remove the value."
                )
        kept = table.select(list(self._layout.columns)).rename_columns(self.names)
        cells = Cells(kept, rows, self.file)
        self._note_rows_in_cells(cells)
        return without_empty_rows(cells)

    def _note_rows_in_cells(self, cells: Cells) -> None:
        """Two stray quotes make one sound cell of the rows between them."""
        marks = self._layout.width - 1
        for name, column in zip(self.names, cells.table.columns, strict=True):
            if self._noted_rows_in_cell or not marks or not _holds_line_end(column):
                continue
            breaks = np.asarray(pc.count_substring(column, "\n"))
            separators = np.asarray(pc.count_substring(column, self.separator))
            for index in np.flatnonzero((separators == breaks * marks) & (separators > 1)).tolist():
                inner = column[index].as_py().split("\n")[1:-1]
                if all(line.count(self.separator) == marks for line in inner):
                    self._noted_rows_in_cell = True
                    self.note(
                        f"{cells.place(name, index)}: quotes make one cell of {breaks[index] + 1} "
                        "lines that look like rows. If they are rows, remove the quotes."
                    )
                    break


def _holds_line_end(column: pa.ChunkedArray) -> bool:
    texts = filter(None, (chunk.buffers()[2] for chunk in column.chunks))
    return any(b"\n" in text.to_pybytes() for text in texts)


def _within(lines: Iterable[str], size: int) -> Iterator[str]:
    """The first lines: enough to see a dialect and a header, however wide they are."""
    for count, line in enumerate(islice(lines, 5 * HEAD_ROWS)):
        if size < 0 and count > 3:
            return
        size -= len(line)
        yield line
