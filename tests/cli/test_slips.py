"""What goes wrong between one command and the next, or between one month and the next."""

from pathlib import Path

import pandas as pd
import pytest

FIT = "--target label --drop id --method logistic -o m.steelyard"


@pytest.fixture
def train(tables):
    return pd.read_csv(tables / "train.csv", dtype={"id": str})


def test_the_decimal_option_settles_the_costs_file_too(steelyard, model, tables):
    Path("costs.csv").write_text("actual;ok;fraud\nok;0;1,500\nfraud;5,250;0\n")
    command = "evaluate", model, tables / "new.csv", "--costs costs.csv --json"
    assert "--decimal" in steelyard(*command).err
    assert (
        "costs 5.25, a false alarm 1.5." in steelyard(*command, "--decimal comma").json["notes"][0]
    )


@pytest.mark.parametrize("cell", ["1,5", "$20", "5%"])
def test_a_dressed_number_is_not_taken_for_a_column(steelyard, tables, cell):
    ran = steelyard("fit", tables / "train.csv", FIT, "--fp 1 --fn", cell)
    assert ran.status == 2
    assert "not a plain number" in ran.err


def test_a_model_or_a_report_never_replaces_a_table(steelyard, model, tables):
    Path("kept.csv").write_text("kept")
    data = tables / "new.csv"
    for parts in [
        ("fit", data, "--target label -o kept.csv"),
        ("fit", data, FIT, "--report kept.csv"),
        ("evaluate", model, data, "--report kept.csv"),
        ("compare", data, "--target label --report -"),
    ]:
        ran = steelyard(*parts)
        assert ran.status == 2
        assert "a name for a table" in ran.err or "no name for a page" in ran.err
    assert [path.read_text() for path in Path().iterdir()] == ["kept"]


def test_an_overlong_output_name_is_refused(steelyard, model, tables):
    ran = steelyard("predict", model, tables / "new.csv", "-o", "a" * 300 + ".csv")
    assert ran.status == 2
    assert "too long" in ran.err


def test_a_column_that_was_empty_may_be_filled_or_gone(steelyard, tables, train):
    train.assign(remark=None).to_csv("empty.csv", index=False)
    train.assign(remark="rang twice").to_csv("filled.csv", index=False)
    assert "empty in every row: 'remark'" in steelyard("fit empty.csv", FIT).err
    for data in ("filled.csv", tables / "new.csv"):
        assert steelyard("predict m.steelyard", data, "-o out.csv").status == 0


def test_fitting_a_resampled_table_is_called_out(steelyard, tables):
    steelyard("resample", tables / "train.csv", "--target label --method smote -o more.csv")
    fitted = steelyard("fit more.csv", FIT, "--json").json
    assert not {"synthetic", "fraction", "partner_row"} & set(fitted["features"])
    assert any("written by resample" in warning for warning in fitted["warnings"])


def test_evaluate_refuses_costs_that_leak_the_target(steelyard, model, train):
    train.assign(loss=train["amount"] * (train["label"] == "fraud")).to_csv("t.csv", index=False)
    for column, complaint in [("loss", "gives the label away"), ("label", "is the target")]:
        ran = steelyard("evaluate", model, "t.csv --fp 1 --fn", column)
        assert ran.status == 2
        assert complaint in ran.err


def test_evaluating_one_class_is_called_out(steelyard, model, train):
    train[train["label"] == "ok"].to_csv("ok.csv", index=False)
    found = steelyard("evaluate", model, "ok.csv --json").json
    assert any("Every labelled row is 'ok'" in warning for warning in found["warnings"])


def test_predictions_can_be_read_back(steelyard, train):
    train.rename(columns={"risk": "=risk"}).assign(decision="x").to_csv("t.csv", index=False)
    steelyard("fit t.csv", FIT, "--drop decision")
    assert "written as 'input_decision'" in steelyard("predict m.steelyard t.csv -o out.csv").err
    before, after = (steelyard("evaluate m.steelyard --json", x).json for x in ("t.csv", "out.csv"))
    assert after["by_class"] == before["by_class"]


def test_dates_may_come_as_milliseconds(steelyard, model, tables, train):
    ticks = pd.to_datetime(train["when"]).dt.as_unit("ms").astype("int64")
    train.assign(when=ticks).to_json("t.jsonl", orient="records", lines=True)
    steelyard("predict", model, "t.jsonl -o out.parquet")
    assert (pd.read_parquet("out.parquet")["when"] == pd.to_datetime(train["when"])).all()


def test_a_comparison_states_its_costs_and_the_rows_left_out(steelyard, tables):
    options = "--target label --fn amount --fp 10 --time when --method logistic --json"
    notes = " ".join(steelyard("compare", tables / "train.csv", options).json["notes"])
    assert "A missed 'fraud' row costs the row's 'amount', a false alarm 10." in notes
    assert "earliest rows" in notes


def test_the_model_remembers_what_stood_for_a_missing_value(steelyard, train):
    train.to_csv("gaps.csv", index=False)
    train.to_csv("coded.csv", index=False, na_rep="-999")
    train.fillna(-999).to_csv("floats.csv", index=False)
    steelyard("fit coded.csv", FIT, "--missing -999")
    steelyard("predict m.steelyard gaps.csv -o out.csv")
    expected = pd.read_csv("out.csv")["p_fraud"].tolist()
    for name in ("coded.csv", "floats.csv"):
        assert steelyard("predict m.steelyard", name, "-o out.csv").status == 0
        assert pd.read_csv("out.csv")["p_fraud"].tolist() == expected


def test_an_earlier_runs_reasons_do_not_pass_for_new_ones(steelyard, model, tables):
    steelyard("predict", model, tables / "new.csv", "-o old.csv --capacity 5 --reasons 1")
    steelyard("predict", model, "old.csv -o out.csv")
    old, out = pd.read_csv("old.csv"), pd.read_csv("out.csv")
    assert not {"gain", "rank", "reason_1"} & set(out)
    assert out["input_rank"].tolist() == old["rank"].tolist()


def test_categories_that_are_fractions_survive_another_decimal_mark(steelyard, train):
    train["grade"] = (train.pop("risk") > 1) + 0.5
    train.to_csv("point.csv", index=False)
    train.to_csv("comma.csv", index=False, sep=";", decimal=",")
    steelyard("fit point.csv", FIT, "--category grade")
    point, comma = (steelyard(f"evaluate m.steelyard {x}.csv --json") for x in ("point", "comma"))
    assert comma.json["by_class"] == point.json["by_class"]


def test_a_bad_option_is_refused_before_the_table_is_opened(steelyard):
    for command, said in [
        ("fit -o m.steelyard --method logistik", "Did you mean 'logistic'?"),
        ("fit -o m.steelyard --budget 0", "budget"),
        ("fit -o m.steelyard --confidence 90%", "--confidence needs"),
        ("fit -o m.steelyard --min-recall most", "'most' is not a share"),
        ("fit -o m.steelyard --increasing a --decreasing a", "'a' cannot be both"),
        ("compare --method smot", "method must be"),
        ("compare --folds 1", "folds"),
    ]:
        ran = steelyard(command, "absent.csv --target label")
        assert ran.status == 2 and said in " ".join(ran.err.split())


def test_a_column_of_words_is_no_cost(steelyard):
    Path("t.csv").write_text("city,label\nOslo,a\nLima,b\n")
    ran = steelyard("fit t.csv --target label --fn city --fp 1 -o m.steelyard")
    assert "'city' should hold numbers, but has 'Lima', 'Oslo'" in " ".join(ran.err.split())
