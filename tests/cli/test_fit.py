from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steelyard import load

FIT = "--target label --method logistic -o m.steelyard"


@pytest.fixture
def train(tables):
    return pd.read_csv(tables / "train.csv", dtype={"id": str})


def test_json_is_the_models_estimate(steelyard, tables, train):
    found = steelyard("fit", tables / "train.csv", FIT, "--fn 5 --fp 1 --json").json
    model = load("m.steelyard")
    counts = train["label"].value_counts().to_dict()
    baseline = min(5 * counts["fraud"], counts["ok"]) / 500
    cost = (5 * found["missed"] + found["flagged"] - found["caught"]) / 500

    assert (found["rows"], found["class_counts"]) == (500, counts)
    assert found["cost_per_row"] == pytest.approx(cost) == model.promise_.cost_per_row
    assert found["baseline_cost_per_row"] == pytest.approx(baseline)
    assert found["saving_per_row"] == pytest.approx(baseline - cost)
    assert found["savings"] == pytest.approx(1 - cost / baseline)
    assert found["savings_interval"][0] < found["savings"] < found["savings_interval"][1]
    kinds = {"amount": "number", "channel": "category", "when": "date"}
    assert kinds.items() <= found["features"].items()
    assert "id" not in found["features"]
    assert any("'id'" in warning for warning in found["warnings"])
    assert "the rarer class, 'fraud', is positive" in found["notes"][0]


def test_the_summary_is_in_words_and_warnings_go_to_standard_error(steelyard, tables):
    ran = steelyard("fit", tables / "train.csv", FIT)
    assert ran.status == 0
    for phrase in (
        "balanced",
        "rarer class",
        "Baseline",
        "95% interval",
        "Flagged",
        "Recall",
        "Precision",
        "AUC",
    ):
        assert phrase in ran.out
    assert "Warning" not in ran.out
    assert ran.err.count("Warning: Left out of the features: 'id'") == 1
    assert all(line.startswith("Warning: ") for line in ran.err.splitlines())


def test_one_seed_gives_one_file(steelyard, tables):
    files = []
    for seed in (3, 3, 4):
        steelyard("fit", tables / "train.csv", FIT, "--seed", seed)
        files.append(Path("m.steelyard").read_bytes())
    assert files[0] == files[1] != files[2]


def test_a_positive_class_without_costs_is_balanced(steelyard, tables):
    found = steelyard("fit", tables / "train.csv", FIT, "--positive OK --json").json
    assert found["positive"] == "ok"
    assert found["baseline_cost_per_row"] == pytest.approx(0.5)


def test_a_capacity_binds_the_model_and_the_baseline(steelyard, tables):
    found = steelyard("fit", tables / "train.csv", FIT, "--fn 50 --fp 1 --capacity 4% --json").json
    assert (found["flagged"], found["capacity"]) == (20, 0.04)
    assert found["gain_cut"] == load("m.steelyard").gain_cut_ > 0
    assert "4.0%" in found["baseline"]


def test_many_classes_from_a_costs_file_with_unlabelled_rows(steelyard, train):
    train.loc[train["risk"] < -1.2, "label"] = "error"
    train.loc[:2, "label"] = None
    train.to_csv("three.csv", index=False)
    Path("costs.csv").write_text("actual,ok,fraud,error\nok,0,1,1\nfraud,amount,0,2\nerror,3,1,0\n")
    found = steelyard("fit three.csv", FIT, "--costs costs.csv --drop amount --json").json
    assert found["rows"] == 497
    assert found["costs"]["fraud"] == {"error": 2, "fraud": 0, "ok": "amount"}
    assert "amount" not in found["features"]
    assert any("3 rows have no label" in warning for warning in found["warnings"])


def test_groups_and_times_choose_the_validation(steelyard, train):
    train.assign(shop=np.arange(500) % 40).to_csv("shops.csv", index=False)
    grouped = steelyard("fit shops.csv", FIT, "--group SHOP --json").json
    assert grouped["validation"]["kind"] == "grouped"
    assert "shop" not in grouped["features"]
    assert "whole groups" in _page(steelyard, "evaluate m.steelyard shops.csv")
    forward = steelyard("fit shops.csv", FIT, "--time when --json").json
    assert (forward["validation"]["kind"], forward["rows"]) == ("forward", 500)


