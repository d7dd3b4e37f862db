"""The held-out comparisons that all checks share."""

import numpy as np
import pytest

from steelyard.auto.validation.label_tests import (
    agree_within,
    clearly_better,
    has_bursts,
    has_trend,
    leave_one_out,
)

PLACES = np.arange(4000)


def labels(log_odds, seed=0):
    return 1 * (np.random.default_rng(seed).logistic(size=len(PLACES)) < log_odds)


def test_a_row_is_scored_from_the_others_of_its_group():
    groups, truth = PLACES[:60] % 7, labels(0)[:60].astype(float)
    others = [np.delete(truth, row)[np.delete(groups, row) == groups[row]] for row in range(60)]
    expected = [(x.sum() + 3 * truth.mean()) / (len(x) + 3) for x in others]
    assert leave_one_out(groups, truth, 3) == pytest.approx(expected)


def test_a_gain_must_be_large_and_of_many_units():
    losses = np.ones(1000)
    assert clearly_better(0.9 * losses, than=losses)
    assert not clearly_better(0.999 * losses, than=losses)
    assert not clearly_better(losses, than=losses + 100 * (PLACES[:1000] < 3))


@pytest.mark.parametrize("seed", range(10))
def test_noise_shows_nothing(seed):
    y = labels(-2.5, seed)
    assert not (has_trend(PLACES, y) or has_bursts(PLACES, y) or agree_within(PLACES // 10, y))


@pytest.mark.parametrize(
    "effect",
    [PLACES / 800 - 5, 3 * (PLACES > 2500) - 4, (PLACES / 1000 - 2) ** 2 - 4],
    ids=["slope", "step", "bowl"],
)
def test_a_smooth_effect_is_a_trend_and_has_no_bursts(effect):
    assert has_trend(PLACES, labels(effect)) and not has_bursts(PLACES, labels(effect))


def test_bad_periods_are_bursts():
    assert has_bursts(PLACES, labels(3.5 * (PLACES // 50 % 20 == 9) - 3.5))
