"""Sparse rows give trees as good as their dense form does, in memory that follows the non-zeros."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from steelyard.ensemble import (
    AdaBoostClassifier,
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    SelfPacedEnsembleClassifier,
    SMOTEBaggingClassifier,
)
from steelyard.sampling import SMOTE
from steelyard.trees import TreeClassifier
from steelyard.trees.binning import MISSING, bin_table


def table(n_rows=700, n_columns=500, n_classes=2, seed=0):
    """Signed values. The first columns are fuller than the rest, and tell the class."""
    rng = np.random.default_rng(seed)
    fullness = np.r_[np.full(4, 0.25), np.full(n_columns - 4, 0.01)]
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < fullness)
    score = X[:, 0] - X[:, 1] + (X[:, 2] != 0) + rng.normal(0, 0.4, n_rows)
    y = np.digitize(score, np.quantile(score, [0.8, 0.4][: n_classes - 1][::-1]))
    return sparse.csr_array(X.astype(np.float32)), y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings", [{}, {"criterion": "entropy"}, {"min_samples_leaf": 15}, {"max_leaf_nodes": 6}]
)
def test_the_splits_are_those_of_scikit_learn(n_classes, settings):
    X, y = table(n_classes=n_classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    ours = TreeClassifier(max_depth=3, **settings).fit(X, y, weights)
    theirs = DecisionTreeClassifier(max_depth=3, **settings).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"max_features": "sqrt"}, {"splitter": "random"}])
def test_a_full_tree_parts_its_rows_and_scores_both_forms_alike(settings):
    X, y = table()
    X.data[::50] = np.nan
    tree = TreeClassifier(random_state=0, **settings).fit(X, y)
    assert np.array_equal(tree.predict(X), y)
    new = table(1100, seed=1)[0]
    new.data[::7] = np.nan
    for form in (new, new.tocsc(), sparse.coo_matrix(new)):
        assert np.array_equal(tree.predict_proba(form), tree.predict_proba(new.toarray()))
    assert np.array_equal(tree.apply(new), tree.apply(new.toarray()))


def test_a_feature_of_many_values_keeps_its_order_and_a_bin_for_zero():
    rng = np.random.default_rng(0)
    dense = rng.standard_cauchy((5000, 3)) * (rng.random((5000, 3)) < [0.5, 0.01, 1])
    X = sparse.csr_array(dense)
    binned = bin_table(X, np.zeros(3), rng.random(5000) < 0.05)
    for feature, values in enumerate(dense.T):
        bins = np.where(values == 0, binned.zero_bins[feature], binned.bins.toarray()[:, feature])
        assert (np.diff(bins[np.argsort(values)].astype(int)) >= 0).all()
        assert bins.max() < MISSING and len(set(bins)) > min(200, np.count_nonzero(values) - 1)
        assert np.array_equal(bins == binned.zero_bins[feature], values == 0)


@pytest.mark.parametrize(
    "model",
    [
        BalancedRandomForestClassifier(30),
        AdaBoostClassifier(),
        SelfPacedEnsembleClassifier(n_estimators=10),
        SMOTEBaggingClassifier(n_estimators=5),
        BalancedBaggingClassifier(sampler=SMOTE()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ensembles_learn_as_much_from_either_form(model):
    (X, y), (new, truth) = table(), table(2000, seed=1)
    model.set_params(random_state=0)
    dense, stored = (model.fit(form, y).score(new, truth) for form in (X.toarray(), X))
    assert stored > dense - 0.03


def test_memory_follows_the_non_zeros():
    X = sparse.random_array((5000, 20_000), density=1e-3, format="csr", rng=0)
    y = np.arange(5000) % 20 == 0
    model = BalancedRandomForestClassifier(10, random_state=0)
    model.fit(*table()).predict_proba(table()[0])
    tracemalloc.start()
    model.fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # A byte for each cell would take 100 MB.
