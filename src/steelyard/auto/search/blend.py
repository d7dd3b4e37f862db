"""Members' scores combined into calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator
from steelyard.features.derived import Arithmetic, Crosses, Subset
from steelyard.features.scaling import Scaling
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import run_blocks

# No member is believed beyond these odds, so that one wild score cannot outvote the rest.
LEAST_LOG_ODDS = -12.0
# Few enough for a block's features to stay in the processor's cache.
_ROWS_PER_BLOCK = 1024


def calibrated_logits(calibrator: Calibrator, scores: Floats) -> Floats:
    """A member's calibrated log odds against its likeliest class, within bounds.

    The other classes are bounded against the runner-up, so their order survives a sure winner.
    """
    logits = np.zeros(scores.shape)
    _add_calibrated(calibrator, scores, 1.0, logits)
    return logits


def _add_calibrated(calibrator: Calibrator, scores: Floats, weight: float, sums: Floats) -> None:
    slope, intercepts, floor = calibrator.slope, calibrator.intercepts, calibrator.floor
    scores = np.ascontiguousarray(scores, np.float64)
    require(scores.shape == sums.shape == (len(sums), len(intercepts)), "each class has a score")
    _add_bounded(scores, slope, intercepts, -np.inf if floor is None else floor, weight, sums)


@compiled
def _add_bounded(
    scores: Floats, slope: float, intercepts: Floats, floor: float, weight: float, sums: Floats
) -> None:
    logits = np.empty(len(intercepts))
    for row in range(len(scores)):
        best = second = -np.inf
        for k in range(len(logits)):
            logits[k] = slope * max(scores[row, k], floor) + intercepts[k]
            best, second = max(best, logits[k]), max(second, min(best, logits[k]))
        lead = max(second - best, LEAST_LOG_ODDS)
        for k in range(len(logits)):
            behind = lead + max(logits[k] - second, LEAST_LOG_ODDS)
            sums[row, k] += 0.0 if logits[k] == best else weight * behind


@compiled
def _probabilities(logits: Floats) -> Floats:
    """Softmax in place. For two classes, in a form whose rounding never turns an order round."""
    for row in logits:
        if len(row) == 2:
            odds = np.exp(row[1] - row[0])
            row[0], row[1] = 1 / (1 + odds), 1 / (1 + 1 / odds)
            continue
        top, total = max(row), 0.0
        for k in range(len(row)):
            row[k] = np.exp(row[k] - top)
            total += row[k]
        for k in range(len(row)):
            row[k] /= total
    return logits


@dataclass(frozen=True, eq=False)
class BlendMember:
    """One member in the blend: its final models, whose scores are averaged, and its weight."""

    name: str
    models: tuple[Any, ...]
    calibrator: Calibrator
    weight: float

    def add_logits(self, matrix: Floats, logits: Floats) -> None:
        scaling, (first, *others) = self._shared_scaling
        matrix = matrix if scaling is None else scaling.transform(matrix)
        scores = first.scores(matrix)
        if others:
            scores = sum((model.scores(matrix) for model in others), scores) / len(self.models)
        _add_calibrated(self.calibrator, scores, self.weight, logits)

    @cached_property
    def _shared_scaling(self) -> tuple[Scaling | None, Sequence[Any]]:
        """Models of the same rows start with the same scaling, which need only be done once."""
        first, *others = (getattr(model, "step", None) for model in self.models)
        if isinstance(first, Scaling) and all(map(first.equals, others)):
            return first, [model.model for model in self.models]
        return None, self.models

    def _check_state(self) -> None:
        require(self.models and all(hasattr(x, "scores") for x in self.models), "a member scores")


@dataclass(frozen=True, eq=False)
class Blend:
    """The weighted sum of the members' calibrated log odds. With no members it is the prior."""

    members: Sequence[BlendMember]
    intercepts: Floats
    #: What the matrix goes through for all members: above all, to gain its derived features.
    steps: tuple[Subset | Arithmetic | Crosses, ...] = ()
    returning: "ReturningBlend | None" = None

    def probabilities(self, matrix: Floats) -> Floats:
        """Class probabilities for rows of the schema's matrix."""
        proba = np.empty((len(matrix), len(self.intercepts)))

        def fill(start: int, stop: int) -> None:
            proba[start:stop] = _probabilities(self.logits(matrix[start:stop]))

        run_blocks(fill, len(matrix), _ROWS_PER_BLOCK)
        return proba

    def logits(self, matrix: Floats) -> Floats:
        for step in self.steps:
            matrix = step.transform(matrix)
        logits = np.zeros((len(matrix), len(self.intercepts)))
        for member in self.members:
            member.add_logits(matrix, logits)
        logits += self.intercepts
        return self.returning.mixed_into(logits, matrix) if self.returning else logits

    @property
    def has_skill(self) -> bool:
        return bool(self.members or self.returning)

    def recalibrated(self, slope: float, shifts: Floats) -> "Blend":
        """The blend whose logits are these times the slope, plus the shifts."""
        members = tuple(replace(x, weight=slope * x.weight) for x in self.members if slope)
        blend = replace(self, members=members, intercepts=slope * self.intercepts + shifts)
        if self.returning is None:
            return blend
        second = self.returning.blend.recalibrated(slope, shifts)
        return replace(blend, returning=replace(self.returning, blend=second))

    def _places(self, width: int) -> tuple[Ints, tuple[Any, ...]]:
        """Where each of the members' own features is in the matrix, and the steps that derive."""
        if self.steps and isinstance(self.steps[0], Subset):
            return self.steps[0].features, self.steps[1:]
        return np.arange(width), self.steps

    def derived_names(self, names: list[str]) -> list[str]:
        """Given the name of each feature of the matrix."""
        places, steps = self._places(len(names))
        return [name for step in steps for name in step.names([names[at] for at in places])]

    def apart_from_formulas(self, names: list[str], matrix: Floats) -> "Formulas | None":
        """None if the blend has no formula."""
        places, others = self._places(len(names))
        if not (others and isinstance(others[0], Arithmetic)):
            return None
        arithmetic, count = others[0], len(others[0].formulas)
        values = arithmetic.transform(Subset(places).transform(matrix))[:, -count:]
        moved = Subset(np.r_[np.where(places < 0, -1, count + places), np.arange(count)])
        named = arithmetic.names([names[at] for at in places])
        blend = replace(self, steps=(moved, *others[1:]))
        return Formulas(named, values, arithmetic.typical, blend)

    def _check_state(self) -> None:
        require_array(self.intercepts, "the blend's intercepts")
        require(isinstance(self.returning, ReturningBlend | None), "ids have a blend of their own")


