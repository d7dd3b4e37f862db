"""Python's door to evaluating rows in memory."""

from typing import Any

from steelyard.auto import AutoCostClassifier
from steelyard.decisions.costs import Costs
from steelyard.estimator.runner import Runner
from steelyard.jobs import evaluate as job
from steelyard.jobs.against import OldModel
from steelyard.jobs.labelled import labelled_source
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.questions import EvaluationOptions
from steelyard.jobs.scoring import Scorer
from steelyard.tables import ReadOptions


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
    """What a model's decisions cost on labelled rows in memory.

    The result goes to any report or plot function. Its `assessment` holds the figures, and its
    `findings` what `incumbent`, `against` and `by` show.

    Parameters
    ----------
    model : a fitted `AutoCostClassifier`
    X, y : rows that it was not fitted on. With an incumbent or a history, `y` may have gaps.
    costs, capacity, in_order, history : as in the model's `decisions`.
    groups : array, optional
        Rows with one value are resampled together for the interval.
    incumbent : str or array, optional
        A column of today's decisions, or of a score.
    against : model or path, optional
        Another model, to compare with.
    by : str, list of str or array, optional
        Columns to break the figures down by.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X[::2], y[::2])
    >>> round(evaluate(model, X[1::2], y[1::2]).assessment.rows)
    75
    """
    scorer = Scorer(
        model, costs, capacity, in_order, history, against is not None, (X, ReadOptions())
    )
    old = None if against is None else OldModel(against, scorer, history)
    given = {"groups": groups, "incumbent": None if isinstance(incumbent, str) else incumbent}
    by = [] if by is None else [by] if isinstance(by, str) else by
    if not isinstance(by, list | tuple):
        given[key := str(getattr(by, "name", None) or "by")] = by
    source, names = labelled_source(
        model, X, y, incumbent is not None or history is not None, **given
    )
    questions = EvaluationOptions(
        names.get("incumbent", incumbent), by if isinstance(by, list | tuple) else [names[key]]
    )
    return job.evaluate(scorer, source, names.get("groups"), Runner(), questions, old)
