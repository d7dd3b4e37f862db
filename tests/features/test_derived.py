import numpy as np
import pandas as pd

from steelyard.features.derived import Crosses
from steelyard.features.scaling import Scaling


def test_a_row_gets_the_figures_of_its_combination():
    rng = np.random.default_rng(0)
    matrix = np.column_stack([rng.integers(6, size=2000), rng.choice([-1.5, 0, 7, np.nan], 2000)])
    codes = (rng.random(2000) < 0.1 + 0.05 * matrix[:, 0]).astype(int)
    step, _ = Crosses.fit(matrix, {(0, 1): 5}, np.array([7, 0]), codes, np.arange(2000) % 5)
    groups = pd.DataFrame(matrix).assign(y=codes).groupby([0, 1], dropna=False)["y"]
    found = step.transform(matrix)
    np.testing.assert_array_equal(found[:, :2], matrix)
    np.testing.assert_allclose(found[:, 3], np.log1p(groups.transform("size") / 2))
    assert np.corrcoef(found[:, 2], np.log(groups.transform("mean")))[0, 1] > 0.98
    unseen = np.array([[6, 0], [np.nan, 7], [1e30, 0], [-3, 0]])
    np.testing.assert_array_equal(step.transform(unseen)[:, 2:], 0)


def test_a_rows_own_label_is_not_in_its_rate():
    rng = np.random.default_rng(0)
    matrix, codes = rng.integers(20, size=(3000, 2)) * 1.0, rng.integers(2, size=3000)
    levels, folds = np.array([20, 20]), np.arange(3000) % 5
    step, crossed = Crosses.fit(matrix, {(0, 1): 5}, levels, codes, folds)
    assert abs(np.corrcoef(crossed[:, 0], codes)[0, 1]) < 0.08
    assert np.corrcoef(step.transform(matrix)[:, 2], codes)[0, 1] > 0.3


def test_scaling_follows_its_knots_and_never_falls():
    rng = np.random.default_rng(0)
    matrix = np.column_stack([rng.lognormal(size=500), rng.poisson(2, 500), rng.random(500) < 0.1])
    for scale in ("standard", "log", "quantile"):
        scaling = Scaling.fit(matrix, np.zeros(3, int), scale)
        knots = scaling.knots.ravel()
        near = np.r_[knots, np.nextafter(knots, -np.inf), rng.normal(2, 3, 200), -np.inf, np.inf]
        values = np.sort(near)
        scaled = scaling.transform(np.tile(values[:, None], 3))
        assert (np.diff(scaled, axis=0) >= 0).all()
        for found, *points in zip(scaled.T, scaling.knots, scaling.values, strict=True):
            np.testing.assert_allclose(found, np.interp(values, *points), atol=1e-12)
