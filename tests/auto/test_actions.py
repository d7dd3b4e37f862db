"""Decisions that are not labels, from the costs to the report."""

import json
from html import unescape

import numpy as np
import pandas as pd
import pytest

from steelyard import (
    AutoCostClassifier,
    Costs,
    InputError,
    SteelyardWarning,
    compare,
    decide,
    load,
    metrics,
    report,
    save,
)
from steelyard.cli import run
from steelyard.ensemble import AdaCostClassifier
from steelyard.meta import CostWeightedClassifier, LeastCostClassifier, ThresholdClassifier
from steelyard.sampling import CostProportionateSampler
from steelyard.svm import BiasedPenaltySVC
from steelyard.tables.costsfile import read_costs
from support import payments

ACTIONS = ["decline", "approve", "review"]
CELLS = [[0, "amount", "4 + 0.1*amount"], ["min(0.4*amount, 90)", 0, 4]]
COSTS = Costs.matrix(CELLS, ["fraud", "ok"], ACTIONS)
X, Y = payments(1200)
NEW, NEW_Y = payments(500, seed=1)


def prices(table):
    a = table["amount"].to_numpy()
    return np.array([[0 * a, a, 4 + 0.1 * a], [np.minimum(0.4 * a, 90), 0 * a, 4 + 0 * a]])


@pytest.fixture(scope="module")
def model():
    return AutoCostClassifier(COSTS, method="logistic", random_state=0).fit(X, Y)


def test_each_row_gets_the_action_of_least_expected_cost(model):
    proba = model.predict_proba(NEW)
    expected = np.array(ACTIONS)[np.einsum("ra,adr->rd", proba, prices(NEW)).argmin(axis=1)]
    assert set(expected) == set(ACTIONS)
    assert (model.predict(NEW) == expected).all()
    assert (decide(proba, COSTS, data=NEW) == expected).all()
    assert ((model.reasons(NEW)[:, 0] != "") == (expected != "approve")).all()


def test_evaluate_and_the_metrics_price_actions(model, tmp_path):
    decided = model.predict(NEW)
    paid = prices(NEW)[(NEW_Y == "ok") * 1, :, np.arange(500)]
    cost = paid[decided[:, None] == ACTIONS].mean()
    assert metrics.average_cost(NEW_Y, decided, COSTS, NEW) == pytest.approx(cost)
    saved = 1 - cost / paid.mean(axis=0).min()
    assert metrics.savings(NEW_Y, decided, COSTS, NEW) == pytest.approx(saved)
    outcome = report.evaluate(model, NEW, NEW_Y)
    found = report.as_dict(outcome)
    assert (found["savings"], found["default_decision"]) == (pytest.approx(saved), "approve")
    assert found["caught"] == ((NEW_Y == "fraud") & (decided != "approve")).sum()
    assert list(found["by_class"]["ok"]["decided"]) == list(found["costs"]["ok"]) == ACTIONS
    report.write_report(outcome, tmp_path / "page.html")
    assert "<span>review</span>" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_three_classes_and_two_actions(tmp_path):
    y = np.where(X["risk"] > 1.5, "theft", Y)
    costs = Costs.matrix([[20, 2], [0, 2], [60, 2]], ["fraud", "ok", "theft"], ["pass", "stop"])
    model = AutoCostClassifier(costs, method="logistic", novelty="ok", random_state=0).fit(X, y)
    assert model.promise_.counts.shape == (3, 2)
    assert model.promise_.savings > 0.3
    assert (model.predict(NEW[NEW["risk"] > 1.7]) == "stop").all()
    report.write_report(model, tmp_path / "page.html")
    assert "pass as 'pass'" in unescape((tmp_path / "page.html").read_text(encoding="utf-8"))


def test_a_model_of_labels_takes_actions_with_no_refit(model):
    plain = AutoCostClassifier(
        Costs.binary("fraud", "amount", 5), method="logistic", random_state=0
    )
    assert (plain.fit(X, Y).decisions(NEW, COSTS).decision == model.predict(NEW)).all()
    wrapped = LeastCostClassifier(costs=COSTS).fit(X[["amount", "risk"]], Y)
    assert set(wrapped.predict(NEW)) == set(ACTIONS)


