import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, decide, load, save
from steelyard.auto.search.catalogue import LEARNERS
from steelyard.auto.search.learners import BLENDED
from steelyard.metrics import average_cost, cost_scorer, savings
from steelyard.numerics.thinning import thinned_weights
from support import DATA, blobs, needs_data, payments

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

BY_AMOUNT = Costs.binary("fraud", fn="amount", fp=8, tp=8)
FIVE_TO_ONE = Costs.binary(1, fn=5, fp=1)


def quick(costs=FIVE_TO_ONE, **options):
    return AutoCostClassifier(costs, **{"method": "logistic", "random_state": 0, **options})


@pytest.fixture(scope="module")
def model():
    return AutoCostClassifier(BY_AMOUNT, random_state=0).fit(*payments())


def test_the_blend_saves_on_new_rows_about_what_it_estimated(model):
    X, y = payments(5000, seed=1)
    low, high = model.promise_.savings_interval
    assert 0 < low < savings(y, model.predict(X), BY_AMOUNT, X) < high
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx(np.mean(y == "fraud"), abs=0.02)
    assert sum(model.member_weights_.values()) == pytest.approx(1)


def test_decisions_are_those_of_least_expected_cost_under_any_costs(model):
    X, _ = payments(200, seed=1)
    proba, other = model.predict_proba(X), Costs.binary("fraud", fn=3, fp=1)
    assert (model.predict(X) == decide(proba, BY_AMOUNT, model.classes_, data=X)).all()
    again = model.decisions(X, other, capacity=5).decision
    assert (again == decide(proba, other, model.classes_, capacity=5)).all()


def test_a_row_scores_the_same_alone_in_polars_and_with_columns_moved(model):
    X, _ = payments(40, seed=1)
    proba = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X[:1]), proba[:1], rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(pl.from_pandas(X[X.columns[::-1]])), proba)
    with pytest.raises(InputError, match="no column 'risk'"):
        model.predict(X.drop(columns="risk"))


def test_one_seed_gives_one_model_on_any_number_of_threads(model):
    X, y = payments()
    with threadpool_limits(1):
        parallel = AutoCostClassifier(BY_AMOUNT, n_jobs=3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(parallel.predict_proba(X), model.predict_proba(X))


def test_copies_are_one_row_with_a_weight():
    X, y = blobs(150, 30)
    copies = np.random.default_rng(0).integers(1, 4, len(y))
    copied = quick().fit(np.repeat(X, copies, axis=0), np.repeat(y, copies))
    weighted = quick().fit(X, y, sample_weight=copies)
    np.testing.assert_allclose(copied.predict_proba(X), weighted.predict_proba(X))
    assert copied.promise_.savings_interval == pytest.approx(weighted.promise_.savings_interval)


def test_a_table_of_few_patterns_is_learnt_although_its_rows_repeat():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"region": rng.choice(list("abcd"), 2000)})
    y = (rng.random(2000) < np.where(X["region"] == "c", 0.5, 0.02)).astype(int)
    assert quick().fit(X, y).predict(pd.DataFrame({"region": list("abcd")})).tolist() == [
        0,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize("counts", [(9, 8), (60, 2), (30, 30, 2), (20, 1)])
def test_tiny_tables_and_tiny_classes(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 4 * y[:, None]
    proba = AutoCostClassifier(random_state=0).fit(X, y).predict_proba(X)
    assert proba.shape == (len(y), len(counts))
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    if min(counts) > 1:
        assert proba[-1, -1] > proba[0, -1]


def test_awkward_columns():
    X, y = payments(150)
    X = X.assign(empty=np.nan, same="x", huge=np.where(X["risk"] > 1, np.inf, -1e300))
    assert AutoCostClassifier(random_state=0).fit(X, y).promise_.savings > 0.2
    assert not quick(None).fit(X[["empty", "same"]], y).member_weights_


def test_a_category_of_very_many_levels_is_learnt_and_unseen_ones_get_the_prior():
    rng = np.random.default_rng(0)
    shop = rng.integers(300, size=4000)
    y = (rng.random(4000) < np.where(shop % 10 == 0, 0.6, 0.03)).astype(int)
    X = pd.DataFrame({"shop": [f"s{s}" for s in shop], "noise": rng.random(4000)})
    new = pd.DataFrame({"shop": ["s10", "s11", "unseen"], "noise": 0.5})
    risky, safe, unseen = quick().fit(X, y).predict_proba(new)[:, 1]
    assert safe < 0.1 and unseen < 0.2 < risky


def test_sampled_rows_keep_each_class_total_and_the_probabilities():
    X, y = blobs(6000, 200)
    weights = thinned_weights(y, np.ones(len(y)), 500, seed=0)
    assert np.bincount(y, weights > 0).tolist() == [500, 200]
    assert np.bincount(y, weights) == pytest.approx([6000, 200])
    proba = quick().fit(X, y, sample_weight=weights).predict_proba(X)[:, 1]
    truth = expit(1.5 * X.sum(axis=1) - 2.25 + np.log(200 / 6000))
    assert np.abs(proba - truth).mean() < 0.008


def test_a_capacity_binds_a_batch_and_its_threshold_decides_a_single_row():
    X, y = blobs(400, 100)
    model = quick(capacity=0.1).fit(X, y)
    decided = model.decisions(X)
    assert decided.codes.sum() == 50
    for row in np.argsort(decided.rank)[[0, 99]]:
        assert (
            model.predict(X[[row]])
            == (decided.gain[row] > model.gain_cut_)
            == (decided.rank[row] == 1)
        )


def test_per_row_costs_travel_through_cross_validation():
    X, y = payments(300)
    scores = cross_val_score(
        quick(BY_AMOUNT, drop=["amount"]), X, y, scoring=cost_scorer(BY_AMOUNT), cv=2
    )
    assert -scores.mean() < average_cost(y, np.full(len(y), "ok"), BY_AMOUNT, X)


def test_an_identifier_is_left_out_and_need_not_come_back():
    X, y = payments(200)
    order = np.argsort(y, kind="stable")
    with pytest.warns(SteelyardWarning, match="Left out of the features: 'row'"):
        model = quick(None).fit(X.iloc[order].assign(row=range(200)), y[order])
    assert model.identifiers_ == ["row"] and len(model.predict(X)) == 200


@pytest.mark.parametrize("method", dict.fromkeys(m.name for m in (*BLENDED, *LEARNERS)))
def test_every_method_fits_alone_and_saves(method, tmp_path):
    X, y = blobs(90, 30, shift=4)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.resize(["x", "y", "z"], 120))
    model = quick(method=method).fit(X, y)
    assert list(model.member_weights_) == [method]
    assert model.promise_.savings > 0.3
    save(model, tmp_path / "model.steelyard")
    assert (load(tmp_path / "model.steelyard").predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bosting"}, "Did you mean 'boosting'"),
        ({"budget": -1}, "budget"),
        ({"capacity": 1.5}, "capacity"),
        ({"novelty": 7}, "normal class"),
        ({"novelty": 0, "alarm_budget": 2}, "alarm_budget"),
        ({"drop": ["nothing"]}, "no column 'nothing'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(*blobs(40, 10))


@needs_data
def test_german_credit_costs_far_less_than_refusing_everyone():
    X = pd.read_csv(DATA / "german_credit.csv.gz")
    y, costs = X.pop("class"), Costs.binary("bad", fn=5, fp=1)
    promise = AutoCostClassifier(costs, random_state=0).fit(X, y).promise_
    assert promise.baseline_cost_per_row == pytest.approx(0.7)
    assert promise.cost_per_row < 0.58
