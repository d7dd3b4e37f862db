"""Dialects, encodings and layouts of delimited text."""

import gzip
import io
import sys
import warnings

import pandas as pd
import pytest

from steelyard import InputError, SteelyardWarning, read_table
from steelyard.tables.table import Table

CLEAN = "city,amount,label\nParis,1.5,no\nRome,-20.25,yes\nOslo,3,no\nBern,4,no\n"
EXPECTED = {
    "city": ["Paris", "Rome", "Oslo", "Bern"],
    "amount": [1.5, -20.25, 3, 4],
    "label": ["no", "yes", "no", "no"],
}
SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "".join("{:>8}{:>9} {}\n".format(*line.split(",")) for line in CLEAN.split()),
    "single spaces": CLEAN.replace(",", " "),
    "aligned, with a title and decimal commas": "Report of May 2026\n\n"
    + CLEAN.replace(",", "   ").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "space before a quote": CLEAN.replace(",no", ', "no"'),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "single quotes": CLEAN.replace(",no", ",'no'").replace("yes", "'yes'"),
    "title": "Report; May 2026\n\n" + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "a rule under the names": CLEAN.replace("label\n", "label\n----,------,-----\n"),
    "group names": "Customer,,Outcome\n" + CLEAN,
    "empty rows": CLEAN.replace("Oslo", "\n,,\n  \nOslo") + ",,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after the rows only": CLEAN.replace("no\n", "no,\n").replace("yes\n", "yes,\n"),
    "separator after the header only": CLEAN.replace("label", "label,"),
}


@pytest.mark.parametrize("target", [None, "label"])
@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_table(saved, form, target):
    assert read_table(saved(SAME[form]), target=target).to_dict("list") == EXPECTED


@pytest.mark.parametrize("ending", ["Total,-11.75,\n", "Source: the ledger\n"])
def test_a_line_below_the_table_is_left_out_and_named(saved, ending):
    with pytest.warns(SteelyardWarning, match="row 6"):
        assert read_table(saved(CLEAN + ending)).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["Köln", "北京"]),
        ("utf-8-sig", ["Köln", "北京"]),
        ("utf-16", ["Köln", "北京"]),
        ("utf-16-le", ["Köln", "Genève"]),
        ("gbk", ["北京市朝阳区", "上海市浦东新区"]),
        ("cp932", ["東京都です", "大阪府から"]),
        ("cp1252", ["Marié à Genève", "Célibataire"]),
        ("cp1252", ["München", "São Paulo"]),
    ],
)
def test_encodings(saved, encoding, words):
    text = "place;n\n" + "".join(f"{word};{n}\n" for n, word in enumerate(words * 5))
    table = Table(saved(text, encoding=encoding))
    assert table.read().frame["place"].tolist() == words * 5
    assert any("--encoding" in note for note in table.notes) != encoding.startswith("utf")


@pytest.mark.parametrize(
    ("encoding", "words"), [("cp1251", ["Москва", "Казань"]), ("cp1250", ["Łódź", "Gdańsk"])]
)
def test_other_code_pages_need_the_option(saved, encoding, words):
    path = saved("place;n\n" + "".join(f"{word};1\n" for word in words * 5), encoding=encoding)
    with pytest.warns(SteelyardWarning, match=f"looks wrong.*--encoding.*{encoding}"):
        read_table(path)
    with pytest.raises(InputError, match=r"no column.*--encoding"):
        read_table(path, target="город")
    assert read_table(path, encoding=encoding)["place"].tolist() == words * 5


def test_the_first_foreign_letter_may_come_late(saved, monkeypatch):
    text = "place,n\n" + "Paris,1\n" * 40_000 + "Genève,2\n"
    assert Table(saved(text, encoding="cp1252")).read().frame["place"].iloc[-1] == "Genève"
    monkeypatch.setattr("steelyard.tables.files._MOST_BYTES", 1_000)
    assert read_table(saved(text))["place"].iloc[-1] == "Genève"
    with pytest.raises(InputError, match="--encoding"):
        read_table(saved(text, encoding="cp1252"))


def test_a_wrong_encoding_names_the_option(saved):
    with pytest.raises(InputError, match="--encoding"):
        read_table(saved("a,b\né,1\n", encoding="cp1252"), encoding="utf-8")


