"""Which history features a short or drifting log gets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

from steelyard.auto.rows import Rows
from steelyard.auto.search.cross_fitting import Candidate
from steelyard.auto.search.learners import BLENDED
from steelyard.auto.search.stacking import averaged_over_periods, fit_stack
from steelyard.auto.validation import entity_history, recency
from steelyard.history.online import OnlineAggregator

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


def test_selection_so_far_is_the_same_whatever_the_later_labels(fit_log, monkeypatch):
    log, found = make_log(4000, 210), []
    log[[f"x{at}" for at in range(20)]] = np.random.default_rng(1).normal(size=(4000, 20))
    log["fraud"] |= log.groupby("customer")["x0"].diff() > 2
    other, select = log.copy(), entity_history.select_features
    other.loc[2600:, "fraud"] = log["fraud"][2600:].to_numpy()[::-1]
    monkeypatch.setattr(
        entity_history, "select_features", lambda *x: found.append(select(*x)) or found[-1]
    )
    for rows in (log, other):
        fit_log(rows, entities="customer", method="lda", label_delay=None)
    so_far = [x < log["time"][2600].value / 1000 for x in found]
    assert np.isfinite(found[0][so_far[0]]).any()
    assert_array_equal(*so_far)


def test_a_split_sees_only_the_features_that_were_selected_before_it():
    ones, order = np.ones(9), np.arange(9)
    rows = Rows(np.ones((9, 4)), np.zeros(4, int), order % 2, 2, ones, order, ones, order)
    splits = [(order[:start], order[start : start + 3]) for start in (3, 6)]
    rows = replace(rows, splits=splits, selected_after=np.array([-1, 5, 8]))
    seen = [np.isfinite(rows.seen_by(held).matrix[0]).tolist() for _, held in splits]
    assert seen == [[True, True, False, False], [True, True, True, False]]


def test_a_sender_is_judged_by_its_past_as_a_receiver(fit_log):
    log, rng = make_log(5000, 400), np.random.default_rng(1)
    log["payee"] = rng.integers(400, size=5000)
    was_paid = [
        (log["payee"][max(0, at - 70) : at] == payer).any()
        for at, payer in enumerate(log["customer"])
    ]
    log["fraud"] = (rng.random(5000) < np.where(was_paid, 0.4, 0.02)).astype(int)
    model = fit_log(log[:4500], entities=["customer", "payee"])
    assert model.promise_.savings > 0.2
    spec, new = model.recipe_, log[4500:]
    assert "customer as payee: " in model.reasons(new, 1, history=log[:4500])[:, 0].sum()
    events = spec.log.read(log, log["fraud"])
    is_new = np.arange(5000) >= 4500
    memory = OnlineAggregator(spec, events.where(~is_new))
    whole = spec.measure(events, events)
    assert_array_equal(memory.measure(events.where(is_new)), whole[is_new])


def test_a_column_that_only_names_the_month_or_week_is_no_feature(fit_log):
    log = make_log(3000, 50)
    dates, weather = log["time"].dt, np.random.default_rng(0).integers(5, size=201)
    log = log.assign(a=dates.month_name(), b=dates.isocalendar().week.astype(int) % 9)
    log = log.assign(c=dates.day_of_week, d=weather[dates.day_of_year])
    left_out = fit_log(log, entities="customer").validation_["left_out"]
    assert {"a", "b", "c", "d"} & {*left_out} == {"a", "b"}


def test_one_bad_period_does_not_set_the_level_of_all_later_rows():
    rng, ones, order = np.random.default_rng(0), np.ones(12_000), np.arange(12_000)
    x = rng.normal(size=12_000)
    codes = (rng.random(12_000) < expit(x - 3 + 2.5 * (order // 2000 == 1))).astype(np.intp)
    splits = [(order[:0], held) for held in np.split(order, 6)]
    rows = Rows(x[:, None], np.zeros(1, int), codes, 2, ones, order, ones, order, splits=splits)
    candidates = [Candidate(BLENDED[0], np.c_[0 * x, x], 0.0)]
    pooled = fit_stack(candidates, rows, order, 1)
    averaged = averaged_over_periods(pooled, rows, order)
    level = np.diff(averaged.logits(order)).ravel()
    assert np.polyfit(x, level, 1) == pytest.approx([1, -3 + 2.5 / 6], abs=0.1)
    assert np.diff(pooled.logits(order)).mean() > level.mean() + 0.25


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
