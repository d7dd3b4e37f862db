"""Which columns moved a row's risk, and which matter overall, for any model of probabilities.

Attributions are Shapley values (SHAP), by antithetic permutation sampling: a background row is
turned into the row at hand one column at a time, in one order and then in its reverse. They add up
exactly, and are the exact Shapley values wherever columns interact at most in pairs.
"""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.state import require, require_array
from steelyard.auto.rows import bounded
from steelyard.auto.search.blend import Blend
from steelyard.features.kinds import Column, Number
from steelyard.features.schema import TableSchema
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Codes, Floats
from steelyard.numerics.privacy import coarsened

#: From the matrix that a schema encodes to (rows, classes) probabilities.
Probabilities = Callable[[Floats], Floats]

_MOST_COLUMNS = 48
_FEWEST_LEADING = 8
_CELLS_AT_ONCE = 2_000_000
_TINY = 1e-300
# An attribution below this share of the row's largest is noise rather than a reason.
_LEAST_SHARE = 0.02


class Reasons(NamedTuple):
    """(rows, count) texts such as `amount = 912.5`, and their codes such as `amount:high`."""

    texts: NDArray[np.object_]
    codes: NDArray[np.object_]

    def put_first(self, rows: Any, text: str, code: str) -> None:
        for array, first in ((self.texts, text), (self.codes, code)):
            array[rows, 1:] = array[rows, :-1]
            array[rows, 0] = first

    def put_last(self, row: int, text: str, code: str) -> None:
        """In place of the weakest reason if there is no room, but never of the only one."""
        place = min(np.count_nonzero(self.texts[row]), self.texts.shape[1] - 1)
        if place or not self.texts[row, 0]:
            self.texts[row, place], self.codes[row, place] = text, code


class _Formula(Number):
    def shown(self, values: pd.Series) -> list[Any]:
        return [float(f"{value:.4g}") for value in values]


