"""Decision trees grown on a binned table, and the flat form in which they are scored."""

from steelyard.trees.forest import Forest

SAVED = (Forest,)

__all__ = ["Forest"]
