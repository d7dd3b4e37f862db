"""The table of scores by class."""

from typing import Any

import numpy as np

from steelyard.errors import InputError
from steelyard.estimator.parameters import check_count, check_option
from steelyard.metrics.counting import counts_by_class, share

_TOTAL = "avg / total"


def classification_report_imbalanced(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    alpha: float = 0.1,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Each class's precision, recall, specificity, F1, G-mean, index balanced accuracy and size.

    The last line averages the classes by size.

    Parameters
    ----------
    y_true, y_pred, labels, sample_weight : as in `sensitivity_specificity_support`
    target_names : list of str or None, default=None
        A name to show for each label.
    digits : int, default=2
    alpha : float, default=0.1
        As in `make_index_balanced_accuracy`, which is applied to the G-mean.
    output_dict : bool, default=False
        Whether to return the unrounded figures in a dict, in place of text.
    zero_division : {"warn", 0, 1}, default="warn"
        The precision, recall or F1 of no rows. "warn" is 0, with a warning.

    Examples
    --------
    >>> classification_report_imbalanced([0, 0, 1, 1], [0, 0, 0, 1], output_dict=True)["1"]["rec"]
    0.5
    """
    check_option("zero_division", zero_division, ("warn", 0, 1))
    counts = counts_by_class(y_true, y_pred, labels, sample_weight)
    names = [str(name) for name in (counts.labels if target_names is None else target_names)]
    if len(names) != len(counts.labels):
        raise InputError(f"target_names has {len(names)} names for {len(counts.labels)} labels.")
    _, tp, fn, fp, tn = counts
    tpr, tnr = share(tp, fn, "Recall", 0), share(tn, fp, "Specificity", 0)
    scores = {
        "pre": share(tp, fp, "Precision", zero_division),
        "rec": share(tp, fn, "Recall", zero_division),
        "spe": tnr,
        "f1": share(tp, (fn + fp) / 2, "F1", zero_division),
        "geo": np.sqrt(tpr * tnr),
        "iba": (1 + alpha * (tpr - tnr)) * tpr * tnr,
    }
    sizes = counts.support.astype(np.int64) if sample_weight is None else counts.support
    weights = sizes if sizes.any() else None
    means = {key: float(np.average(values, weights=weights)) for key, values in scores.items()}
    columns = {key: values.tolist() for key, values in (scores | {"sup": sizes}).items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if output_dict:
        totals = {f"avg_{key}": mean for key, mean in means.items()}
        return dict(zip(names, rows, strict=True)) | totals | {"total_support": sizes.sum().item()}
    rows.append(means | {"sup": sizes.sum().item()})
    return _as_text([*names, _TOTAL], rows, check_count("digits", digits, 0))


def _as_text(names: list[str], rows: list[dict[str, Any]], digits: int) -> str:
    width = max(digits, *map(len, names))

    def line(name: str, cells: Any) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    *classes, total = (
        line(
            name,
            [round(x, digits) if key == "sup" else f"{x:.{digits}f}" for key, x in row.items()],
        )
        for name, row in zip(names, rows, strict=True)
    )
    return "\n".join([line("", rows[0]), "".join(classes), total])
