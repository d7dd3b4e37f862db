"""Target leakage: columns that were filled in once the label was known."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy
import sklearn

from steelyard._support.formatting import grouped_number
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.probe import Probe, probe_rows
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.auto.validation.time_column import split_dates
from steelyard.errors import listed, warn
from steelyard.numerics.arrays import Flags, Floats, Ints

_FEWEST_ROWS, _FEWEST_MARKED = 6, 15
_MOST_CLASSES = 20
_BY_CHANCE = 1e-7
_PURE = 0.95
#: Of the class, the share that a value must give away. Honest rules often settle less than this.
_MUCH = 0.3
_PLAIN_TO_SEE = 0.98
_PROBED = 600
#: The balanced accuracy on held-out rows at which one column alone gives the label away.
_GIVEN_AWAY = 0.97
_MOST_DATES = 8


@dataclass(frozen=True, eq=False)
class Leak:
    """Rows that one column marks, nearly all of which are of one class.

    `sign` is `presence`, `value` or `range`, and `state` says what marks them, as in "is empty".
    """

    field: Field
    code: int
    marked: Flags
    sign: str
    state: str

    def evidence(self, codes: Ints, weights: Floats, labels: Sequence[Any]) -> str:
        own, other = (
            np.average(self.marked[side], weights=weights[side])
            for side in (codes == self.code, codes != self.code)
        )
        rest = "none" if other == 0 else f"{other:.1%}" if other >= 0.001 else "under 0.1%"
        label = str(labels[self.code])
        return f"it {self.state} in {own:.0%} of the {label!r} rows and in {rest} of the others"


def leave_out_leaks(table: TrainingTable, spared: Container[str]) -> None:
    sample, labels = table.sample, table.training.classes.tolist()
    fields = [field for field in table.tested if field.name not in spared]
    for leak in find_leaks(fields, sample.codes, sample.weights):
        _leave_out(table, leak.field.name, leak.evidence(sample.codes, sample.weights, labels))


def leave_out_leaking_dates(table: TrainingTable, time: str | None) -> None:
    """Of two dates whose distance gives the label away, the one that is not the row's own time."""
    sample = table.sample
    dates = [x for x in [*table.tested, *split_dates(table.tested)] if x.days is not None]
    # The row's own time is the one that is given or named so, and otherwise the earlier.
    dates.sort(key=lambda x: (x.name != time, not x.named_as_time, x.name in table.columns))
    for own, other in combinations(dates[:_MOST_DATES], 2):
        if own.name in table.left_out or other.name not in table.columns:
            continue
        assert own.days is not None and other.days is not None
        rows = np.flatnonzero(np.isfinite(other.days - own.days))
        distance, codes = (other.days - own.days)[rows], sample.codes[rows]
        if len(np.unique(codes)) < 2:
            continue
        is_open = own.name != time and own.named_as_time == other.named_as_time
        if is_open and own.name in table.columns and distance.mean() < 0:
            own, other = other, own
        fields = Field("", "number", distance.round()), own.take(rows), other.take(rows)
        by_distance, *alone = (
            _accuracy_alone(x, codes) >= _GIVEN_AWAY or _giveaway(x, codes, sample.weights[rows])
            for x in fields
        )
        if by_distance and not any(alone):
            _leave_out(table, other.name, f"its distance from {own.name!r} tells the classes apart")


def _leave_out(table: TrainingTable, name: str, evidence: str) -> None:
    if table.leave_out(name, "hindsight"):
        table.say(
            f"{name!r} is left out, for it gives the label away (target leakage): {evidence}. If "
            f"it really is known when deciding, overrule that with {option('keep', name)}.",
            loudly=True,
        )


def warn_of_giveaways(table: TrainingTable, spared: Container[str]) -> None:
    """Of columns that stay, since an honest one could be as strong, but that may leak."""
    fields = [x for x in table.tested if x.name not in table.keep and x.name not in spared]
    rows = probe_rows(table.sample.codes != np.bincount(table.sample.codes).argmax(), 2000)
    scores = {x.name: _accuracy_alone(x.take(rows), table.sample.codes[rows]) for x in fields}
    if found := [name for name in scores if scores[name] >= _GIVEN_AWAY]:
        subject = "Column" if len(found) == 1 else "Each of the columns"
        warn(
            f"{subject} {listed(found)} alone gives the label away (up to "
            f"{max(scores.values()):.0%} of held-out rows right, classes counting equally). If it "
            "is not known when deciding, the saving is not real: leave it out with --drop (drop= "
            "in Python)."
        )


