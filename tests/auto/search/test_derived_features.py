"""Formulas and crosses that the search finds, on every route."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from served import client_of, records
from steelyard import AutoCostClassifier, load, save
from steelyard.auto.rows import Rows
from steelyard.auto.search.feature_search import with_derived_features
from steelyard.estimator.folds import plan_splits
from steelyard.export import to_onnx
from steelyard.features import TableSchema

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def firms(n, seed, noise=4):
    """Only the ratio of two widely spread numbers tells anything."""
    rng = np.random.default_rng(seed)
    assets, turnover = rng.lognormal(8, 3, n), rng.lognormal(0, 0.3, n)
    table = pd.DataFrame(rng.normal(size=(n, noise))).add_prefix("x")
    labels = rng.random(n) < expit(10 * np.log(turnover) - 4)
    return table.assign(sales=assets * turnover, assets=assets), labels.astype(int)


def searched(table, labels):
    schema, ones, units = TableSchema.fit(table), np.ones(len(table)), np.arange(len(table))
    splits = plan_splits(labels, units, None, 3, 1, 0)
    rows = Rows(schema.encode(table), schema.level_counts, labels, 2, ones, units, ones)
    return with_derived_features(Rows(**vars(rows) | {"splits": splits}), schema, 0)


@pytest.fixture(scope="module")
def model():
    return AutoCostClassifier(method="shallow-boosting", random_state=0).fit(*firms(1500, 0))


def test_a_ratio_is_found_and_works_by_every_route(model, tmp_path):
    new, labels = firms(2000, 1)
    new.loc[:3, ["sales", "assets"]] = [[0, 0], [1, 0], [np.nan, 1], [np.inf, 1e-300]]
    risks = model.predict_proba(new)[:, 1]
    assert (
        roc_auc_score(labels, risks)
        > roc_auc_score(labels[4:], (new.sales / new.assets)[4:]) - 0.02
    )
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(new)[:, 1], risks)
    np.testing.assert_allclose(model.predict_proba(new.iloc[5].to_dict())[0, 1], risks[5])
    to_onnx(model)  # Which raises unless ONNX Runtime agrees.
    later = load(tmp_path / "model").recalibrate(*firms(500, 2))
    assert np.corrcoef(later.predict_proba(new)[:, 1], risks)[0, 1] > 0.98


def test_a_reason_gives_the_formula(model):
    new = firms(3, 1)[0].assign(sales=[1400, 2800.04, 70], assets=[700, 1000, 100])
    (name, *_), (sales, assets) = model.derived_features_, new[["sales", "assets"]].to_numpy().T
    values = {"sales / assets": sales / assets, "assets / sales": assets / sales}[name]
    assert model.reasons(new, 1)[:, 0].tolist() == [*(f"{name} = {x:.4g}" for x in values[:2]), ""]
    assert model.contributions(new).columns.tolist() == ["base", *new.columns]


def test_the_service_computes_a_formula_and_gives_it_as_a_reason(model, tmp_path):
    new = firms(40, 1)[0]
    save(model, tmp_path / "model.steelyard")
    with client_of(tmp_path / "model.steelyard") as client:
        answers = [client.post("/decide?reasons=1", json=row).json() for row in records(new)]
    assert [str(x["decision"]) for x in answers] == list(map(str, model.predict(new)))
    reasons = [x["reason_1"] for x in answers if x["reason_1"]]
    assert reasons == [text for text in model.reasons(new, 1)[:, 0] if text]
    assert any(model.derived_features_[0] in reason for reason in reasons)


def bookings(n, seed, start):
    rng = np.random.default_rng(seed)
    arrival = pd.Timestamp(start) + pd.to_timedelta(np.sort(rng.integers(300, size=n)), "D")
    lead = rng.integers(60, size=n)
    table = pd.DataFrame({"booked": arrival - pd.to_timedelta(lead, "D"), "arrival": arrival})
    return table.assign(x=rng.random(n)), rng.random(n) < np.where(lead > 40, 0.5, 0.05), lead


@pytest.mark.parametrize("time", ["arrival", False])
def test_the_distance_between_dates_is_a_feature(time, tmp_path):
    model = AutoCostClassifier(method="additive", time=time, random_state=0)
    save(model.fit(*bookings(2000, 0, "2020")[:2]), tmp_path / "model")
    model, (new, labels, lead) = load(tmp_path / "model"), bookings(1000, 1, "2021")
    risks = model.predict_proba(new)[:, 1]
    assert roc_auc_score(labels, risks) > roc_auc_score(labels, lead > 40) - 0.03
    row = new[lead == 55].head(1)
    assert model.predict_proba(row.astype(str))[0, 1] == pytest.approx(risks[row.index[0]])
    assert re.search(", 55 days (before arrival|after booked)$", model.reasons(row)[0, 0])
    to_onnx(model)


@pytest.mark.parametrize("strength", [2, 0])
def test_the_pair_of_categories_that_matters_is_found_and_none_in_noise(strength):
    rng = np.random.default_rng(0)
    codes = rng.integers(15, size=(6000, 4))
    logits = strength * rng.normal(size=(15, 15))[codes[:, 1], codes[:, 3]] - 2
    labels = (rng.random(6000) < expit(logits)).astype(np.intp)
    found = searched(pd.DataFrame(codes).astype("category"), labels).derived
    assert [x.crosses.features.tolist() for x in found] == ([[1, 3]] * 4 if strength else [])


def test_a_splits_held_out_labels_reach_none_of_its_rates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(45, size=(12_000, 2))).astype("category")
    rows = searched(table, rng.integers(2, size=12_000))
    for (train, held), found in zip(rows.splits, rows.derived, strict=False):
        assert np.count_nonzero(found.rates[held, 0]) > 500
        for part in (train, held):
            assert abs(np.corrcoef(found.rates[part, 0], rows.codes[part])[0, 1]) < 0.05


def test_the_estimate_on_many_columns_of_noise_shows_no_skill(monkeypatch):
    """Even if the search keeps whatever looks best, for it sees no held-out row."""
    monkeypatch.setattr("steelyard.auto.search.feature_search._sure_among", lambda count: 0.0)
    rng = np.random.default_rng(0)
    table, labels = rng.normal(size=(500, 60)), rng.integers(2, size=500)
    rows = searched(pd.DataFrame(table), labels)
    skills = []
    for (train, held), found in zip(rows.splits, rows.derived, strict=False):
        for values in found.arithmetic.transform(table)[:, 60:].T:
            bands = pd.qcut(values, 8, labels=False, duplicates="drop")
            rates = pd.Series(labels[train]).groupby(bands[train]).mean().to_numpy()
            skills.append([roc_auc_score(labels[x], rates[bands[x]]) for x in (train, held)])
    on_train, on_held = np.mean(skills, axis=0)
    assert on_train > 0.6 and abs(on_held - 0.5) < 0.03
    model = AutoCostClassifier(method="shallow-boosting", random_state=0).fit(table, labels)
    assert model.promise_.savings < 0.08


def test_a_formula_keeps_its_columns_constraints():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(0, 20, (1500, 1)) + rng.normal(size=(1500, 2)), columns=[*"ab"])
    labels = rng.random(1500) < expit(2 * (table.a - table.b) - 2)
    model = AutoCostClassifier(method="boosting", monotone={"a": 1, "b": -1}, random_state=0)
    assert model.fit(table, labels).blend_.steps
    grid = np.linspace(-60, 60, 40)
    risks = model.predict_proba(pd.DataFrame({"a": grid.repeat(40), "b": np.tile(grid, 40)}))
    risks = risks[:, 1].reshape(40, 40)
    assert (np.diff(risks, axis=0) >= 0).all() and (np.diff(risks, axis=1) <= 0).all()
