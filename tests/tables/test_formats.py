"""Formats other than delimited text."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from steelyard import InputError, SteelyardWarning, read_table
from steelyard.tables.table import Table
from support import DATA, needs_data, payments

ROWS = [["id", "amount", "label"], ["007", 1.5, 0], ["008", 2, 1], ["009", "n/a", 0]]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def test_the_sheet_that_holds_the_target(tmp_path):
    notes = [["Column", "Meaning"], ["label", "1 for fraud"]]
    path = workbook(tmp_path / "b.xlsx", Notes=notes, Data=[[], ["Title"], [], *ROWS])
    for target in ("label", None):
        batch = Table(path, target=target).read()
        assert batch.frame["id"].tolist() == ["007", "008", "009"]
        np.testing.assert_array_equal(batch.frame["amount"], [1.5, 2, np.nan])
        assert batch.rows.tolist() == [5, 6, 7]


def test_two_likely_sheets_need_the_option(tmp_path):
    path = workbook(tmp_path / "b.xlsx", May=ROWS, June=ROWS[:3])
    with pytest.raises(InputError, match=r"'May', 'June'. Name one with --sheet"):
        read_table(path, target="label")
    assert len(read_table(path, sheet="june")) == len(read_table(path, sheet="2")) == 2
    with pytest.raises(InputError, match="Did you mean 'June'"):
        read_table(path, sheet="Juen")


def test_workbook_cells_keep_their_types(tmp_path):
    day = datetime.datetime(2026, 4, 3)
    rows = [["day", "mixed", "flag"], [day, 1.234, True], [day.replace(hour=5), "2,5", False]]
    assert read_table(workbook(tmp_path / "b.xlsx", Data=rows)).to_dict("list") == {
        "day": [day, day.replace(hour=5)],
        "mixed": [1.234, 2.5],
        "flag": ["true", "false"],
    }


def test_durations_and_times_of_day_keep_their_types(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["took", "at", "mixed"])
        for column, form in enumerate(["[h]:mm:ss", "hh:mm:ss", "[h]:mm:ss"]):
            sheet.write(
                1, column, 1.5 if "[" in form else 0.75, book.add_format({"num_format": form})
            )
        sheet.write(2, 2, "n/a")
    assert Table(tmp_path / "b.xlsx").read().cells.to_pydict() == {
        "took": [datetime.timedelta(hours=36), None],
        "at": [datetime.time(18), None],
        "mixed": ["36:00:00", "n/a"],
    }


def with_formulas(path, *results, row=1):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Summary").write_formula("A1", "=1+1")
        sheet = book.add_worksheet("Data")
        for number, cells in enumerate([["a", "b", "c"], [1, 2, 0], [3, 4, 0], ["Total"]]):
            sheet.write_row(number, 0, cells)
        for number, result in enumerate(results, row):
            sheet.write_formula(number, 2, "=A2*B2", None, result)
    return path


@pytest.mark.parametrize("results", [(0, 0), ("", ""), ("", 12)])
def test_formulas_that_were_never_calculated_are_refused(tmp_path, results):
    with pytest.raises(InputError, match=r"'Data'.*cell C2: .*never calculated.*save it"):
        read_table(with_formulas(tmp_path / "b.xlsx", *results))


@pytest.mark.filterwarnings("ignore:.*holds totals")
def test_formulas_with_results_or_outside_the_table_are_no_obstacle(tmp_path):
    assert read_table(with_formulas(tmp_path / "b.xlsx", 0, 12))["c"].tolist() == [0, 12]
    assert read_table(with_formulas(tmp_path / "b.xlsx", 0, row=3))["c"].tolist() == [0, 0]
    # A spreadsheet that has calculated its zeros no longer asks for a calculation on loading.
    with (
        zipfile.ZipFile(with_formulas(tmp_path / "b.xlsx", 0, 0)) as written,
        zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as again,
    ):
        for name in written.namelist():
            again.writestr(name, written.read(name).replace(b'fullCalcOnLoad="1"', b""))
    assert read_table(tmp_path / "saved.xlsx")["c"].tolist() == [0, 0]


def test_workbook_limits(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="reaches cell XFD1048576"):
        read_table(tmp_path / "far.xlsx")
    monkeypatch.setattr("steelyard.tables.workbook.MOST_WORKBOOK_BYTES", 1_000)
    with pytest.raises(InputError, match="unpacks to"):
        read_table(workbook(tmp_path / "b.xlsx", Data=ROWS))


def test_parquet_reads_like_the_same_csv(tmp_path):
    frame, _ = payments(50)
    frame["card"] = 1234567890123456789 + np.arange(50)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.set_axis(np.arange(50) ** 2).to_parquet(tmp_path / "t.parquet")
    from_text = read_table(tmp_path / "t.csv")
    from_text["abroad"] = from_text["abroad"].str.lower()
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), from_text)


def test_parquet_folders_and_patterns(tmp_path, small_batches):
    for part in range(11):
        folder = tmp_path / "t" / f"label={'yes' if part > 8 else 'no'}"
        folder.mkdir(parents=True, exist_ok=True)
        numbers = np.arange(part * 700, part * 700 + 700).astype(float if part else int)
        pq.write_table(
            pa.table({"n": numbers}), folder / f"part.{part}.parquet", row_group_size=300
        )
    (tmp_path / "t" / "_SUCCESS").touch()
    for path in (tmp_path / "t", tmp_path / "t" / "*" / "*.parquet"):
        frame = read_table(path)
        assert frame["n"].tolist() == list(range(7_700))
        assert frame["label"].value_counts().to_dict() == {"no": 6_300, "yes": 1_400}
    parts = Table(tmp_path / "t").parts()
    assert len(parts) == 22
    rows = np.concatenate([batch.rows for part in parts for batch in part.batches()])
    assert rows.tolist() == list(range(1, 7_701))
    pq.write_table(pa.table({"m": [1]}), tmp_path / "t" / "label=no" / "odd.parquet")
    with pytest.raises(InputError, match="differ in the columns 'm', 'n'"):
        read_table(tmp_path / "t")


def test_json_lines(saved):
    text = (
        '{"id": 1234567890123456789, "pay": {"amount": 1.234}, "tags": ["a"]}\n\n'
        '{"pay": {"amount": null}, "id": 1234567890123456788, "ok": true}\n'
    )
    assert read_table(saved(text, "t.jsonl")).fillna({"pay.amount": 0}).fillna("").to_dict(
        "list"
    ) == {
        "id": ["1234567890123456789", "1234567890123456788"],
        "pay.amount": [1.234, 0],
        "tags": ['["a"]', ""],
        "ok": ["", "true"],
    }


def test_json_numbers_always_have_a_point(saved):
    text = (
        '{"rate": 1.234, "codes": "3,5", "mixed": 1.234, "n": [1, 2.5]}\n'
        '{"rate": 950, "codes": "4,25", "mixed": "2,5", "n": []}\n'
    )
    for options in ({}, {"decimal": "comma"}):
        frame = read_table(saved(text, "t.jsonl"), **options)
        assert frame["rate"].tolist() == [1.234, 950]
        assert frame["mixed"].tolist() == [1.234, 2.5]
        assert frame["n"].tolist() == ["[1, 2.5]", "[]"]


def test_a_json_column_has_one_type_in_every_batch(saved, small_batches):
    text = '{"n": 1, "word": 1}\n' * 2_000 + '{"n": 0.5, "word": "n/a", "late": true}\n'
    schemas = {batch.cells.schema for batch in Table(saved(text, "t.jsonl")).batches()}
    assert [schema.types for schema in schemas] == [[pa.float64(), pa.string(), pa.bool_()]]


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ('"yy-MM-dd"', "26-01-15", "2026-01-15"),
        ("dd/MM/yyyy", "03/04/2026", "2026-04-03"),
        ("'MM/dd/yyyy h:mm a' % US", "'03/04/2026 2:05 PM'", "2026-03-04 14:05"),
        ("yyyyMMdd", "20260115", "2026-01-15"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSS\"", "2026-01-15T10:00:01.250", "2026-01-15 10:00:01.25"),
        ("", "2026-01-15T10:00:01", "2026-01-15 10:00:01"),
    ],
)
def test_arff_dates_follow_their_pattern(saved, pattern, cell, expected):
    text = f"@relation t\n@attribute n real\n@attribute d date {pattern}\n@data\n1,{cell}\n2,?\n"
    dates = read_table(saved(text, "t.arff"))["d"]
    assert dates[0] == pd.Timestamp(expected) and pd.isna(dates[1])


def test_arff_weights_and_comments(saved):
    text = (
        "@relation t\n@attribute n real\n@attribute c {a,'b}'} % not {c}\n@data % Rows:\n"
        "1,a,{5}\n{0 2} % {1 b}\n{0 3, 1 'b}'}, {0.5} % Light\n4\t'b}'\n"
    )
    with pytest.warns(SteelyardWarning, match="weights, which are not used"):
        frame = read_table(saved(text, "t.arff"))
    assert frame.to_dict("list") == {"n": [1, 2, 3, 4], "c": ["a", "a", "b}", "b}"]}


def test_keel_uses_only_its_inputs_and_outputs(saved):
    head = "@relation t\n@attribute Id integer\n@attribute A real\n@attribute Class {p, n}\n"
    rows = "@data\n1, 0.5, p\n"
    path = saved(f"{head}@inputs A\n@outputs Class\n{rows}", "t.dat")
    with pytest.warns(SteelyardWarning, match="'Id': left out"):
        assert read_table(path).to_dict("list") == {"A": [0.5], "Class": ["p"]}
    assert list(read_table(path, kinds={"Id": "number"})) == ["Id", "A", "Class"]
    assert list(read_table(saved(f"{head}@outputs Class\n{rows}"))) == ["Id", "A", "Class"]


def test_spark_timestamps_reach_the_year_9999(tmp_path):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(2026, 1, 15, 10)]
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"d": days}), path, use_deprecated_int96_timestamps=True)
    assert read_table(path)["d"].tolist() == days


def test_periods_in_parquet_are_dates(tmp_path):
    pd.DataFrame({"m": pd.PeriodIndex(["2026-01", None], freq="M")}).to_parquet(tmp_path / "t")
    months = read_table(tmp_path / "t")["m"]
    assert months[0] == pd.Timestamp("2026-01-01") and pd.isna(months[1])


def parts(root, *names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"n": [number]}), root / name)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_old_rows_is_refused_by_name(tmp_path, log, name):
    parts(tmp_path / "t", "data/old.parquet", "data/new.parquet", log)
    for location in ("", "t", "t/data", "t/*/*.parquet", "**/*.parquet"):
        with pytest.raises(InputError, match=name):
            read_table(tmp_path / location)
    assert len(read_table(tmp_path / "t/data/new.parquet")) == 1


def test_a_pattern_skips_unfinished_work_unless_it_names_it(tmp_path):
    root = tmp_path / "_exports"
    parts(root, "day/a.parquet", "_temporary/b.parquet", "day/_temporary/0/c.parquet")
    for location in ("", "*", "**/*.parquet", "*/*.parquet"):
        assert read_table(root / location)["n"].tolist() == [0]
    for location in ("_temporary", "_temporary/*.parquet", "_temp*/*"):
        assert read_table(root / location)["n"].tolist() == [1]


def test_arff(saved):
    text = r"""% A comment
