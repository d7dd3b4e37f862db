"""The levels by which figures are broken down: a column's own, or bands of its numbers."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from steelyard._support.amounts import plain_number
from steelyard._support.names import fold
from steelyard.errors import InputError
from steelyard.features.time_column import read_clock, spell_time
from steelyard.jobs.survey import Survey
from steelyard.numerics.arrays import Floats, Ints

MISSING, OTHERS = "(missing)", "(others)"
_MOST_LEVELS = 60
_MOST_NUMBERS = 24
_BANDS = 5


@dataclass(frozen=True, eq=False)
class Levels:
    """`places` has, for each of the survey's values and for a gap, its position in `names`."""

    survey: Survey
    names: list[str]
    places: Ints

    @classmethod
    def of(cls, survey: Survey, is_category: bool = False) -> "Levels":
        rows = survey.rows(pd.notna(survey.classes))[:-1]
        banded = None
        if len(rows) > _MOST_NUMBERS and not is_category:
            banded = _bands(survey, rows)
        names, places = banded or _commonest(survey.values, rows)
        places = np.r_[places, -1].astype(np.intp)
        names = list(dict.fromkeys([*names, MISSING]))
        return cls(survey, names, np.where(places < 0, names.index(MISSING), places))

    def parts(self, cells: pd.Series) -> Ints:
        return np.asarray(self.places[self.survey.locate(cells)])


def _bands(survey: Survey, rows: Floats) -> tuple[list[str], Ints] | None:
    """Fifths of the rows, if the values are numbers or dates."""
    try:
        read = read_clock(survey.values, survey.name)
    except InputError:
        return None
    known = ~np.isnan(read.local)
    if not rows[known].any():
        return None
    numbers, fifths = read.local[known], np.arange(1, _BANDS) / _BANDS
    ends = np.unique(np.quantile(numbers, fifths, weights=rows[known], method="inverted_cdf"))

    def spelled(number: float) -> str:
        return spell_time(number, True) if read.dated else plain_number(number)

    between = (f"over {spelled(low)} to {spelled(high)}" for low, high in pairwise(ends))
    names = [f"up to {spelled(ends[0])}", *between, f"over {spelled(ends[-1])}"]
    return names, np.where(known, np.searchsorted(ends, read.local), -1)


def _commonest(values: pd.Series, rows: Floats) -> tuple[list[str], Ints]:
    """Spellings of one level count as one, under the commonest."""
    texts = [plain_number(x) if isinstance(x, float) else str(x).strip() for x in values.tolist()]
    keys, totals, spellings = list(map(fold, texts)), Counter[str](), dict[str, str]()
    for at in np.argsort(-rows, kind="stable"):
        if keys[at]:
            totals[keys[at]] += rows[at]
            spellings.setdefault(keys[at], texts[at])
    kept = sorted((key for key, _ in totals.most_common(_MOST_LEVELS)), key=_in_order)
    names = list(dict.fromkeys([*map(spellings.__getitem__, kept), OTHERS]))
    places, rest = {key: at for at, key in enumerate(kept)} | {"": -1}, names.index(OTHERS)
    return names, np.array([places.get(key, rest) for key in keys], np.intp)


def _in_order(key: str) -> tuple[float, str]:
    try:
        return float(np.nan_to_num(float(key), nan=np.inf)), key
    except ValueError:
        return np.inf, key
