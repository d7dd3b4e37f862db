"""A few cells, which take the shortcuts, are read as many are."""

import datetime

import numpy as np
import pandas as pd
import pytest

from steelyard import InputError
from steelyard.values.column_format import ColumnFormat
from steelyard.values.scalar_parsing import FEW_ROWS, read_few
from steelyard.values.series import read_series

PLAIN = {
    "number": ["12", "-0.5", "007", "1.234", "-999", "-999.0", 3, 2.5, True, np.inf, None],
    "time": ["00:00", "14:05:31", "23:59:59.123456", np.nan],
    "date": [
        *("2026-01-31", "0001-01-01", "9999-12-31", "1900-01-01", "2026-01-31T10:05"),
        *("2026-01-31 10:05:01.25Z", "1969-12-31T23:00:00-03:30", "9999-12-31 23:59:59.999999"),
        *(datetime.datetime(2026, 1, 31, 8), pd.Timestamp("2026-01-31 08:00+09:00"), pd.NaT),
    ],
}
OTHERS = {
    "number": ["2.500", "950", "1,5", "1e3", "n/a", "x", "１", 10**20],
    "time": ["24:00", "2:05 PM", "12:60", 0.5],
    "date": ["2026-02-30", "03/04/2026", 46_053, pd.Timestamp("2026", tz="Europe/London")],
}
FORMATS = [
    ColumnFormat(),
    ColumnFormat(".", ","),
    ColumnFormat(missing=("-999", "1900-01-01", "00:00")),
]


def outcome(cells, kind, format, count):
    try:
        reading = read_series(pd.Series(cells, dtype=object), "c", kind, format)
    except InputError:
        return None
    offsets = np.full(count, np.nan) if reading.offsets is None else reading.offsets[:count]
    return reading.values[:count], offsets, reading.zone


@pytest.mark.parametrize("kind", PLAIN)
def test_shortcuts_agree_with_the_long_way(kind):
    assert read_few(PLAIN[kind], kind, ColumnFormat()) is not None
    rng, pool = np.random.default_rng(0), [*PLAIN[kind], *OTHERS[kind]]
    pairs = [[pool[at] for at in rng.integers(len(pool), size=2)] for _ in range(30)]
    for cells in [*([cell] for cell in pool), *pairs]:
        for format in FORMATS:
            few, many = (outcome(cells * n, kind, format, len(cells)) for n in (1, FEW_ROWS + 1))
            np.testing.assert_equal(few, many, err_msg=f"{cells} {format}")
