"""Outputs keep the input's cells and dialect, and never run them."""

import csv
import datetime
import gc
import json
import uuid
import zipfile
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from steelyard import InputError, read_table
from steelyard.tables.table import Table
from steelyard.tables.writers import check_table_output, open_writer
from steelyard.values.cells import as_text

INPUT = (
    "id;card;amount;note\n"
    '007;1234567890123456789;-1.234,50;"a;""b"""\n'
    "008;1234567890123456788;2,00;=1+1\n"
)


def copy_with_scores(source, output, infer=True):
    table = Table(source, infer=infer)
    with open_writer(output, like=table) as writer:
        for batch in table.batches():
            writer.write(pd.DataFrame({"p": [-0.25] * len(batch)}), beside=batch)
    return output


def test_csv_keeps_cells_separator_and_decimal_mark(saved, tmp_path):
    assert copy_with_scores(saved(INPUT), tmp_path / "out.csv").read_text() == (
        "id;card;amount;note;p\n"
        '007;1234567890123456789;-1.234,50;"a;""b""";-0,25\n'
        '008;1234567890123456788;2,00;"\'=1+1";-0,25\n'
    )


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "parquet", "xlsx", "jsonl"])
def test_every_format_reads_back(saved, tmp_path, ending):
    source = saved(INPUT)
    output = copy_with_scores(source, tmp_path / f"out.{ending}")
    pd.testing.assert_frame_equal(read_table(output), read_table(source).assign(p=-0.25))


def test_formulas_are_inert_and_negative_numbers_are_not_touched(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1+cmd|' /C calc'!A0"]
    others = ["-5", "-1,5", "-1e-3", "-$4.50", "+3", "-", "a=b", "<r><t>x</t></r>", "{=1}"]
    frame = pd.DataFrame({"=name": formulas + others})
    for name in ("out.csv", "out.xlsx"):
        with open_writer(tmp_path / name) as writer:
            writer.write(frame)
    with (tmp_path / "out.csv").open(newline="") as stream:
        cells = [cell for (cell,) in csv.reader(stream)]
    assert cells == ["'" + text for text in ["=name", *formulas]] + others
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    with CalamineWorkbook.from_path(tmp_path / "out.xlsx") as book:
        rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [cell for (cell,) in rows] == ["=name", *formulas, -5, *others[1:]]


def test_batches_with_different_missing_values_share_one_parquet_schema(
    saved, tmp_path, small_batches
):
    source = saved("n,note\n" + "1,\n" * 3_000 + ",late\n2.5,\n")
    frame = pd.read_parquet(copy_with_scores(source, tmp_path / "out.parquet"))
    assert (len(frame), frame["n"].sum(), frame["note"][3_000]) == (3_002, 3_002.5, "late")


@pytest.mark.filterwarnings("ignore:To make way")
def test_an_input_column_makes_way_for_an_added_one(saved, tmp_path):
    output = copy_with_scores(saved("p,input_p\n1,2\n"), tmp_path / "out.csv")
    assert output.read_text() == "input_input_p,input_p,p\n1,2,-0.25\n"


def test_an_output_that_is_an_input_is_refused(saved, tmp_path):
    source = saved(INPUT)
    (tmp_path / "link.csv").symlink_to(source)
    for output in (source, tmp_path / "link.csv", tmp_path / "." / source.name):
        with pytest.raises(InputError, match="also an input"):
            check_table_output(output, [None, source])
        with pytest.raises(InputError, match="also an input"):
            copy_with_scores(source, output)
    assert source.read_text() == INPUT


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_a_late_refusal_leaves_the_old_output(saved, tmp_path, small_batches, ending):
    source, output = saved("n,m\n" + "1.5,1\n" * 2_000 + "oops,1\n"), saved("old", f"out.{ending}")
    with pytest.raises(InputError, match="oops"):
        copy_with_scores(source, output)
    assert output.read_text() == "old"
    assert set(tmp_path.iterdir()) == {source, output}


KEY = uuid.UUID("61616161-6161-6161-6161-616161616161")  # Its bytes are sound text too.
STORED = {
    "key": (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
    "raw": (pa.array([b"\xff\x00"]), "ff00"),
    "price": (pa.array([Decimal("950.125")]), "950.125"),
    "long": (pa.array([Decimal("12345678901234567.89")]), "12345678901234567.89"),
    "short": (pa.array([0.1], pa.float32()), "0.1"),
    "ratio": (pa.array([float("inf")]), "inf"),
    "took": (pa.array([datetime.timedelta(hours=36, seconds=1)]), "36:00:01"),
    "at": (pa.array([datetime.time(14, 5, 31)]), "14:05:31"),
    "tags": (pa.array([["a", "b"]]), '["a", "b"]'),
}


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx", "jsonl"])
def test_stored_cells_come_out_as_they_came(tmp_path, ending):
    source = tmp_path / "in.parquet"
    pq.write_table(pa.table({name: column for name, (column, _) in STORED.items()}), source)
    output = copy_with_scores(source, tmp_path / f"out.{ending}", infer=False)
    if ending == "jsonl":
        row = json.loads(output.read_text(), parse_float=Decimal)
        assert (row["long"], row["tags"]) == (Decimal("12345678901234567.89"), ["a", "b"])
    cells = Table(output, infer=False).read().cells
    for name, (_, text) in STORED.items():
        if (ending, name) != ("jsonl", "long"):
            assert as_text(cells[name]).to_pylist() == [text]


def test_codes_stay_text_in_a_sheet(saved, tmp_path):
    source = saved("version,zip,fine,n\n1.10,-01,0.12345678901234567,2.5\n1.1,2,1,-3\n")
    output = copy_with_scores(source, tmp_path / "out.xlsx", infer=False)
    with CalamineWorkbook.from_path(output) as book:
        assert book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:] == [
            ["1.10", "-01", "0.12345678901234567", 2.5, -0.25],
            ["1.1", "2", "1", -3, -0.25],
        ]


def test_json_keeps_its_types(saved, tmp_path):
    row = {"id": 7, "code": "7", "rate": 1.5, "ok": True, "none": None}
    output = copy_with_scores(saved(json.dumps(row)), tmp_path / "out.jsonl", infer=False)
    assert output.read_text() == json.dumps(row | {"p": -0.25}) + "\n"


@pytest.mark.filterwarnings("error")
def test_a_sheet_too_large_for_its_archive_is_refused(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 20_000)
    source = saved("a,b\n" + "1,2\n" * 1_000)
    with pytest.raises(InputError, match="at most 2 GiB"):
        copy_with_scores(source, tmp_path / "out.xlsx")
    gc.collect()
    assert list(tmp_path.iterdir()) == [source]


def test_unusable_outputs(saved, tmp_path):
    with pytest.raises(InputError, match="End the name in"):
        copy_with_scores(saved(INPUT), tmp_path / "out.doc")
    with pytest.raises(InputError, match="it is a folder"):
        check_table_output(tmp_path, [])
    with pytest.raises(InputError, match="no folder"):
        copy_with_scores(saved(INPUT), tmp_path / "absent" / "out.csv")
    with pytest.raises(InputError, match="32,767 characters"):
        copy_with_scores(saved("a,b\n1," + "x" * 40_000), tmp_path / "out.xlsx")


def test_a_sheet_holds_truths_and_has_early_dates_as_text(tmp_path):
    with open_writer(tmp_path / "out.xlsx") as writer:
        writer.write(pd.DataFrame({"paid": [True], "born": [datetime.date(1850, 1, 2)]}))
    with CalamineWorkbook.from_path(tmp_path / "out.xlsx") as book:
        rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows[1] == [True, "1850-01-02"]
