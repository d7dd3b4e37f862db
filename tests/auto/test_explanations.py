import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning
from steelyard.auto.explanations import Explainer
from steelyard.features.kinds import Number

COSTS = Costs.binary("bad", fn=5, fp=1)


def planted(rows, seed):
    """A row is bad if it has high debt, or else if it came by fax."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=["noise", "долг", "other"])
    X["渠道"] = rng.choice(["web", "shop", "fax"], rows, p=[0.5, 0.42, 0.08])
    bad = ((X["долг"] > 1.4) | (X["渠道"] == "fax")) ^ (rng.random(rows) < 0.02)
    return X, np.where(bad, "bad", "good")


@pytest.fixture(scope="module")
def model():
    return AutoCostClassifier(COSTS, keep="渠道", random_state=0).fit(*planted(500, 0))


def test_attributions_are_shapley_values_where_columns_interact_in_pairs():
    def logit(rows):
        return rows[:, 0] - 2 * rows[:, 1] * rows[:, 2] + np.sin(rows[:, 3]) * rows[:, 0]

    rng = np.random.default_rng(0)
    rows, ordinary = rng.normal(size=(5, 4)), rng.normal(size=(2, 4))
    exact = np.zeros((5, 4))
    for start in ordinary:
        for order in permutations(range(4)):
            mixed = np.tile(start, (5, 1))
            for column in order:
                before = logit(mixed)
                mixed[:, column] = rows[:, column]
                exact[:, column] += (logit(mixed) - before) / (2 * math.factorial(4))

    base, found = Explainer(ordinary, np.ones(4)).attributions(
        lambda matrix: expit(logit(matrix)[:, None] * [-1, 1]),
        rows,
        np.tile([-1.0, 1.0], (5, 1)),
        np.arange(4),
    )
    np.testing.assert_allclose(found, exact, atol=1e-6)
    np.testing.assert_allclose(base, logit(ordinary).mean())


def test_contributions_add_up_to_every_rows_log_odds_in_any_batch(model):
    X, _ = planted(100, 1)
    X = X.set_axis(X.index + 7).assign(noise=lambda x: x["noise"].mask(x["noise"] > 1))
    found, proba = model.contributions(X), model.predict_proba(X)
    assert list(found) == ["base", *X] and found.index.equals(X.index)
    np.testing.assert_allclose(found.sum(axis=1), np.log(proba[:, 0] / proba[:, 1]), atol=1e-9)
    np.testing.assert_allclose(model.contributions(X.iloc[[9]]), found.iloc[[9]], atol=1e-9)
    codes = model.reasons(X, 1, codes=True)[:, 0]
    strongest = found.drop(columns="base").idxmax(axis=1)[codes != ""]
    assert [code.split(":")[0] for code in codes if code] == strongest.tolist()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234.56, "1234.56"),
        (float(np.float32(912.53)), "912.53"),
        (7 / 3, "2.333"),
        (0.1 + 0.2, "0.3"),
        (0.0456789, "0.0457"),
        (1e5 / 3, "33333.33"),
        (1e4 / 7, "1429"),
    ],
)
def test_values_are_rounded_as_a_person_would_write_them(value, text):
    assert Number("x").worded(value, np.zeros(2)) == f"x = {text}"


def test_the_first_reason_is_the_planted_cause_with_its_value(model):
    X, _ = planted(600, 1)
    first = model.reasons(X)[:, 0]
    by_debt, by_fax = X["долг"] > 1.6, X["渠道"] == "fax"
    only_debt, only_fax = by_debt & ~by_fax, by_fax & (X["долг"] < 1)
    assert np.mean(first[only_debt] == [f"долг = {x}" for x in X["долг"][only_debt]]) > 0.9
    assert np.mean(first[only_fax] == "渠道 = fax") > 0.9


def test_two_sufficient_causes_are_both_named(model):
    row = pd.DataFrame({"noise": [0.3], "долг": [2.5], "other": [-0.2], "渠道": ["fax"]})
    assert set(model.reasons(row, 2)[0]) == {"долг = 2.5", "渠道 = fax"}


def test_only_flagged_rows_have_reasons_and_batches_do_not_matter(model):
    X, _ = planted(200, 1)
    decisions = model.decisions(X, capacity=7)
    reasons = model.reasons(X, 9, decisions=decisions)
    assert reasons.shape == (200, 9)
    np.testing.assert_array_equal(reasons[:, 0] != "", decisions.decision == "bad")
    top = decisions.rank.argmin()
    np.testing.assert_array_equal(model.reasons(X.iloc[[top]], 9)[0], reasons[top])


def test_the_planted_columns_matter_most(model):
    shares = model.column_importances_
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["долг"] + shares["渠道"] > 0.9


@pytest.mark.parametrize("drop", [None, "amount"])
def test_the_stake_is_the_last_reason_and_only_where_it_decided(drop):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"risk": rng.normal(size=600), "amount": rng.uniform(1, 19, 600)})
    y = rng.logistic(size=600) < 2 * X["risk"] - 2
    costs = Costs.binary(True, fn="amount", fp=10)
    model = AutoCostClassifier(costs, drop=drop, method="logistic", random_state=0).fit(X, y)
    rows = pd.DataFrame({"risk": [0.7, 3.0], "amount": [22.0, 22.0]})
    by_stake, by_risk = ([x for x in row if x] for row in model.reasons(rows, 3, codes=True))
    assert "risk:high" in by_stake and by_risk[0] == "risk:high"
    assert by_stake[-1] == "amount:stake" and "amount:stake" not in by_risk
    assert model.reasons(rows, 2)[0, 1] == "amount = 22, which raises the stake"


def test_many_classes_and_array_columns_after_a_drop():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = np.select([X[:, 1] > 1, X[:, 2] > 1], ["a", "b"], "usual")
    model = AutoCostClassifier(drop=[0], method="logistic", random_state=0).fit(X, y)
    reasons = model.reasons(np.array([[0, 3.0, 0], [0, 0, 3.0], [0, -1, -1]]), 1)
    assert reasons[:, 0].tolist() == ["x1 = 3", "x2 = 3", ""]


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("width", [20, 70])
def test_many_classes_among_many_columns_get_their_cause_in_any_batch(width):
    X = np.random.default_rng(0).normal(size=(1500, width))
    y = np.select([X[:, 11] > 1, X[:, 17] > 1], ["a", "b"], "neither")
    model = AutoCostClassifier(method="lda", random_state=0).fit(X, y)
    clear = X[(X[:, 17] > 1.5) & (X[:, 11] < 0)]
    reasons = model.reasons(clear, 3)
    assert all(text.startswith("x17 = ") for text in reasons[:, 0])
    np.testing.assert_array_equal(model.reasons(clear[5:9], 2), reasons[5:9, :2])


def test_mistakes_are_named(model):
    X, _ = planted(5, 1)
    with pytest.raises(InputError, match="1 or more"):
        model.reasons(X, 0)
    with pytest.raises(InputError, match="those of the rows"):
        model.reasons(X, decisions=model.decisions(X.head(2)))


def test_predict_warns_of_drift_and_not_of_a_fresh_sample(model):
    X, _ = planted(400, 2)
    assert model.drift(X) == []
    X["долг"] /= 1000
    with pytest.warns(SteelyardWarning) as caught:
        model.predict(X)
    assert "'долг' may have changed its units" in str(caught[0].message)


def test_a_code_names_the_column_and_the_direction_alike_in_every_fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=1500), "pay": rng.normal(size=1500)})
    X["home"], X["job"] = rng.choice(["own", "rent"], 1500), rng.normal(size=1500)
    X.loc[:150, "job"] = np.nan
    odds = 2 * X["debt"] - 2 * X["pay"] + 3 * (X["home"] == "rent") + 4 * X["job"].isna() - 5
    y, order = (rng.logistic(size=1500) < odds).to_numpy(), rng.permutation(1500)
    row = {"debt": 2.5, "pay": -2.0, "home": "rent", "job": np.nan}
    for half in (order[:750], order[750:]):
        model = AutoCostClassifier(method="logistic", random_state=0).fit(X.iloc[half], y[half])
        (codes,), (texts,) = model.reasons(row, 4, codes=True), model.reasons(row, 4)
        assert set(codes) == {"debt:high", "pay:low", "home:value", "job:missing"}
        assert [code.split(":")[0] for code in codes] == [text.split()[0] for text in texts]
    assert ((model.reasons(X, codes=True) == "") == (model.reasons(X) == "")).all()
