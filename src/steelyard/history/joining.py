"""New rows and the history that comes with them, as one log."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steelyard._support.frames import as_table, is_frame
from steelyard.errors import InputError, errors_within
from steelyard.history.events import ARRIVAL, ID, LABEL, NA, TIME, UNLABELLED, Events, Field, Longs
from steelyard.history.keys import mix_into
from steelyard.history.log import Log
from steelyard.history.timeline import check_same_zone
from steelyard.numerics.arrays import Flags


def is_cold_start(history: Any) -> bool:
    return isinstance(history, str) and history.strip().lower() == "none"


def read_history(log: Log, history: Any) -> Events | None:
    """From a frame with its labels, or a pair of rows and labels. None if there are no rows."""
    if is_cold_start(history):
        return None
    is_pair = isinstance(history, tuple) and len(history) == 2 and is_frame(history[0])
    rows, labels = history if is_pair else (history, None)
    if not (is_frame(rows) or isinstance(rows, list)):
        raise InputError(
            f"history takes a frame of earlier rows, a pair (rows, labels) or 'none', not a "
            f"{type(rows).__name__}. Read a file with steelyard.read_table."
        )
    if not len(rows):
        return None
    with errors_within("In the history"):
        rows = as_table(rows)
        labels = log.labels_in(rows) if labels is None else labels
        if labels is None and log.uses_labels:
            raise no_labels(log, " Or pass a pair: history=(rows, labels).")
        return log.read(rows, labels)


def no_labels(log: Log, more: str = "") -> InputError:
    named = "column of labels" if log.outcomes.target is None else f"column {log.outcomes.target!r}"
    return InputError(
        f"There is no {named}, and earlier labels are part of each entity's history. Add it, "
        f"with empty cells where a label is not known yet.{more}"
    )


def joined(log: Log, history: Events | None, rows: Events, reach: int) -> Events:
    """All events that can matter to the rows, each once.

    A row that is also in the history keeps its own label, or takes the history's if it has none.
    """
    if history is None or not len(rows):
        return rows
    check_same_zone(log.time, history.zone, rows.zone)
    times, earlier = rows[TIME], history[TIME]
    first, last = times.min(), times.max()
    kept = (earlier <= last) & (earlier >= first - reach)
    overlapping = kept & (earlier >= first)
    if overlapping.any():
        del times, earlier
        rows, theirs, _ = merge_copies(log.fields, history.where(overlapping), rows)
        kept[np.flatnonzero(overlapping)[theirs]] = False
    return history.where(kept).then(rows)


def merge_copies(
    fields: Sequence[str], earlier: Events, rows: Events
) -> tuple[Events, Longs, Longs]:
    """The rows with their earlier copies' labels where they have none, and where each pair is.

    An event is known by its ID, or where either copy has none, by its time and these fields.
    """
    their_free = np.ones(len(earlier), bool)
    our_free = rows[TIME] <= earlier[TIME].max(initial=NA)
    by_cells: list[Field] = [TIME, *fields]
    rounds: list[tuple[Sequence[Field], Any, Any]] = [(by_cells, True, True)]
    if ID in earlier.fields and ID in rows.fields:
        theirs_named, ours_named = earlier[ID] != NA, rows[ID] != NA
        our_free |= ours_named
        rounds = [
            ([ID], theirs_named, ours_named),
            (by_cells, ~theirs_named, True),
            (by_cells, True, ~ours_named),
        ]
    pairs = [np.empty((2, 0), np.int64)]
    for compared, their_part, our_part in rounds:
        theirs, ours = their_free & their_part, our_free & our_part
        if theirs.any() and ours.any():
            found = _matches(
                _fingerprints(compared, earlier, theirs), _fingerprints(compared, rows, ours)
            )
            theirs, ours = np.flatnonzero(theirs)[found[0]], np.flatnonzero(ours)[found[1]]
            their_free[theirs] = our_free[ours] = False
            pairs.append(np.array([theirs, ours]))
    theirs, ours = np.hstack(pairs)
    if (lacking := rows[LABEL][ours] == UNLABELLED).any():
        filled: dict[Field, Any] = {x: rows[x].copy() for x in (LABEL, ARRIVAL) if x in rows.fields}
        for field, values in filled.items():
            values[ours[lacking]] = earlier[field][theirs[lacking]]
        rows = rows.replacing(filled)
    return rows, theirs, ours


def _fingerprints(fields: Sequence[Field], events: Events, chosen: Flags) -> Longs:
    """A number for each chosen row that equal rows share."""
    hashes = np.zeros(int(chosen.sum()), np.int64)
    for field in fields:
        values = events[field][chosen]
        if values.dtype.kind == "f":  # Adding 0 makes -0 and 0 the same bits.
            values = (values + np.float32(0)).view(np.int32).astype(np.int64)
        mix_into(hashes, values)
    return hashes


def _matches(theirs: Longs, ours: Longs) -> tuple[Longs, Longs]:
    """Positions of equal fingerprints, paired off in order: of three and two, one is left over."""
    their_order, our_order = (np.argsort(hashes, kind="stable") for hashes in (theirs, ours))
    theirs, ours = theirs[their_order], ours[our_order]
    partners = np.searchsorted(theirs, ours)
    partners += np.arange(len(ours)) - np.searchsorted(ours, ours)
    found = (partners < len(theirs)) & (theirs.take(partners, mode="clip") == ours)
    return their_order[partners[found]], our_order[found]
