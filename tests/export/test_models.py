"""Whole models, fed to ONNX Runtime as the guide says."""

import json
import sys
from copy import deepcopy
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, InputError, load, save
from steelyard.auto.search.learners import BLENDED
from steelyard.cli import run
from steelyard.datasets import simulate_card_log
from steelyard.export import deciding, to_onnx
from steelyard.export.columns import amounts
from steelyard.export.graph import STRING, Graph
from steelyard.features.kinds import Category, Text
from steelyard.features.kinds.category import RARE
from steelyard.linear import NewtonLogisticRegression
from steelyard.values.column_format import UNKNOWN_FORMAT

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

FORMAT_1 = Path(__file__).parents[1] / "contract" / "saved" / "format-1"
ACTIONS = Costs.matrix(
    [[0, 3, "max(0.2 * amount, 4) + fee / 2"], ["min(amount, 90) - fee", "3 + 0.1 * amount", 0]],
    labels=["ok", "bad"],
    actions=["approve", "review", "decline"],
)


def orders(rows, seed):
    rng = np.random.default_rng(seed)
    at = pd.to_datetime(1.7e9 + rng.integers(3e7, size=rows), unit="s", utc=True)
    table = pd.DataFrame(
        {
            "at": at.tz_convert("Europe/Paris"),
            "amount": rng.lognormal(3.5, 1, rows).round(2),
            "fee": rng.integers(1, 4, rows).astype(float),
            "channel": rng.choice(["Web Shop", "Phone", "Café"], rows),
            "shop": [f"Shop {number}" for number in rng.integers(60 + 10 * seed, size=rows)],
            "risk": rng.normal(size=rows),
        }
    )
    odds = 2 * table["risk"] + 2 * (table["channel"] == "Café") + (table["at"].dt.hour < 6) - 3
    labels = np.where(odds > rng.logistic(size=rows), "bad", "ok")
    return table.mask(rng.random(table.shape) < 0.05), labels


X, y = orders(500, 0)
NEW = orders(300, 1)[0]


def fit(costs=ACTIONS, table=X, labels=y, **settings):
    settings = {"method": "logistic", "time": False, "budget": 0.2, "random_state": 0} | settings
    return AutoCostClassifier(costs, **settings).fit(table, labels)


@pytest.fixture(scope="module")
def fitted():
    return fit(drop=["fee"])


@pytest.fixture
def model(fitted):
    return deepcopy(fitted)


def answers(graph, table):
    feeds = {}
    for given in json.loads({x.key: x.value for x in graph.metadata_props}["inputs"]):
        cells = table[given["column"]]
        if given["kind"] == "date":
            cells = (cells - pd.Timestamp(0, tz=given["zone"] and "UTC")).dt.total_seconds()
        elif given["kind"] == "time":
            cells = pd.to_timedelta(cells).dt.total_seconds()
        texts = np.array(["" if pd.isna(x) else str(x) for x in cells], object)
        feeds[given["name"]] = texts if given["kind"] == "category" else cells.to_numpy(float)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(["decision", "probabilities", "expected_cost"], feeds)


def assert_same(model, table=NEW):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    decided, proba, cost = answers(graph, table)
    wanted = model.decisions(table, in_order=True)
    np.testing.assert_allclose(proba, wanted.probabilities, atol=1e-6, rtol=0)
    np.testing.assert_allclose(cost, wanted.expected_cost, atol=1e-4)
    assert decided.tolist() == list(map(str, wanted.decision))
    return decided


@pytest.mark.parametrize("method", [member.name for member in BLENDED])
def test_each_member_of_the_blend_is_reproduced(method):
    model = fit(method=method)
    assert list(model.member_weights_) == [method]
    assert len(set(assert_same(model))) > 1


