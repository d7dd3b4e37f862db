"""The history of some rows, as a model takes it and as a reason tells it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table, to_pandas
from steelyard.errors import warn
from steelyard.history.checks import history_warnings
from steelyard.history.joining import joined, read_history
from steelyard.history.rolling import Values
from steelyard.history.spec import HistorySpec
from steelyard.history.wording import sentence
from steelyard.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class HistoryValues:
    """(rows, measures), from `HistorySpec.measure` or `Memory.measure`."""

    recipe: HistorySpec
    measures: Values

    @classmethod
    def recall(cls, recipe: HistorySpec, X: Any, history: Any, y: Any = None) -> "HistoryValues":
        """Of rows in memory, which are also each other's history, with `y` or their own labels."""
        X, log = as_table(X), recipe.log
        rows = log.read(X, log.labels_in(X) if y is None else y)
        earlier = read_history(log, history)
        events = joined(log, earlier, rows, recipe.reach)
        for warning in history_warnings(recipe, earlier, rows):
            warn(warning)
        return cls(recipe, recipe.measure(events, rows))

    def __getitem__(self, rows: Any) -> "HistoryValues":
        return HistoryValues(self.recipe, self.measures[rows])

    @cached_property
    def values(self) -> Values:
        return self.recipe.values(self.measures)

    def beside(self, features: Any) -> pd.DataFrame:
        """The table's own features, and then the history's."""
        own = to_pandas(features).reset_index(drop=True)
        return pd.concat([own, pd.DataFrame(self.values, columns=self.recipe.names)], axis=1)

    def by_topic(self, pushes: Floats) -> Floats:
        """(rows, features) pushes, with each topic's total given to its strongest feature."""
        totals, rows = np.zeros_like(pushes), np.arange(len(pushes))
        for own in self.recipe.topics:
            totals[rows, own[pushes[:, own].argmax(axis=1)]] = pushes[:, own].sum(axis=1)
        return totals

    def sentence(self, row: int, feature: int) -> str:
        recipe = self.recipe
        measures = self.measures[row, recipe.inputs[feature]].tolist()
        return sentence(recipe.log, recipe.features[feature], measures)
