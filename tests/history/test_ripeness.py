"""Telling labels that are still due from a quiet week."""

import numpy as np
import pytest

from steelyard.datasets import simulate_card_log
from steelyard.history import HistoryFeatures
from steelyard.history.events import LABEL, TIME
from steelyard.history.label_maturity import find_unripe


@pytest.fixture(scope="module", params=range(6))
def opened(request):
    log = simulate_card_log(30_000, request.param, days=90)
    model = HistoryFeatures("terminal", "time", label_delay="7d", columns=[], windows="1d")
    return model.fit(log, log["fraud"]).recipe_.log, model.events_


def test_a_finished_log_is_left_whole(opened):
    assert find_unripe(*opened) is None


@pytest.mark.parametrize("trickle", [False, True])
def test_the_last_delay_of_a_fresh_export_is_noticed(opened, trickle):
    log, events = opened
    delay, ages = log.outcomes.delay, events[TIME].max() - events[TIME]
    waits = delay * (np.random.default_rng(0).uniform(0.2, 1, len(ages)) if trickle else 1)
    unripe = find_unripe(log, events.replacing({LABEL: events[LABEL] * (ages >= waits)}))
    assert unripe.after == events[TIME].max() - delay
