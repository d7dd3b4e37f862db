"""Limits per period, read from a fitted model's time column."""

import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, InputError
from support import payments

X, Y = payments(1500)
X = X.assign(when=pd.date_range("2024-03-01", periods=len(X), freq="29min", tz="Asia/Tokyo"))
UNIX = X.assign(when=X["when"].dt.as_unit("ms").astype("int64"))


def fitted(table, time="when"):
    costs = Costs.binary("fraud", fn="amount", fp=1, tp=1)
    model = AutoCostClassifier(costs, method="logistic", capacity="2/day", time=time)
    return model.set_params(random_state=0).fit(table, Y)


@pytest.mark.parametrize(
    ("table", "zone"),
    [(X, "Asia/Tokyo"), (UNIX, "UTC"), (X.astype({"when": "category"}), "Asia/Tokyo")],
    ids=["date", "unix", "categorical"],
)
def test_a_day_is_that_of_the_time_columns_zone(table, zone):
    model, days = fitted(table), X["when"].dt.tz_convert(zone).dt.date
    made = model.decisions(table)
    best = pd.Series(made.gain).groupby(days).rank(ascending=False) <= 2
    assert ((made.decision == "fraud") == (best & (made.gain > 0))).all()
    as_they_come = pd.Series(model.predict(table, in_order=True) == "fraud")
    assert as_they_come.groupby(days).sum().max() == 2
    assert model.promise_in_order_.flagged_share <= model.promise_.flagged_share < 2.3 / 49
    with pytest.raises(InputError, match="no column 'when'"):
        model.predict(table.drop(columns="when"))
    with pytest.raises(InputError, match="'when' is empty in row 3"):
        model.predict(table.assign(when=table["when"].mask(table.index == 2)))


@pytest.mark.parametrize(
    ("table", "time", "cause"),
    [(X, False, "needs a time column"), (X.assign(when=X.index), "when", "'when' is no date")],
)
def test_a_period_with_no_dates_is_refused_before_the_search(table, time, cause, monkeypatch):
    monkeypatch.setattr("steelyard.auto.fitting.search", None)
    with pytest.raises(InputError, match=cause):
        fitted(table, time)
