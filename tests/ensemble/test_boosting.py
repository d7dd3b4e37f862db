import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from steelyard.decisions.costs import Costs
from steelyard.ensemble import (
    AdaBoostClassifier,
    AdaCostClassifier,
    BalanceCascadeClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
    SelfPacedEnsembleClassifier,
    SMOTEBoostClassifier,
)
from steelyard.errors import SteelyardWarning
from steelyard.trees import TreeClassifier
from support import blobs


class Recorder(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_ = X, y, sample_weight
        return super().fit(X, y, sample_weight)


def three_classes():
    y = np.repeat([0, 1, 2], [160, 60, 20])
    return np.random.default_rng(0).normal(size=(240, 2)) + 1.5 * np.eye(3)[y, :2], y


def rows_of(member, X):
    """Positions in X of the real rows that a recorder was given."""
    return np.flatnonzero(np.isin(X[:, 0], member.X_[:, 0]))


@pytest.mark.parametrize("data", [blobs(150, 50), three_classes()])
def test_adaboost_is_samme(data):
    weights = np.random.default_rng(0).exponential(size=len(data[1]))
    ours = AdaBoostClassifier(n_estimators=15, learning_rate=0.7).fit(*data, weights)
    theirs = ensemble.AdaBoostClassifier(n_estimators=15, learning_rate=0.7).fit(*data, weights)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    np.testing.assert_array_equal(ours.predict(data[0]), theirs.predict(data[0]))


@pytest.mark.parametrize(("exponent", "power"), [(1, 1), (None, 1 / 6)])
def test_adacost_is_adac2(exponent, power):
    X, y = blobs(120, 80)
    costs = Costs.binary(positive=1, fn=1.2, fp=1)
    model = AdaCostClassifier(Recorder(max_depth=1), 6, costs=costs, cost_exponent=exponent)
    model.fit(X, y)
    weights, cost = np.full(200, 1 / 200), np.where(y, 1.2, 1) ** power
    for member, doubled in zip(model.estimators_, model.estimator_weights_, strict=True):
        if member.weights_ is not None:
            np.testing.assert_allclose(member.weights_ / 200, weights)
        right = member.predict(X) == y
        alpha = np.log((cost * weights)[right].sum() / (cost * weights)[~right].sum()) / 2
        assert doubled == pytest.approx(2 * alpha)
        weights = cost * weights * np.exp(np.where(right, -alpha, alpha))
        weights /= weights.sum()


@pytest.mark.parametrize("member", [None, Recorder(max_depth=2)])
def test_smoteboost_is_m2_on_the_original_rows(member):
    X, y = three_classes()
    model = SMOTEBoostClassifier(member, 6, random_state=0).fit(X, y)
    pairs, tally = (1 - np.eye(3)[y]) / (6 * np.bincount(y)[y, None]), 0
    for member, weight in zip(model.estimators_, model.estimator_weights_, strict=True):
        h = member.predict_proba(X)
        own = h[np.arange(240), y][:, None]
        loss = (pairs * (1 - own + h)).sum() / 2
        beta = loss / (1 - loss)
        assert weight == pytest.approx(np.log(1 / beta))
        pairs *= beta ** ((1 + own - h) / 2)
        pairs /= pairs.sum()
        tally += np.log(1 / beta) * h
    np.testing.assert_array_equal(model.predict(X), tally.argmax(axis=1))


@pytest.mark.parametrize(("strategy", "rare"), [("auto", 100), (0.5, 50)])
def test_smoteboost_adds_fresh_rows_each_round(strategy, rare):
    X, y = blobs(100, 20)
    model = SMOTEBoostClassifier(Recorder(max_depth=1), 3, sampling_strategy=strategy)
    members = model.set_params(random_state=0).fit(X, y).estimators_
    assert all(np.bincount(member.y_).tolist() == [100, rare] for member in members)
    assert all(len(rows_of(member, X)) == 120 for member in members)
    assert len(np.unique([member.X_[:, 0] for member in members])) == 120 + 3 * (rare - 20)


@pytest.mark.parametrize(("rare", "new_weight"), [(20, 50), (80, 20)])
def test_smoteboosts_new_rows_never_outweigh_the_real_ones(rare, new_weight):
    X, y = blobs(100, rare)
    model = SMOTEBoostClassifier(Recorder(max_depth=1), 1, random_state=0).fit(X, y)
    (member,) = model.estimators_
    is_new = ~np.isin(member.X_[:, 0], X[:, 0])
    weights = np.ones(200) if member.weights_ is None else member.weights_
    np.testing.assert_allclose(np.bincount(member.y_, weights), 100)
    assert weights[is_new].sum() == pytest.approx(new_weight)


def test_smoteboost_keeps_the_weight_that_boosting_gives_a_class():
    X, y = three_classes()
    first, second = (
        SMOTEBoostClassifier(Recorder(max_depth=1), 2, random_state=0).fit(X, y).estimators_
    )
    h = first.predict_proba(X)
    pairs, losses = (
        (1 - np.eye(3)[y]) / (6 * np.bincount(y)[y, None]),
        (1 - h[range(240), y, None] + h) / 2,
    )
    loss = (pairs * losses).sum()
    due = np.bincount(y, (pairs * (loss / (1 - loss)) ** (1 - losses)).sum(axis=1))
    given = np.bincount(second.y_, second.weights_)
    np.testing.assert_allclose(given / given.sum(), due / due.sum())


def test_rusboost_redraws_instead_of_stopping():
    X, y = blobs(500, 25)
    model = RUSBoostClassifier(Recorder(max_depth=1), random_state=0).fit(X, y)
    assert len(model.estimators_) == 50
    assert model.n_redraws_ > 0
    assert (model.estimator_weights_ > 0).all()
    assert all(np.bincount(member.y_).tolist() == [25, 25] for member in model.estimators_)
    assert model.estimator_errors_[0] == pytest.approx(1 - model.estimators_[0].score(X, y))


def test_rusboost_learns_where_its_first_members_flag_most_rows():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 20 == 0
    X = 1.0 * (rng.random((3000, 12)) < np.where(y, 0.95, 0.7)[:, None])
    model = RUSBoostClassifier(n_estimators=20, random_state=0).fit(X[:2000], y[:2000])
    assert roc_auc_score(y[2000:], model.predict_proba(X[2000:])[:, 1]) > 0.9


def test_a_perfect_member_ends_boosting_aloud_unless_samples_differ():
    X, y = blobs(60, 20)
    with pytest.warns(SteelyardWarning, match="after 1 of 50 rounds: a member makes no error"):
        assert AdaBoostClassifier(TreeClassifier()).fit(X, y).score(X, y) == 1
    model = SMOTEBoostClassifier(TreeClassifier(), 5, random_state=0).fit(X, y)
    assert len(model.estimators_) == 5
    assert np.isfinite(model.estimator_weights_).all()


@pytest.mark.parametrize("method", [AdaBoostClassifier, RUSBoostClassifier, EasyEnsembleClassifier])
def test_useless_members_are_reported(method):
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    with pytest.warns(SteelyardWarning, match="no better than chance"):
        model = method().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=1e-3)


