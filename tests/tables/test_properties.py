"""Seeded tables in random dialects read back; damaged files give a result or our own error."""

import csv
import gzip
import io
import os
import random

import numpy as np
import pandas as pd
import pytest

from steelyard import InputError
from steelyard.tables.costsfile import read_costs
from steelyard.tables.table import Table
from steelyard.tables.writers import open_writer

ROUNDS = int(os.environ.get("STEELYARD_FUZZ_ROUNDS", 12))
WORDS = ["web", "NA", "None", "a, b", "c; d", "e|f", 'the "best"', "two\nlines", "Köln", "O'Neil"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d, %Y", "%Y/%m/%d"]


def random_table(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(5, 60))
    frame = pd.DataFrame(
        {
            "id": [f"{n:06d}" for n in range(rows)],
            "amount": (rng.normal(size=rows) * 10.0 ** rng.integers(0, 7, rows)).round(2),
            "word": ["web", *rng.choice(WORDS, rows - 1)],
            "day": pd.Timestamp("2026-01-25") + pd.to_timedelta(np.arange(rows) * 7, "D"),
            "label": rng.choice(["yes", "no"], rows),
        }
    )
    frame.loc[2, "amount"] = np.nan
    return frame[rng.permutation(frame.columns)]


def in_a_random_dialect(frame, choose):
    decimal, thousands = choose([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0")])
    marks = str.maketrans({".": decimal, ",": thousands})
    money, gap = choose(["{}", "{}", "${}", "{} €"]), choose(["", "?", "NULL", "#N/A", "na"])
    amounts = [money.format(f"{x:,.2f}".translate(marks)) if x == x else gap for x in frame.amount]
    cells = frame.assign(amount=amounts, day=frame["day"].dt.strftime(choose(DATES)))
    text = io.StringIO(newline="")
    writer = csv.writer(
        text,
        delimiter=choose(",;\t|"),
        quoting=choose([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=choose(["\n", "\r\n"]),
    )
    padding = choose([[], [""]])
    writer.writerows(choose([[], [], [["Export of May, 2026"], []], [["Report", "", "", "", ""]]]))
    writer.writerows([*row, *padding] for row in [cells.columns, *cells.to_numpy()])
    content = text.getvalue().encode(choose(["utf-8", "utf-8-sig", "utf-16"]))
    return choose([bytes, gzip.compress])(content)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_table_in_a_random_dialect_reads_back(saved, tmp_path, seed):
    frame = random_table(seed)
    table = Table(saved(in_a_random_dialect(frame, random.Random(seed).choice)))
    batch = table.read()
    pd.testing.assert_frame_equal(batch.frame, frame, check_dtype=False, check_exact=True)
    with open_writer(tmp_path / "out.csv", like=table) as writer:
        writer.write(pd.DataFrame({"p": np.full(len(batch), 0.125)}), beside=batch)
    again = Table(tmp_path / "out.csv").read().frame
    pd.testing.assert_frame_equal(again, batch.frame.assign(p=0.125))


SEEDS = {
    "csv": b'a;b;c;d\n1,5;"x y";31/01/2026 10:00;$1.200\n2;z;1 Feb 2026;(3)\n?;;2026-01-01;4\n',
    "jsonl": b'{"a": 1.5, "b": {"c": "\\u00e9"}}\n{"a": null, "d": [1, true]}\n',
    "arff": b"@relation r\n@attribute 'a b' real\n@attribute c {x,'y z'}\n@data\n1,'y z'\n{0 2}\n",
    "libsvm": b"+1 1:0.5 3:2\n-1 qid:1 2:1 # note\n",
    "costs": b"actual,a,b\na,0,1.5\nb,2*x,0\n",
    "parquet": None,
    "xlsx": None,
}
PIECES = [*(bytes([byte]) for byte in b"\"',;:{}[]%@\\\n\r\t -.e09\0\xff"), b"\\ud800", b"9" * 30]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        piece = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1)])
        content[start : start + rng.choice([0, 1, len(piece), len(piece), 12])] = piece
    return bytes(content)


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("form", SEEDS)
def test_a_damaged_file_gives_a_result_or_our_own_error(saved, tmp_path, form):
    if (content := SEEDS[form]) is None:
        with open_writer(tmp_path / f"seed.{form}") as writer:
            writer.write(random_table(0).head(4))
        content = (tmp_path / f"seed.{form}").read_bytes()
    rng = random.Random(0)
    refused = 0
    for _ in range(ROUNDS):
        path = saved(damaged(content, rng), "damaged")
        try:
            if form == "costs":
                read_costs(path)
            else:
                whole = Table(path).read()
                assert len(whole.frame) == sum(map(len, Table(path).batches())) > 0
        except InputError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused
