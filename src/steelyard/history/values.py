"""The history of some rows, as a model takes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table, to_pandas
from steelyard.errors import warn
from steelyard.history.checks import history_warnings
from steelyard.history.events import Events
from steelyard.history.joining import joined, read_history
from steelyard.history.reasons import sentence
from steelyard.history.rolling import Values
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Floats


def events_and_rows(spec: HistorySpec, X: Any, y: Any, history: Any) -> tuple[Events, Events]:
    """All that matters to some rows, and those rows. A history is checked unless it is `Events`."""
    X, log = as_table(X), spec.log
    rows = log.read(X, log.labels_in(X) if y is None else y)
    if isinstance(history, Events):
        return joined(log, history, rows, spec.reach), rows
    earlier = read_history(log, history)
    events = joined(log, earlier, rows, spec.reach)
    for warning in history_warnings(spec, earlier, rows):
        warn(warning)
    return events, rows


@dataclass(frozen=True, eq=False)
class HistoryValues:
    """(rows, measures), from `HistorySpec.measure` or `OnlineAggregator.measure`."""

    spec: HistorySpec
    measures: Values

    @classmethod
    def of(cls, spec: HistorySpec, X: Any, history: Any, y: Any = None) -> "HistoryValues":
        """Of rows in memory, which are also each other's history, with `y` or their own labels."""
        return cls(spec, spec.measure(*events_and_rows(spec, X, y, history)))

    def __getitem__(self, rows: Any) -> "HistoryValues":
        return HistoryValues(self.spec, self.measures[rows])

    @cached_property
    def values(self) -> Values:
        return self.spec.values(self.measures)

    def beside(self, features: Any) -> pd.DataFrame:
        """The table's own features, and then the history's."""
        own = to_pandas(features).reset_index(drop=True)
        return pd.concat([own, pd.DataFrame(self.values, columns=self.spec.names)], axis=1)

    def by_topic(self, attributions: Floats) -> Floats:
        """With each topic's total given to its strongest feature."""
        totals, rows = np.zeros_like(attributions), np.arange(len(attributions))
        for own in self.spec.topics:
            part = attributions[:, own]
            totals[rows, own[part.argmax(axis=1)]] = part.sum(axis=1)
        return totals

    def sentence(self, row: int, feature: int) -> str:
        spec = self.spec
        measures = self.measures[row, spec.inputs[feature]].tolist()
        return sentence(spec.log, spec.features[feature], measures)
