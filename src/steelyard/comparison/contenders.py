"""The methods that `compare` runs, each as a user of its family would set it up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from steelyard import ensemble, meta, oneclass, sampling, svm
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.learners.boosting import import_lightgbm
from steelyard.errors import InputError
from steelyard.estimator.inputs import check_option
from steelyard.features import TableEncoder
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.numerics.threads import thread_count


@dataclass(frozen=True)
class Contender:
    """A method to compare.

    Attributes
    ----------
    build : makes the estimator; given `costs` and `drop` if it `takes_costs`.
    needs_numbers : its features are encoded and scaled first, with the cost columns left raw.
    seconds, power : roughly how long one fit takes on 10,000 rows of 30 columns, and how that
        grows with the rows. They only serve to skip what would take far too long.
    """

    name: str
    family: str
    build: Callable[..., Any]
    takes_costs: bool = True
    needs_numbers: bool = False
    seconds: float = 1.0
    power: float = 1.0


def _logistic() -> Any:
    return make_pipeline(TableEncoder("log"), NewtonLogisticRegression())


def _boosting() -> Any:
    trees = import_lightgbm().LGBMClassifier(
        num_leaves=15,
        reg_lambda=1.0,
        max_bin=127,
        max_delta_step=5.0,
        deterministic=True,
        force_col_wise=True,
        n_jobs=min(4, thread_count()),
        verbosity=-1,
    )
    return make_pipeline(TableEncoder("quantile"), trees)


def _around(wrapper: Any, learner: Callable[[], Any], **settings: Any) -> Any:
    return wrapper(estimator=learner(), cv=3, **settings)


def _after(sampler: Any, **settings: Any) -> Any:
    return _around(meta.ResampledClassifier, _boosting, sampler=sampler(), **settings)


def _one_class(model: Any, **settings: Any) -> Any:
    return oneclass.OneClassClassifier(model(), **settings)


def _sampler(name: str, sampler: Any, power: float = 1.0) -> Contender:
    return Contender(f"{name} + least cost", "samplers", partial(_after, sampler), power=power)


def _kernel(name: str, family: str, build: Any) -> Contender:
    return Contender(name, family, build, needs_numbers=True, seconds=0.5, power=2.0)


CONTENDERS = (
    Contender("auto", "automatic blend", AutoCostClassifier, seconds=0.0),
    Contender("logistic", "plain", _logistic, takes_costs=False, seconds=0.1),
    Contender("lda", "plain", FisherLDA, takes_costs=False, needs_numbers=True, seconds=0.1),
    Contender("boosting", "plain", _boosting, takes_costs=False, seconds=0.2),
    Contender(
        "logistic + least cost",
        "threshold moving",
        partial(_around, meta.LeastCostClassifier, _logistic),
    ),
    Contender(
        "boosting + least cost",
        "threshold moving",
        partial(_around, meta.LeastCostClassifier, _boosting),
    ),
    Contender(
        "boosting + tuned threshold",
        "threshold moving",
        partial(_around, meta.ThresholdClassifier, _boosting),
    ),
    Contender("cost weights", "weights", partial(_around, meta.CostWeightedClassifier, _boosting)),
    Contender("smote alone", "samplers", partial(_after, sampling.SMOTE), takes_costs=False),
    _sampler("smote", sampling.SMOTE),
    _sampler("borderline-smote", sampling.BorderlineSMOTE, power=1.5),
    _sampler("adasyn", sampling.ADASYN, power=1.5),
    _sampler("random-over", sampling.RandomOverSampler),
    _sampler("random-under", sampling.RandomUnderSampler),
    _sampler("tomek-links", sampling.TomekLinks, power=1.5),
    _sampler("edited-nearest-neighbours", sampling.EditedNearestNeighbours, power=2.0),
    Contender("metacost", "MetaCost", meta.MetaCostClassifier),
    _kernel("biased-penalty-svm", "SVMs", svm.BiasedPenaltySVC),
    _kernel("hinge-svm", "SVMs", svm.CostSensitiveHingeSVC),
    _kernel("one-class-svm", "one-class", partial(_one_class, oneclass.OneClassSVM)),
    Contender(
        "density", "one-class", partial(_one_class, oneclass.DensityDescription), needs_numbers=True
    ),
    Contender("under-bagging", "ensembles", ensemble.UnderBaggingClassifier),
    Contender("smote-bagging", "ensembles", ensemble.SMOTEBaggingClassifier),
    Contender("balanced-forest", "ensembles", ensemble.BalancedRandomForestClassifier),
    Contender("rusboost", "ensembles", ensemble.RUSBoostClassifier),
    Contender("easy-ensemble", "ensembles", ensemble.EasyEnsembleClassifier),
    Contender("self-paced", "ensembles", ensemble.SelfPacedEnsembleClassifier),
)


def choose_contenders(
    methods: Sequence[str] | None, estimators: Mapping[str, Any]
) -> list[Contender]:
    """The built-in methods and families that are named, then the user's own."""
    if not isinstance(estimators, Mapping):
        raise InputError("estimators must be a dict, from a name to a classifier.")
    methods = [methods] if isinstance(methods, str) else methods
    known = dict.fromkeys(text for c in CONTENDERS for text in (c.name, c.family))
    for method in methods or ():
        check_option("method", method, known)
    chosen = [c for c in CONTENDERS if methods is None or {c.name, c.family} & set(methods)]
    taken = {contender.name for contender in chosen}
    return chosen + [
        Contender(
            f"{name} (yours)" if name in taken else name,
            "yours",
            partial(clone, own),
            False,
            seconds=0,
        )
        for name, own in estimators.items()
    ]
