import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import norm, rankdata
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from steelyard import AutoCostClassifier, InputError, SteelyardWarning
from steelyard.features import TableEncoder, TableSchema
from steelyard.features.target_encoding import TargetEncoding
from support import payments


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.array([1, None, 3], "Int64"), "number"),
        ([Decimal("1.5"), None, Decimal(2)], "number"),
        (["1.5", "?", "2"], "number"),
        (pd.to_timedelta([1, 2, 3], "h"), "number"),
        ([None, None, None], "number"),
        (["1", "2", "3"], "category"),
        (["007", "15", "2"], "category"),
        (pd.Categorical([1.5, 2, 2]), "category"),
        ([True, None, False], "category"),
        (["NA", "EU", "None"], "category"),
        (["2026-01-31", "2026-02-01", None], "date"),
        ([datetime.date(2026, 1, 31)] * 3, "date"),
        (pd.date_range("2026", periods=3, tz="Asia/Tokyo"), "date"),
    ],
)
def test_kinds_and_that_few_rows_encode_as_many_do(values, kind):
    few = pd.DataFrame({"c": values})
    many = pd.concat([few] * 5)
    schema = TableSchema.fit(many)
    assert schema.kinds == {"c": kind}
    np.testing.assert_array_equal(schema.encode(few), schema.encode(many)[:3])


def test_a_time_finds_its_level_whatever_its_precision():
    schema = TableSchema.fit(pd.DataFrame({"c": pd.Categorical(["08:00:00.000000"])}))
    assert schema.encode(pd.DataFrame({"c": [datetime.time(8)]})).tolist() == [[0]]


def test_date_parts():
    frame = pd.DataFrame({"when": pd.to_datetime(["1970-02-03 06:00"])})
    assert TableSchema.fit(frame).encode(frame).tolist() == [[33.25, 2, 3, 1, 6]]


def test_categories_match_across_spellings_and_unseen_ones_are_missing_values():
    schema = TableSchema.fit(pd.DataFrame({"a": ["Yes", "yes", "No"], "b": [True, True, False]}))
    got = schema.encode(pd.DataFrame({"a": [" YES ", "no", "maybe"], "b": [1, 0, 1]}))
    np.testing.assert_array_equal(got, [[0, 0], [1, 1], [np.nan, 0]])


def test_a_word_among_numbers_is_named_with_its_row():
    schema = TableSchema.fit(pd.DataFrame({"age": [30, 40]}))
    with pytest.raises(InputError, match="'age' should hold numbers, but row 2 has 'old'"):
        schema.encode(pd.DataFrame({"age": ["30", "old"]}))


def test_columns_are_matched_by_name_in_either_kind_of_frame():
    X, _ = payments(100)
    encoder = TableEncoder().fit(X)
    shuffled = X[X.columns[::-1]].rename(columns=str.upper).assign(extra=1)
    np.testing.assert_allclose(encoder.transform(pl.from_pandas(shuffled)), encoder.transform(X))
    assert len(encoder.get_feature_names_out()) == encoder.transform(X).shape[1]
    with pytest.raises(InputError, match=r"no column 'risk'.*Did you mean 'risks'"):
        encoder.transform(X.rename(columns={"risk": "risks"}))


def test_scales_agree_with_their_definitions():
    x = np.random.default_rng(0).gamma(3, size=(2000, 1))
    np.testing.assert_allclose(TableEncoder().fit_transform(x), (x - x.mean()) / x.std(), atol=1e-9)
    normal_scores = norm.ppf((rankdata(x) - 0.5) / 2000)
    assert np.abs(TableEncoder("quantile").fit_transform(x)[:, 0] - normal_scores).mean() < 0.01


def test_identifiers_are_found_even_in_copied_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "serial": rng.permutation(300)[:200],
            "name": [f"person {i}" for i in range(200)],
            "CustomerID": rng.choice(10**7, 200, replace=False),
            "income": rng.choice(10**6, 200, replace=False),
            "score": rng.random(200),
            "day": pd.date_range("2026", periods=200),
        }
    )
    y = rng.random(200) < frame["score"]
    for copies in (1, 3):
        model = AutoCostClassifier(method="logistic", random_state=0)
        model.fit(pd.concat([frame] * copies), np.tile(y, copies))
        assert model.identifiers_ == ["serial", "name", "CustomerID"]


