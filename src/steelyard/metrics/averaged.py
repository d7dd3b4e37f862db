"""Scores by class, averaged as scikit-learn does. A share of no rows is 0, with a warning."""

import inspect
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from steelyard.decisions.costs import label_position
from steelyard.errors import InputError, listed
from steelyard.estimator.inputs import as_labels, check_weights
from steelyard.estimator.parameters import check_number, check_option
from steelyard.metrics.counting import ConfusionCounts, counts_by_class, encode, share


def _positive_label(y_true: Any, y_pred: Any, pos_label: Any) -> Any:
    found = encode(y_true, y_pred)[0]
    if len(found) > 2:
        raise InputError(
            f"Target is multiclass ({listed(found)}) but average='binary'. Choose 'macro', "
            "'micro', 'weighted' or None."
        )
    return found[label_position(pos_label, found, "pos_label")] if len(found) == 2 else pos_label


def sensitivity_specificity_support(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = ("sensitivity", "specificity"),
    sample_weight: Any = None,
) -> tuple[Any, Any, Any]:
    """Each class's true positive rate, its true negative rate, and its size.

    Parameters
    ----------
    y_true, y_pred : labels
    labels : list of labels or None, default=None
        The classes to score, in order. None is all that occur, sorted.
    pos_label : label, default=1
        The class to score if `average` is "binary".
    average : {None, "binary", "micro", "macro", "weighted"}, default=None
        None gives arrays by class. "micro" pools the classes' counts, "macro" averages their
        scores, and "weighted" does so by size. With an average, the size is None.
    warn_for : collection of str, default=("sensitivity", "specificity")
        The scores that warn when there are no rows to take them on.
    sample_weight : array or None, default=None

    Examples
    --------
    >>> sensitivity_specificity_support([0, 0, 1, 1], [0, 0, 0, 1], average="binary")
    (0.5, 1.0, None)
    """
    check_option("average", average, (None, "binary", "micro", "macro", "weighted"))
    if average == "binary":
        labels = [_positive_label(y_true, y_pred, pos_label)]
    elif pos_label not in (None, 1):
        message = f"pos_label is ignored unless average='binary'. Use labels=[{pos_label!r}]."
        warnings.warn(message, UserWarning, stacklevel=2)
    counts = counts_by_class(y_true, y_pred, labels, sample_weight)
    if average == "micro":
        counts = ConfusionCounts([None], *(values.sum(keepdims=True) for values in counts[1:]))
    _, tp, fn, fp, tn = counts
    tpr = share(tp, fn, "Sensitivity", "warn" if "sensitivity" in warn_for else 0)
    tnr = share(tn, fp, "Specificity", "warn" if "specificity" in warn_for else 0)
    support = counts.support
    if average is None:
        return tpr, tnr, support.astype(np.int64) if sample_weight is None else support
    weights = support if average == "weighted" and support.any() else None
    return float(np.average(tpr, weights=weights)), float(np.average(tnr, weights=weights)), None


