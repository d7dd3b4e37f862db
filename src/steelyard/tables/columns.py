"""What one column holds, judged from its own cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.errors import InputError, listed
from steelyard.tables.dates import iso_dates, numbered_dates, stored_dates, written_dates
from steelyard.tables.numbers import (
    MISSING_WORDS,
    are_identifiers,
    plain_numbers,
    written_numbers,
)
from steelyard.values.cells import BLANKS, MARKED_FORMULA, Cells, as_text, mask_of

_MISSING_TEXT = ("", "?", "#N/A", "\\N")
_USUAL_GAPS = pa.array([*MISSING_WORDS, *map(str.upper, MISSING_WORDS)], pa.large_string())
_TRUTHS = {"true": 1.0, "false": 0.0}
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|дата|日期|(\b|_)(day|time|when|at|on)$")
_CODE = re.compile(r"[-+]?[0-9]+(\.[0-9]+|,[0-9]{1,2})?")
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IP_ADDRESS = rf"^({_OCTET}\.){{3}}{_OCTET}$"
_FEW_VALUES = 12
_SAMPLE = 1_000


@dataclass
class Reading:
    """A column's values. Where a convention matters, they are given under each one."""

    kind: str | None  # None while there is nothing but missing values.
    values: np.ndarray | pa.Array
    ways: dict[str, np.ndarray] = field(default_factory=dict)
    proven: set[str] = field(default_factory=set)  # Conventions that some cell alone fits.
    doubt: int | None = None  # The first cell whose value depends on the convention.
    grouped: bool = False  # Whether its points look like marks between thousands.
    note: str | None = None


def clean_text(column: pa.Array | pa.ChunkedArray, missing: Sequence[str]) -> pa.Array:
    text = pc.utf8_trim(as_text(column), BLANKS)
    if mask_of(pc.starts_with(text, "'")).any():
        text = pc.replace_substring_regex(text, MARKED_FORMULA, r"\1")
    gaps = pc.is_in(text, pa.array(_MISSING_TEXT, text.type))
    if missing:
        words = pc.utf8_lower(pa.array(missing, text.type))
        gaps = pc.or_(gaps, pc.is_in(pc.utf8_lower(text), words))
    return pc.if_else(gaps, None, text) if gaps.true_count else text


def read_column(cells: Cells, name: str, kind: str | None, missing: Sequence[str]) -> Reading:
    """Read a column as `kind`, or as whatever it turns out to be."""
    reading = _read(cells, name, kind, missing)
    # A code such as -999 is matched by its value, since another program writes it as -999.0.
    codes = [float(word.replace(",", ".")) for word in missing if _CODE.fullmatch(word)]
    if codes and reading.kind == "number":

        def blanked(values: np.ndarray) -> np.ndarray:
            return np.where(np.isin(values, codes), np.nan, values)

        reading.values = blanked(reading.values)
        reading.ways = {way: blanked(values) for way, values in reading.ways.items()}
    return reading


def _read(cells: Cells, name: str, kind: str | None, missing: Sequence[str]) -> Reading:
    column = cells.table[name]
    if kind != "category" and (stored := _stored(column, kind)):
        return stored
    if kind in (None, "number") and not missing and (plain := _plain(as_text(column), kind)):
        return plain
    text = clean_text(column, missing)
    if kind == "category":
        return Reading(kind, text)
    if kind in (None, "number"):
        gaps = pc.is_in(text, _USUAL_GAPS)
        if plain := _plain(pc.if_else(gaps, None, text), kind):
            return Reading("category", text) if plain.kind == "category" else plain
    if kind != "number" and text.null_count < len(text) and (iso := iso_dates(text)) is not None:
        return Reading("date", iso)
    return _Written(text, cells, name).read(kind)


def day_count_note(cells: Cells, name: str, reading: Reading) -> str | None:
    """A spreadsheet's date without its format is a number, which only its size and name betray."""
    if reading.kind != "number" or not _DATE_NAME.search(name):
        return None
    if (reading.values < 30_000).any() or (reading.values > 55_000).any():
        return None
    return (
        f"{cells.file}, column {name!r}: these look like a spreadsheet's day numbers, and are read "
        "as numbers. If they are dates, format them as dates and export the table again."
    )


def _stored(column: pa.ChunkedArray, kind: str | None) -> Reading | None:
    """Columns that a format has typed already."""
    stored = column.type
    if kind != "number" and (pa.types.is_timestamp(stored) or pa.types.is_date(stored)):
        return Reading("date", stored_dates(column))
    if kind == "date" or not (pa.types.is_integer(stored) or pa.types.is_floating(stored)):
        return None
    values = np.asarray(column.cast(pa.float64(), safe=False))
    if np.isinf(values).any() or (
        kind is None and pa.types.is_integer(stored) and (np.abs(values) >= 1e15).any()
    ):
        return None
    return Reading("number", values)


def _plain(text: pa.Array, kind: str | None) -> Reading | None:
    if (plain := plain_numbers(text)) is None:
        return None
    values, proven = plain
    if kind is None and not proven:
        if np.isnan(values).all():
            return Reading(None, values)
        if are_identifiers(text):
            return Reading("category", text)
    return Reading("number", values, proven=proven)


