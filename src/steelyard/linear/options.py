"""Checks on numeric options and on class priors."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from steelyard.decision import label_position
from steelyard.errors import InputError, listed


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        bounds = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
        raise InputError(f"{name} must be a number {bounds}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of 1 or more, not {value!r}.")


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
