import numpy as np

from steelyard.numerics.association import association


def test_a_trend_a_bend_and_a_missing_value_stand_out_and_noise_passes_at_most_by_its_chance():
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(600, 2000)), (np.arange(600) % 4 == 0).astype(int)
    X[:, 0] += 0.7 * codes
    X[:, 1] *= 1 + 2 * codes
    X[rng.random(600) < 0.3 * codes, 2] = np.nan
    chances, _ = association(X, codes, 2)
    assert set(np.argsort(chances)[:3]) == {0, 1, 2}
    assert 0.02 < np.mean(chances[3:] < 0.05) < 0.065
