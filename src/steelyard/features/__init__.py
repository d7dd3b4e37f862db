"""From a raw table to numbers that a learner can use."""

from steelyard.features.encoder import TableEncoder
from steelyard.features.levels import LevelSummary
from steelyard.features.profile import Profile
from steelyard.features.ramps import Ramps
from steelyard.features.scaling import Scaling
from steelyard.features.schema import Column, TableSchema

__all__ = ["TableEncoder", "TableSchema"]

SAVED = (
    Column,
    LevelSummary,
    Profile,
    Ramps,
    Scaling,
    TableEncoder,
    TableSchema,
)
