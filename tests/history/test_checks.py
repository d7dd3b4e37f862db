"""A history is checked as new rows are, and ids that differ are never merged unnoticed."""

import numpy as np
import pandas as pd
import pytest

from steelyard.errors import held_warnings
from steelyard.history import HistoryFeatures
from steelyard.history.checks import HistoryCheck

DAY = pd.Timedelta(days=1)
FAULTS = {
    "'fraud' is empty in 100%": lambda x: x.assign(fraud=np.nan),
    "'fraud' has become one constant": lambda x: x.assign(fraud=0),
    "'fraud' is 'positive' in": lambda x: x.assign(fraud=1 - x["fraud"]),
    "'amount' may have changed its units": lambda x: x.assign(amount=100 * x["amount"]),
    "'amount' may have changed its sign": lambda x: x.assign(amount=-x["amount"]),
    "'terminal' is empty": lambda x: x.assign(terminal=None),
    "No 'terminal' of the new rows": lambda x: x.assign(terminal="X" + x["terminal"]),
    "history ends 5 days before": lambda x: x[x["time"] < x["time"].max() - 5 * DAY],
    "no event in the 5 days": lambda x: x[abs(x["time"].max() - x["time"] - 3 * DAY) > 2.5 * DAY],
    "history starts at": lambda x: x[x["time"] > x["time"].max() - DAY],
}


@pytest.fixture(scope="module")
def features(card_log):
    roles = {"label_delay": "2d", "windows": ["1d", "14d"], "columns": "amount"}
    return HistoryFeatures(["customer", "terminal"], "time", **roles).fit(
        card_log[0], card_log[0]["fraud"]
    )


def warnings_of(call, *arguments, **options):
    with held_warnings() as held:
        call(*arguments, **options)
    return [str(warning) for warning in held]


def one_by_one(spec, history, rows):
    check = HistoryCheck(spec, spec.log.read(history, history["fraud"]))
    return [check.row_warnings(spec.log.read_row(row))[0] for row in rows.to_dict("records")]


def test_a_sound_history_is_quiet(features, log_model, card_log):
    history, new = card_log
    assert not warnings_of(features.transform, new, history=history)
    assert not warnings_of(log_model.predict, new, history=pd.concat(card_log))
    assert not warnings_of(log_model.predict, history, history=history)
    assert not any(one_by_one(features.recipe_, history, new[:300]))


@pytest.mark.parametrize("fault", FAULTS)
def test_each_answer_that_a_faulty_history_affects_says_so(features, card_log, fault):
    history, new = FAULTS[fault](card_log[0]), card_log[1][:600]
    found = warnings_of(features.transform, new, history=history)
    assert any(fault in x and "affects 600 of the 600 rows" in x for x in found), found
    assert all(fault in " ".join(x) for x in one_by_one(features.recipe_, history, new)[300:])


def test_labels_that_stopped_coming_days_ago_are_noticed(features, card_log):
    history, new = card_log
    sound = history["time"] < history["time"].max() - 5 * DAY
    spoilt = history.assign(fraud=history["fraud"].where(sound))
    (found,) = warnings_of(features.transform, new[:100], history=spoilt)
    assert found.startswith("In the history's latest rows, column 'fraud' is empty in 100%")


def test_a_warning_ends_once_the_fault_is_out_of_reach(features, card_log):
    log, spec = pd.concat(card_log), features.recipe_
    day = (log["time"] - log["time"].min()) / DAY
    new = log[day > 24]
    check = HistoryCheck(spec, spec.log.read(log[day < 20], log["fraud"][day < 20]))
    warned = np.array([bool(x) for x in check.row_warnings(spec.log.read(new))])
    assert warned[day[new.index] < 39].all() and not warned[day[new.index] > 40].any()
    assert not check.warnings()


def test_a_stray_time_does_not_hide_an_early_end(features, card_log):
    history, new = FAULTS["history ends 5 days before"](card_log[0]).copy(), card_log[1].copy()
    history.loc[9, "time"], new.loc[7004, "time"] = pd.to_datetime(["2099-01-01", "1970-01-01"])
    found = " ".join(warnings_of(features.transform, new, history=history))
    assert "history ends 5 days" in found
    assert "row 10 (in 2099)" in found and "row 5 (in 1970)" in found


def counts(ids, new=None):
    """Each row's count of earlier events, and the warnings."""
    log = pd.DataFrame({"id": pd.Series(ids), "time": range(len(ids))})
    model = HistoryFeatures("id", "time", windows=100)
    with held_warnings() as held:
        found = model.fit_transform(log)
        if new is not None:
            found = model.transform(pd.DataFrame({"id": new, "time": 50 + np.arange(len(new))}))
    return found["id: events in 100"].tolist(), [x.code for x in held]


@pytest.mark.parametrize(
    "twins",
    [
        ("001Kx7QbRy", "001Kx7QbRY"),
        ("ab7", "AB7"),
        ("007", "7"),
        ("A 1", "A  1"),
        ("A1", "A1 "),
        ("12", "１２"),
        ("+4412", "4412"),
        ("1.5", "1,5"),
        ("straße", "strasse"),
        ("true", "1"),
        (2**63 - 1, 2**63 - 2),
        ("12345678901234567890", "12345678901234567891"),
    ],
)
def test_ids_that_look_alike_have_two_histories(twins):
    assert counts(twins * 3) == ([0, 0, 1, 1, 2, 2], [])


@pytest.mark.parametrize(
    ("trained", "later", "codes"),
    [
        ("02134", 2134, []),
        ("2134", "2134.0", []),
        ("AB7", "ab7", ["merged_ids"]),
        ("ab7", " ab7", ["merged_ids"]),
        (2134, "02134", ["merged_ids"]),
        ("02134", "2134", ["merged_ids"]),
    ],
)
def test_another_spelling_of_tidy_ids_finds_its_history_and_is_named(trained, later, codes):
    assert counts([trained] * 3, [later]) == ([3], codes)


@pytest.mark.parametrize(
    ("trained", "later"),
    [(["A", "B"], [4.1111111000100584e18]), (["A", "B"], ["4.11111E+15"]), (["007", "7"], [7])],
)
def test_ids_that_were_merged_before_they_came_are_named(trained, later):
    assert counts(trained * 2, later)[1] == ["merged_ids"]