def sensitivity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """The share of a class's rows that are decided as that class.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, average, sample_weight
        As in `sensitivity_specificity_support`, but `average` is "binary" by default.

    Examples
    --------
    >>> sensitivity_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "sample_weight": sample_weight}
    return sensitivity_specificity_support(
        y_true, y_pred, average=average, warn_for=["sensitivity"], **options
    )[0]


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """The share of the other classes' rows that are not decided as a class.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, average, sample_weight
        As in `sensitivity_specificity_support`, but `average` is "binary" by default.

    Examples
    --------
    >>> specificity_score([0, 0, 1], [0, 1, 1], sample_weight=[3, 1, 9])
    0.75
    """
    options = {"labels": labels, "pos_label": pos_label, "sample_weight": sample_weight}
    return sensitivity_specificity_support(
        y_true, y_pred, average=average, warn_for=["specificity"], **options
    )[1]


def geometric_mean_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "multiclass",
    sample_weight: Any = None,
    correction: float = 0.0,
) -> Any:
    """The geometric mean of the classes' sensitivities, or of sensitivity and specificity.

    Parameters
    ----------
    y_true, y_pred, labels, pos_label, sample_weight : as in `sensitivity_specificity_support`
    average : {"multiclass", None, "binary", "micro", "macro", "weighted"}, default="multiclass"
        The first takes the mean over the classes' sensitivities. The others take it over
        sensitivity and specificity, each averaged in that way.
    correction : float, default=0.0
        With "multiclass", stands in for a sensitivity of 0.

    Examples
    --------
    >>> geometric_mean_score([0, 0, 0, 0, 1], [0, 1, 1, 1, 1])
    0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "sample_weight": sample_weight}
    check_option("average", average, ("multiclass", None, "binary", "micro", "macro", "weighted"))
    check_number("correction", correction, 0, 1)
    if average == "multiclass":
        tpr = sensitivity_score(
            y_true, y_pred, labels=labels, average=None, sample_weight=sample_weight
        )
        return float(np.prod(np.where(tpr > 0, tpr, correction) ** (1 / len(tpr))))
    if correction:
        warnings.warn("correction is ignored unless average='multiclass'.", stacklevel=2)
    tpr, tnr, _ = sensitivity_specificity_support(y_true, y_pred, average=average, **options)
    return (tpr * tnr) ** 0.5


def make_index_balanced_accuracy(*, alpha: float = 0.1, squared: bool = True) -> Callable[..., Any]:
    """A decorator that multiplies a score by 1 + alpha x (sensitivity - specificity).

    Garcia, Mollineda and Sanchez (2009). The two are averaged as the score is: "macro" for
    "multiclass". For a score without `average`, that is "binary", or "macro" with many classes.

    Parameters
    ----------
    alpha : float, default=0.1
    squared : bool, default=True
        Whether the score is squared first.

    Examples
    --------
    >>> balanced = make_index_balanced_accuracy(alpha=1, squared=False)(specificity_score)
    >>> balanced([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    power = 2 if squared else 1

    def decorate(score: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(score)

        @wraps(score)
        def balanced(*positional: Any, **named: Any) -> Any:
            if not {"y_true", "y_pred"} <= signature.parameters.keys():
                raise AttributeError(
                    f"{score.__name__} does not take y_true and y_pred. Only a score of decisions "
                    "can be balanced."
                )
            call = signature.bind(*positional, **named)
            call.apply_defaults()
            given = call.arguments
            vectors = given["y_true"], given["y_pred"]
            average = given.get("average", "binary" if len(encode(*vectors)[0]) < 3 else "macro")
            options = {x: given[x] for x in ("labels", "pos_label", "sample_weight") if x in given}
            tpr, tnr, _ = sensitivity_specificity_support(
                *vectors, average="macro" if average == "multiclass" else average, **options
            )
            return (1 + alpha * (tpr - tnr)) * score(*positional, **named) ** power

        return balanced

    return decorate


def macro_averaged_mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None
) -> float:
    """The mean absolute error within each true class, averaged over the classes.

    Parameters
    ----------
    y_true, y_pred : labels that are numbers, such as grades
    sample_weight : array or None, default=None
        Counts within each class. A class with no weight is left out.

    Examples
    --------
    >>> macro_averaged_mean_absolute_error([1, 1, 1, 3], [1, 1, 1, 2])
    0.5
    """
    _, (codes, _) = encode(y_true, y_pred)
    try:
        errors = np.abs(as_labels(y_true).astype(float) - as_labels(y_pred).astype(float))
    except ValueError as error:
        raise InputError(f"An absolute error needs labels that are numbers: {error}.") from None
    weights = check_weights(sample_weight, len(codes))
    sums, totals = np.bincount(codes, weights * errors), np.bincount(codes, weights)
    return float(np.mean(sums[totals > 0] / totals[totals > 0]))
