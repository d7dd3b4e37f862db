"""From a raw table to numbers that a learner can use."""

from steelyard.features.derived import Pairs, Projection, Ramps
from steelyard.features.encoder import TableEncoder
from steelyard.features.levels import LevelSummary
from steelyard.features.profile import Profile
from steelyard.features.scaling import Scaling
from steelyard.features.schema import Column, TableSchema

__all__ = ["TableEncoder", "TableSchema"]

SAVED = (
    Column,
    LevelSummary,
    Pairs,
    Profile,
    Projection,
    Ramps,
    Scaling,
    TableEncoder,
    TableSchema,
)
