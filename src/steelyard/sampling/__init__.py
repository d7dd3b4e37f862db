"""Samplers. Each makes a `Plan` that rows, weights, costs and groups can all follow."""

from steelyard.sampling.base import Sampler
from steelyard.sampling.chance import (
    CostProportionateSampler,
    RandomOverSampler,
    RandomUnderSampler,
)
from steelyard.sampling.drawing import Neighbourhood, draw_in_proportion
from steelyard.sampling.plan import Plan
from steelyard.sampling.pruning import EditedNearestNeighbours, NearMiss, TomekLinks
from steelyard.sampling.smote import ADASYN, SMOTE, BorderlineSMOTE

__all__ = [
    "ADASYN",
    "SMOTE",
    "BorderlineSMOTE",
    "CostProportionateSampler",
    "EditedNearestNeighbours",
    "NearMiss",
    "Neighbourhood",
    "Plan",
    "RandomOverSampler",
    "RandomUnderSampler",
    "Sampler",
    "TomekLinks",
    "draw_in_proportion",
]
