"""Nested records with optional keys, by every route."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from steelyard import InputError, load, read_table
from steelyard.cli import run
from steelyard.jobs.large import predict_large


def record(rng):
    amount, coupon = round(rng.uniform(1, 100), 2), rng.random() < 0.3
    row = {"pay": {"amount": amount, "card": {"kind": str(rng.choice(["debit", "credit"]))}}}
    row |= {"tags": ["new"] if rng.random() < 0.5 else ["old", "loyal"]}
    row |= {"coupon": {"share": round(rng.random(), 2)}} if coupon else {}
    return row | {"y": int(rng.random() < amount / 300 + 0.3 * coupon)}


def write(path, records):
    path.write_text("".join(json.dumps(x) + "\n" for x in records))
    return path


@pytest.fixture(scope="module")
def records():
    rng = np.random.default_rng(0)
    return [record(rng) for _ in range(400)]


@pytest.fixture(scope="module")
def model(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    options = f"--target y --fn pay.amount --fp 10 --method logistic -o {folder / 'm'}"
    assert run(["fit", str(write(folder / "t.jsonl", records)), *options.split()]) == 0
    return load(folder / "m")


def test_an_object_that_is_null_has_each_key_missing(model, records):
    whole, each = (records[0] | {"pay": {"amount": 5, "card": x}} for x in (None, {"kind": None}))
    np.testing.assert_array_equal(model.predict_proba([whole]), model.predict_proba([each]))


def test_a_model_takes_its_own_records(model, records, tmp_path):
    predict_large(model, write(tmp_path / "t.jsonl", records), tmp_path / "all.parquet")
    plain = [at for at, row in enumerate(records) if "coupon" not in row][:20]
    expected = pd.read_parquet(tmp_path / "all.parquet")["p_1"][plain]
    rows = [records[at] for at in plain]

    predict_large(model, write(tmp_path / "few.jsonl", rows), tmp_path / "few.parquet")
    written = pd.read_parquet(tmp_path / "few.parquet")
    np.testing.assert_allclose(written["p_1"], expected)
    assert "coupon.share" not in written
    for table in (rows, pd.DataFrame(rows), pd.json_normalize(rows)):
        np.testing.assert_allclose(model.predict_proba(table)[:, 1], expected)
    assert model.decisions(rows[0]).probabilities[0, 1] == pytest.approx(expected.iloc[0])


def test_records_in_memory_make_the_same_model(model, records, tmp_path):
    rows = [{key: value for key, value in row.items() if key != "y"} for row in records]
    read = read_table(write(tmp_path / "t.jsonl", records), target="y").drop(columns="y")
    row = next(row for row in rows if "coupon" not in row)
    for X in (rows, read):
        again = clone(model).fit(X, [row["y"] for row in records])
        np.testing.assert_allclose(again.predict_proba(row), model.predict_proba(row))


def test_a_key_that_training_always_had_is_still_needed(model, records):
    with pytest.raises(InputError, match=r"no column 'pay\.card\.kind'"):
        model.predict(records[0] | {"pay": {"amount": 5}})