def _page(steelyard, command):
    assert steelyard(command, "--report page.html").status == 0
    return Path("page.html").read_text(encoding="utf-8")


def test_novelty_reports_the_share_diverted(steelyard, tables, train):
    options = "--fn 5 --fp 1 --novelty ok --alarm-budget 3% --json"
    assert 0 < steelyard("fit", tables / "train.csv", FIT, options).json["diverted_share"] < 0.05
    train.assign(risk=-9.0, amount=1e6, age=300).head(20).to_csv("odd.csv", index=False)
    assert "Diverted" in steelyard("predict m.steelyard odd.csv -o out.csv --reasons 1").out
    novel = pd.read_csv("out.csv").query("novel")
    assert len(novel) > 0
    assert set(novel["reason_1"]) == {"unlike the ok rows in training"}


def test_compare_lists_methods_from_the_cheapest(steelyard, tables):
    names = ["logistic", "logistic + least cost"]
    methods = [part for name in names for part in ("--method", Path(name))]
    command = "compare", tables / "train.csv", "--target label --fn 5 --fp 1 --folds 2", *methods
    found = steelyard(*command, "--json --report page.html").json["methods"]
    assert {method["name"] for method in found} == set(names)
    assert found[0]["cost_per_row"] <= found[1]["cost_per_row"]
    assert found[0]["seconds"] > 0
    assert f"Cheapest: {found[0]['name']}" in Path("page.html").read_text(encoding="utf-8")
    assert f"Cheapest: {found[0]['name']}" in steelyard(*command).out


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--target lable", "Did you mean 'label'"),
        ("--positive fruad --fn 5 --fp 1", "Did you mean 'fraud'"),
        ("--fn 5", "both --fn"),
        ("--fn 5 --fp 1 --costs c.csv", "cannot go with"),
        ("--fn amont --fp 1", "Did you mean 'amount'"),
        ("--fn channel --fp 1", "'channel' should hold numbers"),
        ("--fn label --fp 1", "is the target"),
        ("--fn inf --fp 1", "finite"),
        ("--fn 0 --fp 0", "cannot matter"),
        ("--drop label", "is the target"),
        ("--group shop", "no column 'shop'"),
        ("--time channel", "dates or numbers"),
        ("--capacity 150%", "--capacity"),
        ("--capacity 1,000", "--capacity"),
        ("--capacity 1.000", "--capacity"),
        ("--drop id,age", "one column at a time"),
        ("--report older.steelyard", "no name for a page"),
        ("--alarm-budget 2%", "needs --novelty"),
        ("--method logistc", "Did you mean 'logistic'"),
        ("--budget -1", "budget"),
        ("--report m.steelyard", "file of its own"),
        ("--report nowhere/page.html", "no folder"),
        ("--report .", "folder"),
    ],
)
def test_bad_input_is_named_and_touches_no_file(steelyard, tables, options, complaint):
    Path("m.steelyard").write_text("old")
    ran = steelyard("fit", tables / "train.csv", FIT, options)
    assert (ran.status, ran.out) == (2, "")
    assert complaint in ran.err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("m.steelyard", "old")]


@pytest.mark.parametrize("verb", ["fit", "compare", "refit"])
@pytest.mark.parametrize(("column", "cell"), [("amount", np.inf), ("when", None)])
def test_a_bad_row_is_numbered_as_in_the_file(steelyard, tables, train, verb, column, cell):
    train.loc[:9, "label"] = None
    train.loc[149, column] = cell
    train.to_csv("t.csv", index=False)
    options = "--target label --method logistic --fn amount --fp 1 --time when"
    if verb == "refit":
        steelyard("fit", tables / "train.csv", options, "-o m.steelyard")
    words = {
        "fit": f"t.csv {options} -o new.steelyard",
        "compare": f"t.csv {options}",
        "refit": "m.steelyard t.csv -o new.steelyard",
    }
    ran = steelyard(verb, words[verb])
    assert ran.status == 2
    assert "in row 151" in " ".join(ran.err.split())


@pytest.mark.parametrize("command", [f"fit {FIT}", "compare --target label --method lda"])
def test_a_parquet_file_without_rows_is_refused(steelyard, train, command):
    train[:0].to_parquet("t.parquet")
    ran = steelyard(command, "t.parquet")
    assert ran.status == 2
    assert "t.parquet has no rows" in " ".join(ran.err.split())
