"""Make a class of any table rare."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from steelyard.errors import InputError


def make_imbalance(
    X: Any,
    y: Any,
    *,
    sampling_strategy: Any = None,
    random_state: Any = None,
    verbose: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """`X` and `y` with only so many random rows of some classes, in the types that came in.

    Parameters
    ----------
    X : array, sparse matrix or frame
    y : labels
    sampling_strategy : dict or callable
        The rows to keep by label, or a function of `y` that gives them. Other classes stay whole.
    random_state : int, RandomState, Generator or None, default=None
    verbose : bool, default=False
        Whether to print the classes' sizes before and after.
    **kwargs
        Passed on to a callable strategy.

    Examples
    --------
    >>> make_imbalance([[1], [2], [3], [4]], [0, 0, 1, 1], sampling_strategy={1: 1})[1]
    [0, 0, 1]
    """
    from steelyard import sampling  # The simulators should not wait for its compiled loops.

    if kwargs and not callable(sampling_strategy):
        raise InputError(f"{next(iter(kwargs))} is for a sampling_strategy that is a function.")
    counts = sampling_strategy(y, **kwargs) if callable(sampling_strategy) else sampling_strategy
    if not isinstance(counts, Mapping):
        raise InputError(
            "sampling_strategy must be a dictionary of the rows to keep by label, or a function "
            f"that gives one, not {counts!r}."
        )
    sampler = sampling.RandomUnderSampler(sampling_strategy=counts, random_state=random_state)
    rows, labels = sampler.fit_resample(X, y)
    if verbose:
        for when, values in (("before", y), ("after", labels)):
            sizes = Counter(sampling.check_target_type(values).tolist())
            print(f"Rows by class {when}: {dict(sizes)}")
    return rows, labels
