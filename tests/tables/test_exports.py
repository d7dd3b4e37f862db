"""Files as particular programs write them."""

import bz2
import json
import lzma
import zipfile

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steelyard import InputError, SteelyardWarning, read_table
from steelyard.tables.table import Table
from steelyard.tables.writers import open_writer

BODY = [f"{20 + n}.5,{n * 3},{'ab'[n % 2]}" for n in range(10)]
PLAIN = "\n".join(["heat,speed,y", *BODY, ""])


@pytest.fixture
def plain(saved):
    return read_table(saved(PLAIN, "plain.csv"))


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize(
    "captions",
    [
        ["°C,m/s,"],
        ["[K],-,-"],
        ['How warm is it?,"How fast,\nroughly?",Why?', ",".join(['"{""ImportId"":""Q""}"'] * 3)],
    ],
)
def test_rows_that_describe_the_columns_are_left_out(saved, plain, captions, target):
    path = saved("\n".join(["heat,speed,y", *captions, *BODY, ""]))
    with pytest.warns(SteelyardWarning, match="describes the columns"):
        pd.testing.assert_frame_equal(read_table(path, target=target), plain)


def test_a_first_row_of_data_with_words_is_no_caption(saved):
    with pytest.raises(InputError, match="row 2: 'warm' is not a number"):
        read_table(saved("\n".join(["heat,speed,y", "warm,fast,a", *BODY, ""])))


@pytest.mark.parametrize("mark", [",", "\t", " "])
@pytest.mark.parametrize("target", [None, "y"])
def test_row_names_that_the_header_does_not_count(saved, plain, mark, target):
    rows = [f'"{number}",{row}' for number, row in enumerate(BODY, 1)]
    path = saved("\n".join(['"heat","speed","y"', *rows, ""]).replace(",", mark))
    with pytest.warns(SteelyardWarning, match="as R writes it"):
        pd.testing.assert_frame_equal(read_table(path, target=target).iloc[:, 1:], plain)


def test_rs_write_table_with_text_after_numbers(saved):
    rows = [f'"{at}" {at}.5 {at + 7} "no way"' for at in range(1, 19)]
    with pytest.warns(SteelyardWarning, match="as R writes it"):
        frame = read_table(saved("\n".join(['"heat" "speed" "y"', *rows, ""])))
    assert frame.iloc[0].tolist() == [1, 1.5, 8, "no way"]


@pytest.mark.parametrize("last", ["\t", "   "])
def test_a_zeek_log(saved, last):
    lines = ["#separator \\x09", "#set_separator\t,", "#unset_field\t-", "#path\tconn"]
    lines += [f"#fields\tts\tid.orig_h\tservice\tduration{last}label"]
    lines += [f"#types\ttime\taddr\tstring\tinterval{last}string"]
    lines += [f"1525879831.015811\t192.168.1.3\t-\t2.5{last}Benign"]
    lines += [f"1525879832.5\t10.0.0.1\thttp\t-{last}Malicious", "#close\t2018-05-09-16-00-00"]
    batch = Table(saved("\n".join(lines) + "\n", "conn.log")).read()
    assert list(batch.frame) == ["ts", "id.orig_h", "service", "duration", "label"]
    assert batch.frame["ts"].tolist() == [1525879831.015811, 1525879832.5]
    assert batch.frame.isna().sum().tolist() == [0, 0, 1, 1, 0]
    assert batch.rows.tolist() == [7, 8]


