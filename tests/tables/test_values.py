"""What the cells of a column mean."""

import numpy as np
import pandas as pd
import pytest

from steelyard import InputError, SteelyardWarning, read_table
from steelyard.tables.table import Table

NAN = np.nan


@pytest.fixture
def column(saved):
    def read(cells, separator=",", other="7", **options):
        rows = "".join(f'"{cell}"{separator}"{other}"\n' for cell in cells)
        return read_table(saved(f"x{separator}other\n{rows}"), header=True, **options)["x"]

    return read


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["9,30", "1,234", "-2"], [9.3, 1.234, -2]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "1.000.000"], [1234.5, 1234, 1e6]),
        (["1 234,5", "1\xa0234", "1'234"], [1234.5, 1234, 1234]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "6"], [1200.5, -3, -4, -5, 6]),
        (["12,5 €", "3€", "-1 €"], [12.5, 3, -1]),
        (["7%", "12.5 %", "0"], [0.07, 0.125, 0]),
        (["(12)", "3-", "−4", "１２", "+5", "1,5E+3", ".5"], [-12, -3, -4, 12, 5, 1500, 0.5]),
        (["1", "?", "na", "NULL", "#N/A", "", "n/a", "-", "None"], [1] + [NAN] * 8),
        (["1", "inf", "-Infinity", "∞"], [1, np.inf, -np.inf, np.inf]),
        ([f"{n}.5 kg" for n in range(12)], np.arange(12) + 0.5),
        ([" $-   ", " $   1,200.50 ", "$ -", "$ -"], [0, 1200.5, 0, 0]),
        (["-   €", "2,50 €", "-"], [0, 2.5, NAN]),
        (["0012.50", "0003.25"], [12.5, 3.25]),
    ],
)
def test_numbers(column, cells, numbers):
    np.testing.assert_array_equal(column(cells), numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "EU", "None", "null"],
        ["007", "012", "345"],
        ["1234567890123456789", "1234567890123456788"],
        ["1 year", "2 years", "3 years", "new"],
        ["1.2.10", "1.3.11", "2.1.12"],
        ["10.0.0.1", "192.168.100.200", "10.0.0.2"],
        ["192.168.100.200", "192.168.101.105", "10.0.0.2"],
        ["$", "$$", "$$$"],
        ["0x1F", "0x20"],
    ],
)
def test_words_and_identifiers_stay_as_they_are(column, cells):
    assert column(cells).tolist() == cells


def test_an_ambiguous_number_is_settled_by_the_file_or_an_option(column):
    cells = ["1,234", "5,678"]
    with pytest.raises(InputError, match=r"column 'x', row 2: '1,234'.*--decimal"):
        column(cells)
    with pytest.raises(InputError, match="--decimal"):
        column(["1.234", "5.678"], ";")
    with pytest.raises(InputError, match="--decimal"):
        column(["1,234", "5.5", "2,5"])
    assert column(cells, decimal="comma").tolist() == [1.234, 5.678]
    assert column(cells, decimal="point").tolist() == [1234, 5678]
    assert column(cells, other="0.5").tolist() == [1234, 5678]
    assert column(["1.234", "5.678"], ";", other="0,5").tolist() == [1234, 5678]


@pytest.mark.parametrize("stray", ["pending", "about 5", "5 million", "5%", "€5", "1,23,4"])
def test_a_stray_cell_is_named_with_its_row(column, stray):
    cells = [f"${n}.25" if stray == "€5" else f"{n}.25" for n in range(500)]
    cells[450] = stray
    with pytest.raises(InputError, match=f"column 'x', row 452: '{stray}' is not a number"):
        column(cells)
    assert column(cells, missing=[stray]).isna().sum() == 1
    assert column(cells, categories=["x"]).tolist() == cells


def test_levels_that_mix_numbers_and_words_are_categories_and_said_to_be(column):
    with pytest.warns(SteelyardWarning, match=r"row 5: '3\+'"):
        assert column(["0", "1", "2", "3+"] * 10).dtype == "str"


