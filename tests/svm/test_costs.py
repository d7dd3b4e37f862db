"""How costs, weights and options reach the two classifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.svm import SVC

from steelyard import Costs, InputError, load, save
from steelyard.svm import BiasedPenaltySVC, CostSensitiveHingeSVC
from support import blobs

BOTH = pytest.mark.parametrize("estimator", [BiasedPenaltySVC, CostSensitiveHingeSVC])
EQUAL = Costs.binary(positive=1, fn=1, fp=1)
UNEQUAL = Costs.binary(positive=1, fn=9, fp=1)
EQUAL_THREE = Costs.matrix(1 - np.eye(3), labels=[0, 1, 2])


def assert_same_as_weighted(model, X, y, weights, features=None):
    features = X if features is None else features
    kept = weights > 0
    theirs = SVC(gamma=0.5, tol=1e-7).fit(features[kept], y[kept], weights[kept])
    model.set_params(gamma=0.5, tol=1e-7).fit(X, y)
    assert_allclose(model.decision_function(X), theirs.decision_function(features), atol=1e-4)


def three_classes(seed=0, n_rows=300):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n_rows, p=[0.7, 0.2, 0.1])
    return rng.normal(size=(n_rows, 3)) + 2 * np.eye(3)[y], y


def test_penalties_are_per_row_regrets_never_below_zero():
    X, y = blobs(120, 40)
    amount = np.random.default_rng(1).lognormal(2, 1, len(y))
    frame = pd.DataFrame({"a": X[:, 0], "amount": amount, "b": X[:, 1]})
    costs = Costs.binary(positive=1, fn="amount", fp=3, tp=3, tn=1)
    penalties = np.where(y, np.maximum(amount - 3, 0), 2)
    assert (penalties == 0).any()
    assert_same_as_weighted(BiasedPenaltySVC(costs, drop=["amount"]), frame, y, penalties, X)


@pytest.mark.parametrize("decay", ["linear", 0.7, 0])
@pytest.mark.parametrize("complexity", ["class_centre", "centre", "margin"])
def test_instance_complexity(complexity, decay):
    X, y = blobs(120, 30)
    means = np.array([X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)])
    distances = {
        "class_centre": np.linalg.norm(X - means[y], axis=1),
        "centre": np.linalg.norm(X - X.mean(axis=0), axis=1),
        "margin": np.abs(SVC(gamma=0.5, tol=1e-7).fit(X, y).decision_function(X)),
    }[complexity]
    if decay == "linear":
        factors = 1 - distances / (1.01 * distances.max())
    else:
        factors = 2 * expit(-decay * distances)
    model = BiasedPenaltySVC(complexity=complexity, decay=decay)
    assert_same_as_weighted(model, X, y, factors * np.where(y, 150 / 60, 150 / 240))


def test_complexity_from_a_kernel_matrix_or_sparse_rows():
    X, y = blobs(80, 20)
    options = {"complexity": "class_centre", "tol": 1e-7}
    expected = BiasedPenaltySVC(kernel="linear", **options).fit(X, y).decision_function(X)
    for kernel, rows in (("precomputed", X @ X.T), ("linear", sparse.csr_array(X))):
        model = BiasedPenaltySVC(kernel=kernel, **options).fit(rows, y)
        assert_allclose(model.decision_function(rows), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_on_separable_data_only_the_hinge_remembers_its_costs(kernel):
    X, y = blobs(60, 15, shift=6)

    def margins(estimator, costs):
        return estimator(costs, C=1e4, kernel=kernel, tol=1e-8).fit(X, y).decision_function(X)

    plain, hinge = margins(BiasedPenaltySVC, EQUAL), margins(CostSensitiveHingeSVC, UNEQUAL)
    assert_allclose(margins(BiasedPenaltySVC, UNEQUAL), plain, atol=1e-6)
    assert_allclose(margins(CostSensitiveHingeSVC, EQUAL), plain, atol=1e-6)
    assert_allclose([hinge[y == 1].min(), hinge[y == 0].max()], [1, -1 / 3], atol=1e-6)


@pytest.mark.parametrize("kappa", ["auto", "published", 0.2])
def test_the_narrow_margin_goes_to_the_cheaper_class_whatever_its_label(kappa):
    X, y = blobs(80, 20)

    def margins(positive, labels):
        costs = Costs.binary(positive=positive, fn=9, fp=2)
        model = CostSensitiveHingeSVC(costs, kappa=kappa, tol=1e-8)
        return model.fit(X, labels).decision_function(X)

    assert_allclose(margins(1, y), -margins("fraud", np.where(y, "fraud", "ok")), atol=1e-6)


@pytest.mark.parametrize("kappa", ["published", 1])
def test_a_kappa_of_one_is_the_biased_penalty_svm(kappa):
    X, y = blobs(80, 20)
    hinge = CostSensitiveHingeSVC(UNEQUAL, kappa=kappa).fit(X, y)
    assert hinge.kappa_ == 1
    assert_array_equal(hinge.dual_coef_, BiasedPenaltySVC(UNEQUAL).fit(X, y).dual_coef_)


@BOTH
def test_zero_weights_leave_rows_out_of_a_precomputed_kernel(estimator):
    x = np.array([9, -9, -0.5, 0.5, 1.5, 2.5])
    model = estimator(EQUAL, kernel="precomputed", C=100)
    model.fit(np.outer(x, x), [0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1])
    assert model.predict(np.outer(x[2:], x)).tolist() == [0, 1, 1, 1]
    assert model.support_.tolist() == [2, 3]


@BOTH
def test_zero_weights_are_the_same_as_no_rows(estimator):
    X, y = three_classes()
    kept = (y != 1) & (np.arange(len(y)) > 50)
    weighted = estimator(EQUAL_THREE).fit(X, y, kept)
    cut = estimator(Costs.binary(positive=2, fn=1, fp=1)).fit(X[kept], y[kept])
    assert_array_equal(weighted.predict(X), cut.predict(X))


@BOTH
@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "ecoc"])
def test_many_classes_follow_a_cost_matrix(estimator, multiclass):
    (X, y), (new, truth) = three_classes(), three_classes(1, 2000)
    matrix = np.array([[0, 1, 1], [1, 0, 1], [20, 20, 0]])
    options = {"multiclass": multiclass, "C": 0.1, "random_state": 0}
    aware = estimator(Costs.matrix(matrix, labels=[0, 1, 2]), **options).fit(X, y).predict(new)
    blind = estimator(EQUAL_THREE, **options).fit(X, y).predict(new)
    assert matrix[truth, aware].mean() < 0.8 * matrix[truth, blind].mean()


def test_each_pair_of_classes_has_its_own_costs():
    costs = Costs.matrix([[0, 1, 4], [4, 0, 9], [100, 1, 0]], labels=[0, 1, 2])
    assert_allclose(
        CostSensitiveHingeSVC(costs).fit(*three_classes()).kappa_, [1 / 2, 1 / 5, 1 / 3]
    )


@BOTH
def test_probabilities_speak_of_the_real_population(estimator):
    (X, y), (new, _) = blobs(950, 50), blobs(1900, 100, seed=1)
    model = estimator(UNEQUAL, probability=True, random_state=0).fit(X, y)
    rare = model.predict_proba(new)[:, 1]
    assert rare.mean() == pytest.approx(0.05, abs=0.01)
    assert_array_equal(model.predict(new), rare > 0.1)
    assert not hasattr(estimator(), "predict_proba")


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_probabilities_of_many_classes_one_of_them_tiny(multiclass):
    X, y = three_classes()
    y[0] = 3
    model = BiasedPenaltySVC(probability=True, multiclass=multiclass, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=0.03)


@pytest.mark.parametrize(
    "options", [{"probability": True}, {"solver": "low_rank"}, {"kernel": "poly"}]
)
def test_sparse_models_are_saved(options, tmp_path):
    X, y = three_classes()
    X = sparse.csr_matrix(X)
    model = BiasedPenaltySVC(**options).fit(X, y)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BiasedPenaltySVC(C=0), "C must be a number above 0"),
        (BiasedPenaltySVC(kernel="rfb"), "Did you mean 'rbf'"),
        (BiasedPenaltySVC(gamma="wide"), "gamma must be 'scale', 'auto' or a number"),
        (BiasedPenaltySVC(max_iter=0), "max_iter must be -1 or a whole number"),
        (BiasedPenaltySVC(complexity="center"), "Did you mean 'centre'"),
        (BiasedPenaltySVC(kernel="precomputed"), "square matrix"),
        (BiasedPenaltySVC(kernel=lambda A, B: A), "one value for each pair"),
        (BiasedPenaltySVC(kernel="poly", degree=900, gamma=9), "not finite"),
        (CostSensitiveHingeSVC(kappa=2), "at most 1"),
        (CostSensitiveHingeSVC(kappa="published"), "needs costs"),
        (CostSensitiveHingeSVC(Costs.binary(1, fn=5, fp=0.5), kappa="published"), "above 0.5"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*blobs(20, 5))