def test_a_packed_table(saved, plain, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for name in ("data/t.csv", "__MACOSX/data/._t.csv", "README.txt"):
            archive.writestr(name, PLAIN if name == "data/t.csv" else "other")
    packed = [saved(x.compress(PLAIN.encode()), x.__name__) for x in (bz2, lzma)]
    for file in (path, *packed):
        pd.testing.assert_frame_equal(read_table(file), plain)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", PLAIN)
    with pytest.raises(InputError, match=r"zip archive of .*'other.csv', not of one table"):
        read_table(path)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2019.04.19.", "2019.04.20."], "2019-04-19 00:00:00"),
        (["2019. 04. 19. 18:05", "2019. 4. 2. 8:05"], "2019-04-19 18:05:00"),
        (["19. 4. 2019", "20.04.2019."], "2019-04-19 00:00:00"),
        (["2019-04-19-18.05.00.000000", "19/04/2019 18.05.00"], "2019-04-19 18:05:00"),
        (["20190419T180500", "20190419 18:05:00"], "2019-04-19 18:05:00"),
        (["18.00.00", "10.11.12", "9.10.11"], "18:00:00"),
        (["18.04.19", "10.11.12"], "2019-04-18 00:00:00"),
    ],
)
def test_points_in_dates_and_times(saved, cells, first):
    assert str(read_table(saved("c;n\n" + "".join(f"{x};1\n" for x in cells)))["c"][0]) == first


def test_the_formats_of_statas_dates(tmp_path):
    import pyreadstat

    counts = {"day": 21_658, "moment": 21_658 * 86_400_000, "month": 711, "quarter": 237}
    shown = {"day": "%tdDD/NN/CCYY", "moment": "%tcCCYY_NN", "month": "%tm", "quarter": "%tqCCYY"}
    frame = pd.DataFrame([counts, {}], dtype=float)
    pyreadstat.write_dta(frame, tmp_path / "t.dta", variable_format=shown)
    read = read_table(tmp_path / "t.dta")
    assert [str(x)[:10] for x in read.iloc[0]] == ["2019-04-19"] * 2 + ["2019-04-01"] * 2
    assert read.iloc[1].isna().all()


def test_parquet_intervals_are_durations(tmp_path):
    rows = "VALUES (INTERVAL '1 month 2 days 3 seconds'), (NULL), (INTERVAL 36 HOUR)"
    duckdb.sql(f"SELECT * FROM ({rows}) t(c)").write_parquet(str(tmp_path / "t.parquet"))
    found = read_table(tmp_path / "t.parquet")["c"]
    assert found.fillna(-1).tolist() == [32 * 86_400 + 3, -1, 36 * 3600]


def copied(path, output):
    table = Table(path)
    with open_writer(output, like=table) as writer:
        for batch in table.batches():
            writer.write(pd.DataFrame({"decision": [0] * len(batch)}), batch)
    return output


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "DATE"])
@pytest.mark.parametrize("ending", ["xlsx", "jsonl", "csv"])
def test_infinite_dates_are_written(tmp_path, kind, ending):
    rows = "VALUES ('infinity'), ('-infinity'), ('2026-01-31'), (NULL)"
    duckdb.sql(f"SELECT c::{kind} c FROM ({rows}) t(c)").write_parquet(str(tmp_path / "t.parquet"))
    assert [x.year for x in read_table(tmp_path / "t.parquet")["c"][:3]] == [9999, 1, 2026]
    written = read_table(copied(tmp_path / "t.parquet", tmp_path / f"o.{ending}"), categories="c")
    assert written["c"][:2].tolist() == ["infinity", "-infinity"]


def test_a_zone_in_small_letters(tmp_path):
    pq.write_table(pa.table({"c": pa.array([0], pa.timestamp("ms", "utc"))}), tmp_path / "t")
    assert read_table(tmp_path / "t")["c"][0] == pd.Timestamp(0, tz="UTC")
    written = copied(tmp_path / "t", tmp_path / "o.jsonl").read_text()
    assert json.loads(written)["c"] == "1970-01-01 00:00:00+00:00"


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_too_many_rows_for_a_sheet_are_refused_before_a_cell_is_written(
    tmp_path, monkeypatch, small_batches, ending
):
    monkeypatch.setattr("steelyard.tables.sinks._SHEET_ROWS", 3_000)
    monkeypatch.delattr("steelyard.tables.sinks._Sheet._write_value")
    getattr(pd.DataFrame({"a": range(3_000), "b": 1}), f"to_{ending}")(tmp_path / "t")
    with pytest.raises(InputError, match="at most 3,000 rows"):
        copied(tmp_path / "t", tmp_path / "o.xlsx")
    assert not (tmp_path / "o.xlsx").exists()
