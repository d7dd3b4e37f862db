from collections import Counter

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors

from steelyard import InputError, SteelyardWarning, sampling
from steelyard.sampling import (
    ADASYN,
    SMOTE,
    BorderlineSMOTE,
    EditedNearestNeighbours,
    NearMiss,
    RandomOverSampler,
    RandomUnderSampler,
    TomekLinks,
)
from support import blobs

ADDING = [
    RandomOverSampler,
    SMOTE,
    BorderlineSMOTE,
    ADASYN,
    sampling.SVMSMOTE,
    sampling.KMeansSMOTE,
    sampling.SMOTEN,
]
pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def counts_after(sampler, sizes):
    y = np.repeat(list("abc")[: len(sizes)], sizes)
    counts = Counter(sampler.fit_resample(np.random.default_rng(0).normal(size=(len(y), 2)), y)[1])
    return tuple(counts[label] for label in "abc"[: len(sizes)])


@pytest.mark.parametrize("sampler", ADDING)
@pytest.mark.parametrize(
    ("strategy", "before", "after"),
    [
        ("auto", (21, 20), (21, 21)),
        ("auto", (100, 30, 10), (100, 100, 100)),
        ("minority", (100, 30, 10), (100, 30, 100)),
        ("all", (20, 20), (20, 20)),
        (0.5, (100, 30, 10), (100, 50, 50)),
        (0.2, (40, 10), (40, 10)),
        (0.29, (100, 10), (100, 29)),
        ({"c": 17, "a": 101}, (100, 30, 10), (101, 30, 17)),
        (lambda y: {"b": 2 * sum(y == "b")}, (100, 30, 10), (100, 60, 10)),
    ],
)
def test_adding_hits_the_count(sampler, strategy, before, after):
    assert counts_after(sampler(sampling_strategy=strategy), before) == after


