"""Which columns pushed a decision, and which matter overall, for any model of probabilities.

A column's push is the mean of two changes in the log odds for flagging: when its value is taken
out of the row, and when it is put into an ordinary row. That is its Shapley value wherever columns
interact at most in pairs, at two evaluations a column.
"""

import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import to_pandas
from steelyard._support.state import require, require_array
from steelyard.decisions.pricing import Pricing
from steelyard.errors import InputError
from steelyard.features.kinds import Column
from steelyard.features.schema import TableSchema
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Codes, Floats
from steelyard.numerics.privacy import coarsened

#: From the matrix that a schema encodes to (rows, classes) probabilities.
Probabilities = Callable[[Floats], Floats]

_MOST_COLUMNS = 48
_CELLS_AT_ONCE = 2_000_000
_TINY = 1e-12
# A push below this share of the row's largest is noise rather than a reason.
_LEAST_SHARE = 0.02


class Reasons(NamedTuple):
    """(rows, count) texts such as `amount = 912.5`, and their codes such as `amount:high`."""

    texts: NDArray[np.object_]
    codes: NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Explainer:
    """What explaining needs to keep from the training rows.

    Attributes
    ----------
    ordinary : a few made-up rows, from each feature's quantiles among the unflagged class.
    importances : for each column, its share of the squared change in the log probabilities when one
        column at a time is shuffled.
    """

    ordinary: Floats
    importances: Floats

    @classmethod
    def fit(
        cls, proba: Probabilities, schema: TableSchema, matrix: Any, codes: Codes, default: int
    ) -> "Explainer":
        rng = np.random.default_rng(0)
        n_columns = len(schema.columns)
        usual = np.flatnonzero(codes == default) if default in codes else np.arange(len(codes))
        sample = matrix[rng.permutation(usual)[:5000]].astype(np.float64)
        count = int(np.clip(64 // n_columns, 1, 4))
        features = zip(sample.T, schema.level_counts > 0, strict=True)
        ordinary = np.column_stack([rng.permutation(_spread(*x, count)) for x in features])

        # Classes count equally here, or the columns that find the rare one would not show.
        chances = 1 / np.bincount(codes)[codes]
        size = int(np.clip(20_000 // n_columns, 4, 256))
        rows, donors = matrix[rng.choice(len(codes), (2, size), p=chances / chances.sum())]
        before = _centred_logs(proba(rows))[:, None]
        after = _centred_logs(_swapped(proba, rows, donors, schema, np.arange(n_columns)))
        moved = np.square(after - before).mean(axis=(0, 2))
        moved[moved < 1e-18] = 0
        return cls(ordinary, moved / (moved.sum() or 1))

    def pushes(
        self, proba: Probabilities, schema: TableSchema, matrix: Floats, stakes: Floats
    ) -> Floats:
        """(rows, columns) pushes. `stakes` is (rows, actual): what flagging saves on each truth."""
        columns = np.argsort(-self.importances, kind="stable")[:_MOST_COLUMNS]
        stakes = stakes[:, None]
        own = _log_odds(proba(matrix)[:, None], stakes)
        pushes = np.zeros((len(matrix), len(schema.columns)))
        for row, row_proba in zip(self.ordinary, proba(self.ordinary), strict=True):
            ordinary = np.broadcast_to(row, matrix.shape)
            taken_out = _log_odds(_swapped(proba, matrix, ordinary, schema, columns), stakes)
            put_in = _log_odds(_swapped(proba, ordinary, matrix, schema, columns), stakes)
            pushes[:, columns] += own - taken_out + put_in - _log_odds(row_proba, stakes)
        return pushes / (2 * len(self.ordinary))

    def reasons(
        self,
        proba: Probabilities,
        schema: TableSchema,
        features: Any,
        pricing: Pricing,
        amounts: dict[str, Floats],
        decided: Codes,
        default: int,
        count: int,
        past: HistoryValues | None = None,
    ) -> Reasons:
        """Empty where the default was decided."""
        texts, codes = np.full((2, len(decided), count), "", dtype=object)
        flagged = np.flatnonzero(decided != default)
        if not len(flagged):
            return Reasons(texts, codes)
        frame = to_pandas(features).iloc[flagged]
        matrix = schema.encode(frame)
        amounts = {name: values[flagged] for name, values in amounts.items()}
        stakes = _stakes(pricing.cells_of(amounts), decided[flagged], default)
        pushes = self.pushes(proba, schema, matrix, stakes)

        # A feature that is also a cost pushes a second way, by raising what is at stake.
        for at, column in enumerate(schema.columns):
            if column.name in amounts and column.is_amount:
                ordinary = self.ordinary[:, np.searchsorted(schema.sources, at)]
                instead = {column.name: np.full(len(flagged), np.median(ordinary))}
                with suppress(InputError):  # The formula may be undefined for such a value.
                    usual = _stakes(pricing.cells_of(amounts | instead), decided[flagged], default)
                    own = proba(matrix)
                    pushes[:, at] += _log_odds(own, stakes) - _log_odds(own, usual)

        n_own = len(schema.columns) - (0 if past is None else len(past.spec.features))
        if past is not None:
            pushes[:, n_own:] = past.by_topic(pushes[:, n_own:])

        cells = zip(schema.columns, frame.items(), strict=True)
        values = zip(*(column.shown(own) for column, (_, own) in cells), strict=True)
        firsts = np.searchsorted(schema.sources, np.arange(len(schema.columns)))
        encoded, middles = matrix[:, firsts], list(map(_middle, self.ordinary.T[firsts]))
        rows = zip(flagged, pushes, values, encoded, stakes * proba(matrix), strict=True)
        for row, push, cell, number, saved in rows:
            for place, at in enumerate(np.argsort(-push, kind="stable")[:count]):
                if push[at] > max(1e-9, _LEAST_SHARE * push.max()):
                    column = schema.columns[at]
                    texts[row, place] = (
                        column.worded(cell[at], saved)
                        if past is None or at < n_own
                        else past.sentence(int(row), int(at) - n_own)
                    )
                    codes[row, place] = _coded(column, cell[at], number[at], middles[at])
        return Reasons(texts, codes)

    def _check_state(self) -> None:
        require_array(self.ordinary, "the ordinary rows", shape=(None, None))
        require_array(self.importances, "the columns' importances")
        require(0 < len(self.ordinary) <= 4, "there are one to four ordinary rows")


def _spread(values: Floats, is_coded: bool, count: int) -> Floats:
    """Evenly spaced quantiles, with gaps in their proportion."""
    known = values[~np.isnan(values)]
    filled = round(count * len(known) / len(values))
    spread = np.full(count, np.nan)
    if filled:
        quantiles = np.quantile(known, (np.arange(filled) + 0.5) / filled, method="lower")
        spread[:filled] = quantiles if is_coded else coarsened(quantiles, np.sort(known))
    return spread


def _swapped(
    proba: Probabilities, rows: Floats, donors: Floats, schema: TableSchema, columns: Codes
) -> Floats:
    """(rows, columns, classes) probabilities, with one column at a time taken from the donor."""
    sources = schema.sources
    row_of, column_of = np.divmod(np.arange(len(rows) * len(columns)), len(columns))
    step = max(1, _CELLS_AT_ONCE // len(sources))
    parts = []
    for start in range(0, len(row_of), step):
        at, column = row_of[start : start + step], columns[column_of[start : start + step]]
        parts.append(proba(np.where(sources == column[:, None], donors[at], rows[at])))
    return np.concatenate(parts).reshape(len(rows), len(columns), -1)


def _stakes(cells: Floats, decided: Codes, default: int) -> Floats:
    cells = np.broadcast_to(cells, (len(decided), *cells.shape[1:]))
    return cells[:, :, default] - cells[np.arange(len(decided)), :, decided]


def _log_odds(proba: Floats, stakes: Floats) -> Floats:
    """The log of what flagging is expected to save over what it is expected to lose."""
    saved, lost = ((proba * np.maximum(side, 0)).sum(axis=-1) for side in (stakes, -stakes))
    return np.log(saved + _TINY) - np.log(lost + _TINY)


def _centred_logs(proba: Floats) -> Floats:
    logs = np.log(proba + 1e-6)
    return logs - logs.mean(axis=-1, keepdims=True)


def _middle(ordinary: Floats) -> float:
    """What a high value is above. Their median, with a tie broken toward their mean."""
    known = ordinary[~np.isnan(ordinary)].tolist()
    if not known:
        return np.nan
    return 0.999 * statistics.median(known) + 0.001 * statistics.fmean(known)


def _coded(column: Column, value: Any, number: float, middle: float) -> str:
    """The column and the direction, which say nothing of the row's own value."""
    if pd.isna(value) or value == "" or (column.is_amount and np.isnan(number)):
        return f"{column.name}:missing"
    if not column.is_amount or np.isnan(middle):
        return f"{column.name}:value"
    return f"{column.name}:{'high' if number > middle else 'low'}"
