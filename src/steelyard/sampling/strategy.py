"""imbalanced-learn's `sampling_strategy`, read into one thing: the rows wanted of each class."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from steelyard._support.names import locate
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.estimator.inputs import as_labels, check_target
from steelyard.estimator.parameters import check_option

OVER, UNDER, CLEAN = "over-sampling", "under-sampling", "clean-sampling"
BYPASS = "bypass"


def wanted_counts(
    strategy: Any, kind: str, classes: np.ndarray, counts: np.ndarray, codes: np.ndarray
) -> dict[int, int]:
    """The final count of each class to resample, by its code. Cleaning gets today's counts."""
    if callable(strategy):
        strategy = strategy(classes[codes])
    if isinstance(strategy, str):
        named = _named_classes(strategy, kind, counts)
        level = {OVER: counts.max(), UNDER: counts[rarest(counts)]}
        return {code: int(level.get(kind, counts[code])) for code in named}
    if kind == CLEAN:
        if isinstance(strategy, Iterable) and not isinstance(strategy, Mapping):
            return {code: int(counts[code]) for code in _codes_of(list(strategy), classes)}
        raise InputError(
            f"sampling_strategy={strategy!r} asks for a number of rows, which this sampler "
            "leaves to the data. Give a list of the classes that may lose rows, or 'auto'."
        )
    if isinstance(strategy, Mapping):
        return _given_counts(strategy, kind, classes, counts)
    if isinstance(strategy, Real) and 0 < float(strategy) <= 1:
        return _counts_at_ratio(float(strategy), kind, counts)
    raise InputError(
        f"sampling_strategy={strategy!r} cannot be used. Give 'auto', a ratio of the rare class "
        "to the common one that is above 0 and at most 1, or a dict of the rows wanted by class."
    )


def by_label(
    wanted: dict[int, int], kind: str, classes: np.ndarray, counts: np.ndarray
) -> dict[Any, int]:
    """As imbalanced-learn states them: for a sampler that adds, the rows to add."""
    labels, already = classes.tolist(), counts if kind == OVER else np.zeros_like(counts)
    return {labels[code]: count - int(already[code]) for code, count in wanted.items()}


def check_sampling_strategy(
    sampling_strategy: Any, y: Any, sampling_type: str, **kwargs: Any
) -> Any:
    """What a sampler's `sampling_strategy_` would be for these labels.

    Parameters
    ----------
    sampling_strategy : str, float, dict, list or callable
    y : labels
    sampling_type : {"over-sampling", "under-sampling", "clean-sampling", "ensemble", "bypass"}
        The last two give the strategy back as it is.
    **kwargs
        Passed on to a callable strategy.

    Examples
    --------
    >>> check_sampling_strategy("auto", [0, 0, 0, 1], "over-sampling")
    {1: 2}
    """
    check_option("sampling_type", sampling_type, (OVER, UNDER, CLEAN, "ensemble", BYPASS))
    if sampling_type in ("ensemble", BYPASS):
        return sampling_strategy
    labels = check_target_type(y)
    classes, codes = check_target(labels, len(labels))
    strategy = sampling_strategy(y, **kwargs) if callable(sampling_strategy) else sampling_strategy
    counts = np.bincount(codes)
    wanted = wanted_counts(strategy, sampling_type, classes, counts, codes)
    return by_label(wanted, sampling_type, classes, counts)


def check_target_type(y: Any, indicate_one_vs_all: bool = False) -> Any:
    """Labels as a vector. One-hot labels become the numbers of their columns.

    Parameters
    ----------
    y : labels, as a vector or one-hot
    indicate_one_vs_all : bool, default=False
        Whether to return also whether they were one-hot.

    Examples
    --------
    >>> check_target_type([[0, 1], [1, 0]]).tolist()
    [1, 0]
    """
    cells = y.toarray() if sparse.issparse(y) else np.asarray(y)
    one_hot = cells.ndim == 2 and cells.shape[1] > 1
    if one_hot:
        is_set = cells == 1
        odd = np.flatnonzero((is_set.sum(axis=1) != 1) | (~is_set & (cells != 0)).any(axis=1))
        if len(odd):
            raise InputError(
                f"y has {cells.shape[1]} columns but is not one-hot: row {odd[0] + 1:,} is not a "
                "single 1 among zeros. Multilabel and multioutput targets cannot be resampled."
            )
    labels = is_set.argmax(axis=1) if one_hot else as_labels(y)
    return (labels, one_hot) if indicate_one_vs_all else labels


def rarest(counts: np.ndarray) -> int:
    """The smallest class that has rows: zero weights can leave one with none."""
    return int(np.where(counts > 0, counts, np.inf).argmin())


def _named_classes(name: str, kind: str, counts: np.ndarray) -> list[int]:
    every, least, most = np.flatnonzero(counts).tolist(), rarest(counts), int(counts.argmax())
    groups = {
        "minority": [least],
        "majority": [most],
        "not minority": [code for code in every if code != least],
        "not majority": [code for code in every if code != most],
        "all": every,
    }
    groups["auto"] = groups["not majority" if kind == OVER else "not minority"]
    del groups["majority" if kind == OVER else "minority"]
    if name not in groups:
        raise InputError(
            f"sampling_strategy={name!r} is not one for a sampler that "
            f"{'adds' if kind == OVER else 'removes'} rows. Use one of {listed(groups)}."
        )
    return groups[name]


def _counts_at_ratio(ratio: float, kind: str, counts: np.ndarray) -> dict[int, int]:
    """A class that is already at the ratio or better keeps its size."""
    nudge = 1 + 1e-12  # 0.29 * 100 is just under 29.
    if kind == OVER:
        sizes = np.maximum(counts, int(counts.max() * ratio * nudge))
    else:
        sizes = np.minimum(counts, counts[rarest(counts)] / ratio * nudge)
    return {code: int(sizes[code]) for code in _named_classes("auto", kind, counts)}


def _given_counts(
    strategy: Mapping[Any, Any], kind: str, classes: np.ndarray, counts: np.ndarray
) -> dict[int, int]:
    wanted = dict(zip(_codes_of(list(strategy), classes), strategy.values(), strict=True))
    for code, count in wanted.items():
        asks = f"sampling_strategy asks for {count} rows of class {str(classes[code])!r}"
        if not isinstance(count, Integral) or int(count) < 0:
            raise InputError(f"{asks}. Give a whole number, 0 or more.")
        if count and not counts[code]:
            raise InputError(f"{asks}, but all of its rows have a weight of zero.")
        if (count < counts[code]) if kind == OVER else (count > counts[code]):
            does, bound = ("adds", "at least") if kind == OVER else ("removes", "at most")
            raise InputError(
                f"{asks}, which has {counts[code]:,}, but this sampler only {does} rows. "
                f"Ask for {bound} {counts[code]:,}."
            )
    return {code: int(wanted[code]) for code in sorted(wanted)}


def _codes_of(labels: list[Any], classes: np.ndarray) -> list[int]:
    codes = []
    for label, code in zip(labels, locate(labels, list(classes)), strict=True):
        if code is None:
            raise InputError(
                f"sampling_strategy names the class {str(label)!r}, but the classes are "
                f"{listed(classes)}.{did_you_mean(label, classes)}"
            )
        codes.append(code)
    return codes
