"""Times, ids and labels, as people write them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from history_reference import START, awkward_log
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from steelyard import InputError
from steelyard.history import HistoryFeatures
from steelyard.history.events import NA
from steelyard.history.keys import keys_of

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
LOG = awkward_log(0)
SECONDS = (LOG["time"] - pd.Timestamp(0)).dt.total_seconds().astype(int)
ZONED = LOG["time"].dt.tz_localize("UTC")
TIME_COLUMNS = {
    "text": LOG["time"].astype(str),
    "categories": LOG["time"].astype(str).astype("category"),
    "offsets": ZONED.dt.tz_convert("Asia/Kolkata").map(pd.Timestamp.isoformat),
    "zoned": ZONED.dt.tz_convert("Europe/Paris"),
    "seconds": SECONDS,
    "milliseconds": 1000 * SECONDS,
    "nanoseconds": 10**9 * SECONDS,
}


def fitted(log, **settings):
    settings = {"label_delay": "3h", "windows": ["2h", "9h"], "columns": "amount", **settings}
    model = HistoryFeatures(["card", "shop"], "time", **settings)
    return model, model.fit_transform(log.drop(columns="fraud"), log["fraud"])


@pytest.mark.parametrize("kind", TIME_COLUMNS)
def test_every_kind_of_time_gives_the_same_features_and_single_events(kind):
    log = LOG.assign(time=TIME_COLUMNS[kind])
    model, found = fitted(log)
    assert_array_equal(found, fitted(LOG)[1])
    reader = model.recipe_.log
    whole = reader.read(log)
    rows = log.astype(object).where(log.notna(), None).to_dict("records")[:12]
    for at, event in enumerate(map(reader.read_row, rows)):
        assert (event.fields, event.zone) == (whole.fields, whole.zone)
        for field in whole.fields:
            assert_array_equal(event[field], whole[field][[at]], strict=True)


def test_a_time_column_of_plain_numbers_takes_a_bare_delay():
    log = LOG.assign(time=(LOG["time"] - START) / pd.Timedelta(hours=1))
    found = fitted(log, label_delay=3, windows=[2, 9])[1]
    assert_allclose(found["card: positives in 9"], fitted(LOG)[1]["card: positives in 9h"])
    with pytest.raises(InputError, match="bare number"):
        fitted(log)


def test_spellings_of_an_id():
    same = [2134, 2134.0, "2134", " 2134 ", "02134", "2134.0"]
    assert set(keys_of(pd.Series(same, dtype=object))) == {2134}
    assert set(keys_of(pd.Series(["2134", "002134"], dtype="category"))) == {2134}
    assert set(keys_of(pd.Series([None, "", "?", "-999", np.nan]), ["-999"])) == {NA}
    long = [2**63 - 1, 2**63 - 2]
    assert_array_equal(keys_of(pd.Series(long)), keys_of(pd.Series(long).astype(str)))
    assert len(set(keys_of(pd.Series(long)))) == 2


@pytest.mark.parametrize(
    ("theirs", "ours", "agree"),
    [
        ("+01:00", "+02:00", True),
        ("+02:00", "Europe/Paris", True),
        ("UTC", "Europe/Paris", False),
        ("Asia/Tokyo", "Europe/Paris", False),
        ("-05:00", "+01:00", False),
        (None, "UTC", False),
    ],
)
def test_zones(theirs, ours, agree):
    history, rows = (LOG.assign(time=ZONED.dt.tz_convert(zone)) for zone in (theirs, ours))
    model, whole = fitted(rows)
    if agree:
        assert_array_equal(model.transform(rows[:9], history=history), whole[:9])
    else:
        with pytest.raises(InputError, match=r"in the history, but .* in the new rows"):
            model.transform(rows[:9], history=history)


def test_a_label_with_only_a_date_counts_from_the_end_of_that_day():
    days = LOG["reported"].dt.normalize()
    settings = {"label_delay": None, "label_time": "reported"}
    exact = fitted(LOG.assign(reported=days + pd.Timedelta(hours=23.99)), **settings)[1]
    found = fitted(LOG.assign(reported=days), **settings)[1]
    assert found["card: positives in 9h"].sum() > 0
    assert_array_equal(found["card: positives in 9h"], exact["card: positives in 9h"])
    with pytest.raises(InputError, match="earlier than 'time' in row"):
        fitted(LOG.assign(reported=days - pd.Timedelta(days=2)), **settings)


@pytest.mark.parametrize(
    ("settings", "spoilt", "message"),
    [
        ({"time": None}, {}, "needs the time of each row"),
        ({"windows": ["0h"]}, {}, "each above 0"),
        ({"entities": "time"}, {}, "given two roles"),
        ({"label_time": "reported"}, {"reported": pd.NaT}, "empty in every labelled row"),
        ({}, {"card": None}, "'card' is empty in every row"),
        ({}, {"time": START}, "the same in every row"),
    ],
)
def test_a_log_that_has_no_history_is_refused(settings, spoilt, message):
    model = HistoryFeatures(**{"entities": "card", "time": "time", **settings})
    with pytest.raises(InputError, match=message):
        model.fit(LOG.assign(**spoilt), LOG["fraud"])


def test_the_transformer_works_in_a_pipeline_and_can_be_pickled():
    model, whole = fitted(LOG)
    pipeline = make_pipeline(clone(model), SimpleImputer(strategy="constant", fill_value=-1))
    found = pipeline.set_output(transform="pandas").fit_transform(LOG, LOG["fraud"])
    assert list(found) == list(model.get_feature_names_out())
    assert_array_equal(found, whole.fillna(-1))
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(LOG), whole)
