import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from steelyard import Costs, InputError, load, save
from steelyard.model_selection import InstanceHardnessCV
from steelyard.pipeline import Pipeline, make_pipeline
from steelyard.sampling import (
    SMOTE,
    BaseSampler,
    BorderlineSMOTE,
    CostProportionateSampler,
    FunctionSampler,
    TomekLinks,
)
from support import blobs

X, y = blobs(90, 20)
WEIGHTS = np.arange(110.0) % 4


def by_hand(weights=None):
    scaler = StandardScaler().fit(X)
    rows = SMOTE(random_state=0).fit_resample(scaler.transform(X), y, weights)
    return (
        LogisticRegression()
        .fit(*TomekLinks().fit_resample(*rows))
        .predict_proba(scaler.transform(X))
    )


def model(**options):
    steps = (
        StandardScaler(),
        SMOTE(random_state=0),
        "passthrough",
        TomekLinks(),
        LogisticRegression(),
    )
    return make_pipeline(*steps, **options)


@pytest.mark.parametrize("cached", [False, True])
def test_samplers_act_in_fit_only(cached, tmp_path):
    for _ in range(2):
        fitted = model(memory=str(tmp_path) if cached else None).fit(X, y)
        np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(X), by_hand())
    assert fitted["smote"].sampling_strategy_ == {1: 70}
    assert fitted.score(X, y) == np.mean(fitted.predict(X) == y)
    assert (
        is_classifier(fitted)
        and not hasattr(fitted, "transform")
        and not hasattr(fitted, "fit_resample")
    )
    with pytest.raises(NotFittedError):
        model().predict(X)


def test_weights_follow_the_rows_with_or_without_routing():
    named = model().fit(X, y, logisticregression__sample_weight=WEIGHTS)
    np.testing.assert_allclose(named.predict_proba(X), by_hand(WEIGHTS))
    with config_context(enable_metadata_routing=True):
        routed = model()
        routed[0].set_fit_request(sample_weight=False)
        routed[-1].set_fit_request(sample_weight=True)
        np.testing.assert_allclose(
            routed.fit(X, y, sample_weight=WEIGHTS).predict_proba(X), by_hand(WEIGHTS)
        )


def test_other_inputs_are_transformed_but_not_resampled():
    class Watcher(BaseEstimator):
        def fit(self, X, y, watched=None):
            self.watched_ = watched
            return self

    with config_context(enable_metadata_routing=True):
        steps = StandardScaler(), SMOTE(), Watcher().set_fit_request(watched=True)
        fitted = make_pipeline(*steps, transform_input=["watched"]).fit(X, y, watched=X)
    np.testing.assert_allclose(fitted[-1].watched_, StandardScaler().fit_transform(X))


def test_it_can_end_in_a_sampler_or_a_transformer():
    rows, labels = make_pipeline(MinMaxScaler(), SMOTE()).fit_resample(X, y)
    assert (rows.min(), np.bincount(labels).tolist()) == (0, [90, 90])
    scaling = make_pipeline(SMOTE(), MinMaxScaler()).set_output(transform="pandas")
    frame = pd.DataFrame(X, columns=["a", "b"])
    assert len(scaling.fit_transform(frame, y)) == 180
    assert list(scaling.transform(frame)) == list(scaling.get_feature_names_out()) == ["a", "b"]
    np.testing.assert_allclose(scaling.inverse_transform(scaling.transform(frame)), X)
    np.testing.assert_allclose(
        model().fit(X, y)[:-1].transform(X), StandardScaler().fit_transform(X)
    )


def test_a_search_can_swap_and_tune_samplers():
    grid = [{"sampler": ["passthrough"]}, {"sampler__k_neighbors": [2, 3]}]
    steps = [("sampler", SMOTE(random_state=0)), ("model", RidgeClassifier(alpha=400))]
    search = GridSearchCV(Pipeline(steps), grid, scoring="recall", cv=2, error_score="raise")
    assert "sampler__k_neighbors" in search.fit(X, y).best_params_


