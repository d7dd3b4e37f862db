"""How a column that training has settled reads later cells."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from steelyard import InputError, SteelyardWarning, read_table
from steelyard.features import TableSchema
from steelyard.values.series import read_series


def reader(training):
    schema = TableSchema.fit(pd.DataFrame({"c": training}))
    return lambda *cells: schema.encode(pd.DataFrame({"c": cells}))


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize(
    ("training", "cell", "value"),
    [
        ([2.5, 3.5], "2.345", 2.345),
        ([2.5, 3.5], "2.500", 2.5),
        ([2.5, 3.5], "2,345", None),
        (["1.200,50", "3,5"], "2.345", 2345),
        (["1.200,50", "3,5"], "2,345", 2.345),
        (["1,200.50", "3.5"], "2,345", 2345),
        (["31/01/1970", "30/01/1970"], "03/02/1970", 33),
        (["1970-01-31", "1970-01-30"], "03/02/1970", None),
    ],
)
def test_a_cell_means_the_same_beside_any_other(training, cell, value):
    read = reader(training)
    others = ["13/02/1970", "02/13/1970"] if "/" in cell else ["1,5", "1.5", "950", "1.234,5"]
    for beside in ([], *([x] * n for x in others for n in (1, 20))):
        if value is None:
            with pytest.raises(InputError, match=r"row 1: .* two ways"):
                read(cell, *beside)
        else:
            assert read(cell, *beside)[0, 0] == value


def test_neighbours_that_speak_against_a_reading_are_pointed_out():
    with pytest.warns(SteelyardWarning, match="'2.345' is read with a decimal point"):
        reader([2.5, 3.5])("2.345", "1,5")


@pytest.mark.parametrize("cell", ["36:00:00", "P1D", True, "true", datetime.timedelta(hours=3)])
@pytest.mark.parametrize("rows", [1, 20])
def test_an_amount_is_no_duration_and_no_truth(cell, rows):
    with pytest.raises(InputError, match="'c' should hold numbers, but row 1"):
        reader([2.5, 30])(*[cell] * rows)


def test_flags_take_truths_and_durations_take_durations():
    assert reader([0, 1])(True, "false").ravel().tolist() == [1, 0]
    assert reader(["26:00:00", "0:00:30"])("36:00:00", 5).ravel().tolist() == [129_600, 5]


@pytest.mark.parametrize("rows", [1, 20])
def test_a_number_takes_only_the_unit_of_training(rows):
    weights = [f"{n} kg" for n in range(2, 20)]
    assert reader(weights)(*["5 KG", "6"] * rows)[:2].ravel().tolist() == [5, 6]
    assert reader([2, 30])(*["$5"] * rows)[0].item() == 5
    cases = [([2, 30], "5 kg"), ([2, 30], "3 days"), (weights, "5 lb"), (["3 days"], "2 weeks")]
    for training, cell in cases:
        with pytest.raises(InputError, match=f"should hold numbers, but row 1 has '{cell}'"):
            reader(training)(*[cell] * rows)


def test_a_file_brings_its_unit_to_the_model_and_is_held_to_it(tmp_path):
    def file(unit):
        (tmp_path / unit).write_text("c,d\n" + "".join(f"{n} {unit},{n}\n" for n in range(2, 20)))
        return tmp_path / unit

    kinds = TableSchema.fit(read_table(file("kg"))).kinds
    assert read_table(file("kg"), kinds=kinds)["c"][0] == 2
    with pytest.raises(InputError, match="row 2: '2 lb' is not a number"):
        read_table(file("lb"), kinds=kinds)


@pytest.mark.parametrize(
    ("training", "cell", "hour"),
    [
        ("2025-07-01 09:00+01:00", "2025-12-01 09:00+00:00", 9),  # A British summer, and winter.
        ("2025-12-01 09:00+00:00", "2026-07-01 09:00+01:00", 9),
        ("2025-07-01 09:00+01:00", "2025-07-02 09:00+00:00", 10),  # Britain's clocks were ahead.
        ("2025-01-01 09:00+01:00", "2025-12-01 09:00+00:00", 10),  # A winter on the continent.
        ("2025-12-01 09:00Z", "2026-07-01 09:00+01:00", 8),
    ],
)
def test_an_offset_of_zero_may_be_a_season(training, cell, hour):
    assert reader([training] * 2)(cell)[0, -1] == hour


@pytest.mark.parametrize(("zone", "hour"), [("utc", 0), ("+0100", 1)])
def test_zones_as_arrow_carries_them(zone, hour):
    column = pd.arrays.ArrowExtensionArray(pa.array([0, 86_400], pa.timestamp("s", zone)))
    frame = pd.DataFrame({"c": column})
    np.testing.assert_equal(TableSchema.fit(frame).encode(frame)[:, -1], [hour, hour])


@pytest.mark.parametrize(
    ("cells", "number"),
    [
        (pa.array(["1.5"]).dictionary_encode(), 1.5),
        (pa.array([pa.MonthDayNano([1, 2, 3 * 10**9])]), 32 * 86_400 + 3),
    ],
)
def test_arrows_dictionaries_and_intervals_in_a_frame(cells, number):
    column = pd.Series(pd.arrays.ArrowExtensionArray(cells.take([0] * 20)))
    assert read_series(column, "c", "number").values[0] == number


def test_a_time_of_day_on_a_spreadsheets_day_zero():
    column = pd.Series([pd.Timestamp("1899-12-30 18:00")] * 20)
    assert read_series(column, "c", "time").values[0] == 18 * 3600