def test_a_number_can_stand_for_missing(column):
    np.testing.assert_array_equal(column(["1", "-999"], missing="-999"), [1, NAN])


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2026-01-31", "2026-01-31"),
        ("2026/1/31", "2026-01-31"),
        ("31/01/2026", "2026-01-31"),
        ("1/31/26 2:05 PM", "2026-01-31 14:05"),
        ("12/31/1999 12:05:01 AM", "1999-12-31 00:05:01"),
        ("03.04.2026", "2026-04-03"),
        ("31 Jan 2026", "2026-01-31"),
        ("31-JAN-26", "2026-01-31"),
        ("Saturday, January 31st, 2026", "2026-01-31"),
        ("3. März 2026", "2026-03-03"),
        ("2026年1月31日", "2026-01-31"),
        ("2026-01-31T10:00:00.25Z", "2026-01-31 10:00:00.25Z"),
        ("2026-01-31 01:00:00+05:30", "2026-01-30 19:30Z"),
        ("9999-12-31", "9999-12-31"),
    ],
)
def test_dates(column, cell, moment):
    dates = column([cell, "NULL"])
    assert dates[0] == pd.Timestamp(moment)
    assert dates[1] is pd.NaT


def test_the_order_of_day_and_month(column):
    with pytest.raises(InputError, match=r"column 'x', row 2: '03/04/2026'.*--date-order"):
        column(["03/04/2026"])
    assert column(["03/04/2026"], date_order="mdy")[0].month == 3
    assert column(["03/04/2026", "13/04/2026"])[0].month == 4
    assert column(["03/04/2026"], other="04/13/2026")[0].month == 3
    with pytest.raises(InputError, match="row 4: '2026-02-30' is not a date"):
        column(["2026-02-27", "2026-02-28", "2026-02-30"])


def test_day_numbers_are_pointed_out(saved):
    with pytest.warns(SteelyardWarning, match=r"'order_date'.*day numbers"):
        read_table(saved("order_date,n\n46053,1\n46054,2\n"))


def test_kinds_from_a_model_overrule_the_cells(column):
    assert column(["1", "2"], kinds={"X": "category"}).tolist() == ["1", "2"]
    assert column(["007", "TRUE"], kinds={"x": "number"}).tolist() == [7, 1]
    dates = column(["46053", "20260131"], kinds={"x": "date"})
    assert (dates == pd.Timestamp("2026-01-31")).all()
    with pytest.raises(InputError, match="row 2: 'red' is not a number"):
        column(["red", "blue"], kinds={"x": "number"})
    with pytest.raises(InputError, match=r"no column 'xx'. Did you mean 'x'"):
        column(["1"], kinds={"xx": "number"})


def test_batches_share_meanings_that_only_a_late_row_settles(saved, small_batches):
    text = "n;day;note\n" + "1,234;01/01/2026;\n" * 1_000 + "1,234;02/01/2026;\n" * 1_000
    batches = list(Table(saved(text + "2,5;13/01/2026;NA\n2;14/01/2026;late\n")).batches())
    assert len(batches) > 2
    assert all(batch.frame["note"].dtype == "str" for batch in batches)
    frame = pd.concat(batch.frame for batch in batches)
    assert frame["n"].max() == 2.5
    assert (frame["day"].dt.month == 1).all()


def test_a_late_batch_cannot_change_a_meaning(saved, small_batches):
    start = "n;m\n" + "1.5;1\n" * 2_000
    with pytest.raises(InputError, match="row 2002: 'oops'"):
        list(Table(saved(start + "oops;1\n")).batches())
    with pytest.raises(InputError, match="--decimal"):
        list(Table(saved(start + "2,5;1\n1,234;1\n")).batches())


def test_the_frame_can_be_edited(saved):
    frame = read_table(saved("a,b\n1.5,x\n2.5,y\n"))
    frame.loc[0, "a"] = 9
    assert frame["a"].tolist() == [9, 2.5]


def test_points_that_look_like_thousands_are_not_guessed(column):
    cells = ["1.234", "2.500", "950"]
    with pytest.raises(InputError, match="--decimal"):
        column(cells, "\t")
    assert column(cells, "\t", decimal="comma").tolist() == [1234, 2500, 950]
    assert column(cells, "\t", other="0.5").tolist() == [1.234, 2.5, 950]


def test_a_missing_word_matches_in_any_spelling(column):
    for cells in (["-999.0", "-999", "2.5"], ["-999,00", "PENDING", "2,5"]):
        found = column(cells, missing=["-999", "pending"])
        np.testing.assert_array_equal(found, [NAN, NAN, 2.5])
    assert column(["Pending", "paid"], missing=["pending"]).isna().tolist() == [True, False]
