"""Label outages: periods in which a class was not recorded."""

from collections.abc import Iterator

import numpy as np

from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import FEWEST, equal_blocks, log_losses
from steelyard.auto.validation.probe import Probe, probe_rows
from steelyard.auto.validation.table import TrainingTable
from steelyard.auto.validation.time_column import RowTimes
from steelyard.numerics.arrays import Flags, Floats, Ints

#: In a log, one entity's trouble makes dozens of positives, so that many may be absent by chance.
_FEWEST_MISSING_IN_A_LOG = 100
#: Of the rows, the least that an outage takes and the least that it leaves.
_SHORTEST, _LEAST_LEFT = 0.02, 0.15
#: A stray row of the class is made up for by this many that should have been there and are not.
_STRAY = 10
_MOST_OUTAGES = 3


def leave_out_outages(table: TrainingTable, times: RowTimes, time_like: list[str]) -> None:
    """Give no weight to a period that lacks a class, if later rows are scored better so."""
    sample, codes, weights = table.sample, table.sample.codes, table.training.weights.copy()
    instants = times.instants[sample.rows]
    moments = np.unique(instants, return_inverse=True)[1]
    fields = [field for field in table.tested if field.name not in time_like]
    kept, sizes = np.ones(len(codes), dtype=bool), np.bincount(codes)
    for code in np.flatnonzero(sizes >= FEWEST).tolist():
        own = codes == code
        for outage in _suspect_periods(moments, own, sample.weights):
            rest = kept & ~outage
            left = np.bincount(codes[rest], minlength=len(sizes))
            if (left < np.minimum(sizes, FEWEST)).any() or rest.mean() < _LEAST_LEFT:
                continue
            share = np.average(own[rest], weights=sample.weights[rest])
            due = share * sample.weights[outage].sum()
            if (
                (table.is_log and due < _FEWEST_MISSING_IN_A_LOG)
                or _is_calm(moments, own, sample.weights, rest, outage)
                or not _better_without(fields, moments, own, rest, outage)
            ):
                continue
            kept, start, stop = rest, instants[outage].min(), instants[outage].max()
            rows = (times.instants >= start) & (times.instants <= stop)
            seen = weights[rows & (table.training.codes == code)].sum()
            table.warn(
                f"From {times.spell(start)} to {times.spell(stop)} there are {seen:,.0f} "
                f"{str(table.training.classes[code])!r} rows, where about {due:,.0f} were due. "
                f"They seem not to have been recorded, so the {weights[rows].sum():,.0f} rows of "
                "that period take no part."
            )
            weights[rows] = 0
    if not kept.all():
        table.set_weights(weights)


def _suspect_periods(moments: Ints, own: Flags, weights: Floats) -> Iterator[Flags]:
    """The periods in which most rows of the class are lacking, the worst first."""
    totals, hits = np.bincount(moments, weights), np.bincount(moments, own)
    # In rows of the class that would be there at its usual rate, outside the longest pause.
    longest = np.bincount(np.cumsum(hits > 0), totals * (hits == 0)).max()
    due = totals * hits.sum() / (totals.sum() - longest)
    lacking = due - _STRAY * hits
    for _ in range(_MOST_OUTAGES):
        sums = np.r_[0, np.cumsum(lacking)]
        stop = int((sums - np.minimum.accumulate(sums)).argmax())
        start = int(sums[: stop + 1].argmin())
        if totals[start:stop].sum() >= _SHORTEST * totals.sum():
            yield (moments >= start) & (moments < stop)
        lacking[start:stop] = -np.abs(lacking).sum()


def _is_calm(moments: Ints, own: Flags, weights: Floats, rest: Flags, outage: Flags) -> bool:
    """Whether the outage is much like a quiet period. Bursts raise the mean far above that."""
    blocks = equal_blocks(moments[rest], min(int(own[rest].sum()) // FEWEST, 30))
    shares = np.bincount(blocks, (weights * own)[rest]) / np.bincount(blocks, weights[rest])
    due = np.quantile(shares, 0.3) * weights[outage].sum() / weights[own].mean()
    return bool(due < 2 * FEWEST + _STRAY * own[outage].sum())


def _better_without(
    fields: list[Field], moments: Ints, own: Flags, rest: Flags, outage: Flags
) -> bool:
    """Whether the latest of the other rows are scored better by a model without the outage.

    Not if the columns explain the lack, as a healthy machine's readings or a winter's do.
    """
    rows = probe_rows(own)
    moments, own, rest, outage = moments[rows], own[rows], rest[rows], outage[rows]
    probe = Probe.of(fields, rows, own)
    latest = rest & (moments >= np.quantile(moments[rest], 0.6))
    learnt, aside = rest & ~latest, outage & (np.arange(len(rows)) % 4 == 0)
    if not (aside.any() and own[learnt].any()) or own[latest].all():
        return False
    judged = np.flatnonzero(latest)
    without = probe.positive_proba(np.flatnonzero(learnt), judged)
    train, held = np.flatnonzero(learnt | (outage & ~aside)), np.r_[judged, np.flatnonzero(aside)]
    with_it, of_outage = np.split(probe.positive_proba(train, held), [len(judged)])
    looks_alike = of_outage.mean() >= 0.7 * with_it[~own[judged]].mean()
    gains = log_losses(with_it, own[judged]) - log_losses(without, own[judged])
    return bool(looks_alike and gains.sum() > 0)
