"""The methods that `compare` runs, each as a user of its family would set it up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from steelyard import meta, sampling
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.search.catalogue import LEARNERS, SAMPLERS, Method
from steelyard.auto.search.learners.boosting import import_lightgbm
from steelyard.errors import InputError
from steelyard.estimator.inputs import check_option
from steelyard.features import TableEncoder
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.numerics.threads import openmp_thread_count


@dataclass(frozen=True)
class Contender:
    """A method to compare.

    Attributes
    ----------
    build : makes the estimator; given `costs` and `drop` if it `takes_costs`.
    needs_numbers : its features are encoded and scaled first, with the cost columns left raw.
    seconds, power : as in the catalogue's `Method`.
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
        n_jobs=min(4, openmp_thread_count()),
        verbosity=-1,
    )
    return make_pipeline(TableEncoder("quantile"), trees)


def _around(wrapper: Any, learner: Callable[[], Any], **settings: Any) -> Any:
    return wrapper(estimator=learner(), cv=3, **settings)


def _after(sampler: Any, **settings: Any) -> Any:
    return _around(meta.ResampledClassifier, _boosting, sampler=sampler(), **settings)


def _contender(method: Method) -> Contender:
    """A classic method as it is, or a sampler before boosting."""
    name, family, build = method.name, method.family, method.build
    if family == "samplers":
        return Contender(f"{name} + least cost", family, partial(_after, build), power=method.power)
    takes_costs = "costs" in build().get_params()
    return Contender(
        name, family, build, takes_costs, method.needs_numbers, method.seconds, method.power
    )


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
    *(_contender(method) for method in LEARNERS if method.compared),
)
_ON_REQUEST = tuple(_contender(method) for method in LEARNERS if not method.compared)


def choose_contenders(
    methods: Sequence[str] | None, estimators: Mapping[str, Any]
) -> list[Contender]:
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
