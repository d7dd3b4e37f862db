"""What all five wrappers promise."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from steelyard import Costs, InputError, SteelyardWarning, load, save
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.meta import (
    CostWeightedClassifier,
    LeastCostClassifier,
    MetaCostClassifier,
    ResampledClassifier,
    ThresholdClassifier,
)
from steelyard.metrics import average_cost, cost_scorer
from steelyard.sampling import CostProportionateSampler
from support import blobs, payments

CALIBRATED = [LeastCostClassifier, CostWeightedClassifier, ResampledClassifier]
WRAPPERS = [
    *(partial(wrapper, cv=3) for wrapper in [*CALIBRATED, ThresholdClassifier]),
    partial(MetaCostClassifier, n_estimators=8),
]
BY_AMOUNT = Costs.binary("fraud", fn="amount", fp=10, tp=10)


@pytest.fixture(params=WRAPPERS, ids=lambda wrapper: wrapper.func.__name__)
def wrapper(request):
    return partial(request.param, random_state=0)


def test_saves_money_on_a_raw_table_and_after_loading(wrapper, tmp_path):
    frame, y = payments(800)
    save(wrapper(costs=BY_AMOUNT, drop="when").fit(pl.from_pandas(frame), y), tmp_path / "model")
    frame, y = payments(2000, seed=1)
    decided = load(tmp_path / "model").predict(frame.drop(columns="when").iloc[:, ::-1])
    baseline = min(average_cost(y, [label] * len(y), BY_AMOUNT, frame) for label in set(y))
    assert average_cost(y, decided, BY_AMOUNT, frame) < 0.85 * baseline


@pytest.mark.parametrize(
    "member", [FisherLDA(), SVC(kernel="linear"), KNeighborsClassifier(15)], ids=repr
)
def test_dearer_misses_flag_more_rows_with_any_member(wrapper, member):
    X, y = blobs(240, 60)
    flagged = [
        wrapper(estimator=member, costs=Costs.binary(1, fn=fn, fp=1)).fit(X, y).predict(X).mean()
        for fn in (1, 20)
    ]
    assert 0.1 < flagged[0] < flagged[1] < 0.8


def test_decisions_survive_a_change_of_currency_and_a_fixed_fee(wrapper):
    X, y = blobs(160, 40)
    cells = np.array([[0, 1], [5, 0]])
    plain, changed = (
        wrapper(costs=Costs.matrix(each, [0, 1])).fit(X, y).predict(X)
        for each in (cells, 128 * cells + [[3], [-700]])
    )
    assert_array_equal(plain, changed)


def test_members_see_the_users_labels_and_no_dropped_column(wrapper):
    frame, y = payments(300)
    numbers = make_column_transformer((StandardScaler(), ["risk"]))
    member = make_pipeline(
        numbers, DecisionTreeClassifier(max_depth=2, class_weight={"ok": 1, "fraud": 1})
    )
    fitted = wrapper(estimator=member, costs=BY_AMOUNT, drop=["amount"]).fit(frame, y).estimator_
    assert fitted.classes_.tolist() == ["fraud", "ok"]
    assert "amount" not in fitted.feature_names_in_


def test_per_row_costs_travel_through_a_search(wrapper):
    frame, y = payments(400)
    model = wrapper(estimator=NewtonLogisticRegression(), costs=BY_AMOUNT, drop="amount")
    search = GridSearchCV(model, {"estimator__alpha": [1]}, scoring=cost_scorer(BY_AMOUNT), cv=2)
    assert -8 < search.fit(frame[["amount", "risk"]], y).best_score_ < 0


def test_a_missing_cost_is_never_silently_passed(wrapper):
    frame, y = payments(500)
    frame = frame[["amount", "risk"]].assign(amount=frame["amount"].mask(frame.index % 9 == 0))
    with pytest.warns(SteelyardWarning, match="'amount' is missing in"):
        model = wrapper(costs=BY_AMOUNT, drop="amount").fit(frame, y)
        assert model.predict(frame[:1].assign(risk=2.8)).tolist() == ["fraud"]


def test_rows_of_zero_weight_play_no_part(wrapper):
    X, y = blobs(100, 40, shift=4)
    inverted = np.vstack([X, X + 0.01]), np.append(y, 1 - y), np.repeat([1, 0], len(y))
    assert wrapper(estimator=SVC(kernel="linear")).fit(*inverted).score(X, y) > 0.97


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("counts", [(30, 1), (30, 2), (30, 20, 1)])
def test_the_smallest_classes_are_taken(wrapper, counts):
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 6 * y[:, None]
    costs = Costs.matrix(1 - np.eye(len(counts)), range(len(counts)))
    model = wrapper(estimator=FisherLDA(), costs=costs).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


def test_one_seed_gives_one_model_on_any_number_of_workers(wrapper):
    X, y = blobs(100, 30)
    model = wrapper(estimator=ExtraTreeClassifier(max_depth=3))
    fits = [clone(model).set_params(n_jobs=n).fit(X, y) for n in (None, 2)]
    assert_array_equal(*(each.predict_proba(X) for each in fits))


def test_costs_for_other_labels_are_refused(wrapper):
    with pytest.raises(InputError, match="'fraud' is not among"):
        wrapper(costs=Costs.binary("fraud", fn=5, fp=1)).fit(*blobs(20, 10))


@pytest.mark.parametrize("member", [None, SVC(kernel="linear"), DecisionTreeClassifier()], ids=repr)
@pytest.mark.parametrize("wrapper", CALIBRATED)
def test_probabilities_speak_of_the_real_population(wrapper, member):
    model = wrapper(estimator=member, cv=3, random_state=0).fit(*blobs(950, 50))
    proba = model.predict_proba(blobs(1900, 100, seed=1)[0])
    assert proba[:, 1].mean() == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("wrapper", CALIBRATED)
def test_copies_and_groups_of_noise_earn_no_confidence(wrapper, grouped):
    X, y = blobs(160, 40, shift=0)
    X, y, groups = np.tile(X, (3, 1)), np.tile(y, 3), np.tile(np.arange(200), 3)
    X += grouped * 1e-6 * np.arange(600)[:, None]
    model = wrapper(estimator=KNeighborsClassifier(1), random_state=0)
    proba = model.fit(X, y, groups=groups if grouped else None).predict_proba(X)
    assert proba[:, 1].max() < 0.35
    fresh, truth = blobs(800, 200, seed=1, shift=0)
    assert roc_auc_score(truth, model.predict_proba(fresh)[:, 1]) == pytest.approx(0.5, abs=0.05)


def test_cv_none_is_five_folds_and_prefit_is_explained():
    X, y = blobs(60, 20)
    models = [LeastCostClassifier(cv=cv, random_state=0).fit(X, y) for cv in (None, 5)]
    assert models[0].calibrator_.slope == models[1].calibrator_.slope
    with pytest.raises(InputError, match="FrozenEstimator"):
        LeastCostClassifier(cv="prefit").fit(X, y)


def test_a_missing_cost_that_is_also_a_feature_is_filled_and_counted():
    frame, y = payments()
    frame = frame[["amount", "risk"]]
    model = LeastCostClassifier(costs=Costs.binary("fraud", fn="amount", fp=5)).fit(frame, y)
    with pytest.warns(SteelyardWarning, match="missing in 1 of 1 rows"):
        assert model.predict(frame[:1].assign(amount=np.nan, risk=3)) == ["fraud"]


@pytest.mark.parametrize("wrapper", [LeastCostClassifier, ResampledClassifier])
def test_new_costs_need_no_refit(wrapper):
    X, y = blobs(200, 30)
    dearer = Costs.binary(1, fn=100, fp=1)
    model = wrapper(costs=Costs.binary(1, fn=2, fp=1), random_state=0).fit(X, y)
    before = model.predict(X)
    after = model.set_params(costs=dearer).predict(X)
    assert after.sum() > before.sum()
    assert (after == wrapper(costs=dearer, random_state=0).fit(X, y).predict(X)).all()


@pytest.mark.parametrize("scaler", [StandardScaler, RobustScaler, MinMaxScaler])
def test_a_cost_column_behind_a_scaler_is_refused(scaler):
    frame, y = payments()
    model = LeastCostClassifier(costs=Costs.binary("fraud", fn="amount", fp=5))
    with pytest.raises(InputError, match="around the scaler"):
        make_pipeline(scaler().set_output(transform="pandas"), model).fit(
            frame[["amount", "risk"]], y
        )


def test_weights_reach_a_pipeline_under_metadata_routing():
    X, y = blobs(100, 20)
    model = CostWeightedClassifier(make_pipeline(StandardScaler(), FisherLDA()), calibrate=False)
    with config_context(enable_metadata_routing=True):
        routed = model.fit(X, y).predict(X)
    assert (routed == model.fit(X, y).predict(X)).all()


def test_folds_that_hold_out_no_rare_row_are_refused():
    X, y = blobs(100, 10)
    with pytest.raises(InputError, match="two classes"):
        LeastCostClassifier(cv=TimeSeriesSplit(3)).fit(X[::-1], y[::-1])


def test_a_samplers_cost_column_is_dropped_by_the_sampler():
    sampler = CostProportionateSampler(Costs.binary("fraud", fn="amount", fp=5))
    with pytest.raises(InputError, match="sampler's own drop"):
        ResampledClassifier(sampler, drop="amount").fit(*payments())


@pytest.mark.parametrize("column", ["channel", "when"])
def test_a_member_that_fails_on_text_or_dates_is_sent_to_the_encoder(column):
    frame, y = payments(100)
    with pytest.raises(InputError, match=f"'{column}'.*TableEncoder"):
        LeastCostClassifier(LogisticRegression()).fit(frame[["risk", column]], y)