def test_a_blend_of_three_classes_with_a_novelty_guard_is_reproduced():
    labels = np.where(X["amount"] > 100, "large", y)
    model = fit(None, labels=labels, method="auto", budget=1, novelty="ok", alarm_budget=0.2)
    assert len(model.member_weights_) > 1
    assert model.decisions(NEW).novel.any()
    assert_same(model)


@pytest.mark.parametrize(
    "capacity",
    [0.05, 0, {"review": 0.03}, {"decline": 0}, ["10%", "review=4%"], ["review=2%", "decline=2%"]],
    ids=str,
)
def test_the_stored_thresholds_decide(model, capacity):
    unlimited = model.predict(NEW)
    assert (assert_same(model.set_params(capacity=capacity)) != unlimited).any()


def test_a_model_with_no_skill_still_prices_each_row(model):
    model.blend_ = replace(model.blend_, members=(), intercepts=np.log([0.1, 0.9]))
    assert len(set(assert_same(model))) > 1


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
def test_refunds_are_priced_alike(model):
    assert_same(model, NEW.assign(amount=NEW["amount"] - 60))


def test_one_row_and_none_are_answered(fitted):
    graph = to_onnx(fitted)
    assert answers(graph, NEW[:1])[0].tolist() == fitted.predict(NEW[:1]).tolist()
    assert [x.shape for x in answers(graph, NEW[:0])] == [(0,), (0, 2), (0,)]


def test_a_row_that_predict_refuses_gets_no_decision(model):
    model.set_params(costs=Costs.binary("bad", fn="min(amount / fee, 500)", fp="10 / fee"))
    table = NEW.dropna()[:4].assign(fee=[1, 0, 2, 2], amount=[5, 5, np.inf, 5])
    decided, _, cost = answers(to_onnx(model), table)
    assert (decided == "").tolist() == np.isnan(cost).tolist() == [False, True, True, False]
    for row in (1, 2):
        with pytest.raises(InputError, match="not finite"):
            model.predict(table.iloc[[row]])


def test_times_of_day_flags_in_costs_and_names_that_onnx_forbids():
    def odd(table):
        at = table["at"].dt.tz_localize(None)
        table = table.assign(at=at, clock=at.dt.strftime("%H:%M:%S"), vip=table["fee"] > 2)
        return table.rename(columns={"risk": "decision", "channel": "_0", "fee": ""})

    model = fit(Costs.binary(1, fn="20 + 50 * vip", fp=5), odd(X), (y == "bad").astype(int))
    assert {model.schema_.kinds[name] for name in ("clock", "vip")} == {"time", "category"}
    assert set(assert_same(model, odd(NEW))) == {"0", "1"}
    assert "input_decision" in [given.name for given in to_onnx(model).graph.input]


def test_a_model_of_an_array_names_its_inputs_by_position():
    numbers = X[["fee", "amount", "risk"]].to_numpy()
    model = fit(None, numbers, drop=["x0"])
    graph = to_onnx(model)
    assert [given.name for given in graph.graph.input] == ["x1", "x2"]
    proba = answers(graph, pd.DataFrame(numbers).add_prefix("x"))[1]
    np.testing.assert_allclose(proba, model.predict_proba(numbers))


@pytest.mark.parametrize("name", ["", "-2", "-4"])
def test_a_format_1_model_is_exported(name, tmp_path):
    path = FORMAT_1 / f"AutoCostClassifier{name}.steelyard"
    assert run(["export", str(path), "-o", str(tmp_path / "old.onnx")]) == 0
    names = {given.name for given in onnx.load(tmp_path / "old.onnx").graph.input}
    assert names >= set(load(path).schema_.kinds)


