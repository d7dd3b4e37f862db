"""The last rows of a fresh export, which are negative only because their labels are still due."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc

from steelyard.errors import InputError
from steelyard.history.events import (
    ARRIVAL,
    LABEL,
    NEGATIVE,
    NEVER,
    POSITIVE,
    TIME,
    Events,
    Longs,
)
from steelyard.history.log import Log
from steelyard.numerics.arrays import Flags

# Labels that trickle in over the delay leave its last part the emptiest.
_SHARES_OF_THE_DELAY = (1, 0.5, 0.25)
_FAR_FEWER, _HARDLY_ANY = 0.5, 0.25
_ENOUGH_POSITIVES = 20
_BLOCKS, _MOST_OVERDISPERSION = 50, 4.0


@dataclass(frozen=True)
class ImmatureLabels:
    """The rows after this many ticks, and the sentence that says why they are left out."""

    after: int
    note: str


def typical_wait(log: Log, events: Events) -> int:
    """The ticks within which nearly all positives become known."""
    if ARRIVAL not in events.fields:
        return log.outcomes.delay or 0
    arrivals = events[ARRIVAL]
    known = (events[LABEL] == POSITIVE) & (arrivals != NEVER)
    if not known.any():
        return (log.outcomes.delay or 0) // 2
    return int(np.quantile(arrivals[known] - events[TIME][known], 0.95))


def known_at(log: Log, events: Events) -> Longs:
    """When each row's label may be learnt from. One with no time takes the typical wait."""
    typical = events[TIME] + typical_wait(log, events)
    if ARRIVAL not in events.fields:
        return typical
    return np.where(events[ARRIVAL] == NEVER, typical, events[ARRIVAL])


def find_immature_labels(
    log: Log, events: Events, prior: float | None = None
) -> ImmatureLabels | None:
    """The last delay's rows, if they have far fewer positives than those before them.

    `prior` is the share to expect if there are too few rows before them to tell.
    """
    wait, labels, times = typical_wait(log, events), events[LABEL], events[TIME]
    end = events.span.last
    labelled = (labels >= NEGATIVE) & ~events.span.outliers(times)
    times, positive = times[labelled], labels[labelled] == POSITIVE
    earlier = positive[times <= end - wait]
    if earlier.sum() >= (1 if prior is None else _ENOUGH_POSITIVES):
        prior = float(earlier.mean())
    if not prior:
        return None
    for share in _SHARES_OF_THE_DELAY:
        after = end - int(share * wait)
        last = positive[times > after]
        found, due = int(last.sum()), len(last) * prior
        if found >= _FAR_FEWER * due:
            continue
        dispersion = _overdispersion(end - times, positive, end - after, wait)
        if gammaincc(found / dispersion + 1, due / dispersion) > (0.01 if found else 0.05):
            continue
        evidence = (
            f"the last {log.timeline.spoken(end - after)} hold {found:,} positive labels in "
            f"{len(last):,} rows, where about {due:,.0f} are to be expected"
        )
        if len(last) == len(times):
            if found >= _HARDLY_ANY * due:
                continue
            raise InputError(
                f"The labels have not arrived yet: {evidence}, and there are no earlier rows. "
                "Export these rows again once the label delay has passed."
            )
        after = end - wait if len(earlier) else after
        left_out = int(((events[TIME] > after) & (labels >= NEGATIVE)).sum())
        return ImmatureLabels(
            after,
            f"Left out: the {left_out:,} rows after {log.timeline.moment(after, events.zone)}, "
            f"whose labels have not all arrived: {evidence}. They still count as history.",
        )
    return None


def _overdispersion(ages: Longs, positive: Flags, length: int, wait: int) -> float:
    """How many positives count as one, by how earlier blocks of this length differ in turn."""
    mature = (ages >= wait) & ((ages - wait) // _BLOCKS < length)
    blocks = (ages[mature] - wait) // max(length, 1)
    rows, counts = np.bincount(blocks), np.bincount(blocks, positive[mature])
    if len(rows) < 3 or not counts.any():
        return 1.0
    due = rows * counts.sum() / rows.sum()
    variance = np.square(np.diff(counts - due)).mean() / 2
    return float(np.clip(variance / due.mean(), 1, _MOST_OVERDISPERSION))
