"""Models as files of plain data: no pickle, and everything checked on loading."""

from steelyard.modelfile.storage import load, save

__all__ = ["load", "save"]
