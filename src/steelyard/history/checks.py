"""Whether a history is like the training log, and which rows it misleads if it is not."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardWarning
from steelyard.features.column_profile import ColumnCounts, ColumnProfile
from steelyard.features.drift import FALSE_WARNING_RATE
from steelyard.features.kinds import Category, Column, Number
from steelyard.history.events import ARRIVAL, LABEL, NA, TIME, UNLABELLED, Events, Longs
from steelyard.history.log import Log
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Flags, Floats

#: The labels' name among the profiles, which no column has.
LABELS = ""
_MOST_ROWS = 50_000
_ENOUGH_IDS = 100
_MOST_PAUSES = 3
#: The last of so many parts of the labels is also tested apart, in case they stopped coming.
_LATEST = 8
#: Shares of the look-back: a pause that is worth a word where a history ends, and anywhere else.
_SHORT_PAUSE, _LONG_PAUSE = 0.02, 0.25
_ESTIMATE = "and the estimated cost may not hold"


def profile_log(log: Log, events: Events) -> dict[str, ColumnProfile]:
    """What a history will be checked against, by column."""
    some, step = _sample(events)
    weights = np.full(len(some), float(step))
    return {
        column.name: ColumnProfile.fit(column, values, missing, weights)
        for column, values, missing in _columns(log, some)
    }


def _sample(events: Events) -> tuple[Events, int]:
    """Every so many events, put in order of time; and how many each stands for."""
    step = max(1, -(-len(events) // _MOST_ROWS))
    return events.take(step * np.argsort(events[TIME][::step], kind="stable")), step


def _columns(log: Log, events: Events) -> Iterator[tuple[Column, Floats, Flags]]:
    """Each column as drift takes it. Of keys, only whether they are missing can be kept."""
    for name in (*log.entities, *log.categories):
        missing = events[name] == NA
        yield Column(name), np.where(missing, np.nan, 0.0), missing
    for name in log.number_names:
        yield Number(name), events[name].astype(np.float64), np.isnan(events[name])
    if log.uses_labels:
        missing = events[LABEL] == UNLABELLED
        labels = np.where(missing, np.nan, events[LABEL])
        yield Category(LABELS, ("negative", "positive")), labels, missing


@dataclass(frozen=True)
class _Finding:
    """A fault of a history, which misleads the rows from `first` to `last`."""

    text: str
    first: int
    last: int
    column: str | None = None


class HistoryCheck:
    """The faults of one history, for the rows that follow it in a batch or one by one.

    Its columns are tested as new rows' are for drift. `start` is the time of the first new row,
    if that is known, and `ends` are the times at which earlier histories of the same log ended.
    """

    def __init__(
        self, spec: HistorySpec, history: Events, ends: Iterable[int] = (), start: int | None = None
    ) -> None:
        self._spec, self._zone = spec, history.zone
        # A feature of the whole past must not blind the check to what the shorter windows miss.
        self._pause = max(2 * spec.pause, int(_SHORT_PAUSE * spec.typical_reach), 1)
        self._first, end = history.span.first, history.span.last
        self._ends, self._latest = [*ends, end], end
        self._cold_start = self._too_short()
        # The periods in which events came without such a pause.
        self._starts = self._stops = np.empty(0, np.int64)
        self._note_times(history[TIME])

        until, times = end if start is None else min(start, end), history[TIME]
        recent = history.where((times >= until - spec.reach) & (times <= until))
        self._findings = list(self._column_findings(_sample(recent)[0], end))
        # For each entity until a new row has a known id: the history's ids, and the new rows'.
        self._ids: dict[str, tuple[pd.Index, set[int]]] = {}
        if len(recent) >= _ENOUGH_IDS:
            self._ids = {x: (pd.Index(pd.unique(history[x])), set()) for x in spec.log.entities}

    def row_warnings(self, events: Events) -> list[list[str]]:
        """For each of these new events, which are history from now on."""
        self._note(events)
        self._latest = int(events[TIME][-1])
        return [self._texts_at(time) for time in events[TIME].tolist()]

    def warnings(self) -> list[str]:
        """Those of the event that came last, or else of one that would follow the history."""
        return self._texts_at(self._latest)

    def batch_warnings(self, rows: Events) -> Iterator[SteelyardWarning]:
        """Each fault once, with the number of these rows that it affects."""
        self._note(rows)
        span, times = rows.span, rows[TIME]
        found = [*self._findings, *islice(self._pauses(span.first, span.last), _MOST_PAUSES)]
        # Rows that are their own history need none before them.
        if self._first < span.first or span.last <= self._cold_start.last:
            found.append(self._cold_start)
        for finding in found:
            if count := int(((times >= finding.first) & (times <= finding.last)).sum()):
                text = f"{finding.text} This affects {count:,} of the {len(rows):,} rows."
                yield SteelyardWarning(text, code="history", column=finding.column)

    def _texts_at(self, time: int) -> list[str]:
        found = [*self._findings, *self._pauses(time, time), self._cold_start]
        return [x.text for x in found if x.first <= time <= x.last]

    def _column_findings(self, recent: Events, end: int) -> Iterator[_Finding]:
        spec, log = self._spec, self._spec.log
        # An export's last rows have no labels yet. With label times, the delay is twice theirs.
        wait = spec.delay // (2 if ARRIVAL in recent.fields else 1)
        used = {name for x in spec.features for name in (x.entity, x.column) if name}
        if any(x.aggregate.counts_labels for x in spec.measures):
            used.add(LABELS)
        for column, values, missing in _columns(log, recent):
            if column.name not in spec.profiles or column.name not in used:
                continue
            is_label = column.name == LABELS
            due = np.flatnonzero(recent[TIME] <= (end - wait if is_label else end))
            # A mere shift in another column shows in the new rows too, where it is weighed.
            parts = [("history", due, float(is_label))]
            if is_label:  # Not the other columns, in which a season can look like other units.
                parts.append(("history's latest rows", due[len(due) - len(due) // _LATEST :], 0.0))
            for place, rows, effect in parts:
                counts = ColumnCounts(column, spec.profiles[column.name])
                counts.add(values[rows], missing[rows])
                if change := counts.change(FALSE_WARNING_RATE / len(spec.profiles), effect):
                    name = log.outcomes.target if is_label else column.name
                    what = "the label" if name is None else f"column {name!r}"
                    text = f"In the {place}, {what} {change}"
                    yield _Finding(text, self._first, end + spec.reach, name)
                    break

    def _note(self, events: Events) -> None:
        self._note_times(events[TIME])
        for name, (known, unknown) in list(self._ids.items()):
            ids = pd.unique(events[name][: 100 * _ENOUGH_IDS])
            ids = ids[ids != NA]
            unknown.update(ids.tolist())
            if (known.get_indexer(ids) >= 0).any():
                del self._ids[name]
                self._findings = [x for x in self._findings if x != self._no_shared_id(name)]
            elif len(unknown) >= min(_ENOUGH_IDS, max(len(known), 2)):
                unknown.clear()
                self._findings = [*dict.fromkeys([*self._findings, self._no_shared_id(name)])]

    def _no_shared_id(self, name: str) -> _Finding:
        text = (
            f"No {name!r} of the new rows is in the history. If some should be, check that both "
            "spell their ids in the same way."
        )
        return _Finding(text, self._first, self._ends[-1] + self._spec.reach, name)

    def _note_times(self, times: Longs) -> None:
        # The periods do not overlap, so their starts and stops can be sorted apart.
        starts, stops = (np.sort(np.concatenate([x, times])) for x in (self._starts, self._stops))
        ends = np.flatnonzero(starts[1:] - stops[:-1] > self._pause)
        self._starts, self._stops = starts[np.append(0, ends + 1)], stops[np.append(ends, -1)]

    def _pauses(self, first: int, last: int) -> Iterator[_Finding]:
        """Those that rows from `first` to `last` look back on."""
        reach, timeline = self._spec.reach, self._spec.log.timeline
        seen_for = int((1 - _SHORT_PAUSE) * reach)
        low, high = self._starts.searchsorted([max(first - seen_for, self._first + 1), last + 1])
        for at in range(low, high):
            start, stop = int(self._stops[at - 1]), int(self._starts[at])
            is_at_an_end = any(start <= end < stop for end in self._ends)
            if not (is_at_an_end or stop - start > _LONG_PAUSE * self._spec.typical_reach):
                continue
            until = stop + min(seen_for, int((stop - start) / _SHORT_PAUSE))
            if until < first:
                continue
            length, moment = timeline.spoken(stop - start), timeline.moment(start, self._zone)
            fault = f"The log has no event in the {length} after {moment}."
            if is_at_an_end:
                fault = f"The history ends {length} before the new rows begin, at {moment}."
            text = (
                f"{fault} Entities will look quieter than they were, {_ESTIMATE}. Give the history "
                "of that time."
            )
            yield _Finding(text, stop, until)

    def _too_short(self) -> _Finding:
        spec = self._spec
        text = (
            f"The history starts at {spec.log.timeline.moment(self._first, self._zone)}, but the "
            f"model looks back {spec.spoken_reach}. Entities will look newer than they are, "
            f"{_ESTIMATE}. Give a longer history."
        )
        return _Finding(text, NA, self._first + int((1 - _LONG_PAUSE) * spec.reach))


def history_warnings(
    spec: HistorySpec, history: Events | None, rows: Events
) -> list[SteelyardWarning]:
    """Ways in which stray times, or this history, will make the rows look other than they are."""
    found = []
    for place, events in (("", rows), ("In the history, ", history)):
        if events and (outliers := spec.log.timeline.name_outliers(events)):
            found.append(SteelyardWarning(place + outliers, code="time_outliers"))
    if history and rows:
        found += HistoryCheck(spec, history, start=rows.span.first).batch_warnings(rows)
    return found
