"""What a number means as a time: the one rule for files, frames, requests and logs.

Digits such as 20250131 spell a date. Any other number counts from an epoch, in the unit that its
size shows. Where that leaves two readings, the one nearer to training's dates holds. Dates are
microseconds since 1970 in floats, NaN for none.
"""

import numpy as np

from steelyard.values.dates import DAY, days_since_1970

#: The first and the last year of training's dates.
Years = tuple[int, int]

_YEAR = 365.2425 * DAY
_UNIX_UNITS = np.array([1, 1e3, 1e6, 1e9])  # How many make a second.
_UNIX_SIZES = np.array([1e8, 1e10, 1e13, 1e16, 1e19])  # The bounds of those units' numbers.
_PLAINLY_UNIX = (6e8, 4.2e9)  # Seconds, from 1989 to 2103.
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_ENDS = (1, 2, 2_958_465)
_FEWEST_DAYS = 3_000  # A smaller number is more likely an age, or another column's.
_NEAR = 8 * _YEAR
#: What databases write for no date, among dates such as 20250131.
_NO_DATE = (0, 99_999_999)
_COMPACT, _UNIX = "year, month and day", "Unix time"


def numbered_dates(
    numbers: np.ndarray, years: Years | None, zoned: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Dates and offsets. NaN for a number that has no reading, or two that are equally near.

    If training's dates were `zoned`, a Unix time is in UTC; else it is wall-clock time.
    """
    readings = _readings(numbers)
    dates = np.array(list(readings.values()))
    if years is None:
        distances = np.arange(len(dates))[:, None] + 0 * dates
    else:
        first, last = (years[0] - 1970) * _YEAR, (years[1] - 1969) * _YEAR
        distances = np.abs(dates - np.clip(dates, first, last))
    distances = np.nan_to_num(distances, nan=np.inf)
    best, least = distances.argmin(axis=0), distances.min(axis=0)
    sure = ((distances == least).sum(axis=0) == 1) | (best == list(readings).index(_COMPACT))
    # Almost any quantity can be read as days since 1970, so only training can speak for that.
    sure &= (best < len(dates) - 1) | (years is not None and least < _NEAR)
    found = np.where(sure, dates[best, np.arange(len(numbers))], np.nan)
    is_utc = sure & zoned & (best == list(readings).index(_UNIX))
    return found, np.where(is_utc, 0.0, np.nan)


def possible_dates(number: float) -> str:
    """For a refusal: what the number would be in each unit that fits its size."""
    readings = {unit: dates[0] for unit, dates in _readings(np.array([number])).items()}
    days = {unit: int(date // DAY) for unit, date in readings.items() if not np.isnan(date)}
    return ", or ".join(f"{np.datetime64(day, 'D')} as {unit}" for unit, day in days.items())


def _readings(numbers: np.ndarray) -> dict[str, np.ndarray]:
    """In order of preference, for want of training's dates."""
    is_days = (np.abs(numbers) > _FEWEST_DAYS) & (np.abs(numbers) < 80_000)
    is_serial = (is_days & (numbers > 0)) | np.isin(np.floor(numbers), _SPREADSHEET_ENDS)
    serial = np.where(is_serial, np.maximum(numbers, 2), np.nan) - _SPREADSHEET_1970
    return {
        "a spreadsheet's day number": np.round(serial * 86_400) * 1e6,
        _COMPACT: _compact_dates(numbers),
        _UNIX: np.round(numbers * (1e6 / _units_by_size(numbers))),
        "days since 1970": np.round(np.where(is_days, numbers, np.nan) * 86_400) * 1e6,
    }


def _units_by_size(numbers: np.ndarray) -> np.ndarray:
    return np.r_[np.nan, _UNIX_UNITS, np.nan][_UNIX_SIZES.searchsorted(np.abs(numbers), "right")]


def unix_units(numbers: np.ndarray) -> np.ndarray:
    """How many of each number make a second, if it is plainly a Unix time; else NaN."""
    units = _units_by_size(numbers)
    seconds = numbers / units
    return np.where((seconds >= _PLAINLY_UNIX[0]) & (seconds < _PLAINLY_UNIX[1]), units, np.nan)


def common_unix_unit(numbers: np.ndarray) -> float | None:
    """For a time column: the unit of its middle number, if nearly all are Unix times."""
    units = unix_units(numbers[np.isfinite(numbers)])
    known = units[~np.isnan(units)]
    if len(known) <= 0.9 * len(units):
        return None
    return float(np.quantile(known, 0.5, method="lower"))


def in_unix_unit(numbers: np.ndarray, unit: float) -> np.ndarray:
    """The numbers of a time column, with those in another Unix unit converted to this one."""
    units = unix_units(numbers)
    return np.where(np.isnan(units), numbers, numbers * (unit / units))


def calendar_seconds(numbers: np.ndarray) -> np.ndarray:
    """Seconds since 1970 for the numbers that are times on their face; NaN for any other."""
    seconds = numbers / unix_units(numbers)
    return np.where(np.isnan(seconds), _compact_dates(numbers) / 1e6, seconds)


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Whether a column of numbers holds dates such as 20250131, but for a rare slip."""
    head = numbers[:100]
    if ((head > 0) & (head < 1e7)).sum() > len(head) / 2 or not (numbers > 1e7).any():
        return False  # Nearly any other column.
    known = numbers[~(np.isnan(numbers) | is_no_date(numbers))]
    known = known[:: len(known) // 5_000 + 1]
    fits = ~np.isnan(_compact_dates(known))
    # A few Unix times or amounts can pass for dates by chance; many distinct ones cannot.
    fewest = 1 if (known < 1e8).all() else 8
    return len(np.unique(known[fits])) >= fewest and bool(fits.mean() >= 0.99)


def is_no_date(numbers: np.ndarray) -> np.ndarray:
    return np.isin(numbers, _NO_DATE)


def _compact_dates(numbers: np.ndarray) -> np.ndarray:
    """20250131, perhaps followed by the hour, the minute and the second."""
    digits = np.full(len(numbers), np.nan)
    for padding in (1e6, 1e4, 1e2, 1):
        fits = (numbers >= 1e13 / padding) & (numbers < 1e14 / padding)
        fits &= numbers == np.floor(numbers)
        digits[fits] = numbers[fits] * padding
    year = np.floor(digits / 1e10)
    month, day, hour, minute, second = (np.floor(digits / 100**n) % 100 for n in (4, 3, 2, 1, 0))
    valid = ((year >= 1900) & (year < 2100)) | (year == 9999)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    days = days_since_1970(np.where(valid, year, 0), np.where(valid, month, 0), day)
    return days * DAY + (3600 * hour + 60 * minute + second) * 1e6
