from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from steelyard.errors import InputError, ModelFileError
from steelyard.trees import Forest
from steelyard.trees.binning import bin_table
from steelyard.trees.from_lightgbm import from_lightgbm
from steelyard.trees.growing import Growth, grow_tree
from steelyard.trees.random_forests import extra_trees


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).round(1)
    X[:, 1] = rng.integers(40, size=n_rows)
    y = (X[:, 0] + X[:, 2] > 0).astype(int) + (X[:, 1] % 3 == 0)
    X[rng.random(n_rows) < 0.2, 0] = np.nan
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    return X, y


def odd_rows(n_rows):
    X = table(n_rows, 1)[0]
    X[::3, 2], X[::7, 1], X[::11, 1], X[::13, 0], X[::17, 3] = np.nan, 77, -1, np.inf, -np.inf
    return X


def boosted(n_classes=3, categorical=(1,), **options):
    X, y = table(800, 0)
    objective = {"objective": "multiclass", "num_class": 3} if n_classes == 3 else {}
    options = {"objective": "binary", "verbose": -1, "num_threads": 1} | objective | options
    data = lightgbm.Dataset(X, y % n_classes, categorical_feature=list(categorical))
    return lightgbm.train(options, data, 12)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"categorical": ()}, {"min_data_in_leaf": 1000}])
def test_gives_the_raw_scores_of_lightgbm_exactly(n_classes, options):
    booster = boosted(n_classes, **options)
    forest = from_lightgbm(booster.dump_model())
    forest._check_state()
    for n_rows in (1, 70, 300, 9001):
        X = odd_rows(n_rows)
        raw = booster.predict(X, raw_score=True, num_threads=1).reshape(n_rows, -1)
        np.testing.assert_array_equal(forest.scores(X), raw)


def test_the_first_trees_are_the_first_rounds():
    booster, X = boosted(), odd_rows(50)
    first = from_lightgbm(booster.dump_model()).part(0, 3 * 5)
    first._check_state()
    raw = booster.predict(X, raw_score=True, num_iteration=5, num_threads=1)
    np.testing.assert_array_equal(first.scores(X), raw)


def test_parts_join_to_the_whole():
    forest, X = from_lightgbm(boosted().dump_model()), odd_rows(50)
    joined = Forest.join([forest.part(0, 7), forest.part(7, 8), forest.part(8, forest.n_trees)])
    joined._check_state()
    np.testing.assert_array_equal(joined.scores(X), forest.scores(X))


@pytest.mark.parametrize("min_samples_leaf", [1, 10])
@pytest.mark.parametrize("n_levels", [0, 40])
def test_a_row_scores_the_same_in_a_batch_of_any_size(min_samples_leaf, n_levels):
    X, y = table(600, 0)
    binned = bin_table(X, np.array([0, n_levels, 0, 0]), y)
    forest = Forest.join([grow_tree(binned, Growth(2, min_samples_leaf), x)[0] for x in range(20)])
    assert bool(len(forest.category_sets)) == bool(n_levels)
    X = odd_rows(9001)
    in_parts = np.vstack([forest.scores(part) for part in np.array_split(X, 70)])
    np.testing.assert_array_equal(forest.scores(np.asfortranarray(X)), in_parts)
    assert forest._index is not None


@pytest.mark.parametrize("option", ["zero_as_missing", "linear_tree"])
def test_what_cannot_be_exported_is_refused(option):
    with pytest.raises(InputError, match=option):
        from_lightgbm(boosted(**{option: True}).dump_model())


def test_rows_of_another_width_are_refused():
    with pytest.raises(InputError, match="4 features"):
        from_lightgbm(boosted().dump_model()).scores(np.zeros((2, 3)))


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("splits", (0, 0), 4),
        ("splits", (0, 0), -1),
        ("splits", (0, 1), 10_000),
        ("splits", (0, 1), -1),
        ("splits", (1, 2), 0),
        ("splits", (0, 3), 200),
        ("splits", (0, 3), -10_000),
        ("roots", 0, 10_000),
        ("columns", 0, 3),
        ("sizes", (0, 0), 1),
        ("thresholds", 0, np.nan),
        ("values", 0, np.inf),
    ],
)
def test_a_damaged_forest_is_refused(name, position, value):
    forest = from_lightgbm(boosted().dump_model())
    damaged = getattr(forest, name).copy()
    damaged[position] = value
    with pytest.raises(ModelFileError):
        replace(forest, **{name: damaged})._check_state()


def test_extra_trees_share_thresholds_and_still_part_their_training_rows():
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(200, 3)).round(2), rng.integers(2, size=200)
    forest = extra_trees(bin_table(X, np.zeros(3, int), codes), 60)
    assert len(np.unique(forest.thresholds)) < 800 < len(forest.thresholds) / 5
    np.testing.assert_array_equal(forest.scores(X)[:, 1], 60 * codes)
