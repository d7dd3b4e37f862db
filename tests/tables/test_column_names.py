"""Repeated and missing column names."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from steelyard import InputError, SteelyardWarning, read_table
from steelyard.tables.table import Table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["csv", "xlsx", "parquet", "jsonl", "arff"])
def written(request, tmp_path, small_batches):
    def write(names, rows):
        path = tmp_path / f"t.{request.param}"
        lines = [",".join(map(str, row)) for row in rows]
        if request.param == "xlsx":
            with xlsxwriter.Workbook(path) as book:
                sheet = book.add_worksheet()
                for number, row in enumerate([names, *rows]):
                    sheet.write_row(number, 0, row)
        elif request.param == "parquet":
            pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=names), path)
        elif request.param == "jsonl":
            pairs = [zip(map(json.dumps, names), row, strict=True) for row in rows]
            path.write_text(
                "\n".join("{" + ",".join(f"{k}:{v}" for k, v in p) + "}" for p in pairs)
            )
        elif request.param == "arff":
            path.write_text("\n".join([*(f"@attribute {n} real" for n in names), "@data", *lines]))
        else:
            path.write_text("\n".join([",".join(names), *lines]))
        return path

    return write


def test_equal_copies_are_one_column(written):
    path = written(["a", "b", "a"], [[1, 2, 1], [3, 4, 3]])
    assert read_table(path).to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert list(next(Table(path).batches()).frame) == ["a", "b"]
    # A model may have learnt from a file in which they differed.
    assert read_table(path, kinds={"a.1": "number"})["a.1"].tolist() == [1, 3]


def test_unlike_columns_get_a_suffix_however_late_they_differ(written):
    path = written(["a", "a", "a.1", "a"], [[1, 1, 5, 1]] * 1_200 + [[1, 2, 5, 2]])
    with pytest.warns(SteelyardWarning, match=r"called 'a\.2'\."):
        assert read_table(path).iloc[-1].to_dict() == {"a": 1, "a.2": 2, "a.1": 5}


@pytest.mark.parametrize("before", [1, 1_200])
def test_a_nameless_column_is_read_if_it_ever_holds_something(saved, small_batches, before):
    text = "v1,v2,,,\n" + "ham,hi,,,\n" * before
    assert list(read_table(saved(text))) == ["v1", "v2"]
    with pytest.warns(SteelyardWarning, match="no name, which are read as 'column_4'"):
        frame = read_table(saved(text + "spam,win,,now,\n"))
    assert frame.iloc[-1].to_dict() == {"v1": "spam", "v2": "win", "column_4": "now"}
    assert "column_4" in read_table(saved(text), kinds={"column_4": "category"})


def test_row_names_need_no_note(saved):
    assert list(read_table(saved(",a,b\n0,1.5,x\n1,2.5,y\n"))) == ["column_1", "a", "b"]


def test_a_header_retyped_with_spaces_is_the_same_column(saved):
    table = Table(saved("Card Age,y\n5,a\n7,b\n"), kinds={"card_age": "number"})
    assert table.column("card_age") == "Card Age"


def test_a_column_that_a_file_lacks_has_the_same_code_as_in_a_frame(saved):
    with pytest.raises(InputError, match="has no column 'amount'") as refusal:
        read_table(saved("age,y\n5,a\n7,b\n"), kinds={"amount": "number"})
    assert (refusal.value.code, refusal.value.column) == ("missing_column", "amount")
