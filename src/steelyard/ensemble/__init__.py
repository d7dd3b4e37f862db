"""Ensembles for rare classes: bagging, boosting, stages and stacking."""

from steelyard.ensemble.bagging import BaggingClassifier
from steelyard.ensemble.balanced_bagging import (
    AsymmetricBaggingClassifier,
    BalancedRandomForestClassifier,
    OverBaggingClassifier,
    SMOTEBaggingClassifier,
    UnderBaggingClassifier,
)
from steelyard.ensemble.boosting import (
    AdaBoostClassifier,
    AdaCostClassifier,
    RUSBoostClassifier,
    SMOTEBoostClassifier,
)
from steelyard.ensemble.stacking import StackingClassifier
from steelyard.ensemble.staged import (
    BalanceCascadeClassifier,
    EasyEnsembleClassifier,
    SelfPacedEnsembleClassifier,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaCostClassifier",
    "AsymmetricBaggingClassifier",
    "BaggingClassifier",
    "BalanceCascadeClassifier",
    "BalancedRandomForestClassifier",
    "EasyEnsembleClassifier",
    "OverBaggingClassifier",
    "RUSBoostClassifier",
    "SMOTEBaggingClassifier",
    "SMOTEBoostClassifier",
    "SelfPacedEnsembleClassifier",
    "StackingClassifier",
    "UnderBaggingClassifier",
]
