import numpy as np
import pytest

from steelyard.evaluation.bootstrap import PeriodSums, variance_inflation


def test_sums_by_period_do_not_depend_on_the_batches():
    rng = np.random.default_rng(0)
    times, values = rng.uniform(0, 4e7, 5000), np.c_[np.ones(5000), rng.random(5000)]
    whole, parts = PeriodSums(2), PeriodSums(2)
    whole.add(times, values)
    for rows in np.array_split(rng.permutation(5000), 7):
        parts.add(times[rows], values[rows])
    for one, other in zip(whole.periods(), parts.periods(), strict=True):
        np.testing.assert_allclose(one, other)
    for first, last, sums in zip(*whole.periods(), strict=True):
        assert sums == pytest.approx(values[(times >= first) & (times <= last)].sum(axis=0))


def test_a_season_widens_the_interval_and_independent_periods_mostly_do_not():
    noise = np.random.default_rng(0).normal(size=(200, 8))
    season = 4 * np.sin(np.linspace(0, 2 * np.pi, 8))
    assert np.mean([variance_inflation(series) > 1 for series in noise]) < 0.4
    assert np.median([variance_inflation(series) for series in noise + season]) > 4
