"""An estimator's parameters: declaring them, and checking and reading their values."""

import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from steelyard._support.frames import find_columns
from steelyard.decisions.costs import label_position
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.numerics.arrays import Floats, Ints

Estimator = TypeVar("Estimator", bound=type)


@dataclass_transform(eq_default=False)
def parameters(cls: Estimator) -> Estimator:
    """Write the `__init__` that scikit-learn asks for, from the class's own annotated names.

    Those after `_: KW_ONLY` are keywords. The class does not stay a dataclass, because Dask and
    others copy and hash one by its fields alone, which would lose all that was fitted.
    """
    dataclass(cls, eq=False, repr=False, match_args=False)
    delattr(cls, "__dataclass_fields__")
    # Every clone reads the signature several times, which can take longer than a small fit.
    constructor = vars(cls)["__init__"]
    constructor.__signature__ = inspect.signature(constructor)
    return cls


def seeds(random_state: Any, count: int) -> list[int]:
    """Seeds drawn up front, so that results do not depend on the order in which work runs."""
    if isinstance(random_state, np.random.Generator):
        return list(map(int, random_state.integers(2**31 - 1, size=count)))
    draw = _cached_seeds if isinstance(random_state, Integral) else _drawn_seeds
    return list(draw(random_state, count))


def _drawn_seeds(random_state: Any, count: int) -> tuple[int, ...]:
    return tuple(check_random_state(random_state).randint(2**31 - 1, size=count).tolist())


_cached_seeds = lru_cache(16)(_drawn_seeds)  # Seeding a RandomState is a fifth of a small fit.


def check_option(name: str, value: object, options: Collection[object]) -> None:
    if not any(value == option for option in options):
        raise InputError(
            f"{name} must be one of {listed(options, most=40)}, not {value!r}."
            + did_you_mean(value, options)
        )


def check_number(
    name: str, value: Any, low: float, high: float = np.inf, otherwise: str = ""
) -> float:
    """A finite number within bounds. `otherwise`, such as "'auto' or ", names other choices."""
    if not (_is_number(value) and low <= value <= high):
        bounds = f"from {low:g} to {high:g}" if high < np.inf else f"of {low:g} or more"
        raise InputError(f"{name} must be {otherwise}a number {bounds}, not {value!r}.")
    return float(value)


def check_positive(name: str, value: Any, most: float = np.inf, otherwise: str = "") -> float:
    if not (_is_number(value) and 0 < value <= most):
        limit = f" and at most {most:g}" if most < np.inf else ""
        raise InputError(f"{name} must be {otherwise}a number above 0{limit}, not {value!r}.")
    return float(value)


def check_count(name: str, value: Any, least: int = 1, otherwise: str = "") -> int:
    if not (_is_number(value) and isinstance(value, Integral) and int(value) >= least):
        raise InputError(
            f"{name} must be {otherwise}a whole number of {least} or more, not {value!r}."
        )
    return int(value)


def is_share(value: Any) -> bool:
    """Whether a parameter that may be a count is instead a share: a float above 0, up to 1."""
    return _is_number(value) and not isinstance(value, Integral) and 0 < value <= 1


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def check_class_weight(class_weight: Any, classes: np.ndarray, totals: Floats) -> Floats:
    """A factor for each class, from scikit-learn's `class_weight` and each class's total."""
    factors = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        for label, factor in class_weight.items():
            code = label_position(label, classes.tolist(), "class_weight's class")
            factors[code] = check_number("class_weight", factor, 0)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        np.divide(totals.sum() / len(totals), totals, out=factors, where=totals > 0)
    elif class_weight is not None:
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict by label, not {class_weight!r}."
        )
    if np.count_nonzero(factors * totals) < 2:
        raise InputError("Only one class has a class_weight above zero; two are needed.")
    return factors


def check_priors(priors: Any, classes: np.ndarray) -> np.ndarray:
    """Class shares that sum to 1, from "uniform", a mapping by label, or a sequence."""
    if isinstance(priors, str) and priors == "uniform":
        priors = np.ones(len(classes))
    elif isinstance(priors, Mapping | pd.Series):
        labels = classes.tolist()
        given = {label_position(key, labels, "prior's class"): x for key, x in priors.items()}
        if missing := [label for code, label in enumerate(labels) if code not in given]:
            raise InputError(f"priors has no share for {listed(missing)}. Give one for each class.")
        priors = [given[code] for code in range(len(labels))]
    shares = np.asarray(priors)
    if (
        shares.shape != classes.shape
        or shares.dtype.kind not in "iuf"
        or not (np.isfinite(shares) & (shares > 0)).all()
    ):
        raise InputError(
            f"priors must be 'uniform' or a share above 0 for each of {listed(classes)}, "
            f"not {priors!r}."
        )
    return shares / shares.sum()


def named_columns(names: list[str], given: Any, parameter: str) -> list[int]:
    """The positions that a parameter names: by one name or position, or by several."""
    entries = [] if given is None else [given] if isinstance(given, str | Integral) else list(given)
    wanted = [
        names[int(entry)]
        if isinstance(entry, Integral) and -len(names) <= int(entry) < len(names)
        else str(entry)
        for entry in entries
    ]
    return find_columns(wanted, names, f"which {parameter} names")


def undropped_columns(names: list[str], drop: Any) -> Ints:
    kept = np.setdiff1d(np.arange(len(names)), named_columns(names, drop, "drop"))
    if not len(kept):
        raise InputError("Every column is dropped, so there is nothing to learn from.")
    return kept.astype(np.intp)
