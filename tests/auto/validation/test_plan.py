"""What the step before the search chooses for each kind of table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks._trap_tables import TRAPS
from benchmarks.traps import try_trap
from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, compare, report
from steelyard.auto.validation import plan_validation
from steelyard.estimator.base import Training
from steelyard.jobs.large import fit_large
from steelyard.values.roles import ColumnRoles

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary(1, fn=10, fp=1)
BY_NAME = {trap.name: trap for trap in TRAPS}


def table(name, rows=None, seed=0):
    trap = BY_NAME[name]
    X = trap.make(np.random.default_rng(seed), rows or min(trap.rows, 4000), False)
    return X.filter(regex="^(?!_|label$)"), X["label"].to_numpy()


def quick(**settings):
    return AutoCostClassifier(COSTS, method="lda", random_state=0, **settings)


def planned(X, y, **roles):
    data, _ = Training.of(X, y, None).priced(None, np.arange(X.shape[1]))
    return plan_validation(data, ColumnRoles(**roles), 0)


def chosen(X, y, **roles):
    return planned(X, y, **roles).summary


def readings(rng, rows=3000):
    return pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=["a", "b", "c"])


def draw(rng, log_odds):
    return (rng.logistic(size=len(log_odds)) < np.asarray(log_odds)).astype(int)


@pytest.mark.parametrize(
    ("name", "kind", "left_out"),
    [
        ("customer numbers", "grouped", {}),
        ("text ids under another name", "grouped", {}),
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
    X, y = table(name)
    found = chosen(X, y)
    assert (found["kind"], found["left_out"]) == (kind, left_out)
    assert bool(found["choices"]) == (kind != "stratified" or bool(left_out))
    assert found["copies"] == 0
    if name != "control: 150 products":  # Only their name says that they will return.
        numbered = {column: f"q{at}" for at, column in enumerate(X)}
        found = chosen(X.rename(columns=numbered), y)
        assert (found["kind"], [*found["left_out"]]) == (kind, [*map(numbered.get, left_out)])


@pytest.mark.parametrize("name", ["customer ids as text", "slow change", "late positives"])
def test_the_estimate_holds_on_fresh_rows(name):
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


def test_near_duplicates_do_not_vouch_for_derived_features():
    model = AutoCostClassifier(COSTS, method="additive", random_state=0)
    assert model.fit(*table("jittered copies")).derived_features_ == []


def test_with_a_time_column_entities_are_not_grouped():
    X, y = table("customer numbers")
    found = chosen(X.assign(date=pd.date_range("2025", periods=len(X), freq="h")), y)
    assert (found["kind"], found["entities"]) == ("forward", ["customer"])
    assert "customer" not in found["left_out"]


def test_a_calendar_part_must_have_come_round_again():
    X, y = table("control: strong columns")
    X = X.sort_index().assign(date=pd.date_range("2025", periods=len(X), freq="12min"))
    model = quick().fit(X, np.random.default_rng(0).permutation(y))
    assert model.schema_.columns[-1].parts == ("weekday", "hour")


def test_a_date_in_separate_columns_is_a_time_column():
    X, y = table("bad days")
    dates = X.pop("date").dt
    X = X.assign(month=dates.month, day=dates.day)
    assert chosen(X.assign(year=dates.year), y)["kind"] == "forward"
    assert chosen(X, y)["clock"] is None


def test_a_sign_up_date_stays_a_feature_though_other_effects_vary_along_it():
    rng = np.random.default_rng(0)
    X, tenure = readings(rng), rng.random(3000)
    y = draw(rng, 3 * tenure - 3 + 4 * (tenure - 0.5) * X["a"])
    X["q"] = pd.Timestamp("2025") - pd.to_timedelta((700 * tenure).round(), "D")
    model = quick().fit(X, y)
    assert "clearly worse on later rows" in model.validation_["choices"][0]
    assert "q" in model.schema_.kinds
    assert next(iter(model.column_importances_)) == "q"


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


def test_a_measurement_that_parts_the_classes_is_no_leakage_unless_it_is_the_label():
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
    assert found.validation["choices"]
    assert found.best.savings < 0.4
    if name == "customer ids as text":
        assert report.as_dict(found)["returning"]["savings"] > found.best.savings
        assert "On rows whose id training saw" in " ".join(report.as_text(found).split())


@pytest.mark.parametrize("name", ["customer numbers", "stacked classes", "filled in afterwards"])
def test_the_sample_of_a_large_table_shows_the_same_trap(name, tmp_path, monkeypatch):
    X, y = table(name, 12_000)
    X.assign(label=y).to_parquet(tmp_path / "rows.parquet", index=False)
    monkeypatch.setattr("steelyard.jobs.sample.MOST_ROWS", 4000)
    model = fit_large(quick(), tmp_path / "rows.parquet", "label")
    assert {*model.validation_["left_out"], *model.validation_["entities"]} == {X.columns[-1]}


def test_settings_that_cannot_hold_are_refused():
    X, y = table("bad days", 300)
    with pytest.raises(InputError, match="not both"):
        quick(time="date").fit(X, y, times=X["date"])
    with pytest.raises(InputError, match="is dropped"):
        quick(drop="date", keep="date").fit(X, y)
    with pytest.raises(InputError, match="which recurring names"):
        quick(recurring="customer").fit(X, y)


MEASUREMENTS = {
    "count": lambda rng, rows: rng.poisson(20, rows),
    "age": lambda rng, rows: rng.integers(18, 80, rows),
    "months": lambda rng, rows: rng.integers(0, 480, rows),
    "income": lambda rng, rows: rng.lognormal(11, 0.6, rows).round(),
    "reading": lambda rng, rows: rng.normal(size=rows),
}
NAMES = [
    "age_of_driver",
    "months_as_customer",
    "open_acc",
    "customer",
    "patient_id",
    "policy_number",
    "card",
    "time",
    "day",
    "login_time",
    "timestamp",
    "product",
    "born",
    "terminal",
]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(MEASUREMENTS)),
    st.sampled_from(NAMES),
    st.sampled_from([lambda x: 1.5 * x, np.square, np.sign]),
    st.booleans(),
    st.integers(0, 100),
)
def test_renaming_a_measurement_changes_nothing(kind, name, effect, is_sorted, seed):
    rng = np.random.default_rng(seed)
    X, values = readings(rng, 1500), MEASUREMENTS[kind](rng, 1500)
    X["x"] = np.sort(values) if is_sorted else values
    y = draw(rng, X["a"] + effect((X["x"] - X["x"].mean()) / X["x"].std()) - 3)
    plain, named = planned(X, y), planned(X.rename(columns={"x": name}), y)
    assert name in named.schema.kinds and named.summary["kind"] != "grouped"
    assert named.summary["kind"] == plain.summary["kind"]
    assert np.array_equal(named.rows.matrix, plain.rows.matrix)


@pytest.mark.parametrize(
    ("written", "is_shuffled"),
    [
        (lambda days: (days * 1440).astype(int), False),
        (lambda days: days.round(3), False),
        (lambda days: (1.7e9 + 86_400 * days).astype(int), True),
        (lambda days: pd.to_datetime(days + 20_000, unit="D").strftime("%d/%m/%Y"), True),
    ],
    ids=["minutes", "days", "Unix time", "day first"],
)
@pytest.mark.parametrize("name", ["login_time", "q3"])
def test_a_change_over_time_is_found_under_any_name_and_format(written, is_shuffled, name):
    rng = np.random.default_rng(0)
    X, days = readings(rng), np.sort(rng.uniform(0, 200, 3000))
    y = draw(rng, 2 * np.where(days < 110, X["a"], X["b"]) - 3)
    order = rng.permutation(3000) if is_shuffled else np.arange(3000)
    found = chosen(X.assign(**{name: written(days)}).iloc[order], y[order])
    assert (found["kind"], found["clock"]) == ("forward", name)


@pytest.mark.parametrize("name", ["time", "step", "x_id", "customer"])
def test_a_name_alone_makes_no_time_column_and_no_identifier(name):
    rng = np.random.default_rng(0)
    X, spread = readings(rng), np.sort(rng.choice(10**7, 3000, replace=False))
    calm = chosen(X.assign(**{name: spread / 7}), draw(rng, X["a"] - 3))
    assert (calm["kind"], calm["left_out"]) == ("stratified", {})
    spread = rng.permutation(spread)
    y = draw(rng, X["a"] + spread / 3e6 - 4.5)
    assert chosen(X.assign(**{name: spread}), y)["left_out"] == {}


def test_sizes_with_labels_of_their_own_are_no_id_under_its_name():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(5, 1.2, 3000).round()
    X = readings(rng).assign(customer_id=sizes)
    assert chosen(X, draw(rng, X["a"] + 4 * (sizes % 10 == 0) - 4))["kind"] == "stratified"


def test_a_date_that_may_be_a_time_or_an_age_is_validated_by_and_stays_a_feature():
    rng = np.random.default_rng(0)
    X, days = readings(rng), rng.uniform(0, 700, 3000)
    y = draw(rng, X["a"] + days / 400 - 3.5)
    plan = planned(X.assign(q3=pd.to_datetime(days.round() + 20_000, unit="D")), y)
    assert plan.summary["kind"] == "forward" and "day" in plan.schema.columns[-1].parts


def test_one_stray_date_changes_no_choice_and_is_named():
    X, y = table("bad days")
    X.loc[5, "date"] = pd.Timestamp("2099-01-01")
    with pytest.warns(SteelyardWarning, match=r"row 6 \(in 2099\)"):
        assert chosen(X, y)["left_out"] == {"date": "time"}


@pytest.mark.parametrize("start", [0.1, 0.45, 0.75])
@pytest.mark.parametrize("shift", [1, 3])
def test_the_healthy_run_around_one_fault_is_no_outage(start, shift):
    rng = np.random.default_rng(0)
    X, phase = readings(rng), np.arange(3000) / 3000
    faulty = (phase >= start) & (phase < start + 0.25)
    X = X.assign(a=X["a"] + shift * faulty, time=pd.date_range("2025", periods=3000, freq="min"))
    assert planned(X, 1 * (faulty & (rng.random(3000) < 0.7))).training.weights.all()


def test_a_date_whose_distance_from_the_time_gives_the_label_away_is_left_out():
    rng = np.random.default_rng(0)
    X = readings(rng)
    y, start = draw(rng, X["a"] - 3), pd.to_datetime(rng.integers(20_000, 20_300, 3000), unit="D")
    nights = rng.integers(1, 9, 3000) * (rng.random(3000) < 0.99)
    end = start + pd.to_timedelta(np.where(y, 0, nights), "D")
    for dates in ({"q3": start, "q4": end}, {"q4": end, "q3": start}):
        found = chosen(X.assign(**dates), y)
        assert (found["clock"], found["left_out"]["q4"]) == ("q3", "hindsight")
    honest = start + pd.to_timedelta(nights + y, "D")
    assert "hindsight" not in chosen(X.assign(q3=start, q4=honest), y)["left_out"].values()


@pytest.mark.parametrize("written", ["part {}".format, int], ids=["text", "number"])
def test_many_levels_that_settle_the_label_are_left_out(written):
    rng = np.random.default_rng(0)
    level = rng.choice(70, 3000, p=(shares := 1 / np.arange(3, 73)) / shares.sum())
    X = readings(rng).assign(q3=[written(x) for x in level])
    assert "q3" in chosen(X, 1 * np.isin(level, [4, 11, 23, 40]))["left_out"]


def test_an_id_is_kept_unless_the_label_is_its_own():
    X, y = table("customer numbers")
    assert planned(X, y).ids == ["customer"]
    plan = planned(X, 1 * (X["customer"] % 7 == 0))
    assert (plan.summary["kind"], plan.summary["left_out"]) == ("grouped", {"customer": "entity"})


def test_copies_are_judged_on_the_table_as_it_was_given():
    rng = np.random.default_rng(0)
    X = readings(rng, 1000)
    X, y = pd.concat([X, X[:300]]), draw(rng, X["a"] - 2)[np.r_[:1000, :300]]
    assert chosen(X, y)["copies"] == 300
    plan = planned(X.assign(line=np.arange(1300)), y)
    assert plan.summary["copies"] == 0
    assert (plan.training.groups[:300] == plan.training.groups[1000:]).all()


@pytest.fixture(scope="module")
def customers():
    """A model, later rows of its own customers, and rows of others."""
    make, rng = BY_NAME["control: customers who return"].make, np.random.default_rng(0)
    train, known, new = (make(rng, 4000, False).filter(regex="^(?!_)") for _ in range(3))
    new["customer"] += 10**6
    return quick().fit(train.drop(columns="label"), train["label"]), known, new


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_an_evaluation_is_judged_by_its_mix_of_known_and_new_ids(customers, share):
    model, known, new = customers
    rows = pd.concat([known[: int(4000 * share)], new[int(4000 * share) :]])
    found = report.as_dict(report.evaluate(model, rows.drop(columns="label"), rows["label"]))
    costs = model.promise_.cost_per_row, model.returning_.cost_per_row
    assert (found["verdict"], found["returning_share"]) == ("kept", pytest.approx(share))
    assert found["promised"]["cost_per_row"] == pytest.approx(np.dot(costs, [1 - share, share]))


def test_the_saving_on_known_ids_stands_beside_the_cautious_one(customers):
    found = report.as_dict(customers[0])
    assert found["returning"]["savings_interval"][0] > found["savings_interval"][1]
    assert "On rows whose id training saw" in " ".join(report.as_text(customers[0]).split())


def test_ids_are_found_where_the_early_ones_have_more_rows():
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(10, 410)
    X = readings(rng).assign(card=rng.choice(400, 3000, p=shares / shares.sum()))
    y = draw(rng, X["a"] + 4.4 * (rng.random(400) < 0.1)[X["card"]] - 4.5)
    assert planned(X, y).ids == ["card"]
