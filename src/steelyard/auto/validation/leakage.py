"""Target leakage: columns that were filled in once the label was known."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sklearn

from steelyard._support.formatting import grouped_number
from steelyard.auto.rows import is_rare
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import (
    FEWEST,
    NEARLY_ALL,
    equal_blocks,
    indicators,
    leave_one_out,
    predicts_label,
)
from steelyard.auto.validation.probe import Probe, probe_rows
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.auto.validation.time_column import split_dates
from steelyard.errors import listed, warn
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.arrays import Flags, Floats, Ints

_MOST_CLASSES, _MOST_DATES = 20, 8
#: The share of a class that a mark must cover, by whether it is the column's mere presence and
#: whether the class is the commonest. Honest rules often settle a little, or rule a rare class out.
_LEAST_COVERED = {(True, False): 0.1, (False, False): 0.3, (True, True): 0.5, (False, True): 0.9}
#: On held-out rows, the balanced accuracy or AUC at which columns give the label away.
_GIVEN_AWAY = 0.975
#: Among few rows, an honest value can look pure by luck: it is charged with so many more strays.
_UNSEEN_STRAYS = 2
_FILLED = "has a value"


@dataclass(frozen=True, eq=False)
class Mark:
    """Some rows that a column sets apart. `sign` is `presence`, `value`, `levels` or `range`."""

    sign: str
    #: What marks them, as in "is empty".
    state: str
    rows: Flags

    def shares(self, own: Flags, weights: Floats) -> tuple[float, float]:
        """The share that it marks of a class's `own` rows, and of the others."""
        inside = weights * own
        outside = weights - inside
        return float(inside @ self.rows / inside.sum()), float(outside @ self.rows / outside.sum())


def leave_out_leaks(table: TrainingTable, spared: Container[str]) -> None:
    """The columns that give a class away, unless the other columns show it to be that easy."""
    codes, weights = table.sample.codes, table.sample.weights
    fields = [field for field in table.tested if field.name not in spared]
    suspects = {field: found for field in fields if (found := _find_mark(field, codes, weights))}
    # Marks often come in sets (a dispute's date and its reason), and must not vouch for each other.
    marking = {field for field, (mark, _) in suspects.items() if mark.sign != "range"}
    for field, (mark, code) in suspects.items():
        others = [x for x in fields if x not in marking and x is not field]
        if mark.sign == "presence" or not _others_tell_apart(mark, codes == code, others):
            own, other = mark.shares(codes == code, weights)
            rest = "none" if other == 0 else f"{other:.1%}" if other >= 0.001 else "under 0.1%"
            rows = f"{own:.0%} of the {str(table.training.classes[code])!r} rows"
            evidence = f"it {mark.state} in {rows} and in {rest} of the others"
            _leave_out(table, field.name, evidence)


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
            _accuracy_alone(x, codes) >= _GIVEN_AWAY or _find_mark(x, codes, sample.weights[rows])
            for x in fields
        )
        if by_distance and not any(alone):
            _leave_out(table, other.name, f"its distance from {own.name!r} tells the classes apart")


def _leave_out(table: TrainingTable, name: str, evidence: str) -> None:
    if table.leave_out(name, "hindsight"):  # What saved models call target leakage.
        table.warn(
            f"{name!r} is left out, for it gives the label away (target leakage): {evidence}. If "
            f"it really is known when deciding, overrule that with {option('keep', name)}."
        )


def warn_of_possible_leaks(table: TrainingTable, spared: Container[str]) -> None:
    """Of columns that stay, since an honest one could be as strong, but that may leak."""
    fields = [x for x in table.tested if x.name not in table.keep and x.name not in spared]
    rows = probe_rows(is_rare(table.sample.codes))
    scores = {x.name: _accuracy_alone(x.take(rows), table.sample.codes[rows]) for x in fields}
    if found := [name for name in scores if scores[name] >= _GIVEN_AWAY]:
        subject = "Column" if len(found) == 1 else "Each of the columns"
        warn(
            f"{subject} {listed(found)} alone gives the label away (up to "
            f"{max(scores.values()):.0%} of held-out rows right, classes counting equally). If it "
            "is not known when deciding, the saving is not real: leave it out with --drop (drop= "
            "in Python)."
        )


