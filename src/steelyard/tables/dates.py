"""Dates as people write them, as microseconds since 1970 in floats, NaN for none."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.values.cells import mask_of

_DAY = 86_400e6
_CLOCK = (
    r"(?:(?:t|,? |:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<east>[-+])(?P<zone>\d\d):?(?P<part>\d\d)?)?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = (
    r"^(?P<year>\d{4})(?:[-/.]|年)(?P<month>\d\d?)(?:[-/.]|月)(?P<day>\d\d?)日?",
    rf"{_WEEKDAY}(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<name>\pL{{3,9}})\.?,?[- /]?{_YEAR}",
    rf"{_WEEKDAY}(?P<name>\pL{{3,9}})\.?[- /](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- /]{_YEAR}",
)
_EITHER_ORDER = rf"^(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}"
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"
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


def stored_dates(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Arrow's dates and times; those with a time zone come out in UTC."""
    ticks = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(ticks.cast(pa.float64(), safe=False))


def iso_dates(text: pa.Array) -> np.ndarray | None:
    try:
        text[:200].cast(pa.timestamp("us"))
        return stored_dates(text.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return None


def written_dates(text: pa.Array) -> dict[str, np.ndarray]:
    """The value of each cell, day first and month first: one array if the order is no matter."""
    text = pc.utf8_lower(pc.replace_substring_regex(text, r"[\s\pZ]+", " "))
    values = np.full(len(text), np.nan)
    for spelling in _SPELLINGS:
        if parts := _parts(text, spelling):
            values = np.fmax(values, _moments(parts, parts["month"], parts["day"]))
    versions = pc.match_substring_regex(text, _VERSION)
    if not (parts := _parts(pc.if_else(versions, None, text), _EITHER_ORDER)):
        return {"dmy": values, "mdy": values}
    return {
        "dmy": np.fmax(values, _moments(parts, parts["month"], parts["day"])),
        "mdy": np.fmax(values, _moments(parts, parts["day"], parts["month"])),
    }


def numbered_dates(numbers: np.ndarray) -> np.ndarray:
    """Numbers among dates: 20260131, a spreadsheet's days, or JSON's milliseconds since 1970."""
    serial = (numbers > 10_000) & (numbers < 80_000)
    seconds = np.round((np.where(serial, numbers, np.nan) - 25_569) * 86_400)
    seconds = np.where((numbers >= 1e12) & (numbers < 5e12), numbers / 1000, seconds)
    packed = np.where((numbers >= 1e7) & (numbers < 1e8), numbers, np.nan)
    days = _days(packed // 10_000, packed // 100 % 100, packed % 100)
    return np.fmax(np.round(seconds * 1e6), days * _DAY)


def _parts(text: pa.Array, spelling: str) -> dict[str, np.ndarray]:
    found = pc.extract_regex(text, spelling + _CLOCK)
    if found.null_count == len(found):
        return {}
    parts = {}
    for field, column in zip(found.type, found.flatten(), strict=True):
        if field.name == "name":
            known = pc.index_in(column, pa.array(list(_MONTH_NUMBERS), column.type))
            months = pa.array(list(_MONTH_NUMBERS.values()), pa.float64())
            parts["month"] = np.asarray(months.take(known))
        elif field.name == "half":
            parts |= {half: mask_of(pc.equal(column, half)) for half in ("am", "pm")}
        elif field.name == "east":
            parts["east"] = np.where(mask_of(pc.equal(column, "-")), -1, 1)
        else:
            parts[field.name] = np.asarray(pc.utf8_lpad(column, 1, "0").cast(pa.float64()))
    year = parts["year"]
    parts["year"] = year + np.select([year < 69, year < 100], [2000, 1900], 0)
    return parts


def _days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    valid = (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    first, following = (
        m.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for m in (months, months + 1)
    )
    return np.where(valid & (day <= following - first), first + day - 1, np.nan)


def _moments(parts: dict[str, np.ndarray], month: np.ndarray, day: np.ndarray) -> np.ndarray:
    hour = parts["hour"]
    hour = hour + 12 * (parts["pm"] & (hour < 12)) - 12 * (parts["am"] & (hour == 12))
    minutes = 60 * hour + parts["minute"] - parts["east"] * (60 * parts["zone"] + parts["part"])
    valid = (hour <= 24) & (parts["minute"] < 60) & (parts["second"] < 61)
    clock = np.where(valid, 60e6 * minutes + np.round(1e6 * parts["second"]), np.nan)
    return _days(parts["year"], month, day) * _DAY + clock
