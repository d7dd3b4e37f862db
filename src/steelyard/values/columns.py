"""What one column holds, judged from its own cells. The quick ways are tried first."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.values.cells import BLANKS, MARKED_FORMULA, Cells, as_text, is_text, mask_of
from steelyard.values.column_format import ColumnFormat
from steelyard.values.dates import DAY, iso_dates, stored_dates
from steelyard.values.epochs import are_compact_dates, is_no_date, numbered_dates
from steelyard.values.numbers import MISSING_WORDS, are_identifiers, plain_numbers
from steelyard.values.reading import Reading
from steelyard.values.text_parser import TextParser
from steelyard.values.times import interval_durations, stored_seconds

#: Missing even among words.
MISSING_TEXT = ("", "?", "#N/A", "\\N")
#: Whole numbers this long may be identifiers, whose ends a float would lose.
LONG_NUMBER = 10**15
_MISSING_FIGURES = pa.array([*MISSING_WORDS, *map(str.upper, MISSING_WORDS)], pa.large_string())
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|дата|日期|(\b|_)(day|time|when|at|on)$")


def clean_text(column: pa.Array | pa.ChunkedArray, missing: Sequence[str]) -> pa.Array:
    text = pc.utf8_trim(as_text(column), BLANKS)
    if mask_of(pc.starts_with(text, "'")).any():
        text = pc.replace_substring_regex(text, MARKED_FORMULA, r"\1")
    is_missing = pc.is_in(text, pa.array(MISSING_TEXT, text.type))
    if missing:
        words = pc.utf8_lower(pa.array(missing, text.type))
        is_missing = pc.or_(is_missing, pc.is_in(pc.utf8_lower(text), words))
    return pc.if_else(is_missing, None, text) if is_missing.true_count else text


def read_column(
    cells: Cells, name: str, kind: str | None, format: ColumnFormat, alone: bool = False
) -> Reading:
    """Read a column as `kind`, or as whatever it turns out to be.

    If its cells are to be read `alone`, those that have two readings get both.
    """
    reading = _read(cells, name, kind, format, alone)
    if codes := missing_codes(format.missing, reading.kind):

        def blanked(values: np.ndarray) -> np.ndarray:
            return np.where(np.isin(values, codes), np.nan, values)

        reading.values = blanked(reading.values)
        reading.by_convention = {key: blanked(x) for key, x in reading.by_convention.items()}
    is_bare = reading.kind == "number" and not reading.durations and reading.ambiguity is None
    if kind is None and is_bare and are_compact_dates(reading.values):
        return read_column(cells, name, "date", format)
    return reading


def content_of(numbers: np.ndarray) -> str:
    """`ColumnFormat.content` for numbers that are no durations."""
    for some in (numbers[:100], numbers):
        if ((some != 0) & (some != 1) & (some == some)).any():
            return "amount"
    return "flag"


def missing_codes(missing: Sequence[str], kind: str | None) -> list[float]:
    """A code such as -999 is matched by its value, since another program writes it as -999.0."""
    codes: list[float] = []
    for word in missing:
        if kind == "date" and (dates := iso_dates(pa.array([word]))):
            codes += dates[0].tolist()
        elif kind == "number":
            with suppress(ValueError):
                code = float(re.sub(r",(\d\d?)$", r".\1", word))
                codes += [code, -code] if code == np.inf else [code]
    return codes


def _read(cells: Cells, name: str, kind: str | None, format: ColumnFormat, alone: bool) -> Reading:
    column = cells.table[name]
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_interval(column.type):
        column = interval_durations(column)
    if format.ticks_in_files and cells.file and pa.types.is_duration(column.type):
        column = column.cast(pa.int64())
    if kind != "category" and (stored := _stored(column, kind, format)):
        return stored
    # A code for no value could pass for an identifier's digits, so it goes before they are judged.
    unmarked = kind == "number" or (kind is None and not format.missing)
    if unmarked and (plain := _plain(as_text(column), kind, format, alone)):
        return plain
    text = clean_text(column, format.missing)
    if kind == "category":
        return Reading(kind, text)
    if kind in (None, "number"):
        unworded = pc.if_else(pc.is_in(text, _MISSING_FIGURES), None, text)
        if plain := _plain(unworded, kind, format, alone):
            if plain.digits and unworded.null_count > column.null_count:
                plain.digits = False
            return Reading("category", text) if plain.kind == "category" else plain
    if kind in (None, "date") and text.null_count < len(text) and (iso := iso_dates(text)):
        return Reading.of_dates(iso)
    return TextParser(text, cells, name, format).read(kind)


def day_count_note(cells: Cells, name: str, reading: Reading) -> str | None:
    """A spreadsheet's date without its format is a number, which only its size and name betray."""
    if reading.kind != "number" or not cells.file or not _DATE_NAME.search(name):
        return None
    if (reading.values < 30_000).any() or (reading.values > 55_000).any():
        return None
    return (
        f"{cells.file}, column {name!r}: these look like a spreadsheet's day numbers, and are read "
        "as numbers. If they are dates, format them as dates and export the table again."
    )


def _stored(column: pa.ChunkedArray, kind: str | None, format: ColumnFormat) -> Reading | None:
    """Columns that a format has typed already. None if they must be read as text."""
    stored, types = column.type, pa.types
    if is_text(column):
        return None
    if types.is_timestamp(stored) or types.is_date(stored):
        dates = Reading.of_dates(stored_dates(column), getattr(stored, "tz", None))
        if kind == "time" and not (dates.values > -25_000 * DAY).any():
            return Reading(kind, dates.values % DAY / 1e6)  # A spreadsheet's time on its day 0.
        return dates if kind in (None, "date") else None
    if kind != "date" and (types.is_time(stored) or types.is_duration(stored)):
        own = "time" if types.is_time(stored) else "number"
        if kind == "number" and not format.takes("duration"):
            return None
        return Reading(kind or own, stored_seconds(column), durations=own == "number")
    if kind == "date" and types.is_integer(stored) and not format.missing:
        numbers = np.asarray(column.cast(pa.float64(), safe=False))
        found = numbered_dates(numbers, format.years, bool(format.zone))
        all_read = (np.isnan(found[0]) == (np.isnan(numbers) | is_no_date(numbers))).all()
        return Reading.of_dates(found) if all_read else None
    if kind not in (None, "number"):
        return None
    whole = types.is_integer(stored) or (types.is_decimal(stored) and stored.scale == 0)
    is_flag = kind and types.is_boolean(stored) and format.takes("flag")
    if types.is_decimal(stored):
        column = as_text(column)  # Arrow's direct cast is not the nearest float.
    elif not (whole or types.is_floating(stored) or is_flag):
        return None
    values = np.asarray(column.cast(pa.float64(), safe=False))
    if kind is None and whole and (np.abs(values) >= LONG_NUMBER).any():
        return None
    return Reading("number", values)


def _plain(text: pa.Array, kind: str | None, format: ColumnFormat, alone: bool) -> Reading | None:
    if (plain := plain_numbers(text)) is None:
        return None
    values, proven = plain
    if alone and any(format.convention_alone("number", mark) != mark for mark in proven):
        return None
    if kind is None and not proven:
        if not np.isfinite(values).any():  # `INF` alone may be a word.
            return None if np.isinf(values).any() else Reading(None, values)
        if are_identifiers(text):
            return Reading("category", text)
        return Reading("number", values, digits=pc.utf8_is_digit(text).false_count == 0)
    return Reading("number", values, proven=proven, marks="," if "," in proven else "")
