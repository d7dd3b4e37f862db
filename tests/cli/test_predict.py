from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steelyard import Costs, decide, load, metrics, save
from steelyard.linear import NewtonLogisticRegression
from support import blobs

COSTS = Costs.binary("fraud", fn="amount", fp=10)


@pytest.fixture
def new(tables):
    return pd.read_csv(tables / "new.csv", dtype={"id": str})


@pytest.fixture
def predicted(steelyard, model, tables):
    def output(*options, data=tables / "new.csv"):
        ran = steelyard("predict", model, data, "-o out.csv", *options)
        assert ran.status == 0, ran.err
        return pd.read_csv("out.csv", dtype={"id": str})

    return output


def test_rows_come_back_in_order_with_the_models_decisions(predicted, model, new):
    out = predicted()
    assert list(out) == [*new, "decision", "p_fraud", "p_ok", "expected_cost"]
    pd.testing.assert_frame_equal(out[list(new)], new)
    np.testing.assert_allclose(out[["p_fraud", "p_ok"]], load(model).predict_proba(new))
    passing, flagging = out["p_fraud"] * out["amount"], out["p_ok"] * 10
    np.testing.assert_allclose(out["expected_cost"], np.minimum(passing, flagging))
    np.testing.assert_array_equal(out["decision"] == "fraud", flagging < passing)


def test_a_capacity_takes_the_largest_gains_and_none_at_a_loss(predicted):
    out = predicted("--capacity 3% --reasons 2")
    assert list(out)[-6:-2] == ["gain", "rank", "reason_1", "reason_2"]
    assert list(out)[-2:] == ["reason_code_1", "reason_code_2"]
    np.testing.assert_allclose(out["gain"], out["p_fraud"] * out["amount"] - out["p_ok"] * 10)
    assert out.sort_values("rank")["gain"].is_monotonic_decreasing
    np.testing.assert_array_equal(out["decision"] == "fraud", out["rank"] <= 15)
    np.testing.assert_array_equal(out["reason_1"].notna(), out["rank"] <= 15)
    out = predicted("--capacity 499")
    np.testing.assert_array_equal(out["decision"] == "fraud", out["gain"] > 0)


def test_new_costs_need_no_refit(predicted):
    out = predicted("--fn 2*amount+5 --fp 3 --tp -1")
    costs = Costs.binary("fraud", fn="2*amount+5", fp=3, tp=-1)
    expected = decide(out[["p_fraud", "p_ok"]], costs, ["fraud", "ok"], data=out)
    np.testing.assert_array_equal(out["decision"], expected)


def test_a_stored_capacity_holds_until_it_is_lifted(steelyard, tables, new):
    options = "--target label --fn 50 --fp 1 --capacity 2% --method logistic -o m"
    steelyard("fit", tables / "train.csv", options)
    stored = steelyard("evaluate m", tables / "new.csv", "--json").json
    lifted = steelyard("evaluate m", tables / "new.csv", "--capacity none --json").json
    assert stored["flagged"] == 10 < lifted["flagged"]
    new.head(20).to_csv("few.csv", index=False)
    assert "judged against the stored threshold" in " ".join(
        steelyard("predict m few.csv -o out.csv").out.split()
    )


def test_standard_output_gets_only_the_table(steelyard, model, tables):
    ran = steelyard("predict", model, tables / "new.csv", "-o -")
    assert len(ran.out.splitlines()) == 501
    assert "Flagged" in ran.err


@pytest.mark.parametrize("capacity", [None, 0.05])
def test_evaluate_agrees_with_the_metrics(steelyard, predicted, model, tables, new, capacity):
    option = f"--capacity {capacity}" if capacity else ""
    decided = predicted(option)["decision"]
    found = steelyard("evaluate", model, tables / "new.csv", option, "--json").json
    y = new["label"]
    assert found["cost_per_row"] == pytest.approx(metrics.average_cost(y, decided, COSTS, new))
    assert found["savings"] == pytest.approx(
        metrics.savings(y, decided, COSTS, new, capacity=capacity)
    )
    missed = new["amount"][(y == "fraud") & (decided == "ok")].sum() / (y == "fraud").sum()
    assert found["by_class"]["fraud"]["cost_per_row"] == pytest.approx(missed)
    assert found["promised"]["cost_per_row"] == load(model).promise_.cost_per_row
    assert found["warnings"] == []


def test_evaluate_takes_another_target_one_class_and_unlabelled_rows(steelyard, model, new):
    rows = new[new["label"] == "ok"].rename(columns={"label": "truth"}).reset_index(drop=True)
    rows.loc[:4, "truth"] = None
    rows.to_csv("ok.csv", index=False)
    assert "no column 'label'" in steelyard("evaluate", model, "ok.csv").err
    found = steelyard("evaluate", model, "ok.csv --target truth --json --report page.html").json
    assert found["class_counts"] == {"fraud": 0, "ok": len(rows) - 5}
    assert (found["baseline_cost_per_row"], found["savings"]) == (0, None)


@pytest.mark.parametrize("command", ["predict -o out.csv", "evaluate"])
def test_drift_and_missing_costs_are_warnings(steelyard, model, new, command):
    new.loc[:6, "amount"] = None
    new.assign(age=new["age"] * 12).to_csv("months.csv", index=False)
    ran = steelyard(command, model, "months.csv")
    assert ran.status == 0
    assert "Warning: Column 'age' may have changed its units" in ran.err
    assert ran.err.count("'amount' is missing in 7 of 500 rows") == 1


def test_mistakes_are_named_and_write_nothing(steelyard, model, tables, new):
    new.drop(columns="risk").to_csv("short.csv", index=False)
    save(NewtonLogisticRegression().fit(*blobs(20, 20)), "plain")
    data = tables / "new.csv"
    for parts, complaint in [
        ((model, "short.csv -o out.csv"), "no column 'risk'"),
        ((data, model, "-o out.csv"), "not a Steelyard model"),
        (("plain", data, "-o out.csv"), "holds a NewtonLogisticRegression"),
        ((model, data, "-o", data), "also an input"),
        ((model, data, "-o out.csv --positive ok"), "give --fn and --fp"),
        ((model, data, "-o out.csv --fn loss --fp 1"), "no column 'loss'"),
    ]:
        ran = steelyard("predict", *parts)
        assert ran.status == 2
        assert complaint in ran.err
    assert not Path("out.csv").exists()