class _Written:
    """A column of text that needs a closer look, which each distinct cell gets once."""

    def __init__(self, text: pa.Array, cells: Cells, name: str) -> None:
        self.text, self.cells, self.name = text, cells, name
        encoded = text.dictionary_encode()
        gaps = pa.array(list(MISSING_WORDS), text.type)
        present = ~mask_of(pc.is_in(pc.utf8_lower(encoded.dictionary), gaps))
        self.distinct = encoded.dictionary.filter(present)
        # Missing cells get the code after the last distinct one.
        codes = np.where(present, np.cumsum(present) - 1, len(self.distinct))
        indices = np.asarray(encoded.indices.fill_null(len(present)))
        self.codes = np.append(codes, len(self.distinct))[indices]
        self.counts = np.bincount(self.codes, minlength=len(self.distinct) + 1)[:-1]

    def read(self, kind: str | None) -> Reading:
        if not len(self.distinct):
            return Reading(kind, np.full(len(self.text), np.nan))
        if kind is not None:
            return self._reading(kind, self._forced(kind))
        if (
            not self._mostly(self._matching(r"[0-9０-９\p{Sc}]"))
            or are_identifiers(self.distinct, self.counts)
            or self.counts[self._matching(_IP_ADDRESS)].sum() > self.counts.sum() / 2
        ):
            return Reading("category", self.text)
        for kind in ("number", "date"):
            sample = np.arange(0, len(self.distinct), len(self.distinct) // _SAMPLE + 1)
            ways = self._parse(kind, sample)
            if len(sample) < len(self.distinct) and _fitting(ways).mean() > 0.2:
                ways = self._parse(kind, sample := np.arange(len(self.distinct)))
            if len(sample) == len(self.distinct) and self._mostly(fits := _fitting(ways)):
                return self._as_codes(kind, fits) or self._reading(kind, ways)
        return Reading("category", self.text)

    def _matching(self, pattern: str) -> np.ndarray:
        return mask_of(pc.match_substring_regex(self.distinct, pattern))

    def _parse(self, kind: str, chosen: np.ndarray) -> dict[str, np.ndarray]:
        text = self.distinct.take(chosen)
        if kind == "date":
            return written_dates(text)
        return written_numbers(text, self.counts[chosen])

    def _forced(self, kind: str) -> dict[str, np.ndarray]:
        numbers = written_numbers(self.distinct, self.counts, any_unit=kind == "number")
        if kind == "date":
            ways, counted = written_dates(self.distinct), numbered_dates(np.fmin(*numbers.values()))
            if np.isnan(counted).all():
                return ways
            return {order: np.fmax(values, counted) for order, values in ways.items()}
        for word, value in _TRUTHS.items():
            for values in numbers.values():
                values[mask_of(pc.equal(pc.utf8_lower(self.distinct), word))] = value
        return numbers

    def _mostly(self, fits: np.ndarray) -> bool:
        """Most cells fit, or many distinct ones do beside a word or two that fill the rest."""
        if fits.sum() > 2 * _FEW_VALUES and (~fits).sum() <= 2:
            return True
        return bool(2 * self.counts[fits].sum() > self.counts.sum())

    def _as_codes(self, kind: str, fits: np.ndarray) -> Reading | None:
        """Levels such as 1, 2, `3+`, or codes such as 250 and `V45`: words that are no strays."""
        words = self.counts[~fits].sum()
        levels = fits.sum() <= _FEW_VALUES and words >= max(3, 0.02 * self.counts.sum())
        codes = (~fits).sum() > _FEW_VALUES and words >= 0.01 * self.counts.sum()
        if not (levels or codes):
            return None
        first = self._first(~fits)
        note = (
            f"{self.cells.place(self.name, first)}: {self.text[first].as_py()[:40]!r} is one of "
            f"{words:,} cells that are not {kind}s, so the column is read as categories."
        )
        return Reading("category", self.text, note=note)

    def _first(self, flags: np.ndarray) -> int:
        return int(np.append(flags, False)[self.codes].argmax())

    def _reading(self, kind: str, ways: dict[str, np.ndarray]) -> Reading:
        if not (fits := _fitting(ways)).all():
            raise self._stray(kind, fits)
        (one, first), (other, second) = ways.items()
        either = np.fmax(first, second)
        reading = Reading(kind, np.append(either, np.nan)[self.codes])
        if first is second:
            return reading
        reading.proven = {
            way for way, rival in ((one, second), (other, first)) if np.isnan(rival).any()
        }
        reading.ways = {
            way: np.append(np.where(np.isnan(values), either, values), np.nan)[self.codes]
            for way, values in ways.items()
        }
        if (doubtful := (first < second) | (first > second)).any():
            reading.doubt = self._first(doubtful)
            # With a decimal point, a program would write 2.500 as 2.5, or else 950 as 950.000.
            reading.grouped = bool(
                self._matching(r"\.\d\d0$").any() and self._matching(r"^-?[1-9]\d*$").any()
            )
        return reading

    def _stray(self, kind: str, fits: np.ndarray) -> InputError:
        first = self._first(~fits)
        word = self.text[first].as_py()[:40]
        others = [w[:40] for w in self.distinct.filter(~fits)[:4].to_pylist() if w[:40] != word]
        count = self.counts[~fits].sum()
        more = f" ({count:,} cells are not{': also ' + listed(others) if others else ''})"
        return InputError(
            f"{self.cells.place(self.name, first)}: {word!r} is not a {kind} like the rest of the "
            f"column{more if count > 1 else ''}. Correct it, or pass --missing {word!r} if it "
            f"stands for no value; if the column holds codes, fit with --category {self.name!r}."
        )


def _fitting(ways: dict[str, np.ndarray]) -> np.ndarray:
    return ~np.isnan(np.fmax(*ways.values()))
