"""A log's span does not rest on a few rows."""

import numpy as np
import pytest

from steelyard.numerics.time_span import TimeSpan

DAY = 86_400


def sound_times(shape):
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 180, 5000)
    if shape == "office hours":
        days = days[(days % 7 < 5) & (days % 1 < 0.3)]
    if shape == "growing":
        days = 180 * np.sqrt(rng.random(5000))
    if shape == "monthly":
        days = days // 30 * 30
    if shape == "two seasons":
        days[days > 120] += 365
    return (days * DAY).astype(np.int64)


@pytest.mark.parametrize("shape", ["even", "office hours", "growing", "monthly", "two seasons"])
@pytest.mark.parametrize("strays", [[], [27_000], [-20_000], [2000] * 40, range(-9000, -900, 200)])
def test_the_span_is_that_of_the_sound_times(shape, strays):
    sound = sound_times(shape)
    times = np.r_[np.array(strays, np.int64) * DAY, sound]
    span = TimeSpan.of(times)
    assert (span.first, span.last) == (sound.min(), sound.max())
    assert np.flatnonzero(span.outliers(times)).tolist() == list(range(len(strays)))


def test_times_scattered_over_the_next_year_do_not_draw_the_end_after_them():
    times = np.r_[sound_times("even"), np.linspace(180, 545, 100) * DAY]
    assert TimeSpan.of(times).last < 183 * DAY


@pytest.mark.parametrize("times", [[5.0], [1.0, np.nan, 900.0], [3.0] * 50 + [4.0]])
def test_too_few_times_to_tell_give_their_range(times):
    assert TimeSpan.of(np.array(times)) == TimeSpan(np.nanmin(times), np.nanmax(times))


def test_outliers_are_named():
    times = np.r_[np.arange(100), 5000, np.arange(100)]
    assert "in row 101." in TimeSpan.of(times).name_outliers(times, "t", str)
    assert TimeSpan.of(times[:100]).name_outliers(times[:100], "t", str) is None
