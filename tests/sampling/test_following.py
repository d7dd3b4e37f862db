"""Weights and costs follow the rows, and the shift that sampling makes can be undone."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from steelyard import Costs, InputError, SteelyardWarning
from steelyard.estimator.wrapping import seeded
from steelyard.sampling import (
    SMOTE,
    CostProportionateSampler,
    EditedNearestNeighbours,
    Plan,
    RandomOverSampler,
    RandomUnderSampler,
)
from steelyard.sampling.random_sampling import draw_in_proportion
from support import blobs, each_sampler

BY_AMOUNT = Costs.binary(positive=1, fn="amount", fp=3, tp=1)


def with_amounts(common, rare):
    X, y = blobs(common, rare)
    amounts = np.random.default_rng(1).choice([3.0, 11.0], len(y))
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "amount": amounts}), y


@pytest.mark.filterwarnings("ignore:.*prevails in no cluster")
@each_sampler
def test_weights_follow_the_rows(sampler):
    X, y = blobs(120, 30)
    sampler, weights = seeded(sampler, 0), np.arange(1.0, 151)
    rows, labels, followed = sampler.fit_resample(X, y, sample_weight=weights)
    source, partner, fraction = sampler.plan_.to_frame().to_dict("list").values()
    if type(sampler.plan_) is Plan:  # Votes and centres have tests of their own.
        np.testing.assert_allclose(rows, X[source] + (X[partner] - X[source]) * np.c_[fraction])
    np.testing.assert_array_equal(followed, weights[source])
    np.testing.assert_array_equal(labels, y[source])
    np.testing.assert_allclose(sampler.plan_.of_column(0).apply(X[:, 0]), rows[:, 0])
    factors = np.bincount(labels, followed) / np.bincount(y, weights)
    np.testing.assert_allclose(sampler.class_factors(X), [factors])


@pytest.mark.filterwarnings("ignore:.*prevails in no cluster")
@each_sampler
def test_rows_of_zero_weight_might_as_well_be_absent(sampler):
    X, y = blobs(120, 40)
    y[:5] = 2  # A whole class without weight.
    used = (np.arange(160) % 4 > 0) & (y != 2)
    rows, labels, _ = seeded(sampler, 0).fit_resample(X, y, sample_weight=used)
    expected_rows, expected_labels = seeded(sampler, 0).fit_resample(X[used], y[used])
    np.testing.assert_array_equal(rows, expected_rows)
    np.testing.assert_array_equal(labels, expected_labels)


@pytest.mark.parametrize(
    "sampler", [RandomUnderSampler, RandomOverSampler, SMOTE, CostProportionateSampler]
)
def test_class_factors_bring_probabilities_back_to_the_population(sampler):
    X, y = blobs(1900, 100)
    means = []
    for seed in range(8):
        drawing = sampler(random_state=seed)
        proba = LogisticRegression().fit(*drawing.fit_resample(X, y)).predict_proba(X)
        real = proba / drawing.class_factors(X)
        assert proba[:, 1].mean() > 0.15
        means.append((real[:, 1] / real.sum(axis=1)).mean())
    assert np.mean(means) == pytest.approx(0.05, abs=0.006)


def test_rows_are_kept_in_proportion_to_class_costs():
    y = np.repeat(["a", "b", "c"], [600, 300, 50])
    costs = Costs.matrix([[0, 10, 10], [1, 0, 1], [2, 4, 0]], labels=["c", "a", "b"])
    _, labels = CostProportionateSampler(costs).fit_resample(np.zeros((950, 1)), y)
    assert np.unique(labels, return_counts=True)[1] == pytest.approx([60, 90, 50], abs=1)


def test_rows_are_kept_in_proportion_to_their_own_regret():
    X, y = with_amounts(2000, 1000)
    sampler = CostProportionateSampler(BY_AMOUNT, drop=["amount"], random_state=0)
    rows, _ = sampler.fit_resample(X, y)
    factors = np.column_stack([np.full(3000, 0.3), (X["amount"] - 1) / 10])
    np.testing.assert_allclose(sampler.class_factors(X), factors)
    chances = factors[np.arange(3000), y]
    for chance in np.unique(chances):
        due = chance * np.sum(chances == chance)
        assert np.sum(chances[sampler.sample_indices_] == chance) == pytest.approx(due, abs=1)
    assert list(rows) == list(sampler.kept_columns(X)) == ["a", "b"]
    assert sampler.get_feature_names_out().tolist() == ["a", "b"]


def test_a_class_left_out_of_the_strategy_is_kept_whole():
    X, y = with_amounts(200, 100)
    sampler = CostProportionateSampler(BY_AMOUNT, sampling_strategy=[0])
    assert sampler.fit_resample(X, y)[1].sum() == 100
    assert (sampler.class_factors(X)[:, 1] == 1).all()


def test_a_missing_cost_is_not_taken_for_zero():
    X, y = with_amounts(200, 200)
    X.loc[::2, "amount"] = np.nan
    with pytest.warns(SteelyardWarning, match="'amount' is missing"):
        rows, labels = CostProportionateSampler(BY_AMOUNT).fit_resample(X, y)
    assert 45 < rows["amount"][labels == 1].isna().sum() < 75


def test_each_row_has_exactly_its_chance():
    rng, weights = np.random.default_rng(0), np.array([0, 1, 4, 1, 2, 3.0])
    kept = np.concatenate([draw_in_proportion(weights, rng).source for _ in range(2000)])
    np.testing.assert_allclose(np.bincount(kept) / 2000, weights / 4, atol=0.03)


def test_replacement_decides_whether_rows_repeat():
    for replacement in (False, True):
        sampler = RandomUnderSampler(replacement=replacement, random_state=0).fit(*blobs(60, 50))
        assert (len(set(sampler.sample_indices_)) < 100) == replacement


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_shrinkage_adds_noise_at_silvermans_bandwidth(container):
    X, y = blobs(3000, 64)
    X *= [1, 100]
    sampler = RandomOverSampler(shrinkage=3, random_state=0)
    noise = np.asarray(sampler.fit_resample(container(X), y)[0]) - X[sampler.sample_indices_]
    assert not noise[:3064].any()
    # In two columns the bandwidth is the deviation over the sixth root of the 64 rows.
    np.testing.assert_allclose(noise[3064:].std(axis=0), 3 * X[y == 1].std(axis=0) / 2, rtol=0.05)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csr_array, sparse.csc_matrix])
def test_shrinkage_takes_integers_and_sparse_rows(container):
    X, y = np.arange(60).reshape(20, 3) % 7, [0] * 14 + [1] * 6
    sampler = RandomOverSampler(shrinkage=1, random_state=0)
    rows = sampler.fit_resample(container(X), y)[0]
    assert type(rows) is type(container(X))
    found = rows.toarray() if sparse.issparse(rows) else rows
    np.testing.assert_allclose(found, sampler.fit_resample(X.astype(float), y)[0])


def test_shrinkage_needs_numbers():
    with pytest.raises(InputError, match="columns of numbers"):
        RandomOverSampler(shrinkage=1).fit_resample([["a"], ["b"], ["c"]], [0, 0, 1])


@pytest.mark.parametrize("sampler", [RandomOverSampler(), SMOTE(), RandomUnderSampler()], ids=repr)
def test_rows_join_their_labels_one_to_one(sampler):
    X = pd.DataFrame({"x": np.arange(30.0)}, index=np.arange(30)[::-1] * 3)
    y = pd.Series(np.arange(30) < 8, X.index, name="y")
    rows, labels = sampler.fit_resample(X, y)
    joined = rows.join(labels)
    assert len(joined) == len(rows) and (joined["y"] == (joined["x"] < 8)).all()
    assert X.index[0] == y.index[0] == 87


@pytest.mark.parametrize("sampler", [SMOTE(), EditedNearestNeighbours()], ids=repr)
def test_memory_is_linear_even_with_a_level_for_every_row(sampler):
    X, y = with_amounts(3600, 2400)
    X["id"] = [f"id{number}" for number in range(6000)]
    sampler.fit(X[::20], y[::20])  # Compiling is not what is measured.
    tracemalloc.start()
    sampler.fit_resample(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2400 * 2400 * 4


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@each_sampler
def test_one_hot_labels_come_back_one_hot(sampler):
    X, y = blobs(60, 25)
    y[:15] = 2
    rows, labels = seeded(sampler, 0).fit_resample(X, np.eye(3, dtype=int)[y])
    expected_rows, expected_labels = seeded(sampler, 0).fit_resample(X, y)
    np.testing.assert_array_equal(rows, expected_rows)
    np.testing.assert_array_equal(labels, np.eye(3)[expected_labels])


def test_several_labels_a_row_are_refused():
    with pytest.raises(InputError, match="row 2 is not a single 1"):
        SMOTE().fit(np.eye(3), [[0, 1], [1, 1], [1, 0]])
