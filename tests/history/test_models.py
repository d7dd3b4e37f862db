"""`AutoCostClassifier` on a log."""

import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, load, save
from steelyard.auto import fitting
from steelyard.auto.validation import entity_history
from steelyard.report import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
DAY = pd.Timedelta(days=1)


def test_history_saves_what_single_rows_cannot(card_log, fit_log, log_model):
    earlier, new = card_log
    alone = fit_log(earlier, entities=None, label_delay=None, drop=["customer", "terminal"])
    ours = evaluate(log_model, new, new["fraud"], history=earlier).assessment
    assert ours.cost_per_row < 0.6 * evaluate(alone, new, new["fraud"]).assessment.cost_per_row
    assert log_model.validation_["kind"] == "forward"
    with pytest.raises(InputError, match="no use for a history"):
        alone.predict(new, history=earlier)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decisions", "reasons", "drift"])
def test_no_history_is_refused(card_log, log_model, method):
    with pytest.raises(InputError, match="--history none"):
        getattr(log_model, method)(card_log[1])


def test_any_batches_and_any_form_of_history_agree(card_log, log_model):
    earlier, new = card_log
    log = pd.concat(card_log)
    whole = log_model.predict_proba(new, history=earlier)
    pair = earlier.drop(columns="fraud"), earlier["fraud"].to_numpy()
    for history in (log, pair, earlier[::-1], pl.from_pandas(earlier)):
        assert_array_equal(log_model.predict_proba(new, history=history), whole)
    assert_array_equal(log_model.predict_proba(new.drop(columns="fraud"), history=log), whole)
    for at in np.argsort(-whole[:, 1])[:3]:
        row = new.iloc[at].drop("fraud").to_dict()
        assert_allclose(log_model.predict_proba(row, history=log[: 7000 + at]), whole[[at]])
    assert not np.allclose(log_model.predict_proba(new, history="none"), whole)


def test_labels_of_new_rows_count_only_after_their_delay(card_log, log_model):
    earlier, new = card_log
    known = log_model.predict_proba(new, history=earlier)
    flipped = log_model.predict_proba(new.assign(fraud=1 - new["fraud"]), history=earlier)
    early = (new["time"] < new["time"].min() + 2 * DAY).to_numpy()
    assert_array_equal(flipped[early], known[early])
    assert not np.allclose(flipped[~early], known[~early])


@pytest.mark.parametrize("own_times", [False, True])
def test_validation_waits_for_labels(card_log, fit_log, monkeypatch, own_times):
    log, seen, search = card_log[0].drop_duplicates("time"), [], fitting.search
    monkeypatch.setattr(fitting, "search", lambda x, *more: seen.append(x) or search(x, *more))
    known, roles = log["time"] + 2 * DAY, {}
    if own_times:
        known = log["time"] + DAY * np.random.default_rng(0).integers(1, 5, len(log))
        log, roles = log.assign(reported=known), {"label_delay": None, "label_time": "reported"}
    model = fit_log(log, **roles)
    given = np.argsort(seen[0].places)[-len(seen[0]) :]
    assert len(given) == len(log)
    assert "reported" not in model.schema_.kinds
    for train, held in seen[0].splits:
        start = log["time"].iloc[given[held]].min()
        assert start - DAY / 4 < known.iloc[given[train]].max() <= start


def test_immature_and_unlabelled_rows_are_only_history(card_log, fit_log, log_model):
    earlier, new = card_log
    due = earlier["time"] > earlier["time"].max() - 6 * DAY
    fresh = fit_log(earlier.assign(fraud=earlier["fraud"].mask(due, 0)), label_delay="6d")
    empty = fit_log(earlier.assign(fraud=earlier["fraud"].mask(due)), label_delay="6d")
    assert any("have not all arrived" in x for x in fresh.warnings_)
    assert not any("arrived" in x for x in log_model.warnings_)
    assert fresh.held_out_.rows.max() == empty.held_out_.rows.max() == (~due).sum() - 1
    assert empty.classes_.tolist() == [0, 1]
    assert empty.classes_.dtype.kind == "i"

    rows = pd.concat([earlier[5000:], new])
    due = rows["time"] > rows["time"].max() - 6 * DAY
    found = evaluate(fresh, rows, rows["fraud"].mask(due, 0), history=earlier)
    assert found.assessment.rows == (~due).sum()
    assert ["have not all arrived" in x for x in found.warnings if "Left out" in x] == [True]
    with pytest.raises(InputError, match="have not arrived yet"):
        evaluate(fresh, rows[due], np.zeros(due.sum(), int), history=rows)


def test_many_ids_stay_out_of_the_file(card_log, log_model, tmp_path):
    earlier, new = card_log
    assert earlier["customer"].nunique() <= 200 < earlier["terminal"].nunique()
    assert log_model.schema_.kinds["customer"] == "category"
    save(log_model, tmp_path / "m.steelyard")
    with zipfile.ZipFile(tmp_path / "m.steelyard") as archive:
        content = b"".join(map(archive.read, archive.namelist())).replace(b"\0", b"")
    assert not re.search(rb"(?i)t7000\d\d\d", content)
    assert_array_equal(
        load(tmp_path / "m.steelyard").predict_proba(new, history=earlier),
        log_model.predict_proba(new, history=earlier),
    )


