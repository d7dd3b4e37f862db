import numpy as np
import pandas as pd
import pytest

from steelyard.features import TableSchema
from steelyard.features.drift import DriftMonitor, Profile


def population(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(3.6, 0.6, rows).round(),
            "centred": rng.normal(size=rows),
            "wild": rng.standard_cauchy(rows),
            "mostly zero": np.where(rng.random(rows) < 0.9, 0, rng.lognormal(5, 1, rows)),
            "mostly empty": np.where(rng.random(rows) < 0.8, np.nan, rng.random(rows)),
            "count": rng.poisson(1.5, rows),
            "constant": 0.1,
            "town": rng.choice(["Lyon", "Tours", None], rows),
            "product": [f"p{number}" for number in rng.zipf(1.3, rows)],
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D"),
        }
    )


def watching(X, flag_share=0.1, costs=None, weights=None, importances=None):
    schema = TableSchema.fit(X)
    weights = np.ones(len(X)) if weights is None else weights
    profile = Profile.fit(schema, X, costs or {}, weights, importances=importances)
    flagged = np.arange(len(X)) < flag_share * len(X)
    return DriftMonitor(profile.with_flags(flagged, weights), schema)


def warnings_on(new, trained=1000, seed=0):
    watch = watching(population(trained, seed))
    watch.add(new, {})
    return watch.warnings()


@pytest.mark.parametrize(("trained", "rows"), [(40, 2000), (300, 1), (300, 8), (1000, 1000)])
def test_fresh_samples_are_quiet(trained, rows):
    for seed in range(8):
        assert warnings_on(population(rows, 100 + seed), trained, seed) == []


@pytest.mark.parametrize("factor", [1000, 12, 0.01])
@pytest.mark.parametrize("column", ["income", "centred", "wild", "mostly zero"])
def test_changed_units_name_the_column(column, factor):
    new = population(600, 1)
    new[column] *= factor
    (warning,) = warnings_on(new)
    assert warning.startswith(f"Column {column!r} may have changed its units")


@pytest.mark.parametrize(("column", "warns"), [("product", False), ("town", True)])
def test_some_new_levels_are_expected_only_among_many(column, warns):
    new = population(2000, 1)
    new.loc[:499, column] = [f"new {row}" for row in range(500)]
    assert bool(warnings_on(new)) == warns


def test_one_row_far_outside_is_enough():
    (warning,) = warnings_on(population(1, 1).assign(income=45_000))
    assert "45,000" in warning


def test_a_little_inflation_later_dates_and_other_spellings_are_quiet():
    new = population(5000, 1)
    new["income"] *= 1.05
    new["opened"] += pd.Timedelta(days=400)
    new["town"] = " " + new["town"].str.upper()
    new["constant"] = new["constant"].astype(np.float32)
    assert warnings_on(new) == []


@pytest.mark.parametrize("column", ["income", "mostly empty", "town", "opened"])
def test_a_column_gone_empty(column):
    (warning,) = warnings_on(population(200, 1).assign(**{column: None}))
    assert warning.startswith(f"Column {column!r} is empty in 100%")


def test_zeros_in_place_of_values():
    (warning,) = warnings_on(population(200, 1).assign(income=0))
    assert warning.startswith("Column 'income' is 0 in 100%")


@pytest.mark.parametrize(
    ("column", "value"), [("income", 37), ("centred", 0.6), ("count", 1), ("town", "Lyon")]
)
def test_a_feed_stuck_at_an_ordinary_value(column, value):
    (warning,) = warnings_on(population(200, 1).assign(**{column: value}))
    assert warning.startswith(f"Column {column!r} has become one constant")


def test_a_rare_flag_that_never_comes_up_needs_enough_rows():
    rng = np.random.default_rng(0)
    for rows, warned in [(50, 0), (3000, 1)]:
        watch = watching(pd.DataFrame({"flag": (rng.random(5000) < 0.03).astype(int)}))
        watch.add(pd.DataFrame({"flag": np.zeros(rows)}), {})
        assert len(watch.warnings()) == warned


def test_one_level_taking_over_is_seen_across_watches():
    new = population(400, 1)
    new.loc[:299, "product"] = "p3"
    watch, other = watching(population(1000, 0)), watching(population(1000, 0))
    watch.add(new.iloc[300:], {})
    other.add(new.iloc[:300], {})
    watch.merge(other)
    (warning,) = watch.warnings()
    assert warning.startswith("Column 'product' is 'p3' in 77%")


def test_a_flag_that_comes_up_far_more_often():
    watch = watching(pd.DataFrame({"flag": np.arange(1000) % 10 == 0}, dtype=int))
    watch.add(pd.DataFrame({"flag": np.arange(300) % 10 < 7}, dtype=int), {})
    assert watch.warnings()[0].startswith("Column 'flag' is 0 in only 30%")


