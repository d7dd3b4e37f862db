"""Ensembles for rare classes: bagging, boosting, stages and stacking."""

from steelyard.ensemble.bagging import BaggingClassifier, BalancedBaggingClassifier
from steelyard.ensemble.balanced_bagging import (
    AsymmetricBaggingClassifier,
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
from steelyard.ensemble.forest import BalancedRandomForestClassifier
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
    "BalancedBaggingClassifier",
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
