"""A first look at a few columns: which values they hold, and with which outcomes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steelyard.estimator.runner import Runner
from steelyard.jobs.source import Source
from steelyard.numerics.arrays import Floats, Ints
from steelyard.tables import Batch, Labels


@dataclass(frozen=True, eq=False)
class Survey:
    """One column's distinct values, and the rows of each pair of a value and a class.

    In the pairs, the position after the last value is a gap, and a class of None is no label.
    """

    name: str
    values: pd.Series
    positions: Ints
    classes: pd.Categorical
    counts: Floats

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.values)

    def locate(self, cells: pd.Series) -> Ints:
        """Each cell's position among the values."""
        found = self._index.get_indexer(_bare(cells))
        return np.where(found < 0, len(self.values), found)

    def rows(self, where: Any = True) -> Floats:
        """For each value and then for a gap, the rows of those pairs that `where` picks."""
        return np.bincount(self.positions, self.counts * where, len(self.values) + 1).astype(
            np.float64
        )


def survey(runner: Runner, source: Source, labels: Labels, names: Sequence[str]) -> list[Survey]:
    if not names:
        return []
    parts = source.each(runner, _count, (str(source.target), labels.classes, names))
    by_column = zip(*(counts for part in parts for counts in part), strict=True)
    return [_merged(name, pd.concat(x)) for name, x in zip(names, by_column, strict=True)]


def _count(
    shared: tuple[str, dict[str, Any], Sequence[str]], batches: Iterable[Batch], _: None
) -> Iterator[list[pd.DataFrame]]:
    target, classes, names = shared
    spelled = {spelling: str(label) for spelling, label in classes.items()}
    for batch in batches:
        labels = batch.frame[target].astype(str).map(spelled).astype(str)
        pairs = ({"value": _bare(batch.frame[x]), "label": labels, "rows": 1} for x in names)
        yield [_summed(pd.DataFrame(x)) for x in pairs]


def _summed(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.groupby(["value", "label"], dropna=False, sort=False, as_index=False).sum()


def _merged(name: str, pairs: pd.DataFrame) -> Survey:
    pairs = _summed(pairs)
    positions, values = pd.factorize(pairs["value"])
    positions[positions < 0] = len(values)
    classes, rows = pd.Categorical(pairs["label"]), pairs["rows"].to_numpy(float)
    return Survey(name, pd.Series(values), positions, classes, rows)


def _bare(cells: pd.Series) -> pd.Series:
    """The same values, however a batch happened to store them."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object).infer_objects()
    return cells.astype(str) if cells.dtype.kind in "bO" else cells
