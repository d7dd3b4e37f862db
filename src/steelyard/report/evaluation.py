"""Python's door to evaluating rows in memory."""

from typing import Any

from steelyard.auto import AutoCostClassifier
from steelyard.decisions.costs import Costs
from steelyard.estimator.runner import Runner
from steelyard.jobs import evaluate as job
from steelyard.jobs.against import OldModel
from steelyard.jobs.labelled import labelled_source
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.questions import Questions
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
    incumbent: Any = None,
    against: Any = None,
    by: Any = None,
) -> Outcome:
    """Decide labelled rows in memory, under the model's costs and capacity or under others.

    The result goes to any report or plot function, and its `assessment` holds the figures. Rows
    with one value in `groups` are resampled together for the interval. A model of a log needs
    `history`, as its own methods do.

    `incumbent` is a column of today's decisions or of a score: its name, or its values. `against`
    is another model, or its file. `by` is a column's name, a list of names, or a column's values.
    The result's `findings` hold what they show. With an incumbent or a history, `y` may have gaps.
    """
    scorer = Scorer(model, costs, capacity, in_order, history, against is not None)
    old = None if against is None else OldModel(against, scorer, history)
    given = {"groups": groups, "incumbent": None if isinstance(incumbent, str) else incumbent}
    by = [] if by is None else [by] if isinstance(by, str) else by
    if not isinstance(by, list | tuple):
        given[key := str(getattr(by, "name", None) or "by")] = by
    source, names = labelled_source(
        model, X, y, incumbent is not None or history is not None, **given
    )
    questions = Questions(
        names.get("incumbent", incumbent), by if isinstance(by, list | tuple) else [names[key]]
    )
    return job.evaluate(scorer, source, names.get("groups"), Runner(), questions, old)