def find_leaks(fields: list[Field], codes: Ints, weights: Floats) -> list[Leak]:
    """The columns that give a class away, unless the other columns show it to be that easy."""
    suspects = [found for field in fields if (found := _giveaway(field, codes, weights))]
    # Marks often come in sets (a dispute's date and its reason), and must not vouch for each other.
    marks = {found.field for found in suspects if found.sign != "range"}
    return [
        found
        for found in suspects
        if found.sign == "presence"
        or not _plain_to_see(found, [x for x in fields if x not in marks | {found.field}], codes)
    ]


def _giveaway(field: Field, codes: Ints, weights: Floats) -> Leak | None:
    sizes, totals = np.bincount(codes), np.bincount(codes, weights)
    if len(field.distinct) < 2:
        return None
    for code in np.argsort(totals, kind="stable")[-_MOST_CLASSES:].tolist():
        own = codes == code
        if min(sizes[code], len(codes) - sizes[code]) < _FEWEST_ROWS:
            continue
        inside = np.bincount(field.places, weights * own).astype(float)
        outside = np.bincount(field.places, weights * ~own).astype(float)
        common = code == totals.argmax()
        for sign, state, values in _signs(field, inside, outside, common, int(sizes[code])):
            marked = values[field.places]
            drawn = len(codes), sizes[code], marked.sum()
            if scipy.stats.hypergeom.sf(own[marked].sum() - 1, *drawn) < _BY_CHANCE:
                return Leak(field, code, marked, sign, state)
    return None


def _signs(
    field: Field, inside: Floats, outside: Floats, common: bool, size: int
) -> Iterator[tuple[str, str, Flags]]:
    """Sets of the column's values that mark a class, from each value's weight in and outside it."""

    def marks(values: Flags, least: float, purity: float = _PURE) -> bool:
        hits, misses = inside[values].sum(), outside[values].sum()
        covered, stray = hits / inside.sum(), misses / outside.sum()
        # For a very rare class, a few strays outnumber it though the mark is no less telling.
        pure = hits >= purity * (hits + misses) or covered * (1 - purity) >= 25 * stray
        return bool(covered >= least and pure and stray <= 0.02)

    filled = ~np.isnan(field.distinct)
    # Honest columns often rule a rare class out, so a mark of the common class must cover more.
    if marks(filled, 0.5) if common else marks(filled, _MUCH, 0.75) or marks(filled, 0.1):
        yield "presence", "has a value", filled
    least = 0.9 if common else _MUCH
    if marks(~filled, least):
        yield "presence", "is empty", ~filled
    places = np.arange(len(inside))
    usual, typical = int(outside.argmax()), int(inside.argmax())
    # Of a small class, an honest value can be pure by luck. Of a large one, a mark on most rows
    # is telling even if a few were set by mistake.
    least, lenient = max(least, min(0.9, _FEWEST_MARKED / size)), not common and size >= 50
    if marks(places == typical, least) or (lenient and marks(places == typical, 0.6, 0.85)):
        yield "value", f"is {_spelt(field, typical)}", places == typical
    if marks(places != usual, least) or (lenient and marks(places != usual, 0.6, 0.85)):
        yield "value", f"is not {_spelt(field, usual)}", places != usual
    pure = (inside >= _PURE * (inside + outside)) & (field.counts >= _FEWEST_ROWS)
    # The values of a measurement that settle a class lie together; those of a code lie anywhere.
    settled = pure | ((inside == 0) & (field.counts >= _FEWEST_ROWS))
    is_code = field.is_whole and np.count_nonzero(np.diff(pure[settled])) > 4
    if field.kind in ("category", "other") or is_code:
        # Among many levels some are pure by chance, so together they must settle the class.
        if marks(pure, least if len(places) <= 40 and not is_code else max(least, 0.8)):
            some = " or ".join(dict.fromkeys(_spelt(field, x) for x in np.flatnonzero(pure)[:3]))
            yield "value", f"is {some}" + (" or the like" if pure.sum() > 3 else ""), pure
    elif not common and (span := _span_apart(field, inside, outside)) and marks(span[2], 0.5):
        yield "range", f"is from {_spelt(field, span[0])} to {_spelt(field, span[1])}", span[2]


