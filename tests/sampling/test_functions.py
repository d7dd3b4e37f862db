import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from steelyard import InputError
from steelyard.sampling import BaseSampler, FunctionSampler
from support import blobs


def near_centre(X, y, reach):
    kept = np.abs(X).max(axis=1) < reach
    return X[kept], y[kept]


def test_weights_and_the_index_follow_the_rows_that_a_function_keeps():
    X, y = blobs(40, 10)
    frame, kept = pd.DataFrame(X, index=np.arange(50) * 2), np.abs(X).max(axis=1) < 1
    sampler = FunctionSampler(func=near_centre, kw_args={"reach": 1})
    rows, labels, weights = sampler.fit_resample(frame, y, np.arange(1.0, 51))
    pd.testing.assert_frame_equal(rows, frame[kept])
    np.testing.assert_equal((labels, weights), (y[kept], np.arange(1.0, 51)[kept]))


def test_weights_cannot_follow_rows_that_a_function_makes_up():
    X, y = blobs(40, 10)
    sampler = FunctionSampler(func=lambda X, y: (X + 1, y))
    np.testing.assert_array_equal(sampler.fit_resample(X, y)[0], X + 1)
    with pytest.raises(InputError, match="weights cannot follow"):
        sampler.fit_resample(X, y, np.arange(1.0, 51))


def test_without_validation_anything_goes():
    sampler = FunctionSampler(func=lambda X, y: (X[:1], y[:1]), validate=False)
    assert sampler.fit_resample(["a text", "another"], [0.5, 1.5]) == (["a text"], [0.5])


def test_sparse_can_be_refused():
    with pytest.raises(TypeError, match="accept_sparse"):
        FunctionSampler(accept_sparse=False).fit_resample(sparse.eye_array(3), [0, 0, 1])


def test_a_subclass_gets_its_strategy_read():
    class First(BaseSampler):
        _sampling_type = "under-sampling"

        def _fit_resample(self, X, y):
            start = np.sum(y == 0) - self.sampling_strategy_[0]
            return X[start:], y[start:]

    assert First(0.5).fit(*blobs(40, 10)).sample_indices_.tolist() == list(range(20, 50))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, list])
def test_rows_that_a_function_makes_up_come_in_the_same_container(container):
    X, y = blobs(40, 10)
    rows, _ = FunctionSampler(func=lambda X, y: (X + 1, y)).fit_resample(container(X), y)
    assert type(rows) is container
    np.testing.assert_array_equal(rows, X + 1)
