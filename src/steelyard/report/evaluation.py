"""Python's door to evaluating rows in memory."""

from typing import Any

from steelyard.auto import AutoCostClassifier
from steelyard.decisions.costs import Costs
from steelyard.estimator.runner import Runner
from steelyard.jobs import evaluate as job
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.scoring import Scorer


def evaluate(
    model: AutoCostClassifier,
    X: Any,
    y: Any,
    *,
    costs: Costs | None = None,
    capacity: Any = None,
    in_order: bool = False,
    groups: Any = None,
    history: Any = None,
) -> Outcome:
    """Decide labelled rows in memory, under the model's costs and capacity or under others.

    The result goes to any report or plot function, and its `assessment` holds the figures. Rows
    with one value in `groups` are resampled together for the interval. A model of a log needs
    `history`, as its own methods do.
    """
    scorer = Scorer(model, costs, capacity, in_order, history)
    source, names = job.labelled_source(model, X, y, groups=groups)
    return job.evaluate(scorer, source, names.get("groups"), Runner())