def test_a_rows_own_label_is_not_in_its_level_rate():
    rng = np.random.default_rng(0)
    levels, codes = rng.integers(400, size=(3000, 1)) * 1.0, rng.integers(2, size=3000)
    summary, crossed = TargetEncoding.fit_transform(
        levels, 0, 400, np.arange(0), codes, np.arange(3000) % 5
    )
    assert abs(np.corrcoef(crossed[:, 1], codes)[0, 1]) < 0.08
    assert abs(np.corrcoef(summary.transform(levels)[:, 1], codes)[0, 1]) > 0.3


def test_a_dict_is_one_row_and_a_list_of_dicts_is_rows():
    X, _ = payments(100)
    encoder = TableEncoder().fit(X)
    rows, expected = X.head(3).to_dict("records"), encoder.transform(X.head(3))
    np.testing.assert_array_equal(encoder.transform(rows), expected)
    np.testing.assert_array_equal(encoder.transform(rows[0]), expected[:1])
    np.testing.assert_array_equal(encoder.transform(X.head(3).to_dict("list")), expected)


def test_the_encoder_takes_the_names_that_a_pipeline_gives():
    numbers = np.random.default_rng(0).normal(size=(20, 2))
    assert TableEncoder().fit(numbers).get_feature_names_out(["a", "b"]).tolist() == ["a", "b"]
    with pytest.raises(InputError, match="length"):
        TableEncoder().fit(numbers).get_feature_names_out(["a"])
    with pytest.raises(InputError, match="not equal"):
        TableEncoder().fit(pd.DataFrame(numbers, columns=["a", "b"])).get_feature_names_out("ba")


@pytest.mark.parametrize("codes", [[-999], [9999], [-999, -998], [-1]])
def test_a_far_repeated_code_is_marked_and_named(codes):
    rng = np.random.default_rng(0)
    score = rng.uniform(300, 850, 2000).round() if codes != [-1] else rng.uniform(600, 850, 2000)
    y = rng.random(2000) < 0.5 * (score < np.quantile(score, 0.2)) + 0.02
    score = np.where(rng.random(2000) < 0.2, rng.choice(codes, 2000), score)
    model = AutoCostClassifier(method="logistic", random_state=0)
    with pytest.warns(SteelyardWarning, match=f"{codes[0]} in 'score'"):
        model.fit(pd.DataFrame({"score": score, "other": rng.random(2000)}), y)
    assert model.promise_.savings > 0.4


def test_the_encoder_loses_nothing_to_one_hot_coding_of_many_levels():
    rng = np.random.default_rng(0)
    levels = rng.integers(300, size=20_000)
    X = pd.DataFrame({"shop": pd.Categorical(levels), "x": rng.normal(size=20_000)})
    y = rng.normal(size=300)[levels] + X["x"] + rng.logistic(size=20_000) > 3
    one_hot = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    ours, theirs = (
        roc_auc_score(y[12_000:], model.fit(X[:12_000], y[:12_000]).decision_function(X[12_000:]))
        for model in (make_pipeline(x, LogisticRegression()) for x in (TableEncoder(), one_hot))
    )
    assert ours > theirs - 0.005
    encoder, noise = TableEncoder().set_output(transform="pandas"), rng.permutation(y)
    assert abs(np.corrcoef(encoder.fit_transform(X, noise)["shop (rate 1)"], noise)[0, 1]) < 0.03


def test_the_encoder_crosses_categories_of_many_levels_unless_one_settles_the_other():
    rng = np.random.default_rng(0)
    shops, goods = rng.integers(50, size=(2, 300))
    pairs, risky = rng.integers(300, size=6000), rng.random(300) < 0.2
    table = pd.DataFrame({"shop": shops[pairs], "good": goods[pairs], "owner": shops[pairs] + 7})
    table = table.map("type {}".format).assign(amount=rng.random(6000))
    encoder = TableEncoder().set_output(transform="pandas")
    encoded = encoder.fit_transform(table, risky[pairs])
    assert np.corrcoef(encoded["shop & good (rate 1)"], risky[pairs])[0, 1] > 0.9
    assert "shop & owner (rate 1)" not in encoded