def test_a_column_that_a_sampler_drops_is_dropped_from_new_rows():
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(amount=5.0)
    sampler = CostProportionateSampler(Costs.binary(1, fn="amount", fp=1), drop="amount")
    assert len(make_pipeline(sampler, GaussianNB()).fit(frame, y).predict(frame)) == 110


def test_mistakes_are_named():
    with pytest.raises(InputError, match="logisticregression__sample_weight"):
        model().fit(X, y, sample_weight=WEIGHTS)
    with pytest.raises(TypeError, match="pipeline with a sampler"):
        make_pipeline(make_pipeline(SMOTE(), MinMaxScaler()), GaussianNB()).fit(X, y)
    inventing = make_pipeline(FunctionSampler(func=lambda X, y: (X + 1, y)), GaussianNB())
    with pytest.raises(InputError, match="cannot follow"):
        inventing.fit(X, y, gaussiannb__sample_weight=WEIGHTS)


def test_folds_are_dealt_in_order_of_hardness():
    proba = cross_val_predict(GaussianNB(), X, y, cv=4, method="predict_proba")[:, 1]
    ranked = sorted(range(110), key=lambda row: (y[row], proba[row]))
    for fold, (train, held) in enumerate(InstanceHardnessCV(GaussianNB(), n_splits=4).split(X, y)):
        assert held.tolist() == sorted(ranked[fold::4]) == sorted(set(ranked) - set(train))


@pytest.mark.parametrize("last", [None, "passthrough"])
def test_a_pipeline_that_ends_in_passthrough_resamples(last):
    X, y = np.arange(20.0)[:, None], [0] * 14 + [1] * 6
    rows, labels = make_pipeline(SMOTE(), last).fit_resample(X, y)
    assert len(rows) == 28 and np.bincount(labels).tolist() == [14, 14]


@pytest.mark.parametrize(("alias", "key"), [(True, "prices"), ("stakes", "stakes")])
def test_routing_reaches_a_users_sampler(alias, key):
    class Dearest(BaseSampler):
        def fit_resample(self, X, y, prices=None):
            self.prices_ = prices
            return X[prices > 3], y[prices > 3]

    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(Dearest().set_fit_resample_request(prices=alias), GaussianNB())
        found = cross_validate(model, X, y, params={key: X[:, 0]}, cv=2, return_estimator=True)
        with pytest.raises(TypeError, match="takes no 'price'"):
            Dearest().set_fit_resample_request(price=True)
    assert [x[0].prices_.min() for x in found["estimator"]] == [20, 0]
    assert [x[1].class_count_.sum() for x in found["estimator"]] == [20, 16]


def test_a_sampler_with_routing_requests_can_be_saved(tmp_path):
    with config_context(enable_metadata_routing=True):
        sampler = BorderlineSMOTE().set_fit_resample_request(sample_weight=True).fit(X, y)
    save(sampler, tmp_path / "sampler.model")
    np.testing.assert_array_equal(load(tmp_path / "sampler.model").class_factors_, [1, 4.5])


def test_a_last_step_that_clusters_labels_the_resampled_rows(capsys):
    clustering = make_pipeline(SMOTE(), KMeans(2, n_init=1), verbose=True)
    assert len(clustering.fit_predict(X, y)) == 180
    assert "(step 2 of 2) Processing kmeans" in capsys.readouterr().out


def test_a_pipeline_can_be_the_last_sampler():
    nested = make_pipeline(MinMaxScaler(), make_pipeline(StandardScaler(), SMOTE()))
    assert np.bincount(nested.fit_resample(X, y)[1]).tolist() == [90, 90]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Pipeline([("a", SMOTE()), ("a", GaussianNB())]).fit(X, y), "distinct names"),
        (lambda: make_pipeline(GaussianNB(), transform_input=["a"]).fit(X, y), "routing=True"),
        (lambda: make_pipeline(GaussianNB()).set_callbacks(), "Set them on the steps"),
        (lambda: next(InstanceHardnessCV(RidgeClassifier()).split(X, y)), "predict_proba"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(call, words):
    with pytest.raises(InputError, match=words):
        call()
