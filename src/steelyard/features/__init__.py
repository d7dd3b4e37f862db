"""From a raw table to numbers that a learner can use."""

from steelyard.features.encoder import TableEncoder
from steelyard.features.scaling import Scaling
from steelyard.features.schema import Column, TableSchema

__all__ = ["TableEncoder", "TableSchema"]

SAVED = (Column, Scaling, TableEncoder, TableSchema)
