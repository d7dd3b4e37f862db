"""Which history features a short or drifting log gets."""

import numpy as np
import pandas as pd

from steelyard.auto.rows import Rows
from steelyard.auto.validation import recency

DAY = 86_400


def make_log(rows, ids, seed=0, trait=0.0):
    rng = np.random.default_rng(seed)
    customer = rng.integers(ids, size=rows)
    odds = -2.2 + trait * rng.normal(size=ids)[customer]
    return pd.DataFrame(
        {
            "time": pd.to_datetime(np.sort(rng.integers(200 * DAY, size=rows)), unit="s"),
            "customer": customer,
            "fraud": (rng.random(rows) < 1 / (1 + np.exp(-odds))).astype(int),
        }
    )


def kinds(model):
    return {(x.kind, x.entity) for x in model.recipe_.features}


def test_noise_keeps_the_core_and_promises_no_saving(fit_log):
    log = make_log(4000, 210)
    log[[f"x{at}" for at in range(20)]] = np.random.default_rng(1).normal(size=(4000, 20))
    model = fit_log(log, entities="customer")
    assert {("rate", "customer"), ("since", "customer")} <= kinds(model)
    assert model.promise_.savings < 0.02


def test_an_entity_that_seldom_returns_is_judged_on_its_whole_past(fit_log):
    model = fit_log(make_log(4000, 700, trait=2.0), entities="customer")
    rates = [x.window for x in model.recipe_.features if x.kind == "rate" and x.entity]
    assert max(rates) > 180 * DAY * 1e6


def test_a_busy_entity_whose_past_says_nothing_needs_only_a_short_history(fit_log):
    assert fit_log(make_log(4000, 30), entities="customer").recipe_.reach < 70 * DAY * 1e6


def test_a_mean_that_tells_the_date_is_no_feature(fit_log):
    log, rng = make_log(5000, 50), np.random.default_rng(1)
    log["price"] = np.linspace(10, 30, 5000) + 4 * rng.normal(size=5000)
    log["fraud"] = (rng.random(5000) < np.linspace(0.02, 0.3, 5000)).astype(int)
    model = fit_log(log, entities="customer")
    assert not {("mean", "customer"), ("rate", "")} & kinds(model)


def half_lives(changes):
    rng, ones, order = np.random.default_rng(0), np.ones(4000), np.arange(4000)
    x = rng.normal(size=(4000, 2))
    codes = (np.where(changes & (order > 2400), x[:, 0], x[:, 1]) + rng.normal(size=4000)) > 1.5
    rows = Rows(x, np.zeros(2, int), codes.astype(np.intp), 2, ones, order, ones, order)
    return recency.choose_half_lives(rows, order, None)


def test_old_rows_fade_only_after_a_change():
    assert half_lives(False) == []
    assert 0 < max(half_lives(True)) < 1 / 3


def test_half_lives_that_the_periods_cannot_tell_apart_are_all_kept(monkeypatch):
    losses = {np.inf: 90.5, 1 / 3: 89, 1 / 6: 85.5, 1 / 12: 85.4, 1 / 24: 84.5}
    monkeypatch.setattr(recency, "_loss", lambda *arguments: losses[arguments[-1]])
    assert half_lives(False) == [1 / 6, 1 / 12, 1 / 24]