def is_known(ids: Floats, rare_codes: Floats | float) -> Flags:
    return np.isfinite(ids) & (ids != rare_codes)


@dataclass(frozen=True, eq=False)
class ReturningBlend:
    """The blend that knows ids, of which a row takes a share for each known id that it has.

    Attributes
    ----------
    ids, rare_codes : the features that are ids, and each one's code for an id that is not known.
    """

    blend: Blend
    ids: Ints
    rare_codes: Floats
    shares: Floats

    def share(self, matrix: Floats) -> Floats:
        """(rows, 1)"""
        known = is_known(matrix[:, self.ids], self.rare_codes)
        return np.asarray((known * self.shares).sum(axis=1, keepdims=True).clip(max=1))

    def mixed_into(self, logits: Floats, matrix: Floats) -> Floats:
        share = self.share(matrix)
        rows = np.flatnonzero(share)
        if len(rows):
            own = self.blend.logits(matrix[rows])
            logits[rows] = (1 - share[rows]) * logits[rows] + share[rows] * own
        return logits

    def _check_state(self) -> None:
        require_array(self.ids, "the ids", kind="i")
        require_array(self.rare_codes, "the ids' rare codes", shape=self.ids.shape)
        require_array(self.shares, "the ids' shares", shape=self.ids.shape)


class Formulas(NamedTuple):
    """A blend's formulas on some rows, and the blend that takes them as its first features."""

    names: list[str]
    values: Floats
    typical: Floats
    blend: Blend
