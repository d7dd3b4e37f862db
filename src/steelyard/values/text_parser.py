"""A column of text that needs a closer look, which each distinct cell gets once."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard._support.names import TRUTHS
from steelyard.errors import ROW, InputError, listed
from steelyard.values.cells import Cells, looked_up, mask_of, matches
from steelyard.values.column_format import ColumnFormat
from steelyard.values.dates import written_dates
from steelyard.values.epochs import is_no_date, numbered_dates, possible_dates
from steelyard.values.numbers import (
    INFINITIES,
    MISSING_WORDS,
    are_identifiers,
    money_convention,
    unit_of,
    written_numbers,
)
from steelyard.values.reading import Ambiguity, Reading
from steelyard.values.times import (
    DAY_SECONDS,
    DOTTED_TIME,
    LIKE_A_TIME,
    WHOLE_DAYS,
    written_seconds,
)

Candidates = dict[str, np.ndarray]  # The distinct cells' values under each convention.
#: Between two digits, what a convention gives a meaning to.
MARK = r"\d(?P<mark>[-/.,]) ?\d"

_TRUTHS = {word: float(digit) for word, digit in TRUTHS.items()}
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IP_ADDRESS = rf"^({_OCTET}\.){{3}}{_OCTET}$"
_FEW_VALUES = 12
_SAMPLE = 1_000


class TextParser:
    def __init__(self, text: pa.Array, cells: Cells, name: str, format: ColumnFormat) -> None:
        self.text, self.cells, self.name, self.format = text, cells, name, format
        encoded = text.dictionary_encode()
        words = pa.array(list(MISSING_WORDS), text.type)
        present = ~mask_of(pc.is_in(pc.utf8_lower(encoded.dictionary), words))
        self.distinct = encoded.dictionary.filter(present)
        # Missing cells get the code after the last distinct one.
        codes = np.where(present, np.cumsum(present) - 1, len(self.distinct))
        indices = np.asarray(encoded.indices.fill_null(len(present)))
        self.codes = np.append(codes, len(self.distinct))[indices]
        self.counts = np.bincount(self.codes, minlength=len(self.distinct) + 1)[:-1]
        self.offsets = np.full(len(self.distinct), np.nan)
        self.no_dates = np.zeros(len(self.distinct), bool)  # Numbers that stand for no date.

    def read(self, kind: str | None) -> Reading:
        if not len(self.distinct):
            return Reading(kind, np.full(len(self.text), np.nan))
        if kind is not None:
            return self._reading(kind, self._forced(kind), forced=True)
        # Infinity speaks neither for numbers nor against them: `INF` is also a level of a log.
        finite = np.isnan(looked_up(self.distinct, INFINITIES))
        if (
            not self._mostly(self._matching(r"[0-9０-９\p{Sc}]")[finite], self.counts[finite])
            or are_identifiers(self.distinct, self.counts)
            or self.counts[self._matching(_IP_ADDRESS)].sum() > self.counts.sum() / 2
        ):
            return Reading("category", self.text)
        if self._matching(WHOLE_DAYS).all():
            return replace(self._reading("number", self._forced("number")), durations=True, unit="")
        if self._are_dotted_times():
            return self._reading("time", self._forced("time"))
        step = len(self.distinct) // _SAMPLE + 1  # Of many distinct cells, a sample is tried first.
        for kind in ("number", "date", "time"):
            if step > 1 and _fitting(self._parse(kind, step)).mean() <= 0.2:
                continue
            parsed = self._parse(kind)
            if self._mostly(_fitting(parsed), self.counts):
                durations = kind == "time" and self._are_durations(parsed[""])
                kind = "number" if durations else kind
                reading = self._as_codes(kind, _fitting(parsed)) or self._reading(kind, parsed)
                return replace(reading, durations=durations, unit="" if durations else reading.unit)
        return Reading("category", self.text)

    def _matching(self, pattern: str) -> np.ndarray:
        return matches(self.distinct, pattern)

    def _parse(self, kind: str, step: int = 1) -> Candidates:
        chosen = np.arange(0, len(self.distinct), step)
        text = self.distinct.take(chosen)
        if kind == "date":
            parsed, self.offsets = written_dates(text, self.name, self.format.last_year)
            return parsed
        if kind == "time":
            return {"": written_seconds(text, bool(self._matching(LIKE_A_TIME).any()))}
        return _or_else(written_numbers(text, self.counts[chosen]), looked_up(text, INFINITIES))

    def _forced(self, kind: str) -> Candidates:
        """Also the spellings that would not by themselves make a column one of this kind."""
        if kind == "date":
            parsed = self._parse(kind)
            if _fitting(parsed).all():
                return parsed
            numbers = self._numbers()
            dates, offsets = numbered_dates(numbers, self.format.years, bool(self.format.zone))
            self.offsets, self.no_dates = np.fmax(self.offsets, offsets), is_no_date(numbers)
            return _or_else(parsed, dates)
        seconds = written_seconds(self.distinct, self.format.days_as_seconds)
        if kind == "time":  # A spreadsheet's time without its format is a fraction of the day.
            days = self._numbers() if np.isnan(seconds).any() else seconds * np.nan
            fractions = np.where((days >= 0) & (days < 1), days, np.nan)
            return {"": np.fmax(seconds, np.round(fractions * DAY_SECONDS))}
        if not self.format.takes("duration"):
            seconds = np.full(len(self.distinct), np.nan)
        words = INFINITIES | (_TRUTHS if self.format.takes("flag") else {})
        others = pc.if_else(np.isnan(seconds), self.distinct, None).fill_null("")
        written = written_numbers(others, self.counts, True, self.format.unit)
        return _or_else(written, np.fmax(seconds, looked_up(self.distinct, words)))

    def _numbers(self) -> np.ndarray:
        """Where the size shows what is meant: `46.053` or `46,053` can only be day 46053."""
        return np.fmax(*written_numbers(self.distinct, self.counts).values())

    def _are_dotted_times(self) -> bool:
        """Like `18.00.00` throughout, and not all dates such as `18.04.19` as well."""
        if not (self._matching(DOTTED_TIME).all() and self._matching(r"^\d\d").any()):
            return False
        return not _fitting(self._parse("date")).all()

    def _are_durations(self, seconds: np.ndarray) -> bool:
        beyond = (seconds < 0) | (seconds >= DAY_SECONDS)
        return bool(beyond.any() or self._matching(r"day|^P")[~np.isnan(seconds)].any())

    @staticmethod
    def _mostly(fits: np.ndarray, counts: np.ndarray) -> bool:
        """Most cells fit, or many distinct ones do beside a word or two that fill the rest."""
        if fits.sum() > 2 * _FEW_VALUES and (~fits).sum() <= 2:
            return True
        return bool(2 * counts[fits].sum() > counts.sum())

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

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.append(values, np.nan)[self.codes]

    def _reading(self, kind: str, parsed: Candidates, forced: bool = False) -> Reading:
        if not (fits := _fitting(parsed) | self.no_dates).all():
            raise self._refusal(kind, fits, forced)
        either = np.fmax.reduce(list(parsed.values()))
        reading = Reading(kind, self._by_row(either))
        if kind == "number":
            reading.unit = unit_of(self.distinct[int(np.isfinite(either).argmax())].as_py())
        if kind == "date":
            reading = Reading.of_dates((reading.values, self._by_row(self.offsets)))
        (one, first), (other, second) = next(iter(parsed.items())), next(reversed(parsed.items()))
        if first is second:
            return reading
        opposed = {one: second, other: first}
        reading.proven = {key for key, x in opposed.items() if (np.isnan(x) & ~self.no_dates).any()}
        start, marks = (r"^\d\d?", "-/.") if kind == "date" else (r"\d", ".,")
        reading.marks = "".join(x for x in marks if self._matching(rf"{start}[{x}] ?\d").any())
        filled = _or_else(parsed, either)
        reading.by_convention = {key: self._by_row(x) for key, x in filled.items()}
        if (differing := (first < second) | (first > second)).any():
            reading.ambiguity = self._ambiguity(differing, reading.proven)
        return reading

    def _ambiguity(self, differing: np.ndarray, proven: set[str]) -> Ambiguity:
        at = self._first(differing)
        place, cell = self.cells.place(self.name, at), self.text[at].as_py()
        mark = next(iter(re.findall(MARK, cell)), ",")
        likely = money_convention(self.distinct, differing)
        # With a decimal point, a program would write 2.500 as 2.5, or else 950 as 950.000.
        grouped = bool(self._matching(r"\.\d\d0$").any() and self._matching(r"^-?[1-9]\d*$").any())
        return Ambiguity(at, place, bool(self.cells.file), cell, mark, proven, likely, grouped)

    def _refusal(self, kind: str, fits: np.ndarray, forced: bool) -> InputError:
        first = self._first(~fits)
        word = self.text[first].as_py()[:40]
        others = [w[:40] for w in self.distinct.filter(~fits)[:4].to_pylist() if w[:40] != word]
        count = self.counts[~fits].sum()
        more = f" ({count:,} cells are not{': also ' + listed(others) if others else ''})"
        if kind == "date" and (readings := possible_dates(self._numbers()[self.codes[first]])):
            more = f"{more if count > 1 else ''}, which could be {readings}"
        elif count == 1:
            more = ""
        if self.cells.file:
            message = (
                f"{self.cells.place(self.name, first)}: {word!r} is not a {kind} like the rest of "
                f"the column{more}. Correct it, or pass --missing {word!r} if it stands for no "
                f"value; if the column holds codes, fit with --category {self.name!r}."
            )
        else:
            codes = "" if forced else "; if the column holds codes, give it the category dtype"
            message = (
                f"Column {self.name!r} should hold {kind}s, but {ROW} has {word!r}{more}. "
                f"Correct the value or leave it empty{codes}."
            )
        return InputError(message, code="bad_value", column=self.name, row=self.cells.rows[first])


def _or_else(parsed: Candidates, others: np.ndarray) -> Candidates:
    return {key: np.where(np.isnan(x), others, x) for key, x in parsed.items()}


def _fitting(parsed: Candidates) -> np.ndarray:
    return ~np.isnan(np.fmax.reduce(list(parsed.values())))