def test_reasons_give_true_counts(card_log, log_model):
    earlier, new = card_log
    log, checked = pd.concat(card_log), 0
    pattern = r"terminal: (\d+) of (\d+) known outcomes? in (\d+) days? (?:was|were) fraud"
    for row, texts in zip(new.itertuples(), log_model.reasons(new, history=earlier), strict=True):
        assert sum("known outcome" in x and x.startswith("terminal") for x in texts) <= 1
        if found := re.match(pattern, texts[0]):
            ages = row.time - 2 * DAY - log["time"]
            own = (log["terminal"] == row.terminal) & (ages >= 0 * DAY)
            labels = log["fraud"][own & (ages < int(found[3]) * DAY)]
            assert (int(found[1]), int(found[2])) == (labels.sum(), len(labels))
            checked += 1
    assert checked >= 3


def test_without_a_delay_no_label_is_used(card_log, fit_log):
    earlier, new = card_log
    model = fit_log(earlier, label_delay=None, time=None)
    assert model.clock_.name == "time"
    assert any("--label-delay" in x for x in model.validation_["choices"])
    assert_array_equal(
        model.predict_proba(new.assign(fraud=1), history=earlier.drop(columns="fraud")),
        model.predict_proba(new, history=earlier),
    )


def test_a_column_filled_in_afterwards_is_not_followed(card_log, fit_log):
    earlier, new = card_log
    model = fit_log(earlier.assign(refund=earlier["fraud"] * earlier["amount"]))
    assert "refund" not in model.recipe_.log.columns
    assert len(model.predict(new, history=earlier)) == len(new)


def test_a_log_with_nothing_but_times_ids_and_labels(card_log, fit_log, tmp_path):
    earlier, new = (x[["time", "terminal", "fraud"]] for x in card_log)
    save(
        fit_log(earlier, entities="terminal", drop="time", label_delay=2 * DAY),
        tmp_path / "m.steelyard",
    )
    model = load(tmp_path / "m.steelyard")
    assert (model.schema_.kinds, model.label_delay) == ({}, 2 * DAY)
    assert evaluate(model, new, new["fraud"], history=earlier).assessment.savings > 0.1
    assert model.reasons(new, history=earlier).any()


def test_a_decreasing_column_stays_so_through_its_history(card_log, fit_log, monkeypatch):
    earlier, new = card_log
    monkeypatch.setattr(
        entity_history, "select_features", lambda _, x, *__: np.where(x, np.inf, -np.inf)
    )
    model = fit_log(earlier, monotone={"amount": -1})  # Against the data.
    assert any(x.rises_with_row for x in model.recipe_.features)
    row = new[:1]
    chances = [model.predict_proba(row.assign(amount=x), history=earlier)[0, 1] for x in (5, 500)]
    assert chances[1] <= chances[0]


def test_a_bad_row_keeps_its_number_when_others_are_left_out(card_log):
    X = card_log[0].assign(fee=1.0)
    X.loc[50, "fee"] = np.inf
    y = X.pop("fraud").mask(X.index < 20)
    model = AutoCostClassifier(Costs.binary(1, fn=30, fp="fee"), entities="customer", time="time")
    with pytest.raises(InputError, match="row 51") as refusal:
        model.fit(X, y)
    assert refusal.value.row == 51


def test_a_stale_history_is_pointed_out(card_log, log_model):
    with pytest.warns(SteelyardWarning, match=r"history ends 1\d days before"):
        log_model.predict(card_log[1], history=card_log[0][:4000])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"entities": ["custmer"]}, "no column 'custmer'.*Did you mean 'customer'"),
        ({"entities": None}, "needs an entity"),
        ({"time": "channel"}, "must hold dates or numbers"),
        ({"time": False}, "cannot go with --time none"),
        ({"label_delay": "1y"}, "must be a number and s, min"),
        ({"label_delay": 7}, "needs a unit"),
        ({"label_delay": "10w"}, "longer than the log"),
        ({"label_delay": "30d"}, "leaves none to judge"),
        ({"label_time": "time"}, "not both"),
        ({"keep": "terminal"}, "over 200 ids"),
    ],
)
def test_bad_settings(card_log, fit_log, settings, message):
    with pytest.raises(InputError, match=message):
        fit_log(card_log[0], **settings)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.drop(columns="amount"), "history: .*no column 'amount'"),
        (lambda x: x.drop(columns="fraud"), "no column 'fraud'"),
        (lambda x: x.assign(fraud="maybe"), "'maybe', but the model knows only"),
        (lambda x: x.assign(time=x["time"].mask(x.index == 4)), "empty in row 5"),
        (lambda x: x.assign(time=x["time"].dt.tz_localize("Asia/Tokyo")), "zone Asia/Tokyo"),
        (lambda x: "log.csv", "read_table"),
    ],
)
def test_bad_history(card_log, log_model, spoil, message):
    with pytest.raises(InputError, match=message):
        log_model.predict(card_log[1], history=spoil(card_log[0]))


def test_a_season_before_the_judged_rows_widens_the_interval(card_log, fit_log, monkeypatch):
    earlier = card_log[0]
    calm = earlier.drop(earlier.index[(earlier.index < 2600) & (earlier["fraud"] == 1)][4:])
    low, high = fit_log(calm).promise_.cost_interval
    monkeypatch.setattr(fitting, "widen_for_seasonality", lambda promised, *_: promised)
    plain_low, plain_high = fit_log(calm).promise_.cost_interval
    assert low <= plain_low
    assert high - low > 1.2 * (plain_high - plain_low)
