import copy
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from steelyard import AutoCostClassifier, Costs, InputError, report

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary("bad", fn="amount", fp=10)
SIDES = pytest.mark.parametrize("hidden", ["good", "bad"])
WAYS = pytest.mark.parametrize("filler", [None, "good"])


def month(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    X["amount"] = rng.lognormal(4, 0.5, rows).round(2)
    chance = 1 / (1 + np.exp(3.2 - shift - 1.3 * X["a"] + 0.6 * X["b"]))
    return X, pd.Series(np.where(rng.random(rows) < chance, "bad", "good"), name="outcome")


@pytest.fixture(scope="module")
def desk():
    model = AutoCostClassifier(COSTS, method="logistic", capacity=0.1, random_state=0)
    return model.fit(*month(3000, 0))


X, Y = month(6000, 1)


def paid(X, y, decided):
    return np.where(y == "bad", X["amount"] * (decided == "good"), 10 * (decided == "bad"))


def given_back(model, X, y, hidden, filler=None, share=0.05, seed=0):
    """The output of predict, with the labels that the decisions and an audit let be seen."""
    out = X.join(model.decisions(X).to_frame())
    out["audit"] = np.random.default_rng(seed).random(len(X)) < share
    return out, y.mask((out["decision"] == hidden) & ~out["audit"], filler)


def figures(*arguments, **options):
    return report.as_dict(report.evaluate(*arguments, **options))


def test_labels_that_are_missing_by_chance_are_complete(desk):
    known = np.random.default_rng(0).random(len(X)) < 0.6
    found = figures(desk, X, Y.where(known))
    assert (found["labels"], found["verdict"], found["rows"]) == ("complete", "kept", known.sum())
    assert found["cost_per_row"] == pytest.approx(paid(X, Y, desk.predict(X))[known].mean())
    assert any("Left out" in x for x in found["warnings"])


@pytest.mark.parametrize(("share", "labels"), [(0.8, "complete"), (0.4, "selective")])
def test_a_decision_with_fewer_labels_is_weighed_up(desk, share, labels):
    decided = desk.predict(X)
    known = (decided == "good") | (np.random.default_rng(0).random(len(X)) < share)
    found = figures(desk, X, Y.where(known))
    assert (found["labels"], found["flagged"]) == (labels, (decided == "bad").sum())
    assert found["cost_per_row"] == pytest.approx(paid(X, Y, decided).mean(), rel=0.02)


@SIDES
@WAYS
def test_without_an_audit_only_what_is_known_is_called_measured(desk, hidden, filler):
    whole, seen = figures(desk, X, Y), Y.mask(desk.predict(X) == hidden, filler)
    result = report.evaluate(desk, X, seen, by="a:0")
    found = report.as_dict(result)
    assert (found["labels"], found["verdict"]) == ("selective", "not comparable")
    known, unknown = ("precision", "missed") if hidden == "good" else ("missed", "precision")
    assert found[known] == pytest.approx(whole[known])
    assert known not in found["expected_by_model"]
    assert {unknown, "cost_per_row", "savings"} <= set(found["expected_by_model"])
    assert found["cost_per_row"] == pytest.approx(whole["cost_per_row"], rel=0.2)
    assert found["cost_interval"] is None
    assert (found["flagged"], found["psi"]) == (whole["flagged"], whole["psi"])
    assert not any("Left out" in x for x in found["warnings"])
    assert "Saves" not in report.as_text(result) + report.show_report(result).html
    assert "Cost: not known; Labels: selective" in repr(result)
    with pytest.raises(InputError, match="nothing to draw"):
        report.plot_cost_curve(result)


@SIDES
@WAYS
def test_nothing_is_learnt_from_one_side_alone(desk, hidden, filler):
    seen, model = Y.mask(desk.predict(X) == hidden, filler), copy.deepcopy(desk)
    with pytest.raises(InputError, match="--audit"):
        model.recalibrate(X, seen)
    with pytest.raises(InputError, match="--audit"):
        clone(desk)._fit_successor(model, X, seen)
    np.testing.assert_array_equal(model.predict_proba(X), desk.predict_proba(X))


@SIDES
def test_rows_that_were_removed_for_having_no_label_are_missed(desk, hidden):
    for share in (0, 0.05):
        out, seen = given_back(desk, X, Y, hidden, share=share)
        assert figures(desk, out[seen.notna()], seen.dropna())["labels"] == "selective"


def test_a_broken_column_or_a_rarer_class_is_not_taken_for_hidden_labels(desk):
    assert figures(desk, X.assign(a=-5.0), Y)["verdict"] == "worse"
    assert figures(desk, *month(6000, 2, shift=-3.5))["labels"] == "complete"


@SIDES
@WAYS
def test_an_audit_gives_the_augmented_weighting_estimate(desk, hidden, filler):
    out, seen = given_back(desk, X, Y, hidden, filler)
    found, decided = figures(desk, out, seen), out["decision"].to_numpy()
    cost, expected, side = paid(X, Y, decided), out["expected_cost"], decided == hidden
    corrected = expected[side].mean() + (cost - expected)[side & out["audit"]].mean()
    assert found["cost_per_row"] == pytest.approx(np.where(side, corrected, cost).mean())
    assert (found["labels"], found["verdict"], found["rows"]) == ("audited", "kept", len(X))
    assert found["cost_interval"][0] < cost.mean() < found["cost_interval"][1]


def test_the_interval_allows_for_misses_that_a_small_audit_did_not_meet(desk):
    out, seen = given_back(desk, X, Y, "good", share=0)
    out.loc[out.index[(out["decision"] == "good") & (Y == "good")][:25], "audit"] = True
    found = figures(desk, out, seen.mask(out["audit"], "good"))
    assert found["cost_interval"][1] > paid(X, Y, out["decision"]).mean()
    assert found["missed"] >= 0


def test_champions_are_compared_on_all_rows_only_under_an_audit(desk):
    rule = np.where(X["b"] < -1, "bad", "good")
    true = figures(desk, X, Y, incumbent=rule)["incumbent"]["saving_per_row"]
    found = figures(desk, *given_back(desk, X, Y, "good", share=0.2), incumbent=rule)["incumbent"]
    low, high = found["saving_per_row_interval"]
    assert low < true < high
    assert not found["refusals_without_outcome"]
    assert sum(x["saving"] for x in found["changes"].values()) == pytest.approx(
        found["total_saving"]
    )
    found = figures(desk, *given_back(desk, X, Y, "good", share=0), incumbent=rule)["incumbent"]
    assert found["advice"] == "unsure"


@SIDES
@WAYS
def test_recalibrating_on_an_audit_follows_a_shift_and_keeps_the_volume(desk, hidden, filler):
    X, y = month(6000, 3, shift=0.8)
    model = copy.deepcopy(desk).recalibrate(*given_back(desk, X, y, hidden, filler))
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx((y == "bad").mean(), rel=0.15)
    assert (model.predict(X, in_order=True) == "bad").mean() == pytest.approx(0.1, abs=0.01)
    low, high = model.promise_.cost_interval
    assert low < paid(X, y, model.predict(X)).mean() < high


def test_recalibrating_weighs_the_audit_where_a_better_judge_chose_the_labels(desk):
    rng = np.random.default_rng(0)
    suspected = rng.random(len(X)) < np.where(Y == "bad", 0.7, 0.03)
    out = X.assign(decision=np.where(suspected, "bad", "good"), audit=rng.random(len(X)) < 0.1)
    model = copy.deepcopy(desk).recalibrate(out, Y.where(suspected | out["audit"]))
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx((Y == "bad").mean(), rel=0.15)


@SIDES
@WAYS
def test_a_refit_on_an_audit_does_no_harm_and_knows_its_cost(desk, hidden, filler):
    new = clone(desk)
    assert new._fit_successor(desk, *given_back(desk, X, Y, hidden, filler)).kind == "audited"
    assert list(new.schema_.kinds) == list(X)
    later, y = month(20_000, 4)
    cost, before = (paid(later, y, x.predict(later)).mean() for x in (new, desk))
    assert cost < 1.03 * before
    assert new.promise_.cost_interval[0] < cost < new.promise_.cost_interval[1]
    assert new.target_name_ == "outcome"


def test_a_refit_under_a_requirement_allows_for_misses_that_the_audit_did_not_meet(desk):
    old = clone(desk).set_params(capacity=None, min_recall=0.3).fit(*month(3000, 0))
    out, seen = given_back(old, X, Y, "good", share=0.01)
    out["audit"] &= Y == "good"
    new = old.refit(out, seen.where(out["audit"] | (out["decision"] == "bad")))
    later, y = month(20_000, 4)
    assert new.promise_.cost_interval[1] > paid(later, y, new.predict(later)).mean()


def test_rows_from_before_the_model_may_come_with_its_output(desk):
    out, seen = given_back(desk, X, Y, "good", "good")
    old, y = month(3000, 0)
    both = pd.concat([old, out], ignore_index=True), pd.concat([y, seen], ignore_index=True)
    new = clone(desk)
    assert new._fit_successor(desk, *both).kind == "audited"
    assert new.predict_proba(X)[:, 0].mean() == pytest.approx((Y == "bad").mean(), rel=0.15)


def test_what_predict_added_is_no_feature_of_a_plain_fit(desk):
    out, _ = given_back(desk, X.assign(p_value=X["c"] ** 2), Y, "good")
    assert list(clone(desk).fit(out, Y).schema_.kinds) == [*X, "p_value"]


def test_a_weight_is_a_number_of_copies(desk):
    weights = np.random.default_rng(0).integers(0, 4, 1000)
    rows = np.repeat(np.arange(1000), weights)
    weighed = figures(desk, X[:1000], Y[:1000], sample_weight=weights, capacity=1.0)
    copied = figures(desk, X.iloc[rows], Y.iloc[rows], capacity=1.0)
    for key in ("cost_per_row", "savings_interval", "flagged", "recall", "auc"):
        assert weighed[key] == pytest.approx(copied[key])
    limited = report.evaluate(desk, X[:1000], Y[:1000], sample_weight=weights, capacity=50)
    assert 47 <= round(limited.flagged_share * limited.rows) <= 50


def test_another_kind_of_model_is_told_where_to_go():
    with pytest.raises(InputError, match=re.compile("not a LogisticRegression.*metrics")):
        report.evaluate(LogisticRegression().fit(X, Y), X, Y)


@SIDES
def test_the_intervals_of_a_breakdown_allow_for_the_audit(desk, hidden):
    X, y = month(40_000, 2)
    X["branch"] = [f"b{at % 40}" for at in range(len(X))]
    options = {"by": "branch", "capacity": 1.0}
    model = copy.copy(desk).set_params(capacity=1.0)
    out = X.join(model.decisions(X).to_frame())
    out["audit"] = np.random.default_rng(0).random(len(X)) < 0.02
    seen = y.mask((out["decision"] == hidden) & ~out["audit"])
    truth, found = (
        report.evaluate(desk, *rows, **options).findings.by["branch"].levels
        for rows in ((X, y), (out, seen))
    )
    assert len(found) == 40
    for figure in ("cost", "recall", "observed"):
        pairs = [(getattr(truth[x], figure).value, getattr(found[x], figure)) for x in found]
        assert np.mean([x.low <= true <= x.high for true, x in pairs if x]) >= 0.9, figure
