"""The data files of SPSS, Stata and SAS."""

import datetime
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from steelyard import InputError, read_table

FRAME = pd.DataFrame(
    {
        "amount": [1.234, np.nan, 950],
        "town": ["Köln", "Bern", ""],
        "opened": [datetime.date(2026, 1, 31), None, datetime.date(1939, 3, 16)],
        "seen": pd.to_datetime(["2026-01-31 10:00:05", None, "2026-02-01 00:00:00"]),
    }
)
WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "dta": pyreadstat.write_dta,
    "old dta": lambda frame, path: pyreadstat.write_dta(frame, path, version=12),
    "sas7bdat": pyreadstat.write_sas7bdat,
}


@pytest.mark.parametrize("form", WRITERS)
def test_they_read_like_the_same_csv(tmp_path, form):
    frame = FRAME.replace("Köln", "Bonn") if form == "old dta" else FRAME
    WRITERS[form](frame, tmp_path / "table")
    frame.to_csv(tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(read_table(tmp_path / "table"), read_table(tmp_path / "t.csv"))


@pytest.mark.parametrize("form", ["sav", "dta"])
def test_labelled_codes_are_words_and_quantities_stay_numbers(tmp_path, form):
    frame = pd.DataFrame({"job": [1, 2, 3, 4], "trust": [1, 2, 3, 5], "debts": [0, 0, 0, 0]})
    labels = {
        "job": {1: "clerk", 2: "other", 3: "other"},
        "trust": {1: "none", 5: "full"},
        "debts": {0: "no debts"},
    }
    WRITERS[form](frame, tmp_path / "t", variable_value_labels=labels)
    expected = frame.to_dict("list") | {"job": ["clerk", "other (2)", "other (3)", "4"]}
    assert read_table(tmp_path / "t").to_dict("list") == expected


def test_declared_missing_values_are_missing_values(tmp_path):
    frame = pd.DataFrame({"age": [30, 98, 99]})
    labels = {"age": {98: "refused", 99: "not asked"}}
    ranges = {"age": [{"lo": 98, "hi": 99}]}
    pyreadstat.write_sav(frame, tmp_path / "s", variable_value_labels=labels, missing_ranges=ranges)
    frame = pd.DataFrame({"age": [30.0, "a", np.nan]})
    pyreadstat.write_dta(frame, tmp_path / "d", missing_user_values={"age": ["a"]})
    for name in "sd":
        np.testing.assert_array_equal(read_table(tmp_path / name)["age"], [30, np.nan, np.nan])


@pytest.mark.parametrize("form", ["sav", "dta", "sas7bdat"])
def test_refusals(tmp_path, monkeypatch, form):
    WRITERS[form](FRAME, path := tmp_path / "table")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"Cannot read .* as (SPSS|Stata|SAS) data"):
        read_table(path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"steelyard\[stats\]"):
        read_table(path)