@dataclass(frozen=True, eq=False)
class Explainer:
    """What explaining needs to keep from the training rows.

    Attributes
    ----------
    ordinary : a few synthetic background rows, from each feature's quantiles in the negative class.
    importances : permutation importance: each column's share of the squared change in the log
        probabilities when one column at a time is shuffled.
    """

    ordinary: Floats
    importances: Floats

    @classmethod
    def fit(
        cls, proba: Probabilities, schema: TableSchema, matrix: Any, codes: Codes, default: int
    ) -> "Explainer":
        rng = np.random.default_rng(0)
        n_columns = len(schema.columns)
        passed = np.flatnonzero(codes == default) if default in codes else np.arange(len(codes))
        sample = matrix[rng.permutation(passed)[:5000]].astype(np.float64)
        count = int(np.clip(64 // n_columns, 1, 4))
        features = zip(sample.T, schema.level_counts > 0, strict=True)
        ordinary = np.column_stack([rng.permutation(_spread(*x, count)) for x in features])

        # Classes count equally here, or the columns that find the rare one would not show.
        chances = 1 / np.bincount(codes)[codes]
        size = int(np.clip(20_000 // n_columns, 4, 256))
        rows, donors = matrix[rng.choice(len(codes), (2, size), p=chances / chances.sum())]
        before = _centred_logs(proba(rows))[:, None]
        after = _centred_logs(_swapped(proba, rows, donors, schema))
        moved = np.square(after - before).mean(axis=(0, 2))
        moved[moved < 1e-18] = 0
        return cls(ordinary, moved / (moved.sum() or 1))

    def attributions(
        self,
        proba: Probabilities,
        matrix: Floats,
        sides: Floats,
        players: Codes,
        n_walks: int | None = None,
    ) -> tuple[Floats, Floats]:
        """Each row's base, and (rows, players) attributions, which add up to its log odds.

        `sides` is (rows, classes): the odds are of the classes above 0 against those below, weighed
        by it. `players` says which player each feature belongs to.
        """
        n_players, rng = players.max() + 1, np.random.default_rng(0)
        orders = [rng.permutation(n_players) for _ in self.ordinary]
        walks = [(at, order[::way]) for at, order in enumerate(orders) for way in (1, -1)]
        walks = walks[:n_walks]
        starts = _log_odds(proba(self.ordinary), sides[:, None])
        ends, totals = _log_odds(proba(matrix), sides), np.zeros((len(matrix), n_players))
        step = max(1, _CELLS_AT_ONCE // (n_players * len(players)))
        for first in range(0, len(matrix), step):
            rows = slice(first, first + step)
            for at, order in walks:
                turns = np.argsort(order)[players]
                path = _walk(proba, self.ordinary[at], matrix[rows], turns, sides[rows])
                path = pd.DataFrame(np.c_[starts[rows, at], path]).ffill(axis=1).to_numpy()
                totals[rows, order] += np.diff(np.c_[path, ends[rows]], axis=1)
        return starts.mean(axis=1), totals / len(walks)

    def _leading_attributions(
        self, proba: Probabilities, matrix: Floats, sides: Floats, players: Codes, count: int
    ) -> Floats:
        """Those of each row's `count` strongest players in a first walk, and 0 for the others.

        Further walks, one for each ordinary row, change only those players: in turn from the row
        toward the ordinary one, and from that toward the row.
        """
        _, first = self.attributions(proba, matrix, sides, players, n_walks=1)
        leading, rows = np.argsort(-first, axis=1, kind="stable")[:, :count], np.arange(len(matrix))
        totals, rng = np.zeros_like(first), np.random.default_rng(0)
        totals[rows[:, None], leading] = first[rows[:, None], leading]
        others = self.ordinary[1:] if len(self.ordinary) > 1 else self.ordinary
        for way, ordinary in zip(cycle((-1, 1)), others[:, None]):
            mixed, end = (ordinary, matrix)[::way]
            before = _log_odds(proba(mixed), sides)
            for player in rng.permutation(leading.T):
                mixed = np.where(players == player[:, None], end, mixed)
                after = _log_odds(proba(mixed), sides)
                totals[rows, player] += way * (after - before)
                before = after
        return totals / (1 + len(others))

    def reasons(
        self,
        blend: Blend,
        schema: TableSchema,
        frame: pd.DataFrame,
        stakes: Floats,
        count: int,
        history_values: HistoryValues | None = None,
    ) -> Reasons:
        """For flagged rows. `stakes` is (rows, classes): what the flag saves on average on each."""
        matrix = bounded(schema.encode(frame))
        if formulas := blend.apart_from_formulas(schema.feature_names, matrix):
            # A formula is a reason in its own right, as if it were a column.
            typical = np.tile(formulas.typical, (len(self.ordinary), 1))
            importances = np.r_[np.ones(len(formulas.names)), self.importances]
            wider = Explainer(np.c_[typical, self.ordinary], importances)
            schema = TableSchema((*map(_Formula, formulas.names), *schema.columns))
            frame = pd.concat([pd.DataFrame(formulas.values, frame.index), frame], axis=1)
            return wider.reasons(formulas.blend, schema, frame, stakes, count, history_values)
        proba, n_columns = blend.probabilities, len(schema.columns)
        # A flag that pays only for unusual amounts is for the classes on which it loses least.
        most, least = stakes.max(axis=1, keepdims=True), stakes.min(axis=1, keepdims=True)
        sides = np.where(most * least < 0, stakes, stakes - (most + least) / 2)
        # The columns that matter least are one player, which is no reason.
        candidates = np.argsort(-self.importances, kind="stable")[:_MOST_COLUMNS]
        players = np.arange(n_columns)
        if n_columns > _MOST_COLUMNS:
            players[:] = _MOST_COLUMNS
            players[candidates] = np.arange(_MOST_COLUMNS)
        game = proba, matrix, sides, players[schema.sources]
        if sides.shape[1] == 2:
            _, found = self.attributions(*game)
        else:  # More rows are flagged, and each takes longer to score.
            found = self._leading_attributions(*game, max(count, _FEWEST_LEADING))
        strengths = np.zeros((len(matrix), n_columns))
        strengths[:, candidates] = found[:, players[candidates]]
        n_own = n_columns - (0 if history_values is None else len(history_values.spec.features))
        if history_values is not None:
            strengths[:, n_own:] = history_values.by_topic(strengths[:, n_own:])

        leading = np.argsort(-strengths, axis=1, kind="stable")[:, :count]
        noise = np.maximum(1e-9, _LEAST_SHARE * strengths.max(axis=1, keepdims=True))
        is_reason = np.take_along_axis(strengths, leading, axis=1) > noise
        texts, codes = np.full((2, len(matrix), count), "", dtype=object)
        saved = sides * proba(matrix)
        for at in np.unique(leading[is_reason]).tolist():
            rows, places = np.nonzero(is_reason & (leading == at))
            if history_values is not None and at >= n_own:
                texts[rows, places] = [
                    history_values.sentence(row, at - n_own) for row in rows.tolist()
                ]
                # A refit may choose other windows and statistics, but the topic stays.
                codes[rows, places] = f"{history_values.spec.features[at - n_own].topic}:value"
                continue
            column, feature = schema.columns[at], np.searchsorted(schema.sources, at)
            cells, middle = column.shown(frame.iloc[rows, at]), _middle(self.ordinary[:, feature])
            own = matrix[:, schema.sources == at]
            for row, place, cell in zip(rows, places, cells, strict=True):
                texts[row, place] = column.worded(cell, saved[row]) + column.remark(own[row])
                codes[row, place] = _coded(column, cell, matrix[row, feature], middle)
        return Reasons(texts, codes)

    def _check_state(self) -> None:
        require_array(self.ordinary, "the ordinary rows", shape=(None, None))
        require_array(self.importances, "the columns' importances")
        require(0 < len(self.ordinary) <= 4, "there are one to four ordinary rows")


def _spread(values: Floats, is_coded: bool, count: int) -> Floats:
    """Evenly spaced quantiles, with missing values in their proportion."""
    known = values[~np.isnan(values)]
    filled = round(count * len(known) / len(values))
    spread = np.full(count, np.nan)
    if filled:
        quantiles = np.quantile(known, (np.arange(filled) + 0.5) / filled, method="lower")
        spread[:filled] = quantiles if is_coded else coarsened(quantiles, np.sort(known))
    return spread


def _swapped(proba: Probabilities, rows: Floats, donors: Floats, schema: TableSchema) -> Floats:
    """(rows, columns, classes) probabilities, with one column at a time taken from the donor."""
    sources, n_columns = schema.sources, len(schema.columns)
    pairs, step = np.arange(len(rows) * n_columns), max(1, _CELLS_AT_ONCE // len(sources))
    blocks = (np.divmod(pairs[start : start + step], n_columns) for start in pairs[::step])
    mixed = (np.where(sources == column[:, None], donors[at], rows[at]) for at, column in blocks)
    return np.concatenate(list(map(proba, mixed))).reshape(len(rows), n_columns, -1)


def _walk(proba: Probabilities, start: Floats, ends: Floats, turns: Codes, sides: Floats) -> Floats:
    """The log odds after each turn but the last, at which each feature takes its row's value.

    A turn that changes nothing is not scored, and gives NaN.
    """
    differs = (ends != start) & ~(np.isnan(ends) & np.isnan(start))
    in_turn = np.argsort(turns, kind="stable")
    firsts = np.searchsorted(turns[in_turn], np.arange(turns.max() + 1))
    changes = np.logical_or.reduceat(differs[:, in_turn], firsts, axis=1)[:, :-1]
    path = np.full(changes.shape, np.nan)
    rows, steps = np.nonzero(changes)
    at_once = max(1, _CELLS_AT_ONCE // len(turns))
    for first in range(0, len(rows), at_once):
        row, step = rows[first : first + at_once], steps[first : first + at_once]
        mixed = np.where(turns <= step[:, None], ends[row], start)
        path[row, step] = _log_odds(proba(mixed), sides[row])
    return path


def _log_odds(proba: Floats, sides: Floats) -> Floats:
    above, below = (np.einsum("...k,...k", proba, np.maximum(x, 0)) for x in (sides, -sides))
    return np.asarray(np.log(above + _TINY) - np.log(below + _TINY))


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
