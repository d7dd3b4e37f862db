import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from steelyard import AutoCostClassifier, Costs, InputError, load, save
from steelyard.errors import ModelFileError
from steelyard.svm import BiasedPenaltySVC
from steelyard.trees import TreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

EQUAL = Costs.binary("out", fn=1, fp=1)


def ring(n=500, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 2))
    return X, np.where((X**2).sum(axis=1) > 3, "out", "in")


def beside_logistic(**estimators):
    return AutoCostClassifier(EQUAL, method="logistic", estimators=estimators, random_state=0)


@pytest.mark.parametrize(
    "estimator",
    [SVC(), KNeighborsClassifier(), BiasedPenaltySVC()],
    ids=["margins", "votes", "costs"],
)
def test_an_own_member_is_blended_and_calibrated(estimator):
    model, (X, y) = beside_logistic(mine=estimator).fit(*ring()), ring(2000, seed=1)
    assert model.member_weights_["mine"] > 0.5
    assert np.mean(model.predict(X) == y) > 0.93
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(np.mean(y == "out"), abs=0.02)
    assert not hasattr(estimator, "classes_")


def test_one_that_memorises_its_rows_promises_nothing():
    X, y = ring()
    model = beside_logistic(mine=KNeighborsClassifier(1)).fit(X, y[::-1])
    assert model.promise_.savings < 0.1


def test_saving_names_the_member_that_cannot_go_in_a_file(tmp_path):
    model = beside_logistic(tree=TreeClassifier(), svm=SVC()).fit(*ring())
    with pytest.raises(ModelFileError, match=r"estimators\['svm'\] is a sklearn.*SVC"):
        save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_one_of_the_librarys_own_is_saved(tmp_path):
    X, y = ring()
    model = beside_logistic(tree=TreeClassifier()).fit(X, y)
    save(model, tmp_path / "model")
    assert "tree" in model.member_weights_
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ([SVC()], "must be a dict"),
        ({"mine": SVC}, "must be a scikit-learn classifier"),
        ({"mine": LinearRegression()}, "must be a scikit-learn classifier"),
        ({"mine": SVC(kernel="none")}, r"estimators\['mine'\] failed to fit"),
    ],
)
def test_what_is_no_classifier_is_refused(estimators, message):
    with pytest.raises(InputError, match=message):
        AutoCostClassifier(method="logistic", estimators=estimators).fit(*ring(100))
