"""Labels that other libraries' estimators and metrics do not take."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from steelyard import AutoCostClassifier
from steelyard.ensemble import RUSBoostClassifier, StackingClassifier
from steelyard.linear import FisherLDA
from steelyard.meta import CostWeightedClassifier, LeastCostClassifier, ThresholdClassifier
from steelyard.multiclass import OneVsOneClassifier

CODES = np.repeat([0, 1, 2], [40, 20, 15])
X = np.random.default_rng(0).normal(size=(75, 2)) + 2 * CODES[:, None]


class TakesOnlyCodes(LogisticRegression):
    """Refuses labels in XGBoost's words."""

    def fit(self, X, y, sample_weight=None):
        if np.unique(y).tolist() != list(range(len(set(y)))):
            raise ValueError("Invalid classes inferred from unique values of `y`.")
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("labels", [["bad", "fair", "good"], [-1, 1, 5]])
@pytest.mark.parametrize(
    "wrap",
    [
        LeastCostClassifier,
        ThresholdClassifier,
        CostWeightedClassifier,
        OneVsOneClassifier,
        lambda member, **more: RUSBoostClassifier(member, 3, **more),
        lambda member, **more: StackingClassifier([("only", member)], member, **more),
    ],
)
def test_a_member_that_takes_only_codes(wrap, labels):
    y = np.array(labels)[CODES]
    model = pickle.loads(pickle.dumps(wrap(TakesOnlyCodes(), random_state=0).fit(X, y)))
    plain = wrap(LogisticRegression(), random_state=0).fit(X, y)
    assert model.predict(X).tolist() == plain.predict(X).tolist()
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X))


def test_such_a_member_scores_the_users_labels():
    y = np.array(["bad", "fair", "good"])[CODES]
    member = LeastCostClassifier(TakesOnlyCodes(), random_state=0).fit(X, y).estimator_
    assert member.score(X, y) == LogisticRegression().fit(X, y).score(X, y)


@pytest.mark.parametrize("labels", [[3, 7, 7], [False, True, True], ["a", "b", "c"]])
@pytest.mark.parametrize("model", [FisherLDA(), AutoCostClassifier(method="lda", n_jobs=1)])
def test_score_takes_labels_held_as_objects(model, labels):
    y = np.array(labels, dtype=object)[CODES]
    assert model.fit(X, y).score(X, y) == np.mean(model.predict(X) == y) > 0.7
