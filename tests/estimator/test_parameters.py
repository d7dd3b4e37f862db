import dataclasses
import inspect

import numpy as np
import pytest
from dask.base import tokenize

from steelyard.linear import NewtonLogisticRegression


def test_declared_parameters_make_the_constructor():
    assert list(inspect.signature(NewtonLogisticRegression).parameters)[:2] == ["alpha", "l1_ratio"]
    assert vars(NewtonLogisticRegression(2.0, max_iter=7)) == {
        "alpha": 2.0,
        "l1_ratio": 0.0,
        "class_weight": None,
        "fit_intercept": True,
        "tol": 1e-8,
        "max_iter": 7,
    }
    with pytest.raises(TypeError):
        NewtonLogisticRegression(2.0, False)


def test_models_with_the_same_parameters_are_not_mistaken_for_each_other():
    X = np.arange(4.0)[:, None]
    first, second = (NewtonLogisticRegression().fit(X, y) for y in ([0, 0, 1, 1], [1, 1, 0, 0]))
    assert not dataclasses.is_dataclass(first)
    assert first != second
    assert tokenize(first) != tokenize(second)
