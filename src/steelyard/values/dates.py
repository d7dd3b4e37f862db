"""Dates as people write them: microseconds since 1970 in floats, NaN for none.

A date is in wall-clock time. Its offset, if it has one, is how far that clock was
ahead of UTC.
"""

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.values.cells import infinite_dates, looked_up, mask_of, matches
from steelyard.values.times import clock_seconds, parts_of
from steelyard.values.zones import CALENDAR, as_datetimes, offsets_in, zone_name

DAY = 86_400e6
Dates = tuple[np.ndarray, np.ndarray | None]  # With their offsets.
Parts = dict[str, np.ndarray]

_CLOCK = (
    r"\.?(?:(?:t|,? |:|-)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<east>[-+])(?P<zone>[01]\d):?(?P<part>[0-5]\d)?(?::\d\d)?)?(?:\[[\w/+-]+\])?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = (
    r"^(?P<year>\d{4})(?:[-/]|[.年년] ?)(?P<month>\d\d?)(?:[-/]|[.月월] ?)(?P<day>\d\d?)[日일]?",
    rf"{_WEEKDAY}(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<name>\pL{{3,9}})\.?,?[- /]?{_YEAR}",
    rf"{_WEEKDAY}(?P<name>\pL{{3,9}})\.?[- /](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- /]{_YEAR}",
    rf"^(?P<name>\pL{{3,9}})\.?,?[- /]{_YEAR}",
)
_EITHER_ORDER = rf"^(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}"
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"
_YEAR_ONE = r"^1-01-01\b"  # As pandas writes 0001-01-01.
_ISO_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)$"
# A period stands for its first day, and PostgreSQL's infinities for the calendar's ends.
_REWRITTEN = {
    r"^((?:19|20)\d\d)(?:[-/](\d\d)|年(\d\d?)月)$": r"\1-\2\3-01",
    r"^(\d\d)/((?:19|20)\d\d)$": r"\2-\1-01",
    **{rf"^(\d{{4}})[- ]?q{n}$|^q{n}[- ](\d{{4}})$": rf"\1\2-{3 * n - 2}-01" for n in (1, 2, 3, 4)},
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": r"\1",
    r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^infinity$": "9999-12-31",
    r"^-infinity$": "0001-01-01",
}
_SEASON = r"^\d{4}[-/](00|1[3-9]|[2-9]\d)$"  # Beside 2012-13, 2010-11 is no month.
_PAST = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geburt|naiss|nacim|рожд|出生")
_FUTURE = re.compile(r"(?i)expir|matur|until|valid|(?<![a-z])(due|end)(?![a-z])")
_MONTHS = (
    "january januar janvier enero января",
    "february februar février febrero февраля",
    "march märz mrz mars marzo марта",
    "april avril abril апреля",
    "may mai mayo мая",
    "june juni juin junio июня",
    "july juli juillet julio июля",
    "august août agosto августа",
    "september septembre septiembre сентября",
    "october oktober octobre octubre октября",
    "november novembre noviembre ноября",
    "december dezember décembre diciembre декабря",
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_MONTH_STARTS = "|".join(sorted({name[:3] for name in _MONTH_NUMBERS}))


def stored_dates(column: pa.Array | pa.ChunkedArray) -> Dates:
    """Arrow's dates and timestamps."""
    ticks = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    moments = np.asarray(ticks.cast(pa.float64(), safe=False))
    if (signs := infinite_dates(column)).any():  # The cast overflows.
        first_day, last_day = CALENDAR[0], CALENDAR[1] // DAY * DAY
        moments = np.select([signs < 0, signs > 0], [first_day, last_day], moments)
    if not (zone := getattr(column.type, "tz", None)):
        return moments, None
    offsets = offsets_in(zone_name(zone), moments)
    return moments + offsets, offsets


def iso_dates(text: pa.Array) -> Dates | None:
    """The quick way, if every cell is in ISO 8601, and all or none of them have a zone."""
    for zone in (None, "UTC"):
        try:
            text[:200].cast(pa.timestamp("us", zone))  # A failing cast is slow: fail it early.
            instants = stored_dates(text.cast(pa.timestamp("us", zone)))[0]
            if zone is None:
                return instants, None
            bare = pc.replace_substring_regex(text, _ISO_ZONE, "").cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            continue
        local = stored_dates(bare)[0]
        return local, local - instants
    return None


def written_dates(
    text: pa.Array, name: str, last_year: int | None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each cell's date, day first and month first (one array if that is no matter), and offset."""
    text = pc.utf8_lower(pc.replace_substring_regex(text, r"[\s\pZ]+", " "))
    if matches(text, "|".join(_REWRITTEN)).any() and not matches(text, _SEASON).any():
        for spelling, day in _REWRITTEN.items():
            text = pc.replace_substring_regex(text, spelling, day)
    year_one = pc.replace_substring_regex(text, _YEAR_ONE, r"000\0")
    text = text if matches(year_one, _EITHER_ORDER).any() else year_one
    # Compiling a pattern for the letters of all scripts takes longer than most columns do.
    spellings = _SPELLINGS if matches(text, _MONTH_STARTS).any() else _SPELLINGS[:1]
    sure = [parts for spelling in spellings if (parts := _parts(text, spelling))]
    versions = pc.match_substring_regex(text, _VERSION)
    either = _parts(pc.if_else(versions, None, text), _EITHER_ORDER)
    found = [*sure, either] if either else sure
    _add_centuries(found, name, last_year)

    values = offsets = np.full(len(text), np.nan)
    for parts in found:
        offsets = np.fmax(offsets, parts["offset"])
    for parts in sure:
        values = np.fmax(values, _moments(parts, parts["month"], parts["day"]))
    if not either:
        return {"dmy": values, "mdy": values}, offsets
    return {
        "dmy": np.fmax(values, _moments(either, either["month"], either["day"])),
        "mdy": np.fmax(values, _moments(either, either["day"], either["month"])),
    }, offsets


def last_year_around(dates: np.ndarray) -> int | None:
    """The end of the hundred years that have these dates in their middle."""
    if (years := years_of(dates)) is None:
        return None
    return max(sum(years) // 2 + 50, years[1])


def years_of(dates: np.ndarray, trimmed: float = 0.0) -> tuple[int, int] | None:
    """The first and the last year, without this share of the dates at either end."""
    real = dates[(dates > -25_000 * DAY) & (dates < 47_000 * DAY)]  # Not 1900 or 9999 for "never".
    if not len(real):
        return None
    ends = as_datetimes(np.quantile(real, [trimmed, 1 - trimmed]))
    first, last = ends.astype("datetime64[Y]").astype(int) + 1970
    return int(first), int(last)


def _add_centuries(found: list[Parts], name: str, last_year: int | None) -> None:
    years = [parts["year"][parts["short"]] for parts in found]
    if any(map(len, years)):
        last_year = last_year or _latest_year(np.unique(np.concatenate(years)), name)
        for parts in found:
            year = parts["year"]
            parts["year"] = np.where(parts["short"], last_year - (last_year - year) % 100, year)


def _latest_year(years: np.ndarray, name: str) -> int:
    """Two-digit years form one run, broken at its widest gap, which ends in or near the past."""
    now = datetime.date.today().year
    gaps = np.diff(years, append=years[0] + 100)
    # A gap right after the present counts for more: birthdays can fill nearly a century.
    end = years[(gaps + 10 * ((now - years) % 100 < gaps)).argmax()]
    horizon = now + (0 if _PAST.search(name) else 60 if _FUTURE.search(name) else 10)
    return int(horizon - (horizon - end) % 100)


def _parts(text: pa.Array, spelling: str) -> Parts:
    parts = parts_of(text, spelling + _CLOCK, ("year", "name", "half", "utc", "east"))
    if not parts:
        return {}
    if "name" in parts:
        parts["month"] = looked_up(parts["name"], _MONTH_NUMBERS)
    zoned = mask_of(pc.not_equal(parts["utc"], "")) | mask_of(pc.not_equal(parts["east"], ""))
    sign = np.where(mask_of(pc.equal(parts["east"], "-")), -1, 1)
    return parts | {
        "short": mask_of(pc.equal(pc.binary_length(parts["year"]), 2)),
        "year": np.asarray(parts["year"].cast(pa.float64())),
        "day": parts.get("day", np.ones(len(text))),
        "offset": np.where(zoned, sign * 60e6 * (60 * parts["zone"] + parts["part"]), np.nan),
    }


def days_since_1970(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    valid = (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    starts = np.array([months, months + 1]).astype("datetime64[M]")
    first, following = starts.astype("datetime64[D]").astype(np.int64)
    return np.where(valid & (day <= following - first), first + day - 1, np.nan)


def _moments(parts: Parts, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    valid = (parts["hour"] <= 24) & (parts["minute"] < 60) & (parts["second"] < 61)
    clock = np.where(valid, np.round(1e6 * clock_seconds(parts)), np.nan)
    return days_since_1970(parts["year"], month, day) * DAY + clock