@RELATION test
@ATTRIBUTE 'the size' NUMERIC
@attribute grade{1,2,3}
@attribute note string
@attribute day date "yyyy-MM-dd"
@data
1.5, 2, 'it\'s, "so"', 2026-01-31 % Another
?,3,50%,?
{2 'a, b'}
"""
    frame = read_table(saved(text, "t.arff"))
    np.testing.assert_array_equal(frame["the size"], [1.5, np.nan, 0])
    assert frame["grade"].tolist() == ["2", "3", "1"]
    assert frame["note"].tolist() == ['it\'s, "so"', "50%", "a, b"]
    assert frame["day"][0] == pd.Timestamp("2026-01-31")


def test_keel(saved):
    text = (
        "@relation t\n@attribute A real[0.1, 1.0]\n@attribute Class {positive, negative}\n"
        "@inputs A\n@outputs Class\n@data\n0.5, negative\n<null>, positive\n"
    )
    frame = read_table(saved(text, "t.dat"))
    assert frame.fillna({"A": -1}).to_dict("list") == {
        "A": [0.5, -1],
        "Class": ["negative", "positive"],
    }


def test_libsvm(saved):
    path = saved("+1 1:0.5 3:2 # a note\n-1\n-1 qid:4 2:1e-1\n", "no_ending")
    assert read_table(path, target="label", kinds={"feature_4": "number"}).to_dict("list") == {
        "label": [1, -1, -1],
        "feature_1": [0.5, 0, 0],
        "feature_2": [0, 0, 0.1],
        "feature_3": [2, 0, 0],
        "feature_4": [0, 0, 0],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": \n', "row 2: not JSON Lines"),
        ('[{"a": 1}, {"a": 2}]', "one JSON array"),
        ("<html><table><tr><td>1</td></tr></table></html>\n", "HTML or XML"),
        (b"\xd0\xcf\x11\xe0 and no more", "not a readable workbook"),
        ("@relation t\n@attribute a date yy-MM\n@data\nMay\n", "row 4: 'May' cannot be read as"),
        ('{"a": ' + "[" * 100_000 + "\n", "row 1: not JSON Lines"),
        ('{"a": 1}\n[2]\n', "row 2: .*not an object"),
        ("@relation t\n@attribute a real\n", "no @data"),
        ("@relation t\n@attribute a\n@data\n", "row 2: an attribute needs a name and a type"),
        ("@relation t\n@attribute a real\n@data\n{0 1\n", "row 4: a sparse row must end"),
        ("@relation t\n@attribute a real\n@data\n1,2\n", "row 4: 2 values for 1"),
        ("@relation t\n@attribute a real\n@data\n{5 1}\n", "row 4: '5 1'"),
        ("1 1:1\n" * 5 + "1 1:1 1:2\n", "row 6: '1:2'"),
        ("1 999999999999:1\n", "limit is 20,000"),
        (b"PAR1 and no more", "damaged or cut short"),
        (b"PK\x03\x04 and no more", "damaged or cut short"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refusals(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text, "table"))


@needs_data
@pytest.mark.parametrize(
    ("name", "target", "counts", "numbers"),
    [
        ("ApsFailure_10051992_120210.csv", "class", {"neg": 976, "pos": 25}, 170),
        ("Bank_Personal_Loan_Modelling.xlsx", "Personal Loan", {"0": 4520, "1": 480}, 13),
        ("GermanCredit.xls", "RESPONSE", {"0": 300, "1": 700}, 31),
        ("bankloan.sav", "default", {"No": 517, "Yes": 183}, 10),
        ("Verizon_miss_dubl.csv", "churn", {"0": 2496, "1": 1935}, 6),
        ("bankloan.csv", "defaut", {"0": 517, "1": 183}, 7),
        ("heart_scale", "label", {"-1": 150, "+1": 120}, 13),
        ("mammography.csv", "last", {"-1": 10923, "1": 260}, 6),
        ("yeast4.dat", "Class", {"negative": 1433, "positive": 51}, 8),
        ("西瓜数据集3.0.csv", "好瓜", {"否": 9, "是": 8}, 2),
    ],
)
def test_public_files(name, target, counts, numbers):
    table = Table(DATA / "wild" / name, target=target)
    frame = table.read().frame
    assert frame[table.target].value_counts().to_dict() == counts
    assert frame.select_dtypes("number").shape[1] == numbers


def test_a_folder_must_hold_one_table(tmp_path):
    with pytest.raises(InputError, match="holds no table"):
        read_table(tmp_path)
    for name, cell in {"a": 1, "b": "x"}.items():
        pq.write_table(pa.table({"n": [cell]}), tmp_path / name)
    with pytest.raises(InputError, match="disagree about a column"):
        read_table(tmp_path)
    (tmp_path / "b").write_text("n\n1\n")
    with pytest.raises(InputError, match=r"2 files, and .*b is not Parquet"):
        read_table(tmp_path)