def _span_apart(field: Field, inside: Floats, outside: Floats) -> tuple[int, int, Flags] | None:
    """The range that the class has to itself, if clear ground lies between it and other rows.

    However strong an honest measurement is, the class crowds the border with the others.
    """
    values = field.distinct[np.isfinite(field.distinct)]
    if len(values) < 3 or not np.isfinite(field.distinct[0]):
        return None
    gains = np.r_[0, np.cumsum((inside - 3 * outside)[: len(values)])]
    stop = int((gains - np.minimum.accumulate(gains)).argmax())
    start = int(gains[: stop + 1].argmin())
    rows = np.repeat(values[start:stop], field.counts[start:stop])
    if stop - start < 3 or (start == 0 and stop == len(values)):
        return None
    middle, is_whole = np.median(rows), inside[start:stop].sum() >= _PURE * inside.sum()
    for border in (*values[max(start - 1, 0) : start], *values[stop : stop + 1]):
        depths = (rows - border) / (middle - border)
        near, half = int((depths < 1 / 3).sum()), int((depths <= 1).sum())
        if near > 0.2 * half or scipy.stats.binom.cdf(near, half, 1 / 3) > 0.005:
            return None
        # An honest measurement can move a whole class, though hardly this far from the rest.
        if is_whole and np.mean(depths < 0.5) > 0.002:
            return None
    places = np.arange(len(inside))
    return start, stop - 1, (places >= start) & (places < stop)


def _spelt(field: Field, place: int) -> str:
    value = field.distinct[place]
    if np.isnan(value):
        return "empty"
    if field.kind == "date":
        return str(np.datetime64(int(np.floor(value)), "D"))
    if field.kind == "other":
        return "one and the same text"
    if field.kind == "category":
        return repr(field.levels[int(value)]) if value < len(field.levels) else "a rare level"
    return grouped_number(value)


def _plain_to_see(found: Leak, others: list[Field], codes: Ints) -> bool:
    """Whether the other columns alone tell the marked rows from those of other classes."""
    if not others:
        return True
    own = codes == found.code
    compared = np.flatnonzero(~own | found.marked)
    rows = compared[probe_rows(own[compared], _PROBED)]
    truth = own[rows].astype(np.intp)
    probe, scores = Probe.of(others, rows, truth), np.zeros(len(rows))
    halves = np.arange(0, len(rows), 2), np.arange(1, len(rows), 2)
    for train, held in (halves, halves[::-1]):
        scores[held] = probe.chances(train, held)
    return bool(sklearn.metrics.roc_auc_score(truth, scores) >= _PLAIN_TO_SEE)


def _accuracy_alone(field: Field, codes: Ints) -> float:
    """Balanced accuracy when each half of the rows is labelled from the other's nearest value."""
    judged = np.bincount(codes)[codes] >= _FEWEST_ROWS
    classes, places = np.unique(codes[judged], return_inverse=True)[1], field.places[judged]
    if not classes.any():
        return 0.0
    if field.kind in ("category", "other"):
        # Levels seen once count as one level: a case number that only frauds have is a leak.
        places = np.where(field.counts[places] == 1, -1, places)
    else:
        places = np.where(np.isnan(field.values[judged]), -len(codes), places)
    sizes = np.bincount(classes)
    right = np.zeros(len(sizes))
    first_half = np.argsort(np.argsort(classes, kind="stable")) % 2 == 0
    for known in (first_half, ~first_half):
        seen, at = np.unique(places[known], return_inverse=True)
        votes = np.zeros((len(seen), len(sizes)))
        np.add.at(votes, (at, classes[known]), 1 / sizes[classes[known]])
        nearest = np.searchsorted((seen[1:] + seen[:-1]) / 2, places[~known])
        hit = votes.argmax(axis=1)[nearest] == classes[~known]
        right += np.bincount(classes[~known], hit, len(sizes))
    return float((right / sizes).mean())
