"""Reading and writing tables as people save them."""

from steelyard.tables.options import ReadOptions

__all__ = ["ReadOptions"]
