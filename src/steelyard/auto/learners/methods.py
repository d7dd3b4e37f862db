"""The library's classic methods, each of which `method=` can fit alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

from steelyard import ensemble, meta, multiclass, oneclass, sampling, svm
from steelyard.auto.learners.estimators import costed, plain
from steelyard.auto.learners.member import Member
from steelyard.auto.learners.views import scaled
from steelyard.linear import NewtonLogisticRegression
from steelyard.trees import TreeClassifier


def _on_raw(name: str, path: Any) -> Member:
    return Member(name, path, most_rows=100_000)


def _on_scaled(name: str, path: Any) -> Member:
    return Member(name, path, (scaled("log"),), most_rows=20_000)


def _one_class(model: Any) -> Callable[..., Any]:
    return partial(costed, partial(oneclass.OneClassClassifier, model()))


def _resampled(sampler: Any) -> Callable[..., Any]:
    return partial(plain, meta.ResampledClassifier(sampler(), calibrate=False))


_TREE_METHODS = {
    "tree": TreeClassifier(min_samples_leaf=10),
    "bagging": ensemble.BaggingClassifier(),
    "under-bagging": ensemble.UnderBaggingClassifier(),
    "over-bagging": ensemble.OverBaggingClassifier(),
    "smote-bagging": ensemble.SMOTEBaggingClassifier(),
    "asymmetric-bagging": ensemble.AsymmetricBaggingClassifier(),
    "adaboost": ensemble.AdaBoostClassifier(),
    "smoteboost": ensemble.SMOTEBoostClassifier(),
    "rusboost": ensemble.RUSBoostClassifier(),
    "easy-ensemble": ensemble.EasyEnsembleClassifier(),
    "balance-cascade": ensemble.BalanceCascadeClassifier(),
    "self-paced": ensemble.SelfPacedEnsembleClassifier(),
}

_SCALED_METHODS = {
    "one-vs-one": partial(plain, multiclass.OneVsOneClassifier(NewtonLogisticRegression())),
    "one-vs-rest": partial(plain, multiclass.OneVsRestClassifier(NewtonLogisticRegression())),
    "ecoc": partial(plain, multiclass.ECOCClassifier(NewtonLogisticRegression())),
    "smote": _resampled(sampling.SMOTE),
    "random-under": _resampled(sampling.RandomUnderSampler),
    "random-over": _resampled(sampling.RandomOverSampler),
    "cost-weighted": partial(costed, partial(meta.CostWeightedClassifier, calibrate=False)),
    "biased-penalty-svm": partial(costed, svm.BiasedPenaltySVC),
    "hinge-svm": partial(costed, svm.CostSensitiveHingeSVC),
    "one-class-svm": _one_class(oneclass.OneClassSVM),
    "svdd": _one_class(oneclass.SVDD),
    "density": _one_class(oneclass.DensityDescription),
    "clusters": _one_class(oneclass.ClusterDescription),
    "stacking": partial(
        plain,
        ensemble.StackingClassifier(
            [
                ("logistic", NewtonLogisticRegression()),
                ("forest", ensemble.BalancedRandomForestClassifier()),
            ]
        ),
    ),
}

CLASSIC = (
    *(_on_raw(name, partial(plain, estimator)) for name, estimator in _TREE_METHODS.items()),
    _on_raw("adacost", partial(costed, ensemble.AdaCostClassifier)),
    _on_raw("metacost", partial(costed, meta.MetaCostClassifier)),
    *(_on_scaled(name, path) for name, path in _SCALED_METHODS.items()),
)
