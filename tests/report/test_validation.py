import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from steelyard import AutoCostClassifier, report
from steelyard.datasets import simulate_loans
from steelyard.features.column_profile import Bins
from steelyard.features.drift import Shift

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COLUMNS = ["income", "amount", "debt_to_income", "arrears", "purpose", "years_employed"]


@pytest.fixture(scope="module")
def books():
    return [(x[COLUMNS], x["outcome"]) for x in (simulate_loans(2500, seed) for seed in (0, 1))]


@pytest.fixture(scope="module")
def lender(books):
    return AutoCostClassifier(method="logistic", random_state=0).fit(*books[0])


@pytest.mark.parametrize("tied", [False, True])
def test_the_measures_are_those_of_scikit_learn_and_scipy(lender, books, tied):
    X, y = books[1]
    X = X.assign(income=2e4, amount=5e3, years_employed=3, debt_to_income=0.3) if tied else X
    found = report.as_dict(report.evaluate(lender, X, y, groups=np.arange(len(y))))
    bad, score = y == "default", lender.predict_proba(X)[:, 0]
    assert found["auc"] == pytest.approx(auc := roc_auc_score(bad, score))
    assert found["gini"] == pytest.approx(2 * auc - 1)
    assert found["ks"] == pytest.approx(stats.ks_2samp(score[bad], score[~bad]).statistic)
    assert found["average_precision"] == pytest.approx(average_precision_score(bad, score))
    # DeLong's variance, from each row's share of the pairs that it wins.
    wins = (np.sign(score[bad][:, None] - score[~bad]) + 1) / 2
    spread = np.sqrt(sum(wins.mean(axis).var() / wins.shape[1 - axis] for axis in (0, 1)))
    assert np.ptp(found["auc_interval"]) == pytest.approx(3.92 * spread, rel=0.2)
    for band in found["score_bands"]:
        rows = (score >= band["lowest"]) & (score <= band["highest"])
        assert (band["rows"], band["sought"]) == (rows.sum(), bad[rows].sum())
    assert sum(band["rows"] for band in found["score_bands"]) == len(y)


def test_the_stability_index_is_the_textbooks(lender, books):
    (train, _), (X, y) = books
    steady = report.as_dict(report.evaluate(lender, X, y))["psi"]
    assert max(steady["score"], *steady["columns"].values()) < 0.03
    moved = X.assign(income=0.7 * X["income"], purpose=X["purpose"].mask(X.index % 3 == 0, "car"))
    result = report.evaluate(lender, moved, y)
    found = report.as_dict(result)["psi"]
    edges = np.r_[-np.inf, train["income"].quantile(np.arange(1, 10) / 10) + 1, np.inf]
    shares = {
        "income": [np.histogram(x["income"], edges)[0] / len(x) for x in (train, moved)],
        "purpose": [x["purpose"].value_counts(normalize=True) for x in (train, moved)],
    }
    for name, (old, new) in shares.items():
        expected = ((new - old) * np.log(new / old)).sum()
        assert found["columns"][name] == pytest.approx(expected, rel=0.03)
    assert found["columns"]["amount"] == steady["columns"]["amount"]
    assert found["score"] > steady["score"]
    assert "columns that shifted: income" in " ".join(report.as_text(result).split())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([1.0] * 97 + [0.0] * 3, [0.0] * 50 + [1.0] * 50),
        ([0.0] * 97 + [1.0] * 3, [0.0] * 50 + [1.0] * 50),
        (np.linspace(-1, 1, 100), -np.abs(np.linspace(-1, 1, 100))),
        (np.linspace(40.71, 40.72, 100), np.linspace(40.715, 40.72, 100)),
        (np.arange(100.0), [np.nan] * 50 + list(range(0, 100, 2))),
    ],
)
def test_bands_see_a_shift_in_any_shape_of_column(old, new):
    old, new = np.array(old), np.array(new)
    bands = Bins.fit(old, np.isnan(old), np.ones(100))
    assert Shift.of(bands, bands.count(old, np.isnan(old))).index == 0
    assert Shift.of(bands, bands.count(new, np.isnan(new))).index > 0.25


def test_an_effect_is_the_partial_dependence_of_the_log_odds(lender, books):
    X, effect = books[0][0], lender.effects_["arrears"]
    odds = [
        np.diff(-np.log(lender.predict_proba(X.assign(arrears=x)))).mean() for x in effect.values
    ]
    assert np.diff(effect.changes) == pytest.approx(np.diff(odds), abs=0.05)
    assert odds[-1] > odds[0] + 1
