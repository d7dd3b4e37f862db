"""From a raw table to numbers that a learner can use."""

from steelyard.features.encoder import TableEncoder
from steelyard.features.schema import TableSchema

__all__ = ["TableEncoder", "TableSchema"]