def test_the_command_keeps_codes_for_missing_values_and_describes_the_graph(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    X.drop(columns="at").assign(y=y).to_csv("orders.csv", index=False, na_rep="-999")
    options = "--target y --positive bad --fn amount+fee --fp 9 --drop fee --method logistic"
    assert run(["fit", "orders.csv", *options.split(), "--missing=-999", "-o", "m.steelyard"]) == 0
    assert run(["export", "m.steelyard", "-o", "m.onnx"]) == 0
    assert "synthetic rows with missing values" in capsys.readouterr().out
    graph, table = onnx.load("m.onnx"), NEW.drop(columns="at")
    coded = table.fillna(dict.fromkeys(["amount", "fee", "risk"], -999))
    cost = load("m.steelyard").decisions(table).expected_cost
    np.testing.assert_allclose(answers(graph, coded)[2], cost, rtol=1e-5)
    about = {entry.key: entry.value for entry in graph.metadata_props}
    assert about["model"] == sha256(Path("m.steelyard").read_bytes()).hexdigest()
    assert json.loads(about["classes"]) == ["bad", "ok"]
    assert "as in training" in about["spelling"]


@pytest.mark.parametrize(
    ("capacity", "named"), [("100/day", "limit per day"), ("2%/week", "per week"), (50, "a count")]
)
def test_a_limit_that_needs_counting_is_refused(model, capacity, named):
    with pytest.raises(InputError, match=f"(?s){named}.*--capacity 2%.*steelyard serve"):
        to_onnx(model.set_params(capacity=capacity))


@pytest.mark.parametrize("levels", [("low", "high"), ("1", "2", RARE)])
def test_costs_that_read_a_category_need_each_level_as_a_number(levels):
    cells = Graph(["tier"]).input("tier", STRING, "")
    with pytest.raises(InputError, match=r"costs read 'tier'.*column of their own"):
        amounts(Category("tier", levels), cells, UNKNOWN_FORMAT)


def test_history_text_and_other_methods_are_refused_by_name(model):
    log = simulate_card_log(1500)
    with pytest.raises(InputError, match=r"history of each 'customer'.*without --entity"):
        to_onnx(fit(None, log, log.pop("fraud"), time="time", entities=["customer"]))
    with pytest.raises(InputError, match=r"method 'tree'.*without --method"):
        to_onnx(fit(method="tree"))
    own = {"mine": NewtonLogisticRegression()}
    with pytest.raises(InputError, match="own member 'mine'"):
        to_onnx(fit(None, X[["risk"]].fillna(0), method="balanced-forest", estimators=own))
    namesake = {"balanced-forest": own["mine"]}
    with pytest.raises(InputError, match=r"own member 'balanced-forest \(yours\)'"):
        to_onnx(fit(None, X[["risk"]].fillna(0), method="balanced-forest", estimators=namesake))
    notes = pd.Series(["please call me back about my order"] * 9)
    model.schema_ = replace(model.schema_, columns=(Text.fit("note", notes),))
    with pytest.raises(InputError, match=r"text column 'note'.*--drop 'note'"):
        to_onnx(model)
    with pytest.raises(InputError, match="not a NewtonLogisticRegression"):
        to_onnx(own["mine"])


@pytest.mark.parametrize(
    ("fault", "output", "message"),
    [
        ("wrong gaps", "m.onnx", "does not reproduce the model"),
        ("wrong unseen levels", "m.onnx", "does not reproduce the model"),
        ("wrong formula", "m.onnx", "does not reproduce the model"),
        ("no extra", "m.onnx", "pip install 'steelyard[onnx]'"),
        (None, "m.steelyard", "no name for a graph"),
    ],
)
def test_a_failed_export_writes_nothing(
    fitted, fault, output, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    save(fitted, "m.steelyard")
    Path("m.onnx").write_text("last month's")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    if fault == "wrong gaps":
        monkeypatch.setattr("steelyard.export.columns.blanked", lambda x, codes: x.filled(0.0))
    elif fault == "wrong unseen levels":
        monkeypatch.setattr("steelyard.export.levels.UNSEEN", 0)
    elif fault == "wrong formula":
        monkeypatch.setitem(deciding._OPERATORS, "max", "Min")
    elif fault == "no extra":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert run(["export", "m.steelyard", "-o", output]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
