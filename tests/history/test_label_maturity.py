"""Telling labels that are still due from a quiet week."""

import numpy as np
import pytest

from steelyard.datasets import simulate_card_log
from steelyard.history import HistoryFeatures
from steelyard.history.events import LABEL, TIME
from steelyard.history.label_maturity import find_immature_labels
from steelyard.history.planning import plan
from steelyard.history.timeline import A_DAY


@pytest.fixture(scope="module", params=range(6))
def opened(request):
    log = simulate_card_log(30_000, request.param, days=90)
    model = HistoryFeatures("terminal", "time", label_delay="7d", columns=[], windows="1d")
    return model.fit(log, log["fraud"]).recipe_.log, model.events_


def test_a_finished_log_is_left_whole(opened):
    assert find_immature_labels(*opened) is None


@pytest.mark.parametrize("trickle", [False, True])
def test_the_last_delay_of_a_fresh_export_is_noticed(opened, trickle):
    log, events = opened
    delay, ages = log.outcomes.delay, events[TIME].max() - events[TIME]
    waits = delay * (np.random.default_rng(0).uniform(0.2, 1, len(ages)) if trickle else 1)
    immature = find_immature_labels(log, events.replacing({LABEL: events[LABEL] * (ages >= waits)}))
    assert immature.after == events[TIME].max() - delay


@pytest.mark.parametrize("days", [-20_000, 120, 27_000])
def test_one_stray_time_moves_neither_the_end_nor_the_windows(opened, days):
    log, events = opened
    times, end = events[TIME].copy(), events[TIME].max()
    fresh = events.replacing({LABEL: events[LABEL] * (times <= end - log.outcomes.delay)})
    times[100] += days * A_DAY
    strayed = fresh.replacing({TIME: times})
    assert find_immature_labels(log, strayed).after == end - log.outcomes.delay
    assert plan(log, strayed).features == plan(log, fresh).features
    assert "row 101 " in log.timeline.name_outliers(strayed)
