"""The properties that make history features safe, on seeded awkward logs."""

import numpy as np
import pandas as pd
import pytest
from history_reference import START, awkward_log, reference
from numpy.testing import assert_allclose, assert_array_equal

from steelyard.history import HistoryFeatures
from steelyard.history.events import TIME
from steelyard.history.features import KINDS
from steelyard.history.online import OnlineAggregator
from steelyard.history.values import HistoryValues

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
HOUR = pd.Timedelta(hours=1)
LABELS = [{"label_delay": "3h"}, {"label_delay": 0}, {"label_time": "reported"}]


@pytest.fixture(params=range(6))
def case(request):
    log = awkward_log(request.param)
    windows = ["1h", "4h", "12h"] if request.param % 2 else None
    model = HistoryFeatures(["card", "shop"], "time", windows=windows, **LABELS[request.param % 3])
    return model, log, model.fit_transform(log.drop(columns="fraud"), log["fraud"]).to_numpy()


def arrivals(model, log):
    if model.label_time:
        return log["reported"].fillna(START + 1000 * HOUR)
    return log["time"] + pd.Timedelta(model.label_delay)


def test_values_equal_the_plain_reference(case):
    model, log, whole = case
    delay = None if model.label_time else pd.Timedelta(model.label_delay).total_seconds()
    assert model.windows is None or {x.kind for x in model.recipe_.features} == set(KINDS)
    assert_allclose(whole, reference(log, model.recipe_, delay), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("hours", [7, 20, 33])
def test_the_future_changes_nothing(case, hours):
    model, log, whole = case
    now = START + hours * HOUR
    past = (log["time"] <= now).to_numpy()
    assert_array_equal(model.transform(log[past], history="none"), whole[past])

    changed = log.copy()
    for column in ("card", "shop", "channel", "amount"):
        changed.loc[~past, column] = log.loc[~past, column].to_numpy()[::-1]
    due = (arrivals(model, log) > now) | (log["time"] >= now)
    for labels in (1 - log["fraud"], np.nan):
        changed["fraud"] = log["fraud"].mask(due, labels)
        assert_array_equal(model.transform(changed, history="none")[past], whole[past])


def test_the_order_of_the_file_changes_nothing(case):
    model, log, whole = case
    order = np.random.default_rng(0).permutation(len(log))
    assert_array_equal(model.transform(log.iloc[order], history="none"), whole[order])


@pytest.mark.parametrize("size", [1, 16])
def test_batches_and_single_rows_agree_with_the_whole(case, size):
    model, log, whole = case
    log = log.sort_values("time")
    for start in range(0, len(log), max(size, 4)):
        rows = log[start : start + size]
        assert_array_equal(model.transform(rows, history=log[:start]), whole[rows.index])


def test_overlap_counts_once_and_lends_its_labels(case):
    model, log, _ = case
    log = pd.concat([log, log[::5]], ignore_index=True).sort_values("time")  # True repeats.
    whole = model.transform(log, history="none")
    rows = log[30:]
    for history in (log[:60], log):
        assert_array_equal(model.transform(rows, history=history), whole[30:])
    bare = rows.drop(columns=["fraud", "reported"])
    assert_array_equal(model.transform(bare, history=log), whole[30:])


def test_nothing_beyond_the_reach_matters(case):
    model, log, whole = case
    recipe, last = model.recipe_, (log["time"] >= START + 36 * HOUR).to_numpy()
    events = recipe.log.read(log, log["fraud"])
    near = events.where(events[TIME] >= events[TIME][last].min() - recipe.reach)
    assert len(near) < len(events)
    assert_array_equal(recipe.values(recipe.measure(near, events.where(last))), whole[last])


def empty_memory(model):
    return OnlineAggregator(model.recipe_, model.events_.take(slice(0)))


def test_a_memory_that_forgets_gives_the_same_bits(case):
    model, log, whole = case
    recipe, memory = model.recipe_, empty_memory(model)
    for row in log.sort_values("time").index:
        bare, labelled = (recipe.log.read(log.loc[[row]], y) for y in (None, log["fraud"][[row]]))
        memory.forget(int(bare[TIME][0]))
        assert_array_equal(recipe.values(memory.measure(bare)), whole[[row]])
        memory.relabel(bare, labelled)
    memory.forget(int(bare[TIME][0]) + recipe.reach + 1)
    assert len(memory) == 0


def test_a_loaded_memory_gives_the_same_bits_and_forgets_as_well(case):
    model, log, whole = case
    recipe, log = model.recipe_, log.sort_values("time")
    memory = OnlineAggregator(recipe, recipe.log.read(log[:50], log["fraud"][:50]))
    for row in log.index[50:]:
        event = recipe.log.read(log.loc[[row]], log["fraud"][[row]])
        memory.forget(int(event[TIME][0]))
        assert_array_equal(recipe.values(memory.measure(event)), whole[[row]])
    memory.forget(int(event[TIME][0]) + recipe.reach + 1)
    assert len(memory) == 0


def test_a_memory_takes_late_events_and_takes_events_back(case):
    model, log, whole = case
    recipe, memory, stray = model.recipe_, empty_memory(model), awkward_log(99)
    strays = recipe.log.read(stray, stray["fraud"])
    memory.add(strays)
    memory.add(recipe.log.read(log[:50], log["fraud"][:50]))
    memory.remove(strays)
    measures = memory.measure(recipe.log.read(log[50:], log["fraud"][50:]))
    assert_array_equal(recipe.values(measures), whole[50:])


@pytest.mark.parametrize("kind", ["count", "since", "acquainted"])
def test_a_reason_names_the_missing_id(case, kind):
    model, log, _ = case
    features = model.recipe_.features
    at = next(at for at, x in enumerate(features) if (x.kind, x.entity) == (kind, "card"))
    values = HistoryValues.of(model.recipe_, log[:1].assign(card=None), "none")
    expected = "card or shop is missing" if kind == "acquainted" else "card is missing"
    assert values.sentence(0, at) == expected
