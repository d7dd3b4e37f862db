"""What the search needs to know of a learner. Times are modelled from sizes, never measured."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import comb
from typing import Any

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.models import Linear, Network, Voting
from steelyard.features.derived import MOST_CROSSES
from steelyard.features.scaling import PiecewiseLinear, Scaling
from steelyard.features.target_encoding import MANY_LEVELS, TargetEncoding
from steelyard.trees.bitvector_scoring import bitvector_cycles

#: Yields models of rising complexity, each with `scores(matrix)`: a column for each class. One
#: that is not yet plain data also has `as_data()`, which gives the form to keep.
Path = Callable[[Rows, int], Iterator[Any]]
#: Fits a step with `transform(matrix)`, and gives it with the transformed rows.
View = Callable[[Rows, int], tuple[Any, Rows]]
#: Gives a member that can learn more from these rows, or None if it can go no further that way.
Move = Callable[["Member", Rows], "Member | None"]

#: The most features that a member keeps of a wide table.
MOST_FEATURES = 1000
_CYCLES_A_MICROSECOND = 4000


@dataclass(frozen=True)
class FitTime:
    """Seconds that one fit takes on one core.

    Attributes
    ----------
    start, per_row, per_cell : the seconds for two classes and a path of the typical length.
    per_class : the share of those that each further class adds.
    lengths : how far each stage is along the path, where 1 is the typical length.
    per_column : what a column takes whatever the rows, for its bins or its scale.
    extra_stages : how much further than at first the path is expected to go.
    factor : how many times as long it takes for having grown.
    """

    start: float = 0.05
    per_row: float = 2e-5
    per_cell: float = 6e-7
    per_class: float = 0.4
    lengths: tuple[float, ...] = (1.0,)
    per_column: float = 0.0
    extra_stages: int = 0
    factor: float = 1.0

    def seconds(self, n_rows: float, width: int, n_classes: int, stages: int | None) -> float:
        length = 1.0 if stages is None else self.lengths[min(stages, len(self.lengths)) - 1]
        for_two = self.start + n_rows * self.per_row
        for_two += width * (self.per_column + n_rows * self.per_cell)
        return self.factor * for_two * length * (1 + self.per_class * (n_classes - 2))

    def stages_within(self, length: float) -> int | None:
        """How many stages a path of this length has; None if it is the whole path."""
        count = max(1, bisect_right(self.lengths, length))
        return count if count < len(self.lengths) else None

    def times(self, factor: float) -> "FitTime":
        return replace(self, factor=factor * self.factor)


def microseconds(part: Any) -> float:
    """What a model or a step takes to score a row of a large batch; 0 for one of unknown kind."""
    match part:
        case Voting():
            return forest_microseconds(part.forest.sizes, part.forest.n_features)
        case Network():
            return 5e-5 * sum(layer.size for layer in part.layers)
        case Linear():
            return 5e-4 * part.coef.size
        case Scaling():
            return 8e-3 * len(part.numbers) + 1e-3 * len(part.indicators)
        case PiecewiseLinear():
            return 5e-4 * (len(part.emphasis) + len(part.features))
        case TargetEncoding():
            return 0.1
    return float(getattr(part, "microseconds", 0.0))


def forest_microseconds(sizes: np.ndarray, n_features: int) -> float:
    return bitvector_cycles(sizes, n_features) / _CYCLES_A_MICROSECOND


@dataclass(frozen=True)
class Member:
    """A learner, with the features that it sees.

    Attributes
    ----------
    path : its models, simplest first. Held-out rows choose among them.
    views : steps that the matrix goes through first, each learnt inside the fold.
    most_rows : how many rows of each class it learns from.
    fewest_features : of a wide table it keeps the features that are related to the class, and at
        least this many. None keeps them all.
    derives : derived features are searched for on its account. Other members get them too.
    most_stages : how many models of its path are tried, if not all.
    stops_early : its scores are logits, so the path may end once their log loss stops falling.
    refits : how many differently seeded final models are averaged, if they pay for their time.
    monotone : its scores follow `Rows.signs`.
    moves : the ways in which it can grow on a large table, in the order to try them.
    starts_small : it has far to grow, so it tries its moves if it is only near the winners.
    is_own : the user brought it, so no budget leaves it out.
    fit_time : its time to fit, for planning.
    seed : for all that it draws at random. The search sets it.
    """

    name: str
    path: Path
    views: tuple[View, ...] = ()
    most_rows: int = 30_000
    fewest_features: int | None = None
    derives: bool = False
    most_stages: int | None = None
    stops_early: bool = True
    refits: int = 1
    monotone: bool = False
    moves: tuple[Move, ...] = ()
    starts_small: bool = False
    is_own: bool = False
    fit_time: FitTime = FitTime()
    seed: int = 0

    def seconds(self, rows: Rows, stages: int | None = None) -> float:
        """Roughly how long it takes to fit on all of these rows, up to so many stages."""
        n_rows, width = np.minimum(rows.class_counts, self.most_rows).sum(), rows.matrix.shape[1]
        preparing = n_rows * 1e-8 * width
        if self.fewest_features is not None:
            width = min(width, MOST_FEATURES // 2)
        n_encoded = int((rows.level_counts > MANY_LEVELS).sum())
        width += rows.n_classes * (n_encoded + min(comb(n_encoded, 2), MOST_CROSSES))
        if self.views:  # A one-hot column needs no scale, and takes about a third of the time.
            width += int(rows.level_counts.clip(max=MANY_LEVELS).sum()) // 3
        return float(preparing + self.fit_time.seconds(n_rows, width, rows.n_classes, stages))