@pytest.mark.parametrize(
    "sampler",
    [
        RandomUnderSampler(),
        *(NearMiss(version=version) for version in (1, 2, 3)),
        sampling.ClusterCentroids(),
        sampling.InstanceHardnessThreshold(estimator=GaussianNB()),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    ("strategy", "after"),
    [
        ("auto", (10, 10, 10)),
        ("majority", (10, 30, 10)),
        ("not majority", (100, 10, 10)),
        (0.2, (50, 30, 10)),
        (0.01, (100, 30, 10)),
        ({"a": 90, "b": 0, "c": 4}, (90, 0, 4)),
    ],
)
def test_removing_hits_the_count(sampler, strategy, after):
    assert counts_after(sampler.set_params(sampling_strategy=strategy), (100, 30, 10)) == after


def test_the_fitted_strategy_means_what_it_does_in_imbalanced_learn():
    X, y = blobs(50, 20)
    assert SMOTE().fit(X, y).sampling_strategy_ == {1: 30}
    assert RandomUnderSampler().fit(X, y).sampling_strategy_ == {0: 20}


@pytest.mark.parametrize(
    "sampler", [ADASYN(), BorderlineSMOTE(), BorderlineSMOTE(kind="borderline-2")]
)
def test_classes_far_apart_are_still_balanced(sampler):
    with pytest.warns(SteelyardWarning, match="No row of class '1'"):
        _, y = sampler.fit_resample(*blobs(60, 15, shift=50))
    assert np.bincount(y).tolist() == [60, 60]


@pytest.mark.parametrize("sampler", [SMOTE, BorderlineSMOTE, ADASYN])
@pytest.mark.parametrize(
    ("rare", "words"), [(4, "4 rows, so 3 neighbours"), (1, "1 row and so no neighbours")]
)
def test_a_small_class_uses_fewer_neighbours_and_is_named(sampler, rare, words):
    with pytest.warns(SteelyardWarning, match=f"Class '1' has only {words}"):
        X, y = sampler().fit_resample(*blobs(20, rare))
    assert np.bincount(y).tolist() == [20, 20]
    assert np.isfinite(X).all()


def test_a_small_class_survives_five_folds():
    X, y = blobs(40, 7)
    for train, _ in StratifiedKFold(5).split(X, y):
        assert np.bincount(SMOTE().fit_resample(X[train], y[train])[1]).tolist() == [32, 32]


def test_near_miss_copes_with_fewer_rare_rows_than_neighbours():
    with pytest.warns(SteelyardWarning, match="Class 'b' has only 2 rows"):
        assert counts_after(NearMiss(), (20, 2)) == (2, 2)


def test_wiping_out_a_class_is_reported():
    with pytest.warns(SteelyardWarning, match="left no rows of class 'b'"):
        assert counts_after(EditedNearestNeighbours(), (40, 3, 2))[1:] == (0, 2)


def test_a_neighbour_search_object_gives_its_count():
    X, y = blobs(50, 20)
    given = SMOTE(k_neighbors=NearestNeighbors(n_neighbors=3), random_state=0).fit(X, y).plan_
    counted = SMOTE(k_neighbors=2, random_state=0).fit(X, y).plan_
    np.testing.assert_array_equal(given.partner, counted.partner)


def test_a_search_object_also_finds_the_farthest_rows():
    X, y = blobs(50, 20)
    search = NearestNeighbors(n_neighbors=3, metric="l2")
    given = NearMiss(version=2, n_neighbors=search).fit(X, y).sample_indices_
    np.testing.assert_array_equal(given, NearMiss(version=2).fit(X, y).sample_indices_)


@pytest.mark.parametrize(
    ("sampler", "words"),
    [
        (SMOTE(sampling_strategy="majority"), "adds rows. Use one of 'minority'"),
        (NearMiss(sampling_strategy="minority"), "removes rows"),
        (SMOTE(sampling_strategy=1.5), "at most 1"),
        (SMOTE(sampling_strategy={"b": 5}), "Ask for at least 10"),
        (SMOTE(sampling_strategy={"b": 12.5}), "whole number"),
        (SMOTE(sampling_strategy={"bb": 50}), "Did you mean 'b'"),
        (RandomUnderSampler(sampling_strategy={"a": 99}), "Ask for at most 40"),
        (TomekLinks(sampling_strategy=0.5), "list of the classes"),
        (SMOTE(k_neighbors=0), "k_neighbors must be"),
        (SMOTE(k_neighbors=NearestNeighbors(n_neighbors=1)), "n_neighbors of 2 or more"),
        (sampling.SMOTENC("auto"), "No column is a category"),
        (sampling.SMOTENC([7]), "some of the 2 columns"),
        (sampling.SMOTEENN(smote=TomekLinks()), "smote must be a sampler"),
        (sampling.SVMSMOTE(svm_estimator=GaussianNB()), "must have support_"),
        (sampling.ClusterCentroids(estimator=GaussianNB()), "must be a clusterer"),
        (sampling.KMeansSMOTE(cluster_balance_threshold=2), "from 0 to 1"),
        (sampling.InstanceHardnessThreshold(estimator=NearestNeighbors()), "predict_proba"),
        (BorderlineSMOTE(kind="borderline1"), "Did you mean 'borderline-1'"),
        (EditedNearestNeighbours(kind_sel="any"), "kind_sel"),
        (NearMiss(version=4), "version"),
        (sampling.SMOTEENN(sampling_strategy=1, smote=SMOTE(sampling_strategy=0.5)), "set both"),
        (sampling.SMOTEENN(smote=RandomOverSampler(shrinkage=1)), "a plan cannot hold"),
        (sampling.SMOTEN(k_neighbors=NearestNeighbors(metric="cosine")), "value differences"),
        (RandomOverSampler(shrinkage={"a": 1}), "shrinkage for class 'b'"),
    ],
)
def test_bad_settings_are_explained(sampler, words):
    with pytest.raises(InputError, match=words):
        counts_after(sampler, (40, 10))


def test_a_huge_value_is_refused_by_column():
    X, y = blobs(20, 10)
    X[3, 1] = -1e300
    with pytest.raises(InputError, match="'x1' holds a value too large"):
        SMOTE().fit(X, y)
