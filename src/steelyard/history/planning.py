"""The time scales that suit a log, and the features worth trying on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from steelyard.errors import InputError
from steelyard.history.batch import Grouped, Sorted
from steelyard.history.checks import profile_log
from steelyard.history.events import LABEL, NA, NEGATIVE, POSITIVE, TIME, Events, Longs
from steelyard.history.features import Feature
from steelyard.history.label_maturity import typical_wait
from steelyard.history.log import Log
from steelyard.history.spec import HistorySpec
from steelyard.history.timeline import Timeline

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_ROUND_SECONDS = (
    *(0.001, 0.01, 0.1, 1, 5, 15),
    *(_MINUTE * minutes for minutes in (1, 5, 15)),
    *(_HOUR * hours for hours in (1, 3, 8)),
    *(_DAY * days for days in (1, 3, 7, 14, 30, 90, 365, 1095)),
)
_ROUND_NUMBERS = tuple(digit * 10.0**power for power in range(-6, 18) for digit in (1, 3))
_MOST_WINDOWS = 6
# A window that fits into the log fewer times than this, over all of an entity's values, only
# tells the periods apart, which a model would learn by heart.
_FEWEST_BLOCKS = 60
# The rows before this share of the log have had less than the longest window behind them.
_LONGEST_SHARE = 0.27
_MANY_NUMBERS = 6
_LEAST_SHARED, _IDS_COMPARED = 0.1, 100_000
_FINEST_PART_OF_THE_DELAY = 8


def plan(log: Log, events: Events, windows: Sequence[int] | None = None) -> HistorySpec:
    """Every feature worth trying, on these windows or on those that suit each entity."""
    span = events.span.length
    features: list[Feature] = []
    for entity in (*log.entities, ""):
        grouped = Sorted(events, [entity] if entity else [])[:]
        if not len(grouped.rows):
            raise InputError(f"The entity {entity!r} is empty in every row. Name another column.")
        burst, *ladder = windows or _windows(log.timeline, grouped, span)
        del grouped
        own = sorted({burst, *(ladder if windows else _thinned(ladder, _MOST_WINDOWS))})
        features += _of_events(entity, own)
        if log.uses_labels:
            # Labels that come a week late say nothing of the last hour.
            least = min(typical_wait(log, events) // _FINEST_PART_OF_THE_DELAY, own[-1])
            slow = _thinned([x for x in ladder if x >= least], _MOST_WINDOWS + 1)
            features += _of_labels(log, entity, own if windows else slow)
        if entity:
            features += _of_pairs(log, entity, own)
            features += _of_numbers(log, events, entity, own)
            if not windows and 2 * own[-1] <= span / 2:
                features += _against_longer_past(log, events, entity, 2 * own[-1])
    labels = events[LABEL]
    prior = int((labels == POSITIVE).sum()) / max(1, int((labels >= NEGATIVE).sum()))
    times = events[TIME]
    pauses = np.diff(np.sort(times[~events.span.outliers(times)]))
    pauses = pauses[pauses > 0]
    pause = np.sort(pauses)[-3:][0]  # An outage or two is not ordinary.
    distinct = tuple(dict.fromkeys(features))
    return HistorySpec(log, distinct, float(prior), int(pause), profile_log(log, events))


def with_roles(spec: HistorySpec, events: Events) -> HistorySpec:
    """Where two entities share ids, as senders and receivers do: each one's past as the other."""
    step, more = 1 + len(events) // _IDS_COMPARED, list[Feature]()
    for entity, role in permutations(spec.log.entities, 2):
        ids, others = events[entity][::step], events[role][::step]
        if np.isin(ids, others[others != NA]).mean() >= _LEAST_SHARED:
            own = (x for x in spec.features if x.entity == role and not x.column)
            more += (
                replace(x, entity=entity, column=role)
                for x in own
                if x.kind in ("count", "since", "rate", "latest")
            )
    return replace(spec, features=(*spec.features, *more))


def with_whole_past(spec: HistorySpec, events: Events) -> HistorySpec:
    """With each entity's counts, rate and recency over as long as the log's labels reach back."""
    log = spec.log
    length = events.span.length - spec.delay * log.uses_labels
    steps = _round_lengths(log.timeline)
    window = length - length % int(steps[steps <= length / 10].max(initial=1))
    kinds = ["count", "since", *(["rate", "positives", "latest"] if log.uses_labels else [])]
    more = (Feature(kind, entity, window) for entity in log.entities for kind in kinds)
    if window <= max(feature.window for feature in spec.features):
        return spec
    return replace(spec, features=(*spec.features, *more))


