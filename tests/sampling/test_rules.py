"""Each neighbour rule against its definition, worked out on the full distance matrix."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from steelyard.sampling import (
    ADASYN,
    SMOTE,
    BorderlineSMOTE,
    EditedNearestNeighbours,
    NearMiss,
    Neighbourhood,
    TomekLinks,
)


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
    hood, rng = Neighbourhood.search(X, np.flatnonzero(y == 2), 5), np.random.default_rng(0)
    plans = [hood.draw(3, rng) for _ in range(200)]
    assert {len(plan) for plan in plans} == {3}
    assert {row for plan in plans for row in plan.source} == set(np.flatnonzero(y == 2))
    assert len(hood.draw(0, rng)) == 0
