"""Rows of a kind that training never saw: they would pass as normal, but lie outside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard._support.state import require
from steelyard.auto.crossfit import Problem
from steelyard.auto.learners.outline import fit_outline
from steelyard.decisions.decision import expected_costs
from steelyard.errors import InputError
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats

Flags = NDArray[np.bool_]

_FEWEST_NORMAL_ROWS = 20


@dataclass(frozen=True, eq=False)
class Novelty:
    """A one-class model of the class at `normal`, and the strangeness past which a row is out."""

    normal: int
    outline: Any
    cut: float

    def outside(self, matrix: Floats) -> Flags:
        return np.asarray(self.outline.scores(matrix)[:, 0] > self.cut)

    def divert(self, outside: Flags, proba: Floats, cells: Floats) -> tuple[Floats, Flags]:
        """Expected costs and novel rows. A novel row is priced given that it is not normal."""
        expected = expected_costs(proba, cells)
        others = proba.copy()
        others[:, self.normal] = 0
        given_not = expected_costs(others / others.sum(axis=1, keepdims=True), cells)
        novel = outside & (expected.argmin(axis=1) == self.normal)
        novel &= given_not.argmin(axis=1) != self.normal
        return np.where(novel[:, None], given_not, expected), novel

    def _check_state(self) -> None:
        require(
            isinstance(self.normal, int)
            and isinstance(self.cut, float)
            and hasattr(self.outline, "scores"),
            "a novelty check has a class, an outline and a cut",
        )


def _outline_split(problem: Problem, task: tuple[int, int, int | None]) -> Any:
    """Held-out strangeness for a split, or with no split the outline of all normal rows."""
    normal, seed, split = task
    rows = problem.rows
    train, held = (np.arange(len(rows)), None) if split is None else problem.splits[split]
    own = train[rows.codes[train] == normal]
    if len(own) < _FEWEST_NORMAL_ROWS // 2:
        raise InputError(f"Novelty needs at least {_FEWEST_NORMAL_ROWS} distinct normal rows.")
    outline = fit_outline(rows.take(own), seed)
    return outline if held is None else outline.scores(rows.matrix[held])[:, 0]


def cross_fit_outline(
    problem: Problem, n_splits: int, normal: int, runner: Runner, seed: int
) -> tuple[Any, Floats]:
    """The outline, and each row's strangeness under an outline drawn without it."""
    tasks = [(normal, seed, split) for split in (None, *range(n_splits))]
    outline, *scores = runner.run("Outlining normal rows", _outline_split, problem, tasks)
    strangeness = np.full(len(problem.rows), np.nan)
    for (_, held), held_scores in zip(problem.splits, scores, strict=False):
        strangeness[held] = held_scores
    return outline, strangeness


def cut_within_budget(strangeness: Floats, weights: Floats, passed: Flags, budget: float) -> float:
    """The lowest cut that diverts at most `budget` of these truly normal rows.

    Only rows that were `passed` as normal can be diverted.
    """
    order = np.flatnonzero(passed)[np.argsort(-strangeness[passed], kind="stable")]
    allowed = np.searchsorted(np.cumsum(weights[order]), budget * weights.sum(), side="right")
    return float(strangeness[order[allowed]] if allowed < len(order) else strangeness.min())
