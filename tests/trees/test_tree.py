from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from steelyard.errors import InputError
from steelyard.trees import TreeClassifier
from steelyard.trees.binning import MISSING, bin_table
from steelyard.trees.growing import Growth, grow_tree
from steelyard.trees.on_bins import add_scores, by_feature
from steelyard.trees.random_forests import balanced_forest, extra_trees
from support import blobs, payments


def gini(model, X, weights):
    return weights @ (1 - (model.predict_proba(X) ** 2).sum(axis=1))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "limit",
    [{"max_depth": 3}, {"max_leaf_nodes": 7}, {"min_samples_leaf": 25}],
    ids=lambda limit: next(iter(limit)),
)
def test_is_the_exact_tree_while_every_value_has_a_bin(n_classes, limit):
    rng = np.random.default_rng(n_classes)
    X = rng.integers(200, size=(1500, 40)).astype(float)
    X[rng.random(len(X)) < 0.2, 1] = np.nan
    y = (X[:, 0] // 60 + np.isnan(X[:, 1]) + (rng.random(len(X)) < 0.3)).astype(int) % n_classes
    weights = rng.exponential(size=len(X))
    ours = TreeClassifier(**limit, random_state=0).fit(X, y, weights)
    exact = DecisionTreeClassifier(**limit, random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), exact.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, exact.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (exact.get_depth(), exact.get_n_leaves())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("limit", [{"max_depth": 5}, {"max_leaf_nodes": 20}], ids=str)
def test_subtracting_histograms_leaves_a_large_tree_exact(n_classes, limit):
    rng = np.random.default_rng(0)
    X = rng.integers(200, size=(20_000, 3)).astype(float)
    y = np.digitize(X.sum(axis=1) + rng.normal(0, 80, len(X)), [280, 400]) % n_classes
    weights = 0.1 + rng.exponential(size=len(X))
    ours = TreeClassifier(**limit, random_state=0).fit(X, y, weights)
    exact = DecisionTreeClassifier(**limit, random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), exact.predict_proba(X), atol=1e-8)
    full = TreeClassifier(random_state=0).fit(X, y, weights)
    exact = DecisionTreeClassifier(random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(full.predict_proba(X), exact.predict_proba(X), atol=1e-8)


def test_even_sides_give_the_stump_of_least_error():
    rng = np.random.default_rng(0)
    y = np.arange(240) % 2
    x = rng.normal(0.5 * y, 1 + 0.5 * y)
    table = bin_table(x[:, None], np.zeros(1), y)
    stump, _ = grow_tree(table, Growth(max_depth=1, even_sides=True), 0)
    best = max(np.mean((x > cut) == y) for cut in x)
    assert np.mean(stump.scores(x[:, None]).argmax(axis=1) == y) == best


def test_a_threshold_is_halfway_or_else_at_the_edge_of_a_bin():
    X = np.array([[0.0, 0], [10, 0], [1, 1], [2, 1], [3, 1], [4, 1]])
    tree = TreeClassifier().fit(X, [0, 1, 2, 2, 2, 2])
    assert sorted(tree.forest_.thresholds) == [0.5, 5]
    X, y = blobs(2000, 2000)
    table = bin_table(X, np.zeros(2), y)
    tree, _ = grow_tree(table, Growth(), 0)
    assert np.isin(tree.thresholds, table.edges).mean() > 0.95


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_routes_every_training_row_as_it_was_grown(splitter):
    X, y = payments(2000)
    X.loc[::9, "channel"] = None
    X.loc[::50, "risk"] = [np.inf, -np.inf] * 20
    model = TreeClassifier(splitter=splitter, max_features=2, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.feature_importances_.shape == (X.shape[1],)
    model.forest_._check_state()


@pytest.mark.parametrize("seed", range(4))
def test_finds_the_best_subset_of_categories(seed):
    rng = np.random.default_rng(seed)
    levels, weights = rng.integers(7, size=300), rng.exponential(size=300)
    y = rng.random(300) < rng.random(7)[levels]
    X = pd.DataFrame({"level": np.array([*"abcdef", None])[levels]})
    inside = ((subset >> levels)[:, None] & 1 for subset in range(1, 2**6))
    best = min(gini(DecisionTreeClassifier().fit(x, y, weights), x, weights) for x in inside)
    assert gini(TreeClassifier(max_depth=1).fit(X, y, weights), X, weights) == pytest.approx(best)


@pytest.mark.parametrize("common", [0, 1])
def test_what_training_never_saw_follows_the_heavier_side(common):
    y = np.repeat([common, 1 - common], [30, 10])
    for values, new in ((y * 1.0, np.nan), (np.array(["a", "b"])[y], "c")):
        model = TreeClassifier().fit(pd.DataFrame({"x": values}), y)
        assert model.predict(pd.DataFrame({"x": [new]})) == common


def test_a_rare_class_keeps_its_levels_among_thousands():
    codes = np.r_[np.arange(10_000) % 2000, [1990, 1995] * 2, [5000] * 5]
    y = np.isin(codes, [1990, 1995, 5000])
    X = pd.DataFrame({"shop": [f"shop {code}" for code in codes]})
    assert TreeClassifier(max_depth=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("gap", [1e-3, 50])
def test_a_few_rare_rows_in_a_far_tail_get_their_own_bins(gap):
    common = np.random.default_rng(0).normal(size=4000)
    X = np.r_[common, common.max() + gap * np.arange(1, 4)][:, None]
    y = np.repeat([0, 1], [4000, 3])
    assert TreeClassifier(max_depth=1).fit(X, y).score(X, y) == 1


def test_bins_keep_the_order_and_use_their_range():
    rng = np.random.default_rng(0)
    spike = np.where(rng.random(30_000) < 0.8, 0, rng.normal(size=30_000))
    X = np.column_stack([rng.lognormal(0, 3, 30_000), spike])
    X[::7] = np.nan
    table = bin_table(X, np.zeros(2), rng.random(len(X)) < 0.01)
    np.testing.assert_array_equal(table.bins == MISSING, np.isnan(X))
    np.testing.assert_array_equal(table.bins_of(X), table.bins)
    for values, bins, edges in zip(X.T, table.bins.T, table.edges, strict=True):
        known = bins != MISSING
        np.testing.assert_array_equal(bins[known], np.searchsorted(edges, values[known]))
        assert len(np.unique(bins)) > 220


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_is_of_no_account(scale):
    X, y = blobs(80, 20)
    assert TreeClassifier().fit(X, y, np.full(100, scale)).score(X, y) == 1


def test_extra_trees_are_as_good_as_exact_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.2 * rng.normal(size=4000) > 0.5
    forest = extra_trees(bin_table(X[:1500], np.zeros(4), y[:1500]), 40)
    exact = ExtraTreesClassifier(40, random_state=0).fit(X[:1500], y[:1500])
    ours, theirs = forest.scores(X[1500:]), exact.predict_proba(X[1500:])
    assert roc_auc_score(y[1500:], ours[:, 1]) > roc_auc_score(y[1500:], theirs[:, 1]) - 0.005


def test_a_balanced_forest_weighs_the_classes_equally():
    y = np.repeat([0, 1, 2], [90, 9, 3])
    table = bin_table(np.zeros((102, 1)), np.zeros(1), y, weights=y + 1.0)
    np.testing.assert_allclose(balanced_forest(table, 6, 3).scores(np.zeros((1, 1))), [[2, 2, 2]])


@pytest.mark.parametrize(
    "option",
    [
        {"max_depth": 0},
        {"min_samples_leaf": 1.5},
        {"max_leaf_nodes": 1},
        {"max_features": 1.5},
        {"max_features": "half"},
        {"splitter": "rand"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        TreeClassifier(**option).fit(*blobs(10, 10))


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "entropy", "max_depth": 3},
        {"criterion": "entropy", "min_impurity_decrease": 0.03},
        {"min_impurity_decrease": 0.01},
        {"min_samples_split": 60},
        {"min_samples_split": 0.3, "min_samples_leaf": 0.05},
        {"min_weight_fraction_leaf": 0.08},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_limits_and_entropy_are_those_of_scikit_learn(settings, n_classes):
    rng = np.random.default_rng(1)
    y, weights = rng.integers(n_classes, size=240), rng.uniform(1, 3, 240)
    X = rng.normal(size=(240, 3)) + y[:, None] / 2
    ours = TreeClassifier(**settings).fit(X, y, weights)
    theirs = DecisionTreeClassifier(**settings).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(ours.decision_path(X).sum(1), theirs.decision_path(X).sum(1))


@pytest.mark.parametrize("min_samples_leaf", [1, 20, 1000])
def test_a_leafs_rows_give_its_shares(min_samples_leaf):
    X, y = payments()
    tree = TreeClassifier(min_samples_leaf=min_samples_leaf).fit(X, y)
    shares = pd.Series(y == "ok").groupby(tree.apply(X))
    assert shares.ngroups == tree.get_n_leaves()
    np.testing.assert_allclose(shares.transform("mean"), tree.predict_proba(X)[:, 1])


@pytest.mark.parametrize("seed", range(8))
def test_the_quick_round_finds_the_best_split_at_every_size(seed):
    rng = np.random.default_rng(seed)
    for n_rows in (3, 16, 17, 32, 33, 250):
        X, y = rng.normal(size=(n_rows, 40)).round(seed % 3 + 1), np.arange(n_rows) % 2
        X[rng.random(n_rows) < 0.3, : seed % 2 * 9] = np.nan
        weights = rng.lognormal(0, seed**2 / 16, n_rows)
        ours = TreeClassifier(max_depth=1).fit(X, y, weights)
        theirs = DecisionTreeClassifier(max_depth=1).fit(X, y, weights)
        assert gini(ours, X, weights) == pytest.approx(gini(theirs, X, weights), rel=1e-6)


@pytest.mark.parametrize("depth", [1, 4, None])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_from_the_bins_are_those_from_the_numbers(depth, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 4)), rng.integers(n_classes, size=3000)
    X[:, 0], X[:9, 2], X[9:20, 2] = X[:, 0].round(1), np.inf, -np.inf
    X[rng.random(3000) < 0.1 + 0.2 * y, 1] = np.nan
    table = bin_table(X, np.zeros(4), y)
    tree, _ = grow_tree(
        replace(table, weights=1.0 * (np.arange(3000) % 5 == 0)), Growth(max_depth=depth), 0
    )
    rows, sums = np.arange(0, 3000, 2), np.zeros((1500, n_classes))
    add_scores(tree, table, by_feature(table.bins, rows), sums)
    np.testing.assert_array_equal(sums, tree.scores(X[rows]))
