import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from watermelon import watermelons

from steelyard import InputError
from steelyard.linear import FisherLDA
from support import blobs

pytestmark = pytest.mark.filterwarnings("error")


def test_the_watermelon_exercise():
    X, y = watermelons()
    model = FisherLDA(priors="uniform").fit(X, y)
    assert_allclose(model.directions_, [[0.1945412496, 0.9808943379]])
    within = [[0.4201903889, 0.0217632778], [0.0217632778, 0.1642570556]]
    assert_allclose(model.within_scatter_, within)
    assert np.flatnonzero(model.predict(X) != y).tolist() == [5, 6, 7, 13, 14]
    assert model.decision_function([model.means_.mean(axis=0)]) == pytest.approx(0)
    assert FisherLDA().fit(X, y).score(X, y) == 12 / 17


def test_iris_eigenvalues():
    model = FisherLDA().fit(*load_iris(return_X_y=True))
    assert_allclose(model.eigenvalues_, [32.1919291983, 0.2853910426])


def test_the_directions_solve_the_generalised_eigenproblem():
    X, y = load_wine(return_X_y=True)
    model = FisherLDA().fit(X, y)
    assert_allclose(model.within_scatter_ + model.between_scatter_, np.cov(X.T) * (len(X) - 1))
    vectors = eigh(model.between_scatter_, model.within_scatter_)[1][:, :-3:-1]
    assert_allclose(np.abs(model.scalings_), np.abs(vectors) * np.sqrt(len(X)), rtol=1e-6)
    first = FisherLDA(1).set_output(transform="pandas").fit(X, y)
    assert_allclose(first.transform(X)["fisherlda0"], model.transform(X)[:, 0])
    assert_array_equal(first.predict_proba(X), model.predict_proba(X))


def test_uniform_priors_choose_the_nearest_projected_mean():
    X, y = load_wine(return_X_y=True)
    model = FisherLDA(priors="uniform").fit(X[:, :3], y)
    gaps = model.transform(X[:, :3])[:, None] - model.transform(model.means_)
    assert_array_equal(model.predict(X[:, :3]), (gaps**2).sum(axis=2).argmin(axis=1))


@pytest.mark.parametrize("data", [blobs(300, 20), load_wine(return_X_y=True)])
def test_weighted_rows_agree_with_scikit_learn_on_repeated_rows(data):
    X, y = data
    counts = np.random.default_rng(0).integers(4, size=len(y))
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(X.repeat(counts, 0), y.repeat(counts))
    for scale in (1, 1e-6):
        ours = FisherLDA().fit(X, y, counts * scale)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


def test_priors_multiply_the_odds():
    X, y = blobs(80, 20)
    labels = np.array(["ok", "rare"])[y]
    given = FisherLDA(priors={"rare": 0.5, "ok": 0.5}).fit(X, labels).decision_function(X)
    assert_allclose(given - FisherLDA().fit(X, labels).decision_function(X), np.log(4))


@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
def test_units_and_origins_do_not_matter(shrinkage):
    X, y = load_iris(return_X_y=True)
    moved = (X + 1e4) * [1e-8, 1, 1e3, 1e9]
    plain = FisherLDA(shrinkage=shrinkage).fit(X, y).predict_proba(X)
    assert_allclose(
        FisherLDA(shrinkage=shrinkage).fit(moved, y).predict_proba(moved), plain, atol=1e-7
    )


def test_shrinkage_moves_the_scatter_towards_its_diagonal():
    X, y = watermelons()
    model = FisherLDA(shrinkage=0.4).fit(X, y)
    shrunk = 0.6 * model.within_scatter_ + 0.4 * np.diag(model.within_scatter_.diagonal())
    assert_allclose(model.coef_[0], np.linalg.solve(shrunk / 17, model.means_[1] - model.means_[0]))


def test_redundant_columns_change_nothing():
    X, y = load_iris(return_X_y=True)
    padded = np.column_stack([X, X[:, 0] + X[:, 1], np.full(len(X), 0.1)])
    model = FisherLDA().fit(padded, y)
    assert model.shrinkage_ == 0
    assert_allclose(model.predict_proba(padded), FisherLDA().fit(X, y).predict_proba(X), atol=1e-9)


def test_a_column_that_is_constant_within_classes_is_used():
    X, y = blobs(50, 10, shift=0)
    X = np.column_stack([X, 0.1 + 0.2 * y])
    model = FisherLDA().fit(X, y)
    assert model.shrinkage_ > 0
    assert model.score(X, y) == 1


def test_more_columns_than_rows_are_shrunk_and_generalise():
    y = np.arange(440) % 2
    X = np.random.default_rng(0).normal(size=(440, 100)) + 0.5 * y[:, None]
    model = FisherLDA().fit(X[:40], y[:40])
    assert model.shrinkage_ > 0.5
    assert model.score(X[40:], y[40:]) > 0.93


def test_columns_that_say_nothing_give_the_priors():
    model = FisherLDA().fit(np.ones((8, 2)), [0] * 6 + [1] * 2)
    assert_allclose(model.predict_proba([[1, 1]]), [[0.75, 0.25]])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"n_components": 2}, "at most 1"),
        ({"shrinkage": 1.5}, "from 0 to 1"),
        ({"priors": [1.0]}, "for each of '0', '1'"),
        ({"priors": {0: 1.0}}, "no share for '1'"),
        ({"priors": {0: 0.5, 7: 0.5}}, "7 is not among the labels"),
    ],
)
def test_bad_options_are_explained(option, message):
    with pytest.raises(InputError, match=message):
        FisherLDA(**option).fit(*blobs(10, 10))