def test_gzip_and_standard_input(saved, monkeypatch):
    packed = gzip.compress(CLEAN.encode())
    assert read_table(saved(packed, "t.csv.gz")).to_dict("list") == EXPECTED
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    table = Table("-")
    assert table.read().frame.to_dict("list") == EXPECTED
    assert next(table.batches()).frame.to_dict("list") == EXPECTED


@pytest.mark.parametrize("target", ["last", "3", 3, "column_3"])
def test_without_a_header_the_target_is_a_position(saved, target):
    frame = read_table(saved(CLEAN.partition("\n")[2]), target=target)
    assert frame["column_3"].tolist() == EXPECTED["label"]


def test_without_a_header_no_row_is_lost(saved):
    assert read_table(saved("1,5;2,5;a\n2,5;3,1;b\n4,1;5,5;a\n")).iloc[0].tolist() == [
        1.5,
        2.5,
        "a",
    ]
    assert len(read_table(saved("1,,,,a\n2,3,4,5,b\n4,5,6,7,a\n"))) == 3
    assert len(read_table(saved("x,s,p\nx,y,e\nb,s,e\nx,s,p\nb,y,p\n"))) == 5


def test_without_a_header_titles_are_skipped_and_a_stray_word_is_no_name(saved):
    rows = "0.5,1.5,2.5,a\n0.25,1.25,2.25,b\n0.75,1.75,2.75,a\n"
    for title in ("sep=,\n", "Report,,,\n\n"):
        assert read_table(saved(title + rows)).shape == (3, 4)
    with pytest.raises(InputError, match="row 1: 'about 0"):
        read_table(saved("about " + rows))


def test_a_headerless_file_may_lack_the_target_that_came_first(saved):
    kinds = {"column_2": "number", "column_3": "number"}
    frame = read_table(saved("1,10\n2,20\n"), kinds=kinds)
    assert frame.to_dict("list") == {"column_2": [1, 2], "column_3": [10, 20]}


def test_numbers_as_names(saved):
    assert list(read_table(saved("0,1,2,3\n5.5,6,7,1\n2.5,3,4,0\n"))) == ["0", "1", "2", "3"]
    assert list(read_table(saved("id,2025,2026\n1,5,6\n2,7,8\n"))) == ["id", "2025", "2026"]


