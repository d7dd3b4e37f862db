"""The methods that `compare` runs, each as a user of its family would set it up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from steelyard import meta, sampling
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.search.catalogue import LEARNERS, SAMPLERS, Method
from steelyard.auto.search.learners.boosting import import_lightgbm
from steelyard.errors import InputError
from steelyard.estimator.parameters import check_option
from steelyard.features import TableEncoder
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.numerics.threads import openmp_thread_count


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
        n_jobs=min(4, openmp_thread_count()),
        verbosity=-1,
    )
    return make_pipeline(TableEncoder("quantile"), trees)


def _around(wrapper: Any, learner: Callable[[], Any]) -> Any:
    return wrapper(estimator=learner(), cv=3)


def _after(sampler: Any) -> Any:
    return meta.ResampledClassifier(sampler=sampler(), estimator=_boosting(), cv=3)


def _threshold_moving(name: str, wrapper: Any, learner: Callable[[], Any]) -> Method:
    return Method(name, "threshold moving", partial(_around, wrapper, learner))


def _as_compared(method: Method) -> Method:
    """A classic method as it is, or a sampler before boosting."""
    if method.family != "samplers":
        return method
    name, build = f"{method.name} + least cost", partial(_after, method.build)
    return replace(method, name=name, build=build, needs_numbers=False)


CONTENDERS = (
    Method("auto", "automatic blend", AutoCostClassifier, seconds=0.0),
    Method("logistic", "plain", _logistic, seconds=0.1),
    Method("lda", "plain", FisherLDA, needs_numbers=True, seconds=0.1),
    Method("boosting", "plain", _boosting, seconds=0.2),
    _threshold_moving("logistic + least cost", meta.LeastCostClassifier, _logistic),
    _threshold_moving("boosting + least cost", meta.LeastCostClassifier, _boosting),
    _threshold_moving("boosting + tuned threshold", meta.ThresholdClassifier, _boosting),
    Method("cost weights", "weights", partial(_around, meta.CostWeightedClassifier, _boosting)),
    Method("smote alone", "samplers", partial(_after, sampling.SMOTE), given_costs=False),
    *(_as_compared(method) for method in LEARNERS if method.compared),
)
_ON_REQUEST = tuple(_as_compared(method) for method in LEARNERS if not method.compared)


def choose_contenders(methods: Sequence[str] | None, estimators: Mapping[str, Any]) -> list[Method]:
    """The built-in methods and families that are named, then the user's own."""
    if not isinstance(estimators, Mapping):
        raise InputError("estimators must be a dict, from a name to a classifier.")
    methods = [methods] if isinstance(methods, str) else methods
    known = dict.fromkeys(text for c in CONTENDERS for text in (c.name, c.family))
    known |= dict.fromkeys(c.name for c in _ON_REQUEST)
    in_full = {name: f"{name} + least cost" for name in SAMPLERS}
    methods = methods and [in_full.get(method, method) for method in methods]
    for method in methods or ():
        check_option("method", method, known)
    chosen = [c for c in CONTENDERS if methods is None or {c.name, c.family} & set(methods)]
    chosen += [c for c in _ON_REQUEST if c.name in (methods or ())]
    taken = {contender.name for contender in chosen}
    for name, own in estimators.items():
        shown = f"{name} (yours)" if name in taken else name
        chosen.append(Method(shown, "yours", partial(clone, own), seconds=0))
    return chosen
