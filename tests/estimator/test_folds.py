import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from steelyard.estimator.base import Training
from steelyard.estimator.folds import copy_groups, make_splits
from steelyard.estimator.wrapping import draw_by_weight, out_of_fold


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_copies_share_a_number(container):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    assert copy_groups(container(np.tile(rows, (3, 1)))).tolist() == list(range(50)) * 3


def test_rows_that_are_alike_by_chance_stay_apart():
    answers = np.random.default_rng(0).integers(2, size=(1000, 3))
    assert len(set(copy_groups(answers))) == 1000


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_and_every_training_fold_has_a_class_of_two_rows(seed):
    rng = np.random.default_rng(seed)
    codes, groups = (
        np.r_[2, 2, rng.random(198) < 0.2].astype(int),
        np.r_[0, 1, rng.integers(40, size=198)],
    )
    splits = make_splits(5, np.zeros((200, 1)), codes, groups, seed)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(200))
    for train, held in splits:
        assert not set(groups[train]) & set(groups[held])
        assert set(codes[train]) == {0, 1, 2}


def test_a_memoriser_learns_nothing_from_copied_noise():
    rng = np.random.default_rng(0)
    X, codes = np.tile(rng.normal(size=(300, 4)), (3, 1)), np.tile(rng.integers(2, size=300), 3)
    training = Training(X, np.arange(2), codes, np.ones(900), 1 - np.eye(2)[None])
    _, scores = out_of_fold(KNeighborsClassifier(1), training, make_splits(5, X, codes, None, 0))
    assert np.mean(scores.argmax(axis=1) == codes) == pytest.approx(0.5, abs=0.08)


def test_rows_are_drawn_by_weight_and_no_class_is_lost():
    y, weights = np.array([0, 0, 0, 0, 0, 1]), np.array([4, 2, 0, 0, 0, 1e-9])
    assert np.bincount(draw_by_weight(y, weights, 0)).tolist() == [4, 2, 0, 0, 0, 1]
