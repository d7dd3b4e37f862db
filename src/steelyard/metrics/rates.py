"""The share of a class that is decided rightly. A share of no rows is NaN."""

from typing import Any

import numpy as np

from steelyard._support.names import locate_one
from steelyard.decisions.costs import label_position
from steelyard.errors import InputError, listed
from steelyard.metrics.counting import confusion
from steelyard.numerics.arrays import Floats


def _positive(labels: list[Any], counts: Floats, positive: Any) -> int:
    """Its position. A sample of one class may lack it, and then it is the spare one."""
    if positive is not None:
        if len(labels) == 1 and locate_one(positive, labels) is None:
            return 1
        return label_position(positive, labels, "positive label")
    if len(labels) > 2:
        raise InputError(f"With more than two classes ({listed(labels)}), name one as positive=.")
    if set(labels) <= {-1, 0, 1} and set(labels) != {-1, 0}:
        return labels.index(1) if 1 in labels else len(labels)
    sizes = counts.sum(axis=1)[: len(labels)]
    return len(labels) - 1 - int(sizes[::-1].argmin()) if len(labels) > 1 else len(labels)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def sensitivity(y: Any, decided: Any, *, positive: Any = None, sample_weight: Any = None) -> float:
    """The share of positive rows that are decided positive (recall).

    Parameters
    ----------
    y, decided : labels
    positive : label or None, default=None
        None is 1 or True for such labels, and otherwise the rarer class.
    sample_weight : array or None, default=None

    Examples
    --------
    >>> sensitivity(["ok", "ok", "ok", "bad", "bad"], ["ok", "ok", "ok", "ok", "bad"])
    0.5
    """
    labels, counts = confusion(y, decided, sample_weight)
    k = _positive(labels, counts, positive)
    return _share(counts[k, k], counts[k].sum())


def specificity(y: Any, decided: Any, *, positive: Any = None, sample_weight: Any = None) -> float:
    """The share of the other rows that are not decided positive.

    Parameters
    ----------
    y, decided, positive, sample_weight : as in `sensitivity`

    Examples
    --------
    >>> specificity([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """
    labels, counts = confusion(y, decided, sample_weight)
    k = _positive(labels, counts, positive)
    others = np.delete(counts, k, axis=0)
    return 1 - _share(others[:, k].sum(), others.sum())


def g_mean(y: Any, decided: Any, *, sample_weight: Any = None) -> float:
    """The geometric mean of the recalls of the classes in `y`.

    Parameters
    ----------
    y, decided, sample_weight : as in `sensitivity`

    Examples
    --------
    >>> g_mean([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])
    0.5
    """
    _, counts = confusion(y, decided, sample_weight)
    totals = counts.sum(axis=1)
    recalls = np.diag(counts)[totals > 0] / totals[totals > 0]
    return float(np.prod(recalls ** (1 / len(recalls))))
