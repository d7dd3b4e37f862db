"""What a number means as a time."""

import numpy as np
import pandas as pd
import pytest

from steelyard import InputError, read_table
from steelyard.features import TableSchema
from steelyard.history.timeline import A_DAY, Timeline

DAY = pd.Timestamp("2021-04-03")
SECONDS = int(DAY.timestamp())


def schema_of(first, last, **options):
    return TableSchema.fit(pd.DataFrame({"day": pd.date_range(first, last, 50, **options)}))


@pytest.mark.parametrize(
    "number",
    [18_720, 44_289, 20_210_403, 2_021_040_300, 20_210_403_000_000]
    + [SECONDS * 1000**power for power in range(4)],
)
def test_a_number_is_the_date_near_those_of_training(number, tmp_path):
    schema = schema_of("2020-01-01", "2021-03-01")
    (tmp_path / "t.csv").write_text(f"day,x\n{number},1\n")
    file = read_table(tmp_path / "t.csv", kinds=schema.kinds)[["day"]]
    for table in (file, pd.DataFrame({"day": [number] * 20}), pd.DataFrame({"day": [str(number)]})):
        assert schema.encode(table)[0, 0] == 18_720


def test_among_birthdays_the_same_number_is_a_spreadsheets_day():
    found = schema_of("1940", "2005").encode(pd.DataFrame({"day": [18_720]}))
    assert found[0, 0] == (pd.Timestamp("1951-04-02") - pd.Timestamp(0)).days


@pytest.mark.parametrize(("first", "number"), [("1945", 18_720), ("2020", 8_000)])
def test_a_doubtful_number_is_refused_with_its_units(first, number):
    with pytest.raises(InputError, match=r"as a spreadsheet's day number, or .* days since 1970"):
        schema_of(first, "2025").encode(pd.DataFrame({"day": [number]}))


def test_a_unix_time_is_moved_to_the_zone_of_training():
    schema = schema_of("2021-01-01", "2021-03-01", tz="Asia/Tokyo")
    assert schema.encode(pd.DataFrame({"day": [1000 * SECONDS]}))[0, -1] == 9


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
@pytest.mark.parametrize("dtype", [int, str])
def test_digits_that_spell_dates_are_dates(spelling, dtype, tmp_path):
    dates = pd.Series(
        pd.date_range("2025-01-20", periods=30, freq="D" if len(spelling) < 7 else "25h")
    )
    frame = pd.DataFrame({"day": dates.dt.strftime(spelling).astype(dtype), "x": 0.5})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv")["day"].tolist() == dates.tolist()
    timeline = Timeline.fit("day", frame["day"])
    assert timeline.ticks_in("7d", "The delay") == 7 * A_DAY
    assert timeline.read(frame["day"], "day").tolist() == [x.value // 1000 for x in dates]


def test_zero_is_no_date_and_amounts_are_no_dates():
    amounts = np.random.default_rng(0).integers(19_000_000, 21_000_000, 3)
    frame = pd.DataFrame({"day": [20_250_131, 0, 99_991_231], "amount": amounts})
    schema = TableSchema.fit(frame)
    assert schema.kinds == {"day": "date", "amount": "number"}
    np.testing.assert_equal(schema.encode(frame)[:, 0], [20_119, np.nan, 2_932_896])


@pytest.mark.parametrize("trained", [1, 1000])
@pytest.mark.parametrize("sent", [1, 1000, 10**6])
def test_a_log_takes_unix_times_in_any_unit(trained, sent):
    timeline = Timeline.fit("t", pd.Series((SECONDS + 7 * np.arange(100)) * trained))
    assert (
        timeline.read(pd.Series([SECONDS * sent, SECONDS]), "t").tolist() == [SECONDS * 10**6] * 2
    )
    assert timeline.plain_ticks(float(SECONDS * sent)) == (SECONDS * 10**6, "")
