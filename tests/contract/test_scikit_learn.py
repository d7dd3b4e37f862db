import pkgutil
from importlib import import_module

import pytest
from contract_cases import ESTIMATORS, EXPECTED_FAILURES
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import steelyard
from steelyard.history import HistoryFeatures
from steelyard.metrics import ValueDifferenceMetric
from steelyard.sampling import BaseSampler, Sampler


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@parametrize_with_checks(
    ESTIMATORS,
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator).__name__, {}),
)
def test_follows_the_conventions(estimator, check):
    check(estimator)


def test_every_public_estimator_has_a_case():
    packages = [info.name for info in pkgutil.iter_modules(steelyard.__path__) if info.ispkg]
    modules = [steelyard, *(import_module(f"steelyard.{name}") for name in packages)]
    public = [
        getattr(module, name) for module in modules for name in getattr(module, "__all__", ())
    ]
    estimators = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    estimators -= {Sampler, BaseSampler}  # Public as base classes only.
    estimators.remove(ValueDifferenceMetric)  # A distance, which is part of no model.
    estimators.remove(HistoryFeatures)  # It needs named columns, and is tested in history/.
    assert steelyard.AutoCostClassifier in estimators
    assert estimators - {type(estimator) for estimator in ESTIMATORS} == set()


def test_expected_failures_name_a_case_and_a_reason():
    assert EXPECTED_FAILURES.keys() <= {type(estimator).__name__ for estimator in ESTIMATORS}
    assert all(reason for checks in EXPECTED_FAILURES.values() for reason in checks.values())
