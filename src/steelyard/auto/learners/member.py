"""What the search needs to know of a kind of learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from steelyard.auto.learners.models import Chain
from steelyard.auto.rows import Rows

#: Yields models of rising complexity, each with `scores(matrix)`: a column for each class. One
#: that is not yet plain data also has `settled()`, which gives the form to keep.
Path = Callable[[Rows, int], Iterator[Any]]
#: Fits a step with `transform(matrix)`, and gives it with the transformed rows.
View = Callable[[Rows, int], tuple[Any, Rows]]


@dataclass(frozen=True)
class Member:
    """A learner, with the features that it sees.

    Attributes
    ----------
    path : its models, simplest first. Held-out rows choose among them.
    views : steps that the matrix goes through first, each learnt inside the fold.
    most_rows : how many rows of each class it learns from, at the default effort.
    stops_early : its scores are logits, so the path may end once their log loss stops falling.
    refits : how many differently seeded final models are averaged.
    work : its time as a share of the default blend's, for planning within a budget.
    """

    name: str
    path: Path
    views: tuple[View, ...] = ()
    most_rows: int = 30_000
    stops_early: bool = True
    refits: int = 1
    work: float = 0.3


def settle(steps: list[Any], model: Any) -> Any:
    """The model as plain data, behind the steps that feed it."""
    model = model.settled() if hasattr(model, "settled") else model
    for step in reversed(steps):
        model = Chain(step, model)
    return model
