"""Rows of a kind that training never saw: they would pass as normal, but lie outside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from steelyard._support.state import require
from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.anomaly_score import fit_anomaly_score
from steelyard.decisions.costs import label_position
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError
from steelyard.estimator.crossfit import cross_fit, held_rows
from steelyard.estimator.runner import Runner
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Flags, Floats, Ints

_FEWEST_NORMAL_ROWS = 20


@dataclass(frozen=True, eq=False)
class Novelty:
    """A one-class model of the class at `normal`, and the score past which a row is out."""

    normal: int
    outline: Any
    cut: float

    def outside(self, matrix: Floats) -> Flags:
        return np.asarray(self.outline.scores(matrix)[:, 0] > self.cut)

    def _check_state(self) -> None:
        require(type(self.normal) is int and hasattr(self.outline, "scores"), "an outline scores")


def normal_class(label: Any, alarm_budget: float, labels: Sequence[Any]) -> int | None:
    """Check the options before the long part of a fit."""
    if label is None:
        return None
    if not (isinstance(alarm_budget, Real) and 0 <= alarm_budget < 1):
        raise InputError(f"alarm_budget is a share such as 0.02, not {alarm_budget!r}.")
    return label_position(label, labels, "normal class")


def fit_novelty(
    rows: Rows, held: LabelledRows, policy: Policy, budget: float, runner: Runner, seed: int
) -> tuple[Novelty, LabelledRows]:
    """The detector, with its threshold from the held-out rows; and those, with what it found."""
    normal, places = policy.normal, rows.places[held.rows]
    assert normal is not None
    (parts,) = cross_fit(_anomaly_scores, rows, [(normal, seed)], runner, "Fitting normal rows")
    anomaly = np.full(len(rows), np.nan)
    anomaly[held_rows(rows.splits)] = np.concatenate(parts)
    anomaly, own = anomaly[places], rows.codes[places] == normal
    chosen = policy.expected(held).penalised.argmin(axis=1)
    passed = chosen == policy.pricing.right_decisions[normal]
    threshold = threshold_within_budget(anomaly[own], held.weights[own], passed[own], budget)
    novelty = Novelty(normal, _fit_scorer(rows, np.arange(len(rows)), normal, seed), threshold)
    return novelty, replace(held, outside=anomaly > threshold)


def _fit_scorer(rows: Rows, train: Ints, normal: int, seed: int) -> Any:
    own = train[rows.codes[train] == normal]
    if len(own) < _FEWEST_NORMAL_ROWS // 2:
        raise InputError(f"Novelty needs at least {_FEWEST_NORMAL_ROWS} distinct normal rows.")
    return fit_anomaly_score(rows.take(own), seed)


def _anomaly_scores(rows: Rows, task: tuple[int, int], train: Ints, held: Ints) -> Floats:
    rows = rows.seen_by(held)
    return np.asarray(_fit_scorer(rows, train, *task).scores(rows.matrix[held])[:, 0])


def threshold_within_budget(
    anomaly: Floats, weights: Floats, passed: Flags, budget: float
) -> float:
    """The lowest threshold that diverts at most `budget` of these truly normal rows.

    Only rows that were `passed` as normal can be diverted.
    """
    order = np.flatnonzero(passed)[np.argsort(-anomaly[passed], kind="stable")]
    allowed = np.searchsorted(np.cumsum(weights[order]), budget * weights.sum(), side="right")
    return float(anomaly[order[allowed]] if allowed < len(order) else anomaly.min())