def test_easy_ensemble_pools_the_weak_learners():
    X, y = blobs(300, 40)
    model = EasyEnsembleClassifier(Recorder(max_depth=1), 4, n_rounds=5, random_state=0).fit(X, y)
    pooled, samples = 0, set()
    for stage in model.estimators_:
        (rows,) = {tuple(rows_of(stump, X)) for stump in stage.estimators_}
        assert np.bincount(y[list(rows)]).tolist() == [40, 40]
        samples.add(rows)
        for stump, alpha in zip(stage.estimators_, stage.estimator_weights_, strict=True):
            pooled += alpha * (stump.predict(X) - 0.5)
    assert len(samples) == 4
    np.testing.assert_array_equal(model.predict(X), pooled > 0)


def test_an_adaboost_member_stands_for_a_stage():
    model = EasyEnsembleClassifier(ensemble.AdaBoostClassifier(n_estimators=3), 2, random_state=0)
    assert model.fit(*blobs(300, 60)).stage_sizes_.tolist() == [3, 3]


def test_the_cascade_keeps_the_hardest_rows_in_nested_pools():
    X, y = blobs(1080, 40)
    model = BalanceCascadeClassifier(Recorder(max_depth=1), random_state=0).fit(X, y)
    assert model.pool_sizes_.tolist() == [[1080, 40], [360, 40], [120, 40], [40, 40]]
    may_stay, must_stay, total = y == 0, y == 0, 0
    stages = zip(model.estimators_, model.thresholds_[:, 0], model.pool_sizes_[:, 0], strict=True)
    for stage, threshold, size in stages:
        rows = rows_of(stage.estimators_[0], X)
        assert np.bincount(y[rows]).tolist() == [40, 40]
        assert may_stay[rows[y[rows] == 0]].all()
        assert must_stay.sum() <= size <= may_stay.sum()
        excess = stage.decision_function(X) - threshold
        may_stay, must_stay = may_stay & (excess > -1e-9), must_stay & (excess > 1e-9)
        total += excess
    np.testing.assert_allclose(model.decision_function(X), total, atol=1e-9)


