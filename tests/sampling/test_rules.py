"""Each neighbour rule against its definition, worked out on the full distance matrix."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from steelyard.numerics.points import Points
from steelyard.sampling import (
    ADASYN,
    SMOTE,
    SMOTEENN,
    SVMSMOTE,
    AllKNN,
    BorderlineSMOTE,
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    InstanceHardnessThreshold,
    NearMiss,
    NeighbourhoodCleaningRule,
    OneSidedSelection,
    RepeatedEditedNearestNeighbours,
    SMOTETomek,
    TomekLinks,
)
from steelyard.sampling.neighbourhood import Neighbourhood


@pytest.fixture(params=[(2, 0), (2, 1), (15, 2), (15, 3)], ids=str)
def table(request):
    """Three overlapping classes, of which 2 is the rarest; their distances, and rows by rank."""
    width, seed = request.param
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat([0, 1, 2], [200, 80, 40]))
    X = rng.normal(size=(len(y), width)) + y[:, None] / np.sqrt(width)
    distances = cdist(X, X)
    return X, y, distances, distances.argsort(axis=1)[:, 1:]


@pytest.mark.parametrize(
    ("strategy", "open_to"), [("auto", [0, 1]), ("all", [0, 1, 2]), ([1], [1])]
)
def test_tomek_links(table, strategy, open_to):
    X, y, _, ranked = table
    closest = ranked[:, 0]
    removed = (closest[closest] == np.arange(len(y))) & (y[closest] != y) & np.isin(y, open_to)
    kept = TomekLinks(sampling_strategy=strategy, n_jobs=1).fit(X, y).sample_indices_
    assert removed.any()
    np.testing.assert_array_equal(TomekLinks.is_tomek(y, closest, open_to), removed)
    np.testing.assert_array_equal(kept, np.flatnonzero(~removed))


@pytest.mark.filterwarnings("ignore:.*left no rows")
@pytest.mark.parametrize("kind", ["all", "mode"])
@pytest.mark.parametrize("k", [1, 3, 4])
def test_edited_nearest_neighbours(table, kind, k):
    X, y, _, ranked = table
    votes = y[ranked[:, :k]]
    agreed = (votes == y[:, None]).all(1) if kind == "all" else stats.mode(votes, axis=1).mode == y
    kept = EditedNearestNeighbours(n_neighbors=k, kind_sel=kind).fit(X, y).sample_indices_
    np.testing.assert_array_equal(kept, np.flatnonzero(agreed | (y == 2)))


def test_one_contrary_copy_does_not_edit_out_all_its_twins():
    y = np.repeat([1, 0], [1, 30])
    assert len(EditedNearestNeighbours().fit(np.zeros((31, 10)), y).plan_) == 31


@pytest.mark.parametrize("version", [1, 2, 3])
def test_near_miss(table, version):
    X, y, distances, _ = table
    common = np.flatnonzero(y == 0)
    to_rare = distances[np.ix_(common, y == 2)]
    keys = np.sort(to_rare)[:, -3:].mean(1) if version == 2 else np.sort(to_rare)[:, :3].mean(1)
    if version == 3:
        keys = np.where(np.isin(np.arange(200), to_rare.argsort(axis=0)[:3]), -keys, np.inf)
    kept = NearMiss(version=version, sampling_strategy={0: 25}).fit(X, y).sample_indices_
    assert set(kept[y[kept] == 0]) == set(common[keys.argsort()[:25]])


def new_rows(sampler, X, y):
    sampler.set_params(sampling_strategy={2: 4040}, random_state=0)
    return sampler.fit(X, y).plan_[len(y) :]


def test_smote_draws_evenly_along_the_lines_to_the_nearest_of_the_class(table):
    X, y, _, ranked = table
    plan = new_rows(SMOTE(k_neighbors=3), X, y)
    lines = {(a, b) for a in np.flatnonzero(y == 2) for b in ranked[a][y[ranked[a]] == 2][:3]}
    assert set(zip(plan.source, plan.partner, strict=True)) == lines
    assert set(np.bincount(plan.source)[np.flatnonzero(y == 2)]) == {100}
    assert stats.kstest(plan.fraction, "uniform").pvalue > 0.001


@pytest.mark.parametrize("kind", ["borderline-1", "borderline-2"])
def test_borderline_smote_starts_from_the_border_only(table, kind):
    X, y, _, ranked = table
    foreign = (y[ranked[:, :10]] != 2).sum(axis=1)
    plan = new_rows(BorderlineSMOTE(kind=kind), X, y)
    assert set(plan.source) == set(np.flatnonzero((y == 2) & (foreign >= 5) & (foreign < 10)))
    crossing = y[plan.partner] != 2
    assert crossing.any() == (kind == "borderline-2")
    assert plan.fraction[crossing].max(initial=0) < 0.5 < plan.fraction.max()


def test_adasyn_shares_rows_by_foreign_neighbours(table):
    X, y, _, ranked = table
    shares = (y[ranked[:, :5]] != 2).sum(axis=1) * (y == 2)
    plan = new_rows(ADASYN(), X, y)
    made = np.bincount(plan.source, minlength=len(y))
    assert np.abs(made - 4000 * shares / shares.sum()).max() < 1
    assert (y[plan.partner] == 2).all()


def test_one_search_serves_many_different_draws(table):
    X, y, _, _ = table
    rows, rng = np.flatnonzero(y == 2), np.random.default_rng(0)
    hood = Neighbourhood.among(rows, Points.from_features(X[rows]), 5, label=2)
    plans = [hood.draw(3, rng) for _ in range(200)]
    assert {len(plan) for plan in plans} == {3}
    assert {row for plan in plans for row in plan.source} == set(np.flatnonzero(y == 2))
    assert len(hood.draw(0, rng)) == 0


def edit(distances, y, kept, k):
    """One round over the rows that are left, of every class but the one that is now rarest."""
    votes = y[kept][distances[np.ix_(kept, kept)].argsort(axis=1)[:, 1 : k + 1]]
    is_rarest = y[kept] == np.bincount(y[kept]).argmin()
    return kept[(votes == y[kept, None]).all(axis=1) | is_rarest]


@pytest.mark.parametrize(
    ("sampler", "sizes"), [(AllKNN(), [1, 2, 3]), (RepeatedEditedNearestNeighbours(), [3] * 100)]
)
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.filterwarnings("ignore:.*left no rows")
def test_rounds_of_editing_stop_once_a_class_is_smaller_than_the_rarest(
    table, sampler, sizes, merged
):
    X, y, distances, _ = table
    y, kept = y // 2 if merged else y, np.arange(len(y))
    for k in sizes:
        kept = edit(distances, y, kept, k)
        if np.bincount(y[kept]).min() < 40:
            break
    np.testing.assert_array_equal(sampler.fit(X, y).sample_indices_, kept)


@pytest.mark.parametrize("neighbours", [3, NearestNeighbors(n_neighbors=4)])
def test_neighbourhood_cleaning_rule(table, neighbours):
    X, y, _, ranked = table
    removed = stats.mode(y[ranked[:, :3]], axis=1).mode != y
    for row in np.flatnonzero(y == 2):
        if stats.mode(y[[row, *ranked[row, :2]]]).mode != 2:
            removed[ranked[row, :3]] = True
    kept = NeighbourhoodCleaningRule(n_neighbors=neighbours).fit(X, y).sample_indices_
    np.testing.assert_array_equal(kept, np.flatnonzero(~removed | (y == 2)))


def called_rare(distances, y, row, store, k):
    return np.bincount(y[store][distances[row, store].argsort()[:k]]).argmax() == 2


@pytest.mark.parametrize("k", [1, 2, 3])
def test_condensing_keeps_the_rows_that_those_before_them_get_wrong(table, k):
    X, y, distances, _ = table
    settings = {"sampling_strategy": [0], "n_neighbors": k, "random_state": 0}
    kept = CondensedNearestNeighbour(**settings).fit(X, y).sample_indices_

    def grown_from(seed):
        store = [*np.flatnonzero(y == 2), seed]
        for row in np.flatnonzero(y == 0):
            if row != seed and called_rare(distances, y, row, store, k):
                if row not in kept:
                    return None
                store.append(row)
        return sorted([*store, *np.flatnonzero(y == 1)])

    assert any(grown_from(seed) == kept.tolist() for seed in kept[y[kept] == 0])


def test_one_sided_selection_is_one_pass_and_then_tomek_links(table):
    X, y, distances, _ = table
    kept = OneSidedSelection(sampling_strategy=[0], random_state=0).fit(X, y).sample_indices_

    def from_seed(seed):
        chosen = (y != 0) | (distances[:, y == 2].min(axis=1) < distances[:, seed])
        chosen[seed] = True
        rows = np.flatnonzero(chosen)
        return rows[TomekLinks(sampling_strategy=[0]).fit(X[rows], y[rows]).sample_indices_]

    assert any(np.array_equal(from_seed(seed), kept) for seed in np.flatnonzero(y == 0))


@pytest.mark.filterwarnings("ignore:.*left no rows")
def test_a_search_object_brings_its_own_measure(table):
    X, y, _, _ = table
    search = NearestNeighbors(n_neighbors=4, metric="manhattan")
    distances = cdist(X, X, "cityblock")
    kept = EditedNearestNeighbours(n_neighbors=search).fit(X, y).sample_indices_
    np.testing.assert_array_equal(kept, edit(distances, y, np.arange(len(y)), 3))
    plan, rare = new_rows(SMOTE(k_neighbors=search), X, y), np.flatnonzero(y == 2)
    lines = {(a, b) for a in rare for b in rare[distances[a, rare].argsort()[1:4]]}
    assert set(zip(plan.source, plan.partner, strict=True)) == lines


@pytest.mark.parametrize("svm", [None, SVC()])
def test_svm_smote_steps_inward_where_crowded_and_outward_elsewhere(table, svm):
    X, y, _, ranked = table
    support = np.isin(np.arange(len(y)), SVC().fit(X, y).support_)
    foreign = (y[ranked[:, :10]] != 2).sum(axis=1)
    plan = new_rows(SVMSMOTE(svm_estimator=svm, out_step=0.3), X, y)
    assert set(plan.source) == set(np.flatnonzero(support & (y == 2) & (foreign < 10)))
    np.testing.assert_array_equal(plan.fraction < 0, foreign[plan.source] < 5)
    assert plan.fraction.min() > -0.3


def test_instance_hardness_keeps_the_surest_rows(table):
    X, y, _, _ = table
    cv = StratifiedKFold(4)
    ease = cross_val_predict(GaussianNB(), X, y, cv=cv, method="predict_proba")
    kept = InstanceHardnessThreshold(estimator=GaussianNB(), cv=cv).fit(X, y).sample_indices_
    for code in (0, 1):
        assert set(kept[y[kept] == code]) == set(np.argsort(-ease[:, code] * (y == code))[:40])
    by_forest = InstanceHardnessThreshold(random_state=0).fit(X, y).sample_indices_
    assert ease[by_forest[y[by_forest] == 0], 0].mean() > ease[y == 0, 0].mean() + 0.08


@pytest.mark.parametrize(
    ("combined", "cleaner"), [(SMOTEENN(), EditedNearestNeighbours()), (SMOTETomek(), TomekLinks())]
)
def test_a_combination_is_its_two_steps(table, combined, cleaner):
    X, y, _, _ = table
    grown = SMOTE(random_state=3).fit_resample(X, y)
    expected = clone(cleaner).set_params(sampling_strategy="all").fit_resample(*grown)
    np.testing.assert_equal(combined.set_params(random_state=3).fit_resample(X, y), expected)
