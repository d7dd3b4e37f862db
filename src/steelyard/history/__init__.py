"""What came before each row of a log, for the same card, terminal or machine."""

from steelyard.history.transformer import HistoryFeatures

__all__ = ["HistoryFeatures"]
