"""What the step before the search chooses for each kind of table."""

import numpy as np
import pandas as pd
import pytest

from benchmarks._trap_tables import TRAPS
from benchmarks.traps import try_trap
from steelyard import AutoCostClassifier, Costs, InputError, compare, report
from steelyard.jobs.large import fit_large

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary(1, fn=10, fp=1)
BY_NAME = {trap.name: trap for trap in TRAPS}


def table(name, rows=None, seed=0):
    trap = BY_NAME[name]
    X = trap.make(np.random.default_rng(seed), rows or min(trap.rows, 4000), False)
    return X.filter(regex="^(?!_|label$)"), X["label"].to_numpy()


def quick(**settings):
    return AutoCostClassifier(COSTS, method="lda", random_state=0, **settings)


def chosen(X, y, **settings):
    return quick(**settings).fit(X, y).validation_


@pytest.mark.parametrize(
    ("name", "kind", "left_out"),
    [
        ("customer numbers", "grouped", {"customer": "entity"}),
        ("text ids under another name", "grouped", {"src": "entity"}),
        ("people known only by salary", "grouped", {}),
        ("near-copies", "grouped", {}),
        ("jittered copies", "grouped", {}),
        ("bad days, shuffled", "forward", {"stamp": "time"}),
        ("bad days, Unix time", "forward", {"ts": "time"}),
        ("stacked classes", "stratified", {"Unnamed: 0": "row number"}),
        ("stacked, then shuffled", "stratified", {"pos": "row number"}),
        ("filled in afterwards", "stratified", {"loss": "hindsight"}),
        ("0 until afterwards", "stratified", {"refund": "hindsight"}),
        ("status set afterwards", "stratified", {"st": "hindsight"}),
        ("few patterns", "stratified", {}),
        ("control: licence dates", "stratified", {}),
        ("control: sorted by birth", "stratified", {}),
        ("control: 150 products", "stratified", {}),
        ("control: strong columns", "stratified", {}),
    ],
)
def test_each_kind_of_table_is_held_out_in_its_own_way(name, kind, left_out):
    found = chosen(*table(name))
    assert (found["kind"], found["left_out"]) == (kind, left_out)
    assert bool(found["choices"]) == (kind != "stratified" or bool(left_out))
    assert found["copies"] == 0


@pytest.mark.parametrize("name", ["customer ids as text", "slow change", "late positives"])
def test_the_promise_holds_on_fresh_rows(name):
    _, low, high, realised, plain = try_trap(BY_NAME[name], 0, method="logistic")
    assert low - 0.05 <= realised <= high + 0.05
    assert realised > plain - 0.06


@pytest.mark.parametrize(
    ("name", "settings", "column"),
    [
        ("customer numbers", {"recurring": "customer"}, "customer"),
        ("filled in afterwards", {"keep": ["loss"]}, "loss"),
        ("bad days", {"time": False}, "date"),
    ],
)
def test_each_choice_can_be_overruled(name, settings, column):
    model = quick(**settings).fit(*table(name, 1500))
    assert column in model.schema_.kinds
    assert model.validation_["kind"] == "stratified"


def test_with_a_clock_entities_are_not_grouped():
    X, y = table("customer numbers")
    found = chosen(X.assign(date=pd.date_range("2025", periods=len(X), freq="h")), y)
    assert (found["kind"], found["entities"]) == ("forward", ["customer"])
    assert "customer" not in found["left_out"]


def test_a_calendar_part_must_have_come_round_again():
    X, y = table("control: strong columns")
    X = X.sort_index().assign(date=pd.date_range("2025", periods=len(X), freq="12min"))
    model = quick().fit(X, np.random.default_rng(0).permutation(y))
    assert model.schema_.columns[-1].parts == ("weekday", "hour")


def test_a_date_in_separate_columns_is_a_clock():
    X, y = table("bad days")
    dates = X.pop("date").dt
    X = X.assign(month=dates.month, day=dates.day)
    assert chosen(X.assign(year=dates.year), y)["kind"] == "forward"
    assert chosen(X, y)["clock"] is None


def test_old_rows_fade_only_where_things_change():
    assert chosen(*table("sudden change"))["half_life"] < 2000
    assert chosen(*table("bad days"))["half_life"] is None


def test_an_outage_is_passed_over_but_a_calm_between_bursts_is_not():
    assert "not to have been recorded" in " ".join(chosen(*table("an outage"))["choices"])
    for seed in range(3):
        assert "recorded" not in " ".join(chosen(*table("bad days", 1500, seed))["choices"])


def test_bursts_widen_the_interval_and_do_not_drown_the_skill():
    model = quick().fit(*table("bad days"))
    assert model.member_weights_
    assert model.promise_.period_spread[0] > 0.1 * model.promise_.cost_per_row


def test_a_measurement_that_parts_the_classes_is_no_hindsight_unless_it_is_the_label():
    rng = np.random.default_rng(0)
    y, X = np.arange(2000) % 10 == 0, pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    assert not chosen(X.assign(a=X["a"] + 6 * y), 1 * y)["left_out"]
    assert chosen(X.assign(a=X["a"] / 50 + y), 1 * y)["left_out"] == {"a": "hindsight"}


def test_identifiers_are_left_out_even_if_each_class_starts_them_anew():
    X, y = table("stacked classes")
    X["Unnamed: 0"] = "line " + X["Unnamed: 0"].astype(str)
    assert "Unnamed: 0" in chosen(X, y)["left_out"]


def test_a_choice_is_said_in_the_summary_the_data_and_the_page(tmp_path):
    model = quick().fit(*table("filled in afterwards", 1500))
    (choice,) = model.validation_["choices"]
    assert "--keep loss" in choice and choice in report.as_dict(model)["notes"]
    assert "--keep loss" in " ".join(report.as_text(model).split())
    report.write_report(model, tmp_path / "page.html")
    assert "--keep loss" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["customer ids as text", "filled in afterwards", "bad days"])
def test_a_comparison_has_the_same_protection(name):
    found = compare(*table(name, 2500), COSTS, methods="boosting + least cost", random_state=0)
    assert found.validation["left_out"]
    assert found.best.savings < 0.4


@pytest.mark.parametrize("name", ["customer numbers", "stacked classes", "filled in afterwards"])
def test_the_sample_of_a_large_table_shows_the_same_trap(name, tmp_path, monkeypatch):
    X, y = table(name, 12_000)
    X.assign(label=y).to_parquet(tmp_path / "rows.parquet", index=False)
    monkeypatch.setattr("steelyard.jobs.sample.MOST_ROWS", 4000)
    model = fit_large(quick(), tmp_path / "rows.parquet", "label")
    assert list(model.validation_["left_out"]) == [X.columns[-1]]


def test_settings_that_cannot_hold_are_refused():
    X, y = table("bad days", 300)
    with pytest.raises(InputError, match="not both"):
        quick(time="date").fit(X, y, times=X["date"])
    with pytest.raises(InputError, match="is dropped"):
        quick(drop="date", keep="date").fit(X, y)
    with pytest.raises(InputError, match="which recurring names"):
        quick(recurring="customer").fit(X, y)
