import json

import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, InputError, report
from steelyard.datasets import simulate_payments
from steelyard.decisions.audit import AuditForecast, draw_audit
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import Pricing
from steelyard.decisions.results import Scored
from steelyard.jobs.large import predict_large

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary("fraud", fn="amount", fp=5, tp=5)


@pytest.fixture(scope="module")
def model():
    X = simulate_payments(2000)
    y = X.pop("outcome")
    settings = {"drop": ["payment_id"], "method": "logistic", "random_state": 0}
    return AutoCostClassifier(COSTS, audit=0.1, **settings).fit(X, y)


def test_marks_are_a_fair_draw_that_the_seed_changes():
    rows = np.arange(200_000.0)[:, None] % [1000, 7, 200_000]
    first, smaller, other = (
        draw_audit(*x, rows, None, ()) for x in [(0.1, 0), (0.02, 0), (0.1, 1)]
    )
    assert first.mean() == pytest.approx(0.1, abs=0.003) and first[smaller].all()
    assert other[first].mean() == pytest.approx(0.1, abs=0.01)
    assert np.bincount(rows[first, 0].astype(int)).std() == pytest.approx(18**0.5, rel=0.1)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_row_keeps_its_mark_and_its_decision_by_every_route(model, tmp_path, ending):
    new = simulate_payments(500, seed=1)
    found, plain = model.decisions(new), model.decisions(new, audit=0)
    assert plain.audit is None and (plain.decision == found.decision).all()
    assert 30 < found.audit.sum() < 70
    alone = [model.decisions(row).audit[0] for row in new[:40].to_dict("records")]
    assert alone == found.audit[:40].tolist()
    getattr(new[::-1], f"to_{ending}")(tmp_path / f"new.{ending}", index=False)
    predict_large(model, tmp_path / f"new.{ending}", tmp_path / "out.csv", contributions=True)
    written = pd.read_csv(tmp_path / "out.csv")[::-1]
    assert (written["audit"] == found.audit).all()
    np.testing.assert_allclose(written.filter(like="contribution_"), model.contributions(new))


def test_rows_with_the_same_features_are_told_apart_by_their_ids():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(list("abc"), 3000), "case": np.arange(3000)})
    y = rng.random(3000) < np.where(X["kind"] == "a", 0.3, 0.02)
    model = AutoCostClassifier(drop=["case"], audit=0.1, method="logistic", random_state=0)
    marks = model.fit(X, y).decisions(X).audit
    np.testing.assert_allclose(pd.Series(marks).groupby(X["kind"]).mean(), 0.1, atol=0.03)
    assert (model.decisions(X.astype({"case": str})).audit == marks).all()


def test_the_forecast_is_what_a_simulated_audit_shows():
    rng, costs = np.random.default_rng(0), Costs.matrix([[0, 2], [20, 2]], [0, 1])
    risks = rng.beta(0.5, 6, 2000)
    scored = Scored(probabilities=np.c_[1 - risks, risks], cells=costs.constants[None])
    policy, forecast = Policy.of(Pricing.untrained(costs, np.array([9.0, 1]))), AuditForecast(0.2)
    forecast.add(policy, scored, decided := policy.choose(scored))
    labels, marks = rng.random((500, 2000)) < risks, rng.random((500, 2000)) < 0.2
    paid, mean = costs.constants[labels * 1, decided], np.where(decided, 2, 20 * risks)
    estimates = (mean + (paid - mean) * np.where(decided, 1, marks / 0.2)).mean(axis=1)
    figures = forecast.figures(2000)["passed"]
    assert figures["margin"] == pytest.approx(1.96 * estimates.std(), rel=0.1)
    assert figures["cost_per_row"] == pytest.approx(((2 - paid) * marks).mean(), rel=0.05)


def test_the_summary_says_what_the_audit_will_cost_and_show(model):
    assert "about 1,000 of 10,000 rows" in " ".join(report.as_text(model).split())
    assert json.loads(json.dumps(report.as_dict(model)))["audit"]["share"] == 0.1


def test_an_audit_is_a_share():
    with pytest.raises(InputError, match="audit is a share"):
        AutoCostClassifier(audit=2).fit(np.eye(20), np.arange(20) % 2)
