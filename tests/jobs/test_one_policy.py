"""The same rows and options give the same decisions by every route."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, load, report, save
from steelyard.cli import run
from steelyard.evaluation.scenarios import WhatIf
from steelyard.jobs.large import predict_large
from steelyard.report.summary import as_evaluation
from support import payments

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary("fraud", fn="amount", fp=10)
DEARER = Costs.binary("fraud", fn="3*amount", fp=4)
X, Y = payments(900)


def fitted(costs=COSTS, **options):
    return AutoCostClassifier(costs, method="logistic", random_state=0, **options).fit(X, Y)


@pytest.fixture(scope="module")
def models():
    return [fitted(), fitted(capacity=0.05), fitted(capacity=30, novelty="ok")]


def reloaded(model, folder):
    save(model, folder / "m.steelyard")
    return load(folder / "m.steelyard")


@pytest.mark.parametrize("seed", range(18))
def test_every_route_decides_alike(seed, models, tmp_path):
    rng = np.random.default_rng(seed)
    model, size = models[seed % 3], [1, 5, 19, 20, 150, 400][seed // 3]
    capacity = [None, None, 0, 3, 0.02, 0.1, 1.0][rng.integers(7)]
    costs = DEARER if rng.random() < 0.4 else None
    rows, y = payments(size, seed + 1)
    rows["risk"] += 1.5
    expected = model.decisions(rows, costs, capacity).decision

    changed = {
        "costs": costs or COSTS,
        "capacity": model.capacity if capacity is None else capacity,
    }
    assert (reloaded(model, tmp_path).set_params(**changed).predict(rows) == expected).all()

    rows.to_parquet(tmp_path / "rows.parquet")
    words = ["predict", tmp_path / "m.steelyard", tmp_path / "rows.parquet"]
    words += ["-o", tmp_path / "out.csv", *["--fn", "3*amount", "--fp", 4] * bool(costs)]
    assert run([*map(str, words), *["--capacity", str(capacity)] * (capacity is not None)]) == 0
    assert (pd.read_csv(tmp_path / "out.csv")["decision"] == expected).all()

    frame = predict_large(model, dd.from_pandas(rows, 3), costs=costs, capacity=capacity)
    assert (frame.compute()["decision"] == expected).all()

    outcome = report.evaluate(model, rows, y, costs=costs, capacity=capacity)
    assert (model.classes_[outcome.sample.decided] == expected).all()


@pytest.mark.parametrize("which", range(3))
def test_the_estimate_and_the_report_decide_held_out_rows_as_new_ones(which, models):
    model = models[which]
    held, outcome = model.held_out_, as_evaluation(model)
    assert (model.policy_.choose(held) == held.decided).all()
    # With a limit that is not the outcome's own, the report has to decide the rows again.
    other = replace(
        outcome, policy=replace(outcome.policy, limits=models[which - 1].policy_.limits)
    )
    what_if = WhatIf(other.sample, other.policy, other)
    again = what_if.scenarios([(1, 1)], model.policy_.limits)[1, 1]
    np.testing.assert_allclose(again.assessment.costs, model.promise_.costs)


def test_a_share_is_hard_where_there_is_room_and_a_threshold_where_there_is_none(models):
    frauds = X.head(40).assign(risk=4.0, amount=500.0)
    assert (models[1].predict(frauds[:5]) == "fraud").all()
    assert (models[1].predict(frauds) == "fraud").sum() == 2
    assert (models[1].decisions(frauds[:1], capacity=0).decision == "ok").all()
    gains = models[1].decisions(X).gain
    slight = X[(gains > 0) & (gains < models[1].gain_cut_)]
    assert (models[1].predict(slight[:5]) == "ok").all()
    assert models[2].decisions(slight[:1], capacity=5).decision == ["ok"]
    assert (models[2].decisions(slight[:2], capacity=5).decision == "fraud").all()


def test_a_loaded_model_finds_its_threshold_again(models, tmp_path):
    loaded = reloaded(models[1], tmp_path)
    assert loaded.set_params(capacity=0.12).gain_cut_ == fitted(capacity=0.12).gain_cut_
    gains = np.sort(fitted(DEARER).held_out_.gains)[::-1]
    assert loaded.set_params(costs=DEARER).gain_cut_ == pytest.approx(gains[108], rel=0.02)
    assert not np.isin(X["amount"], loaded.policy_.sketch.amounts["amount"]).mean() > 0.1


def test_a_threshold_on_another_cost_column_is_refused_only_where_it_is_needed(models):
    costs = Costs.binary("fraud", fn="fee", fp=10)
    assert (models[1].decisions(X.assign(fee=900), costs).decision == "fraud").sum() == 45
    with pytest.raises(InputError, match="costs on a column that the fit's costs did not read"):
        models[1].decisions(X[:1].assign(fee=900), costs)


def test_a_count_at_fit_is_told_as_a_share():
    with pytest.warns(SteelyardWarning, match="all 900 training rows, where it amounts to 5%"):
        fitted(capacity=45)


def test_a_dict_is_one_row_and_decisions_make_a_frame(models):
    rows = X[10:60]
    frame = models[0].decisions(rows).to_frame()
    assert frame.index.equals(rows.index)
    np.testing.assert_array_equal(frame[["p_fraud", "p_ok"]], models[0].predict_proba(rows))
    one = models[0].decisions(rows.iloc[0].to_dict()).to_frame().iloc[0]
    assert one["decision"] == frame["decision"].iloc[0]
    assert one["expected_cost"] == pytest.approx(frame["expected_cost"].iloc[0])