def _find_mark(field: Field, codes: Ints, weights: Floats) -> tuple[Mark, int] | None:
    """A mark that much of a class has and hardly any other row, and that class."""
    totals = np.bincount(codes, weights)
    for code in np.argsort(totals, kind="stable")[-_MOST_CLASSES:].tolist():
        own, is_common = codes == code, code == totals.argmax()
        if len(field.distinct) < 2 or not 0 < totals[code] < totals.sum():
            continue
        # The more that a mark covers, the more strays it may have. They would swamp a very rare
        # class though the mark is no less telling, so the odds against it count only so far.
        strictness = np.clip(4 * (totals.sum() / totals[code] - 1), 40, 200)
        for mark in _marks(field, own, is_common):
            covered, stray = mark.shares(own, weights)
            if mark.sign != "presence":
                stray += _UNSEEN_STRAYS / np.count_nonzero(~own)
            is_settled = is_common or (mark.sign == "levels" and len(field.distinct) > MANY_LEVELS)
            least = _LEAST_COVERED[mark.state == _FILLED, is_settled]
            is_pure = covered >= least and strictness * stray <= covered**2
            if is_pure and predicts_label(1 * mark.rows, own.astype(float)):
                return mark, code
    return None


def _marks(field: Field, own: Flags, is_common: bool) -> Iterator[Mark]:
    """The ways in which a column might set a class's `own` rows apart."""
    places, missing = field.places, np.isnan(field.values)
    if missing.any():
        yield Mark("presence", _FILLED, ~missing)
        yield Mark("presence", "is empty", missing)
    hits = np.bincount(places, own)
    of_class, of_others = int(hits.argmax()), int((field.counts - hits).argmax())
    yield Mark("value", f"is {_spelled(field, of_class)}", places == of_class)
    yield Mark("value", f"is not {_spelled(field, of_others)}", places != of_others)
    # The values of a measurement that settle a class lie together; those of a code lie anywhere.
    shares = (hits / field.counts)[field.counts >= FEWEST]
    sides = shares[(shares == 0) | (shares >= NEARLY_ALL)] > 0
    if field.kind in ("category", "other") or (field.is_whole and np.diff(sides).sum() > 4):
        # Among many levels some are pure by chance, so each row is marked by the others alone.
        marked = leave_one_out(places, own.astype(float), 1e-9) >= NEARLY_ALL
        if field.kind == "other":  # A text that stands twice is a copy, not a status.
            marked &= field.counts[places] >= FEWEST
        pure = np.unique(places[marked & own])
        some = " or ".join(dict.fromkeys(_spelled(field, x) for x in pure[:3]))
        more = " or the like" if len(pure) > 3 else ""
        yield Mark("levels", f"is {some}{more}", marked)
    elif not is_common and (marked := _range_apart(field, own)).any():
        first, last = (_spelled(field, int(end(places[marked]))) for end in (np.min, np.max))
        yield Mark("range", f"is from {first} to {last}", marked)


def _range_apart(field: Field, own: Flags) -> Flags:
    """The rows of the range with most of a class, among ranges that clear ground lies between.

    However strong an honest measurement is, the class crowds the border with the others.
    """
    known, crowd = np.isfinite(field.values), 1 + own.sum() // 6
    ordered = np.repeat(field.distinct, field.counts * np.isfinite(field.distinct))
    steps = np.diff(ordered)
    if not steps.any():
        return np.zeros_like(own)
    padded = np.pad(ordered, crowd, "edge")
    beside = padded[2 * crowd + 1 :] - padded[: -2 * crowd - 1] - steps
    borders = ordered[:-1][steps > beside + 2 * steps[steps > 0].min()]
    ranges = np.searchsorted(borders, field.distinct)[field.places]
    return np.asarray(known & (ranges == np.bincount(ranges, own & known).argmax()))


def _spelled(field: Field, place: int) -> str:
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


def _others_tell_apart(mark: Mark, own: Flags, others: list[Field]) -> bool:
    """Whether the other columns alone tell the marked rows from those of other classes."""
    if not others:
        return True
    compared = np.flatnonzero(~own | mark.rows)
    rows = compared[probe_rows(own[compared], 600)]
    proba = Probe.of(others, rows, own[rows]).cross_fitted()
    return bool(sklearn.metrics.roc_auc_score(own[rows], proba) >= _GIVEN_AWAY)


def _accuracy_alone(field: Field, codes: Ints) -> float:
    """The balanced accuracy for the hardest class, with each row labelled from its neighbours."""
    if field.kind in ("category", "other"):
        # Levels seen once count as one level: a case number that only frauds have is a leak.
        groups = np.where(field.counts[field.places] == 1, 0, 1 + field.places)
    else:
        groups = equal_blocks(field.places, len(codes) // FEWEST)
    accuracies = []
    for own in indicators(codes):
        right = (leave_one_out(groups, own) > own.mean()) == own
        accuracies.append((right[own == 1].mean() + right[own == 0].mean()) / 2)
    return float(min(accuracies, default=0))