def test_one_day_of_a_column_that_goes_by_days_is_quiet():
    days = np.tile(np.repeat(["mon", "tue", "wed", "thu"], 100), 3)
    watch = watching(pd.DataFrame({"weekday": days}))
    watch.add(pd.DataFrame({"weekday": ["tue"] * 100}), {})
    assert watch.warnings() == []


def test_many_unseen_categories():
    new = population(400, 1)
    new.loc[:99, "town"] = "Nantes"
    (warning,) = warnings_on(new)
    assert "'town' has a category that training never saw in 25%" in warning


def test_batches_of_a_sorted_table_add_up_to_the_whole():
    new = population(600, 1).sort_values("income").assign(town="Nantes")
    watch = watching(population(1000, 0))
    for start in range(0, 600, 100):
        watch.add(new.iloc[start : start + 100], {})
    assert watch.warnings() == warnings_on(new)
    assert len(watch.warnings()) == 1


def test_weights_restore_a_sampled_class():
    X = pd.DataFrame({"size": np.r_[np.linspace(1, 2, 300), np.linspace(100, 200, 300)]})
    watch = watching(X, weights=np.repeat([99.0, 1.0], 300))
    watch.add(X.iloc[:303], {})
    assert watch.warnings() == []


def test_a_cost_column_that_is_no_feature_is_watched():
    X = population(300, 0)[["centred"]]
    watch = watching(X, costs={"loss": np.linspace(10, 20, 300)})
    watch.add(X, {"loss": np.linspace(1000, 2000, 300)})
    assert [warning[:13] for warning in watch.warnings()] == ["Column 'loss'"]


@pytest.mark.parametrize(
    ("flagged", "rows", "warns"),
    [(0, 500, True), (200, 500, True), (70, 500, False), (0, 10, False), (3, 10, False)],
)
def test_the_flag_rate_must_be_far_and_beyond_chance(flagged, rows, warns):
    watch = watching(population(1000, 0), flag_share=0.1)
    watch.add_gains(np.where(np.arange(rows) < flagged, 1.0, -1.0))
    assert any("flag rate" in warning for warning in watch.warnings()) == warns


@pytest.mark.parametrize("column", ["income", "mostly zero", "mostly empty", "count"])
def test_a_flipped_sign_names_the_column(column):
    new = population(600, 1)
    new[column] *= -1
    (warning,) = warnings_on(new)
    assert warning.startswith(f"Column {column!r} may have changed its sign")


@pytest.mark.parametrize("offset", [0.4, 1.0, -2.0])
def test_a_flipped_sign_is_seen_in_a_column_that_has_both(offset):
    watch = watching(population(3000, 0)[["centred"]] + offset)
    watch.add(-(population(1000, 1)[["centred"]] + offset), {})
    (warning,) = watch.warnings()
    assert "may have changed its sign" in warning


def seasonal(days, seed):
    rng = np.random.default_rng(seed)
    day = np.repeat(days, 20)
    season = np.sin(2 * np.pi * day / 365)
    return pd.DataFrame(
        {
            "year": 2020 + day // 365,
            "month": [f"m{x}" for x in day % 365 // 31],
            "price": rng.lognormal(4 + 0.5 * season, 0.3),
            "temperature": rng.normal(5 + 12 * season, 3),
        }
    )


@pytest.mark.parametrize("length", [2, 30, 90])
def test_the_seasons_that_training_showed_are_quiet(length):
    for start in range(600, 1000, 45):
        watch = watching(seasonal(np.arange(600), 0))
        watch.add(seasonal(np.arange(start, start + length), 1), {})
        assert watch.warnings() == []


@pytest.mark.parametrize("fault", [lambda x: 100 * x, np.negative, lambda x: 55.0, lambda x: None])
def test_a_broken_feed_stands_out_from_the_seasons_even_in_an_idle_column(fault):
    watch = watching(seasonal(np.arange(600), 0), importances=np.array([0, 0, 0, 1.0]))
    new = seasonal(np.arange(600, 630), 1)
    watch.add(new.assign(price=fault(new["price"])), {})
    (warning,) = watch.warnings()
    assert warning.startswith("Column 'price'")


@pytest.mark.parametrize(("importance", "warnings"), [(0.001, 0), (0.5, 1)])
def test_a_shift_is_weighed_by_the_columns_effect(importance, warnings):
    old, new = (population(2000, seed)[["centred", "income"]] + 20 for seed in (0, 1))
    watch = watching(old, importances=np.array([importance, 1 - importance]))
    watch.add(new.assign(centred=new["centred"] + 1.5), {})
    assert len(watch.warnings()) == warnings


def test_only_a_dozen_changed_columns_are_named():
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(300, 15))).add_prefix("x")
    watch = watching(X)
    watch.add(1000 * X, {})
    assert watch.warnings()[12:] == ["3 more columns have changed."]
