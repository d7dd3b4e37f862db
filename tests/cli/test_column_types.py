"""Columns whose meaning once depended on the route by which they came."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from awkward_tables import ledger
from saved_models import FOLDERS
from sklearn.linear_model import LogisticRegression

from steelyard import (
    AutoCostClassifier,
    Costs,
    InputError,
    SteelyardWarning,
    load,
    read_table,
    save,
)
from steelyard.features import TableSchema
from steelyard.meta import LeastCostClassifier
from steelyard.tables.table import Table
from steelyard.tables.writers import open_writer

ROWS = 400
FIT = "--target y --positive 1 --fn 5 --fp 1 --method logistic --seed 0 -o m"
NAN = np.nan


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(frame, costs=None):
    costs = costs or Costs.binary(1, fn=5, fp=1)
    model = AutoCostClassifier(costs, method="logistic", random_state=0)
    return model.fit(frame.drop(columns="y"), frame["y"])


def read_by_each_route(cells, tmp_path):
    frame = pd.DataFrame({"c": cells, "other": 0.5})
    frame.to_csv(tmp_path / "t.csv", index=False)
    tables = [frame, pl.DataFrame({"c": cells, "other": 0.5}), read_table(tmp_path / "t.csv")]
    schemas = list(map(TableSchema.fit, tables))
    return [
        (x.columns[0].kind, x.encode(X)[:, 0].tolist())
        for x, X in zip(schemas, tables, strict=True)
    ]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1.5", "-", "missing", "4"], "number", [1.5, NAN, NAN, 4]),
        (["1", "-", "missing", "4"], "number", [1, NAN, NAN, 4]),
        (["0.5", "inf", None, "-Infinity"], "number", [0.5, np.inf, NAN, -np.inf]),
        (["$1,200", "$0", "($3)"], "number", [1200, 0, -3]),
        (["1 days 02:00:00", "0 days 00:00:30"], "number", [93_600, 30]),
        (["26:00:00", "0:00:30"], "number", [93_600, 30]),
        (["14:05:31", "2:05 AM", None], "time", [50_731, 7_500, NAN]),
        (["Dec-2015", "Jan-1970"], "date", [16_770, 0]),
        (["2015-12", "1970-01"], "date", [16_770, 0]),
        (["2015Q4", "1970Q1"], "date", [16_709, 0]),
        (["9999-12-31", "0001-01-01", "1970-01-02"], "date", [2_932_896, -719_162, 1]),
        (["16-Mar-39", "02-Jul-71", "01-Jan-98"], "date", [-11_249, 547, 10_227]),
    ],
)
def test_text_means_the_same_in_a_frame_and_a_file(cells, kind, values, tmp_path):
    np.testing.assert_equal(read_by_each_route(cells, tmp_path), [(kind, values)] * 3)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (pd.Series([datetime.timedelta(hours=26), None], dtype=object), "number", [93_600, NAN]),
        (pd.to_timedelta([90, None], "s").as_unit("ms"), "number", [90, NAN]),
        ([datetime.time(14, 5, 31), None], "time", [50_731, NAN]),
        ([b"web", b"shop", b"web", b"?"], "category", [0, 1, 0, NAN]),
        (pd.PeriodIndex(["2015-12", None], freq="M"), "date", [16_770, NAN]),
    ],
)
def test_typed_cells(cells, kind, values, tmp_path):
    frame = pd.DataFrame({"c": cells, "other": 0.5})
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (frame, read_table(tmp_path / "t.parquet")):
        schema = TableSchema.fit(table)
        np.testing.assert_equal(
            (schema.columns[0].kind, schema.encode(table)[:, 0]), (kind, values)
        )


def test_a_stray_word_in_a_frame_is_refused_by_its_row(rng):
    cells = rng.normal(size=50).astype(object)
    cells[6] = "pending"
    with pytest.raises(InputError, match=r"'c' should hold numbers, but row 7 has 'pending'"):
        TableSchema.fit(pd.DataFrame({"c": cells}))


def test_infinity_lies_beyond_every_finite_value(steelyard, rng):
    ratio = rng.choice([np.inf, NAN, 0], ROWS, p=[0.1, 0.3, 0.6]) + rng.random(ROWS)
    y = (rng.random(ROWS) < np.where(ratio == np.inf, 0.8, 0.02)).astype(int)
    frame = pd.DataFrame({"ratio": ratio, "noise": rng.normal(size=ROWS), "y": y})
    frame.to_csv("t.csv", index=False)
    steelyard("fit t.csv", FIT)
    for model in (load("m"), fitted(frame)):
        assert model.predict(frame).tolist() == (ratio == np.inf).tolist()


@pytest.fixture
def nights(rng):
    """Positive from midnight to six in Kolkata."""
    seconds = pd.to_timedelta(rng.integers(0, 300 * 86_400, ROWS), "s")
    local = pd.Series(pd.Timestamp("2025-01-01") + seconds)
    return pd.DataFrame({"when": local, "y": (local.dt.hour < 6).astype(int)})


@pytest.mark.parametrize("as_text", [False, True])
def test_a_zone_on_one_side_keeps_the_local_hour(nights, as_text):
    def at(times):
        return nights.assign(when=times.astype(str) if as_text else times)

    zoned = nights["when"].dt.tz_localize("Asia/Kolkata")
    with_zone, without = fitted(at(zoned)), fitted(at(nights["when"]))
    expected = without.predict_proba(nights)
    assert (without.predict(nights) == nights["y"]).mean() > 0.9
    for times in (nights["when"], zoned, zoned.dt.tz_convert("UTC")):
        np.testing.assert_allclose(with_zone.predict_proba(at(times)), expected)
    np.testing.assert_allclose(without.predict_proba(at(zoned)), expected)
    with pytest.raises(InputError, match="UTC"):
        without.predict(at(zoned.dt.tz_convert("UTC")))


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_spreadsheets_day_numbers_are_the_dates(steelyard, nights, ending):
    model = fitted(nights)
    save(model, "m")
    days = nights.assign(when=(nights["when"] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))
    {
        "csv": lambda: days.to_csv("t.csv", index=False, sep=";", decimal=","),
        "xlsx": lambda: days.to_excel("t.xlsx", index=False),
        "jsonl": lambda: days.to_json("t.jsonl", orient="records", lines=True),
        "parquet": lambda: days.to_parquet("t.parquet"),
    }[ending]()
    steelyard(f"predict m t.{ending} -o out.parquet")
    expected = model.decisions(nights).expected_cost
    np.testing.assert_allclose(pd.read_parquet("out.parquet")["expected_cost"], expected)
    np.testing.assert_allclose(model.decisions(days).expected_cost, expected)


def test_a_code_finds_its_level_without_its_zeros():
    schema = TableSchema.fit(pd.DataFrame({"c": ["02134"] * 3 + ["007"] * 2 + ["07"]}))
    np.testing.assert_equal(schema.encode(pd.DataFrame({"c": [2134, 7]})), [[0], [NAN]])


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (-1, 1), ("00", "01"), ("no", "yes")])
def test_labels_keep_their_type(steelyard, nights, labels):
    nights["y"] = np.array(labels)[nights["y"]]
    nights.to_csv("t.csv", index=False)
    steelyard("fit t.csv", FIT.replace("--positive 1", f"--positive {labels[1]}"))
    for found in (load("m").predict(nights), read_table("t.csv", target="y")["y"]):
        assert json.dumps(sorted(set(found.tolist()))) == json.dumps(labels)


def test_common_spellings_that_differ_stay_apart(steelyard, rng):
    grade = rng.choice(["a", "A", "b"], ROWS).astype(object)
    frame = pd.DataFrame({"grade": grade, "y": (grade == "A").astype(int)})
    frame.loc[np.flatnonzero(grade == "b")[:2], "grade"] = "B"
    frame.to_csv("t.csv", index=False)
    assert "'B' with 'b'" in steelyard("fit t.csv", FIT).err
    with pytest.warns(SteelyardWarning, match="'B' with 'b'"):
        models = load("m"), fitted(frame)
    for model in models:
        assert sorted(model.schema_.columns[0].levels) == ["A", "a", "b"]
        assert model.predict(frame).tolist() == frame["y"].tolist()


def test_large_whole_prices_are_numbers(steelyard, rng):
    price = rng.integers(10**8, 10**9, ROWS)
    frame = pd.DataFrame({"price": price, "x": rng.normal(size=ROWS), "y": 1 * (price > 8e8)})
    frame.to_csv("t.csv", index=False)
    steelyard("fit t.csv", FIT)
    assert load("m").schema_.kinds["price"] == fitted(frame).schema_.kinds["price"] == "number"


def test_a_label_with_a_full_stop_or_in_full_width_is_the_same(steelyard, nights):
    plain = nights.assign(y=np.array(["<=50K", "good"])[nights["y"]])
    plain.to_csv("t.csv", index=False)
    plain.replace({"<=50K": "<=50K.", "good": "ｇｏｏｄ"}).to_csv("other.csv", index=False)
    steelyard("fit t.csv", FIT.replace("--positive 1", "--positive good"))
    first, second = (steelyard("evaluate m --json", x).json for x in ("t.csv", "other.csv"))
    assert first["by_class"] == second["by_class"]


def test_several_positive_labels_make_one_class(steelyard, nights, rng):
    bad, good = (rng.choice(x, ROWS) for x in (["Default", "Late"], ["Paid", "Current"]))
    nights.assign(y=np.where(nights["y"], bad, good)).to_csv("t.csv", index=False)
    steelyard("fit t.csv", FIT.replace("--positive 1", "--positive late --positive Default"))
    model = load("m")
    assert model.classes_.tolist() == ["Default or Late", "other"]
    np.testing.assert_allclose(
        model.predict_proba(nights), fitted(nights).predict_proba(nights)[:, ::-1], atol=1e-6
    )
    assert steelyard("evaluate m t.csv --json").json["savings"] > 0.5
    assert model.score(nights, pd.read_csv("t.csv")["y"]) > 0.9


@pytest.mark.parametrize("drop", ["", "--drop amount"])
def test_a_cost_column_keeps_its_code_for_a_missing_value(steelyard, nights, rng, drop):
    nights["amount"] = np.where(rng.random(ROWS) < 0.1, -999, rng.integers(3, 20, ROWS))
    nights.to_csv("t.csv", index=False)
    steelyard("fit t.csv --missing -999", drop, FIT.replace("--fn 5", "--fn amount"))
    steelyard("predict m t.csv -o out.csv")
    with pytest.warns(SteelyardWarning):
        found = load("m").decisions(nights).expected_cost
    np.testing.assert_allclose(found, pd.read_csv("out.csv")["expected_cost"], atol=1e-3)


def test_a_format_1_model_reads_files_by_its_old_rules(steelyard):
    path, rows = FOLDERS[0] / "command-line.steelyard", ledger(4)[0]
    model = load(path)
    assert model.classes_.tolist() == ["0", "1"]
    assert model.score(rows, model.predict(rows).astype(int)) == 1
    ticks = np.array([-1, 0, 1, 2])
    for stored, meant in [(np.inf, NAN), (ticks.astype("m8[ms]"), ticks)]:
        rows.assign(risk=stored).to_parquet("t.parquet")
        steelyard("predict", path, "t.parquet -o out.csv")
        expected = model.predict_proba(rows.assign(risk=meant))[:, 1]
        np.testing.assert_allclose(pd.read_csv("out.csv")["p_1"], expected)


def test_resampled_durations_keep_their_spelling(steelyard, nights):
    nights.assign(waited=nights["when"] - nights["when"].min()).to_csv("t.csv", index=False)
    steelyard("resample t.csv --target y --method smote -o out.csv")
    assert set(pd.read_csv("out.csv")["waited"]) == set(pd.read_csv("t.csv")["waited"])


def test_parquet_output_refuses_an_offset_after_times_without_one(tmp_path):
    batches = []
    for cell in ("2026-01-31 10:00", "2026-01-31 10:00+01:00"):
        (tmp_path / "t.csv").write_text(f"when,x\n{cell},1\n")
        batches.append(Table(tmp_path / "t.csv").read())

    def write():
        with open_writer(tmp_path / "out.parquet") as writer:
            for batch in batches:
                writer.write(pd.DataFrame({"decision": [1]}), batch)

    with pytest.raises(InputError, match="'when' has times with an offset"):
        write()


def test_a_wrapped_estimator_prices_a_dict():
    X, y = ledger(100)
    costs = Costs.binary(1, fn="amount", fp=8)
    model = LeastCostClassifier(LogisticRegression(), costs).fit(X[["amount"]], y)
    assert [model.predict({"amount": amount})[0] for amount in (1, 900)] == [0, 1]


def test_a_log_is_the_same_however_its_days_are_numbered(steelyard, rng):
    day, card = np.sort(rng.integers(20_100, 20_190, 1500)), rng.integers(0, 40, 1500)
    log = pd.DataFrame({"card": [f"c{x}" for x in card], "x": rng.normal(size=1500)})
    log["y"] = 1 * (rng.random(1500) < np.where((card + day // 20) % 8, 0.03, 0.8))
    dates = pd.to_datetime(day, unit="D")
    spelled = {"iso": dates, "digits": dates.strftime("%Y%m%d"), "days": day}
    spelled |= {"seconds": 86_400 * day, "milliseconds": 86_400_000 * day}
    for name, times in spelled.items():
        log.assign(day=times)[:1300].to_csv(f"{name}.csv", index=False)
        log.assign(day=times)[1300:].to_csv(f"new-{name}.csv", index=False)

    def scores(trained, *sent):
        steelyard(f"fit {trained}.csv --time day --entity card --label-delay 2d", FIT)
        assert load("m").recipe_.names
        for name in sent:
            steelyard(f"predict m new-{name}.csv --history {trained}.csv -o {trained}-{name}.csv")
            yield pd.read_csv(f"{trained}-{name}.csv")["p_1"].tolist()

    first, *others = *scores("iso", *spelled), *scores("digits", "digits")
    assert np.ptp(first) > 0.3
    assert others == [first] * 5
    seconds, milliseconds = scores("seconds", "seconds", "milliseconds")
    assert seconds == milliseconds
