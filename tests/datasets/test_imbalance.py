import numpy as np
import pytest

from steelyard import InputError
from steelyard.datasets import make_imbalance


def test_make_imbalance():
    X, y = np.arange(110.0)[:, None], np.repeat([0, 1], [90, 20])
    _, labels = make_imbalance(
        X, y, sampling_strategy=lambda y, share: {1: int(share * y.sum())}, share=0.25
    )
    assert np.bincount(labels).tolist() == [90, 5]
    with pytest.raises(InputError, match="dictionary"):
        make_imbalance(X, y, sampling_strategy="auto")
