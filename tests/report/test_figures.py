import json
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from steelyard import AutoCostClassifier, Costs, InputError, metrics, report
from steelyard.decisions.limits import read_limits
from steelyard.evaluation.discrimination import (
    calibration_curve,
    largest_classes,
    precision_by_recall,
)
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.scenarios import WhatIf
from steelyard.evaluation.totals import assess
from steelyard.report import wording
from steelyard.report.figures import amount, share
from support import blobs, payments, priced

X, Y = payments(500, seed=1)


@pytest.fixture(scope="module")
def outcome(model):
    return report.evaluate(model, X, Y)


def test_large_amounts_have_no_exponent():
    X, y = payments(500)
    costs = Costs.binary("fraud", fn="amount", fp=1.2e12)
    model = AutoCostClassifier(costs, method="logistic", random_state=0)
    model.fit(X := X.assign(amount=X["amount"] * 1e11), y)
    page = re.sub(r"<[^>]*>", " ", report.show_report(model).html)
    assert "1,200,000,000,000" in page
    texts = [page, report.as_text(model), *model.reasons(X).ravel()]
    assert not re.search(r"\de[+-]?\d+\b", re.sub(r"#\w+", "", " ".join(texts)))


def test_the_cost_curve_passes_through_the_capacities(model, outcome):
    shares, costs = WhatIf(outcome.sample, outcome.policy, outcome).cost_by_share()
    for point in (0, 5, 20):
        decided = model.decisions(X, capacity=round(shares[point] * 500)).decision
        assert costs[point] == pytest.approx(metrics.average_cost(Y, decided, model.costs, X))
    assert (shares[-1], costs[-1]) == pytest.approx((1, 10))


def test_precision_and_calibration_agree_with_direct_counts(model, outcome):
    (code,) = largest_classes(outcome.sample, outcome.usual)
    _, precision, average = precision_by_recall(outcome.sample, code)
    predicted, observed = calibration_curve(outcome.sample, code)
    proba, fraud = model.predict_proba(X)[:, 0], Y == "fraud"
    assert average == pytest.approx(average_precision_score(fraud, proba))
    places = np.flatnonzero(fraud[np.argsort(-proba)]) + 1
    np.testing.assert_allclose(precision[::-1], np.arange(1, len(places) + 1) / places)
    assert (np.diff(predicted) > 0).all()
    assert np.abs(predicted - observed).mean() < 0.15


@pytest.mark.parametrize(
    ("miss", "alarm", "capacity"), [(5, 1, None), (0.2, 2, None), (2, 1, 0.05)]
)
def test_a_scenario_is_an_evaluation_under_those_costs(model, outcome, miss, alarm, capacity):
    costs = Costs.binary("fraud", fn=f"{miss}*amount", fp=10 * alarm, tp=10)
    real = report.evaluate(model, X, Y, costs=costs, capacity=capacity).assessment
    what_if = WhatIf(outcome.sample, outcome.policy, outcome)
    case = what_if.scenarios([(miss, alarm)], read_limits(capacity))[miss, alarm]
    assert case.assessment.cost_per_row == pytest.approx(real.cost_per_row)
    assert case.assessment.baseline_cost_per_row == pytest.approx(real.baseline_cost_per_row)
    unchanged = model.decisions(X, capacity=capacity).decision
    assert case.unchanged_cost == pytest.approx(metrics.average_cost(Y, unchanged, costs, X))


def test_gains_are_scaled_with_the_error_that_forgoes_them(model):
    gains = report.evaluate(model, X, Y, costs=Costs.binary("fraud", fn=0, fp=1, tp=-4))
    doubled = report.evaluate(model, X, Y, costs=Costs.binary("fraud", fn=0, fp=1, tp=-8))
    found = WhatIf(gains.sample, gains.policy, gains).scenarios([(2, 1)], ())[2, 1].assessment
    assert found.cost_per_row == pytest.approx(doubled.assessment.cost_per_row)


def test_thinned_evidence_keeps_the_confusion_matrix():
    rng = np.random.default_rng(0)
    codes, flagged = (rng.random(30_000) < 0.01).astype(int), rng.random(30_000) < 0.03
    policy, rows = priced(Costs.matrix(1 - np.eye(2), "ab"), 30_000)
    rows = replace(rows, probabilities=np.eye(2)[1 * flagged])
    part = LabelledRows.of(rows, codes=codes, decided=policy.choose(rows))
    whole = part.joined(part).thinned(0).joined(part).thinned(0)
    assert len(whole.codes) < 45_000 < whole.seen
    np.testing.assert_allclose(
        np.bincount(2 * whole.codes + whole.decided, whole.weights),
        3 * np.bincount(2 * codes + flagged),
    )


def test_copies_do_not_narrow_the_interval(model, outcome):
    rows = np.tile(np.arange(500), 4)
    copied = report.evaluate(model, X.iloc[rows], Y[rows]).assessment
    assert copied.savings_interval == pytest.approx(outcome.assessment.savings_interval)


def test_arrays_and_number_labels_are_evaluated():
    X, y = blobs(150, 50)
    model = AutoCostClassifier(method="logistic", random_state=0).fit(X, y)
    found = json.loads(json.dumps(report.as_dict(report.evaluate(model, X, y))))
    assert found["class_counts"] == {"0": 150, "1": 50}
    assert found["caught"] == (model.predict(X)[y == 1] == 1).sum()
    with pytest.raises(InputError, match="one value for each"):
        report.evaluate(model, X, y[1:])


@pytest.mark.parametrize(
    ("wrong", "headline"), [(0, "Saves 100.0%"), (18, "May save 10.0%"), (60, "No saving")]
)
def test_the_headline_claims_no_more_than_the_interval(wrong, headline):
    codes = np.repeat([0, 1], [180, 20])
    decided = np.where(np.arange(200) < wrong, 1, codes)
    terms = priced(Costs.matrix(1 - np.eye(2), "ab"), 200)
    assert wording.claim(assess(*terms, codes, decided)).headline == headline


def test_numbers_keep_their_digits():
    values = [0.0012345, 0.5312, 33.456, 12345.6, -2.5, 0]
    assert [amount(x) for x in values] == ["0.00123", "0.531", "33.46", "12,346", "-2.500", "0"]
    assert [share(0.0004), share(1, 3), share(1, 0)] == ["0.04%", "33.3%", "n/a"]


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning", "error::RuntimeWarning")
def test_a_model_that_learnt_and_flags_nothing_still_has_a_page():
    costs = Costs.binary(True, fn=0, fp=1, tp=-2, tn=-1)
    model = AutoCostClassifier(costs, method="logistic", capacity=0, random_state=0)
    model.fit(np.ones((60, 2)), np.arange(60) % 6 == 0)
    assert "No saving" in report.as_text(model)
    assert "nothing is flagged" in report.show_report(model).html


def test_a_share_is_never_an_exponent_nor_rounded_up_to_all():
    parts = [1e-7, 1e-17, -1e-17, 0.00996, 0.9997, 1]
    assert list(map(share, parts)) == ["0.00001%", "0.0%", "0.0%", "1%", "99.9%", "100.0%"]
