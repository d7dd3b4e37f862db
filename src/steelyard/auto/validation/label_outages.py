"""Stretches of time in which a class was not recorded."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import equal_blocks
from steelyard.auto.validation.probe import Probe
from steelyard.numerics.arrays import Floats, Ints

_FEWEST_MISSING = 15
_SHORTEST, _LONGEST = 0.02, 0.85
#: A stray row of the class is made up for by this many that should have been there and are not.
_STRAY = 12
_MOST_STRETCHES = 3
_PROBED = 3000


@dataclass(frozen=True, eq=False)
class LabelOutage:
    """The rows from one time to another, which should hold `expected` of a class."""

    code: int
    rows: NDArray[np.bool_]
    expected: float


def find_outages(
    fields: list[Field], times: Floats, codes: Ints, weights: Floats
) -> list[LabelOutage]:
    """Those in which a class is all but absent, though rows that look like it keep coming."""
    moments = np.unique(times, return_inverse=True)[1]
    found: list[LabelOutage] = []
    kept = np.ones(len(codes), dtype=bool)
    for code in np.flatnonzero(np.bincount(codes) >= _FEWEST_MISSING).tolist():
        own = codes == code
        for rows in _lulls(moments, own, weights):
            rest = kept & ~rows
            enough = np.bincount(codes[rest], minlength=codes.max() + 1) >= np.minimum(
                np.bincount(codes), _FEWEST_MISSING
            )
            leaves_enough = enough.all() and weights[rest].sum() >= (1 - _LONGEST) * weights.sum()
            if leaves_enough and not _is_calm(moments, own, weights, rest, rows):
                share = np.average(own[rest], weights=weights[rest])
                foreseen = _foreseen(fields, own, weights, rest, rows) if fields else share
                if foreseen >= 0.4 * share:  # Otherwise the columns explain it, as winter's do.
                    found.append(LabelOutage(code, rows, foreseen * weights[rows].sum()))
                    kept = rest
    return found


def _lulls(moments: Ints, own: NDArray[np.bool_], weights: Floats) -> list[NDArray[np.bool_]]:
    """The longest runs without the class, if they dwarf its other pauses."""
    totals, hits = np.bincount(moments, weights), np.bincount(moments, own)
    # In rows of the class that would be there at its usual rate, outside the longest pause.
    longest = np.bincount(np.cumsum(hits > 0), totals * (hits == 0)).max()
    due = totals * hits.sum() / (totals.sum() - longest)
    gains, spans = due - _STRAY * hits, []
    for _ in range(_MOST_STRETCHES + 1):
        sums = np.r_[0, np.cumsum(gains)]
        stop = int((sums - np.minimum.accumulate(sums)).argmax())
        start = int(sums[: stop + 1].argmin())
        spans.append((start, stop, sums[stop] - sums[start]))
        gains[start:stop] = -np.abs(gains).sum() / max(stop - start, 1)
    # A class that comes in bursts has many long pauses, and none of them is a fault.
    least = max(_FEWEST_MISSING, 4 * spans[-1][2])
    return [
        (moments >= start) & (moments < stop)
        for start, stop, missing in spans[:-1]
        if missing >= least and totals[start:stop].sum() >= _SHORTEST * totals.sum()
    ]


def _is_calm(
    moments: Ints,
    own: NDArray[np.bool_],
    weights: Floats,
    rest: NDArray[np.bool_],
    stretch: NDArray[np.bool_],
) -> bool:
    """Whether the stretch is much like a quiet period. Bursts raise the mean far above that."""
    blocks = equal_blocks(moments[rest], int(np.clip(own[rest].sum() // 8, 1, 30)))
    shares = np.bincount(blocks, (weights * own)[rest]) / np.bincount(blocks, weights[rest])
    due = np.quantile(shares, 0.3) * weights[stretch].sum() / weights[own].mean()
    return bool(due < _FEWEST_MISSING * 2 / 3 + _STRAY / 2 * own[stretch].sum())


def _foreseen(
    fields: list[Field],
    own: NDArray[np.bool_],
    weights: Floats,
    rest: NDArray[np.bool_],
    stretch: NDArray[np.bool_],
) -> float:
    """The class's share of the stretch, as a model of the other rows foresees it."""
    rng = np.random.default_rng(0)
    sides = [np.flatnonzero(side) for side in (rest & own, rest & ~own, stretch)]
    drawn = [rng.permutation(side)[:_PROBED] for side in sides]
    rows = np.concatenate(drawn)
    scales = [
        weights[side].sum() / weights[some].sum() for side, some in zip(sides, drawn, strict=True)
    ]
    scaled = weights[rows] * np.repeat(scales, list(map(len, drawn)))
    train, held = np.split(np.arange(len(rows)), [len(rows) - len(drawn[-1])])
    probe = Probe.of(fields, rows, own[rows].astype(np.intp))
    proba = probe.probabilities(train, scaled[train] / scaled[train].mean(), held)
    return float(np.average(proba[:, 1], weights=scaled[held]))
