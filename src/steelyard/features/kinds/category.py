"""One of a set of levels."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.names import fold
from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats

MOST_LEVELS = 50_000
_SAME_ANSWER = {"true": "1", "false": "0", "1": "true", "0": "false"}


@dataclass(frozen=True, eq=False)
class Category(Column):
    """`levels` are its folded values, commonest first. One that training never saw is a gap."""

    levels: tuple[str, ...] = ()  # type: ignore[misc]

    kind = reads = "category"

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> Self:
        counts: Counter[str] = Counter()
        for value, count in values.value_counts(sort=False).items():
            if count and (level := fold(value)):
                counts[level] += count
        levels = sorted(counts, key=lambda level: (-counts[level], level))
        return cls(name, tuple(levels[:MOST_LEVELS]))

    @cached_property
    def _codes(self) -> dict[str, int]:
        codes = {level: code for code, level in enumerate(self.levels)}
        return {_SAME_ANSWER[x]: codes[x] for x in _SAME_ANSWER if x in codes} | codes

    def encode(self, values: pd.Series) -> Floats:
        positions, distinct = pd.factorize(values)
        return np.array([*map(self.encode_cell, distinct.tolist()), [np.nan]])[positions]

    def encode_cell(self, cell: Any) -> list[float]:
        return [np.nan if pd.isna(cell) else self._codes.get(fold(cell), np.nan)]

    def gaps(self, values: pd.Series, first_part: Floats) -> NDArray[np.bool_]:
        gaps = np.isnan(first_part)
        uncoded = values[gaps]
        gaps[gaps.copy()] = pd.isna(uncoded) | (uncoded.astype(str).str.strip() == "")
        return gaps

    def made_up(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        common = self.levels[:20] or (None,)
        return [common[index] for index in rng.integers(0, len(common), rows)]
