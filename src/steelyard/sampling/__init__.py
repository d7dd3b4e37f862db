"""Samplers. Each makes a `Plan` that rows, weights, costs and groups can all follow."""

from steelyard.sampling.base import Sampler, is_sampler
from steelyard.sampling.clustering import ClusterCentroids, KMeansSMOTE
from steelyard.sampling.combined import SMOTEENN, SMOTETomek
from steelyard.sampling.condensing import CondensedNearestNeighbour, OneSidedSelection
from steelyard.sampling.editing import (
    AllKNN,
    EditedNearestNeighbours,
    NeighbourhoodCleaningRule,
    RepeatedEditedNearestNeighbours,
)
from steelyard.sampling.functions import BaseSampler, FunctionSampler
from steelyard.sampling.model_based import SVMSMOTE, InstanceHardnessThreshold
from steelyard.sampling.neighbourhood import check_neighbors_object
from steelyard.sampling.nominal import SMOTEN, SMOTENC
from steelyard.sampling.plan import Plan
from steelyard.sampling.pruning import NearMiss, TomekLinks
from steelyard.sampling.random_sampling import (
    CostProportionateSampler,
    RandomOverSampler,
    RandomUnderSampler,
)
from steelyard.sampling.smote import ADASYN, SMOTE, BorderlineSMOTE
from steelyard.sampling.strategy import check_sampling_strategy, check_target_type

__all__ = [
    "ADASYN",
    "SMOTE",
    "SMOTEENN",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "AllKNN",
    "BaseSampler",
    "BorderlineSMOTE",
    "ClusterCentroids",
    "CondensedNearestNeighbour",
    "CostProportionateSampler",
    "EditedNearestNeighbours",
    "FunctionSampler",
    "InstanceHardnessThreshold",
    "KMeansSMOTE",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "Plan",
    "RandomOverSampler",
    "RandomUnderSampler",
    "RepeatedEditedNearestNeighbours",
    "SMOTETomek",
    "Sampler",
    "TomekLinks",
    "check_neighbors_object",
    "check_sampling_strategy",
    "check_target_type",
    "is_sampler",
]
