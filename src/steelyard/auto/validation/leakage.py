"""Target leakage: columns that were filled in once the label was known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import sklearn
from numpy.typing import NDArray

from steelyard._support.amounts import grouped_number
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.probe import Probe
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.numerics.arrays import Floats, Ints

_FEWEST_ROWS, _FEWEST_MARKED = 6, 15
_MOST_CLASSES = 20
_BY_CHANCE = 1e-7
_PURE = 0.95
#: Of the class, the share that a value must give away. Honest rules often settle less than this.
_MUCH = 0.3
_PLAIN_TO_SEE = 0.98
_PROBED = 600


@dataclass(frozen=True, eq=False)
class Leak:
    """Rows that one column marks, nearly all of which are of one class.

    `sign` is `presence`, `value` or `range`, and `state` says what marks them, as in "is empty".
    """

    field: Field
    code: int
    marked: NDArray[np.bool_]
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


def leave_out_leaks(table: TrainingTable, clock: str | None) -> None:
    sample, labels = table.sample, table.training.classes.tolist()
    fields = [field for field in table.tested if field.name != clock]
    for found in find_leaks(fields, sample.codes, sample.weights):
        name = found.field.name
        if table.leave_out(name, "hindsight"):
            table.say(
                f"{name!r} is left out, for it gives the label away: "
                f"{found.evidence(sample.codes, sample.weights, labels)}. If it really is known "
                f"when deciding, overrule that with {option('keep', name)}.",
                loudly=True,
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
) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
    """Sets of the column's values that mark a class, from each value's weight in and outside it."""

    def marks(values: NDArray[np.bool_], least: float, purity: float = _PURE) -> bool:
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
    if field.kind == "other":
        return
    places = np.arange(len(inside))
    usual, typical = int(outside.argmax()), int(inside.argmax())
    # Of a small class, an honest value can be pure by luck. Of a large one, a mark on most rows
    # is telling even if a few were set by mistake.
    least, lenient = max(least, min(0.9, _FEWEST_MARKED / size)), not common and size >= 50
    if marks(places == typical, least) or (lenient and marks(places == typical, 0.6, 0.85)):
        yield "value", f"is {_spelt(field, typical)}", places == typical
    if marks(places != usual, least) or (lenient and marks(places != usual, 0.6, 0.85)):
        yield "value", f"is not {_spelt(field, usual)}", places != usual
    if field.kind == "category":
        # A few levels only: among very many, some are pure by chance or by being one entity's.
        pure = (inside >= _PURE * (inside + outside)) & (field.counts >= _FEWEST_ROWS)
        if len(places) <= 40 and marks(pure, least):
            some = " or ".join(_spelt(field, int(at)) for at in np.flatnonzero(pure)[:3])
            yield "value", f"is {some}" + " or the like" * int(pure.sum() > 3), pure
    elif not common and (span := _span_apart(field, inside, outside)) and marks(span[2], 0.5):
        yield "range", f"is from {_spelt(field, span[0])} to {_spelt(field, span[1])}", span[2]


def _span_apart(
    field: Field, inside: Floats, outside: Floats
) -> tuple[int, int, NDArray[np.bool_]] | None:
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
    if field.kind == "category":
        return repr(field.levels[int(value)]) if value < len(field.levels) else "a rare level"
    return grouped_number(value)


def _plain_to_see(found: Leak, others: list[Field], codes: Ints) -> bool:
    """Whether the other columns alone tell the marked rows from those of other classes."""
    others = [field for field in others if field.kind != "other"]
    if not others:
        return True
    rng, own = np.random.default_rng(0), codes == found.code
    sides = [rng.permutation(np.flatnonzero(side))[:_PROBED] for side in (~own, own & found.marked)]
    rows = np.concatenate(sides)
    truth = own[rows].astype(np.intp)
    probe, scores = Probe.of(others, rows, truth), np.zeros(len(rows))
    halves = np.arange(0, len(rows), 2), np.arange(1, len(rows), 2)
    for train, held in (halves, halves[::-1]):
        scores[held] = probe.probabilities(train, np.ones(len(train)), held)[:, 1]
    return bool(sklearn.metrics.roc_auc_score(truth, scores) >= _PLAIN_TO_SEE)