def count_values(events: Events, name: str) -> int:
    keys = np.sort(events[name])
    return int(np.count_nonzero(keys[1:] != keys[:-1]) + (keys[0] != NA))


def check_span(log: Log, events: Events) -> None:
    if not (span := events.span.length):
        raise InputError(
            f"{log.time!r} is the same in every row, so no row has a past. Name the column that "
            "holds the time of each event."
        )
    delay, timeline = log.outcomes.delay, log.timeline
    if delay is not None and log.outcomes.arrival is None and delay >= span:
        raise InputError(
            f"The label delay, {timeline.spoken(delay)}, is longer than the log, which covers "
            f"{timeline.spoken(span)}: no label would ever be known. Check the delay's unit, or "
            "use a longer log."
        )


def _round_lengths(timeline: Timeline) -> Longs:
    rounds = _ROUND_SECONDS if timeline.timed else _ROUND_NUMBERS
    return np.array([round(x * timeline.unit) for x in rounds if 1 <= x * timeline.unit < 2**60])


def _windows(timeline: Timeline, grouped: Grouped, span: int) -> list[int]:
    """Round lengths: one for a burst, then from the median interval to the longest of use."""
    ladder = _round_lengths(timeline)
    same = grouped.keys[1:] == grouped.keys[:-1]
    intervals = np.diff(grouped.times)[same]
    intervals = intervals[intervals > 0]
    sizes = np.diff(np.flatnonzero(np.r_[True, ~same, True])).astype(np.float64)
    effective_values = sizes.sum() ** 2 / np.square(sizes).sum()
    longest = span * min(_LONGEST_SHARE, effective_values / _FEWEST_BLOCKS)
    least, short, median = (
        np.quantile(intervals, [0, 0.05, 0.5]) if len(intervals) else [longest] * 3
    )
    # Whatever else, one window must be long enough to hold an event.
    ladder = ladder[: max(np.searchsorted(ladder, least) + 1, (ladder <= longest).sum())]
    # Shorter windows are mostly empty, so one of them is enough to show a burst.
    burst, first = np.minimum(np.searchsorted(ladder, [short, median]), len(ladder) - 1)
    return [int(ladder[burst]), *ladder[first:].tolist()]


def _thinned(windows: Sequence[int], most: int) -> list[int]:
    """At most so many, with the longest among them."""
    places = np.linspace(len(windows) - 1, 0, min(most, len(windows))).round().astype(int)
    return [int(windows[place]) for place in places[::-1]]


def _of_events(entity: str, windows: list[int]) -> Iterator[Feature]:
    yield Feature("since", entity, windows[-1])
    yield from (Feature("count", entity, window) for window in windows)
    yield from (Feature("pace", entity, x, baseline=windows[-1]) for x in windows[:-1])


def _of_labels(log: Log, entity: str, windows: list[int]) -> Iterator[Feature]:
    for window in windows:
        yield from (Feature(kind, entity, window) for kind in ("positives", "rate"))
    yield from (Feature(kind, entity, windows[-1]) for kind in ("latest", "earliest", "cleared"))
    later_entities = log.entities[log.entities.index(entity) + 1 :] if entity else ()
    for other in later_entities:
        yield from (Feature("joint", entity, window, other) for window in _thinned(windows, 4))


def _of_pairs(log: Log, entity: str, windows: list[int]) -> Iterator[Feature]:
    for column in (*log.entities, *log.categories):
        if column != entity:
            yield from (Feature(x, entity, windows[-1], column) for x in ("new", "acquainted"))
            for window in _thinned(windows, 3):
                yield from (Feature(kind, entity, window, column) for kind in ("seen", "share"))


def _of_numbers(log: Log, events: Events, entity: str, windows: list[int]) -> Iterator[Feature]:
    longest, many = windows[-1], len(log.numbers) > _MANY_NUMBERS
    for column in log.number_names:
        kinds = [*_comparisons(events, column), "spread", "change"]
        yield from (Feature(kind, entity, longest, column) for kind in kinds)
        yield Feature("mean", entity, longest, column)
        for window in _thinned(windows[:-1], 3)[1:2] if many else windows[:-1]:
            yield Feature("mean", entity, window, column)
            yield Feature("trend", entity, window, column, longest)


def _against_longer_past(log: Log, events: Events, entity: str, window: int) -> Iterator[Feature]:
    """Trouble that lasts shifts a shorter window's mean, and then looks normal."""
    for column in log.number_names:
        yield from (Feature(kind, entity, window, column) for kind in _comparisons(events, column))


def _comparisons(events: Events, column: str) -> list[str]:
    return ["score"] if (events[column] < 0).any() else ["score", "ratio"]