def test_each_larger_class_is_a_pool_of_its_own():
    model = BalanceCascadeClassifier(random_state=0).fit(*three_classes())
    assert model.pool_sizes_.T.tolist() == [[160, 80, 40, 20], [60, 42, 29, 20], [20] * 4]
    assert not BalanceCascadeClassifier(n_estimators=1).fit(*three_classes()).thresholds_.any()


def test_self_paced_samples_follow_the_bins_of_error():
    X, y = blobs(3000, 60, shift=1)
    model = SelfPacedEnsembleClassifier(Recorder(max_depth=4), 6, k_bins=3, random_state=0)
    members = model.fit(X, y).estimators_
    for number in range(1, 6):
        errors = np.mean([m.predict_proba(X[:3000])[:, 1] for m in members[:number]], axis=0)
        bins = np.minimum(3 * (errors - errors.min()) / np.ptp(errors), 2).astype(int)
        counts = np.bincount(bins)
        means = np.bincount(bins, errors) / np.maximum(counts, 1)
        claims = (counts > 0) / (means + np.tan(np.pi * number / 12))
        rows = np.nonzero(members[number].X_[:, :1] == X[:, 0])[1]
        assert np.bincount(y[rows]).tolist() == [60, 60] and len(set(rows[60:])) < 50
        drawn = np.bincount(bins[rows[:60]], minlength=3)
        np.testing.assert_allclose(drawn, 60 * claims / claims.sum(), atol=1)


@pytest.mark.parametrize("method", [AdaCostClassifier, SMOTEBoostClassifier, RUSBoostClassifier])
def test_the_default_vote_finds_the_rare_class(method):
    X, y = blobs(1900, 100, seed=1)
    model = method(random_state=0).fit(*blobs(1900, 100))
    assert balanced_accuracy_score(y, model.predict(X)) > 0.75


def test_easy_ensembles_probabilities_average_to_the_real_share():
    model = EasyEnsembleClassifier(random_state=0).fit(*blobs(1900, 100))
    assert model.predict_proba(blobs(1900, 100, seed=1)[0])[:, 1].mean() == pytest.approx(
        0.05, abs=0.01
    )


def _held_out_auc(model, n_classes):
    weights = 0.8 ** np.arange(n_classes) if n_classes > 2 else np.array([9.0, 1.0])
    X, y = make_classification(
        4000, 20, n_informative=10, n_classes=n_classes, weights=weights / weights.sum(),
        class_sep=1.5, random_state=3,
    )  # fmt: skip
    proba = model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    return roc_auc_score(y[2000:], proba if n_classes > 2 else proba[:, 1], multi_class="ovr")


def test_the_default_easy_ensemble_is_as_good_as_one_of_fifty_stumps_a_stage():
    stumps = EasyEnsembleClassifier(AdaBoostClassifier(n_estimators=50), random_state=0)
    assert (
        _held_out_auc(EasyEnsembleClassifier(random_state=0), 2) > _held_out_auc(stumps, 2) - 0.005
    )


def test_smoteboost_makes_headway_with_many_classes():
    plain = _held_out_auc(AdaBoostClassifier(n_estimators=20, random_state=0), 12)
    assert _held_out_auc(SMOTEBoostClassifier(n_estimators=20, random_state=0), 12) > plain - 0.005
