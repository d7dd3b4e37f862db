"""What a model was fitted on and recalibrated on, for whoever must vouch for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from steelyard._support.state import require, require_array
from steelyard._support.version import __version__
from steelyard.history.events import Events
from steelyard.history.log import Log
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan
from steelyard.values.column_format import ColumnFormat
from steelyard.values.labels import LabelMap

_FINGERPRINTS = 100
_FEWEST_FEATURES = 3
_FEWEST_FOUND = 0.08


@dataclass(frozen=True, eq=False)
class Origin:
    """One set of rows that a model learnt from.

    Attributes
    ----------
    rows : by class.
    span : the first and the last time, outliers apart, if the rows had a time column.
    source : the file's name, if they came from one.
    version : Steelyard's.
    """

    rows: Floats
    span: tuple[float, float] | None
    source: str = ""
    version: str = __version__

    @classmethod
    def of(cls, rows: Floats, times: Floats | None, source: str = "") -> "Origin":
        if times is None or not np.isfinite(times).any():
            return cls(rows, None, source)
        span = TimeSpan.of(times)
        return cls(rows, (float(span.first), float(span.last)), source)

    def _check_state(self) -> None:
        require_array(self.rows, "the rows of a fit")
        require(np.isfinite(self.span or 0).all(), "a fit's times are finite")


@dataclass(frozen=True)
class TrainingSource:
    """What a reader settled about the training rows, which the frame made of them does not show.

    Attributes
    ----------
    name : the file's, without its folder.
    formats : how each column was written, so that later cells are read alike.
    missing : the words and codes that stood for no value.
    categories : the columns that were said to be categories, whatever they hold.
    labels : the labels that each class is made of.
    row_numbers : what the file calls each row, for messages.
    whole_log : reads every event of a log, of which the training rows may be a sample.
    """

    name: str = ""
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    labels: LabelMap | None = None
    row_numbers: Ints | None = None
    whole_log: Callable[[Log], Events] | None = None


def training_fingerprints(proba: Callable[[Floats], Floats], matrix: Floats) -> Floats:
    """The probabilities of a few training rows, by which to know those rows again.

    There are none for a narrow table, whose numbers could be worked out from a probability.
    """
    count = _FINGERPRINTS if matrix.shape[1] >= _FEWEST_FEATURES else 0
    return proba(matrix[np.random.default_rng(0).permutation(len(matrix))[:count]])


def holds_training_rows(fingerprints: Floats, proba: Floats) -> bool:
    """Whether the `training_fingerprints` turn up among these probabilities.

    Where probabilities repeat anyway, as in a table of a few categories, that shows nothing.
    """
    found = np.unique(proba[:, 0])
    if not len(fingerprints) or len(found) < 0.98 * len(proba):
        return False
    nearest = found[np.searchsorted(found, fingerprints[:, 0] - 1e-13).clip(max=len(found) - 1)]
    telling = fingerprints[:, 0] * (1 - fingerprints[:, 0]) > 1e-5
    return bool((telling & (np.abs(nearest - fingerprints[:, 0]) < 1e-13)).mean() >= _FEWEST_FOUND)