def test_actions_that_are_the_labels_in_another_order():
    assert Costs.matrix([[1, 0], [0, 5]], "ab", "ba") == Costs.matrix([[0, 1], [5, 0]], "ab")


def test_an_action_that_a_mixture_of_others_beats_is_named():
    costs = Costs.matrix([[0, 10, 6], [10, 0, 6]], ["fraud", "ok"], ACTIONS)
    with pytest.warns(SteelyardWarning, match="'review' is never worth taking") as said:
        AutoCostClassifier(costs, method="logistic").fit(X, Y)
    assert sum("never worth" in str(x.message) for x in said) == 1


@pytest.mark.parametrize(
    "kind",
    [
        AdaCostClassifier,
        BiasedPenaltySVC,
        CostProportionateSampler,
        CostWeightedClassifier,
        ThresholdClassifier,
    ],
)
def test_methods_that_need_labels_refuse_actions(kind):
    with pytest.raises(InputError, match="needs decisions that are labels"):
        kind(costs=COSTS).fit(X[["amount", "risk"]], Y)


def test_compare_and_the_metrics_name_what_they_cannot_take():
    with pytest.raises(InputError, match="compare needs decisions that are labels"):
        compare(X, Y, COSTS)
    with pytest.raises(InputError, match="'fraud' is not among the actions"):
        metrics.average_cost(Y, Y, COSTS, X)


@pytest.mark.parametrize("corner", ["actual", "decided"])
def test_a_costs_file_names_actions_on_its_decided_edge(corner, tmp_path):
    table = pd.DataFrame(CELLS, ["fraud", "ok"], ACTIONS)
    (table if corner == "actual" else table.T).to_csv(tmp_path / "costs.csv", index_label=corner)
    assert read_costs(tmp_path / "costs.csv") == COSTS


def test_the_commands_take_actions_and_limits(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(CELLS, ["fraud", "ok"], ACTIONS).to_csv("costs.csv", index_label="actual")
    X.assign(y=Y).to_csv("train.csv", index=False)
    NEW.assign(y=NEW_Y).to_csv("new.csv", index=False)
    limits = "--capacity review=4% --capacity decline=2%"
    fit = f"fit train.csv --target y --costs costs.csv --method logistic -o m --json {limits}"
    assert run(fit.split()) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["capacity"] == list(found["cuts"]) == ["review=4%", "decline=2%"]
    assert run(["predict", "m", "new.csv", "-o", "out.csv"]) == 0
    decided = pd.read_csv("out.csv")["decision"]
    assert decided.value_counts().to_dict() == {"approve": 470, "review": 20, "decline": 10}
    assert run(["predict", "m", "new.csv", "-o", "out.csv", "--in-order"]) == 0
    assert (pd.read_csv("out.csv")["decision"] == load("m").predict(NEW, in_order=True)).all()
    assert run(["predict", "m", "new.csv", "-o", "no.csv", "--capacity", "hold=3"]) == 2
    assert not (tmp_path / "no.csv").exists()


@pytest.mark.parametrize("name", ["risk/amount", "loss (EUR)"])
def test_new_costs_may_name_a_column_that_training_lacked(model, tmp_path, name):
    table, costs = NEW.assign(**{name: 70.0}), Costs.binary("fraud", fn=name, fp=5)
    expected = model.decisions(NEW, Costs.binary("fraud", fn=70, fp=5)).decision
    save(model, path := tmp_path / "m")
    table.to_csv(new := tmp_path / "new.csv", index=False)
    command = ["predict", path, new, "-o", tmp_path / "out.csv", "--fn", name, "--fp", 5]
    assert run(list(map(str, command))) == 0
    assert (pd.read_csv(tmp_path / "out.csv")["decision"] == expected).all()
    assert (model.decisions(table, costs).decision == expected).all()
    found = report.evaluate(model, table, NEW_Y, costs=costs).assessment
    assert found.flagged_share == pytest.approx(np.mean(expected == "fraud"))