def test_text_that_looks_like_syntax(saved):
    text = 'note,n\n\'tis,1\n#5,2\n5" pipe,3\n"a,""b""\nc",4\nboys\',5\n'
    assert read_table(saved(text))["note"].tolist() == [
        "'tis",
        "#5",
        '5" pipe',
        'a,"b"\nc',
        "boys'",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN.replace("Oslo,3", "Oslo,3,5"), "row 4: 4 cells where the table has 3"),
        (CLEAN.replace("Oslo,3,no", "Oslo"), "row 4: 1 cells"),
        (CLEAN + "Kyiv,7", "row 6: 2 cells"),
        (CLEAN + "Kyiv,7,no\n" * 300 + 'Riga,1,"no\nGraz,2,no\n', "row 306: a quote is never"),
        ("a, b\n" + '1, "x"\n' * 300 + '2, "y\n3, z\n', "row 302: a quote is never"),
        ("a,b\n1," + "x" * 1_100_000 + "\n", "longer than the limit"),
        ("a,b\n1," + "x" * 4_100_000 + "\n", "longer than the limit"),
        (
            ",".join(f"c{n}" for n in range(20_001)) + "\n" + "1," * 20_000 + "1\n",
            "limit is 20,000",
        ),
        (gzip.compress(CLEAN.encode() * 50, mtime=0)[:-20], "cut short"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refusals(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize("name", ["a*.csv", "a[1].csv", "it's.csv", "x'); DROP TABLE t; --.csv"])
def test_a_name_that_exists_is_that_file(saved, name):
    saved("other,table\n1,2\n", "a1.csv")
    assert read_table(saved(CLEAN, name)).to_dict("list") == EXPECTED


def test_mistyped_names_get_a_suggestion(saved):
    path = saved(CLEAN)
    with pytest.raises(InputError, match=r"Did you mean 'table.csv'"):
        read_table(path.with_name("tabel.csv"))
    with pytest.raises(InputError, match=r"no column 'lable'. Did you mean 'label'"):
        read_table(path, target="lable")
    assert Table(path, target=" LABEL").target == "label"


def test_rows_are_numbered_as_in_an_editor(saved, small_batches):
    lines = ["Title", "", "n,m"] + [f"{n},1" if n % 700 else " " for n in range(4, 3_000)]
    table = Table(saved("\n".join(lines)))
    batches = list(table.batches())
    assert len(batches) > 3
    assert all(batch.frame["n"].tolist() == batch.rows.tolist() for batch in batches)
    with warnings.catch_warnings(action="error"):
        whole = read_table(table.files[0])
    pd.testing.assert_frame_equal(pd.concat([b.frame for b in batches], ignore_index=True), whole)


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize(
    "texts",
    [
        ['"Hello', "win", 'bye"', "ok"],
        ['"a \\"b\\" c', "win", 'bye"'],
        ['"Hi" she said', "ok"],
        ["ok", '"never closed'],
        ['"', '"'],
    ],
)
def test_between_tabs_a_quote_may_be_only_text(saved, separator, before, texts):
    texts = ["fine"] * before + texts
    for row in ("ham{0}{1}\n", "{1}{0}ham\n"):
        lines = [row.format(separator, text) for text in ["t", *texts]]
        lines[0] = lines[0].replace("ham", "y")
        assert read_table(saved("".join(lines)))["t"].tolist() == texts


def test_between_tabs_a_spreadsheet_still_quotes(saved):
    text = 'y\tt\nham\t"two\n\nlines"\nham\t"say ""hi"""\nham\t"a\tb"\nspam\t"stray\nham\t"ok"\n'
    expected = ["two\n\nlines", 'say "hi"', "a\tb", '"stray', "ok"]
    assert read_table(saved(text))["t"].tolist() == expected


def test_rows_between_two_quotes_in_csv_are_one_cell_and_named(saved):
    with pytest.warns(SteelyardWarning, match="row 2: quotes make one cell of 3 lines"):
        assert len(read_table(saved('y,t\nham,"Hello\nspam,win\nham,bye"\nham,ok\n'))) == 2


def test_aligned_columns_may_hold_spaces(saved):
    cars = '18.0   8   ?\t"chevy, malibu"\n 9.5  10  3.5\t"ford"\n'
    frame = read_table(saved(cars))
    assert frame["column_1"].tolist() == [18, 9.5]
    assert frame["column_4"].tolist() == ["chevy, malibu", "ford"]
    frame = read_table(saved("Home town   Loan size\nNew York    5\nRome        6\n"))
    assert frame.to_dict("list") == {"Home town": ["New York", "Rome"], "Loan size": [5, 6]}
    assert read_table(saved("1\t\t2 a\n3\t4  b\n"), separator=" ").shape == (2, 3)
    assert read_table(saved("y\tt\nham\ta  b\nspam\tc  d\n"))["t"].tolist() == ["a  b", "c  d"]
    assert list(read_table(saved("full name\nJo Smith\nAnn Lee\n"))) == ["full name"]
    with pytest.raises(InputError, match="row 31: 2 cells where the table has 3"):
        read_table(saved("1  2  a\n" * 30 + "1     a\n" + "1  2  b\n"))


@pytest.mark.parametrize("name", ["opened", "opened on"])
@pytest.mark.parametrize("cell", ["31 Jan 2026", "2026-01-31 10:00", "call me back at noon"])
def test_one_column_is_not_split_at_its_spaces(saved, name, cell):
    path = saved(f"{name}\n" + f"{cell}\n" * 20)
    assert list(read_table(path, kinds={name: "category"})) == [name]


def test_a_backslash_escapes_only_what_needs_it(saved):
    frame = read_table(saved('n,note\n1,"say \\"hi\\", twice"\n\\N,E:\\new\n3,"a\\\\b"\n'))
    assert frame["note"].tolist() == ['say "hi", twice', "E:\\new", "a\\b"]
    assert frame["n"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "t", "query": "q"}, "not both"),
        ({"table": "t"}, "names a table in a database"),
        ({"date_order": "ymd"}, "--date-order cannot be 'ymd'"),
        ({"separator": ";;"}, "--separator cannot be ';;'"),
        ({"encoding": "klingon"}, "'klingon' is unknown"),
        ({"separator": "tab", "target": "y"}, "name what separates them"),
        ({"header": False, "target": "y"}, "seems to have no header"),
        ({"target": 4}, "positions run from 1 to 3"),
        ({"kinds": {"city": "town"}}, "kind is one of"),
    ],
)
def test_options_that_do_not_suit_are_refused(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(CLEAN), **options)


def test_a_kind_of_a_models_schema_may_be_named(saved):
    assert read_table(saved(CLEAN), kinds={"amount": "text"})["amount"][0] == "1.5"
