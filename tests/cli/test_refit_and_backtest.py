"""`refit`, `backtest` and `info`, as commands and from Python."""

import shlex

import numpy as np
import pandas as pd
import pytest
from awkward_tables import ledger
from saved_models import FOLDERS

from steelyard import AutoCostClassifier, Costs, InputError, backtest, load, report
from steelyard.cli import run

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary(1, fn=5, fp=1)
FIT = "--target y --positive 1 --fn 5 --fp 1 --method logistic"
START = pd.Timestamp("2025-01-01")


def drifting(rows=2400, days=120, seed=0):
    """From day 50, `b` matters in place of `a`."""
    rng = np.random.default_rng(seed)
    day = np.sort(rng.uniform(0, days, rows))
    X = pd.DataFrame(rng.normal(size=(rows, 2)).round(3), columns=["a", "b"])
    X["branch"] = rng.choice([10, 20, 30], rows)
    X["when"] = (START + pd.to_timedelta(day, "D")).floor("s")
    odds = 2.5 * np.where(day < 50, X["a"], X["b"]) + (X["branch"] == 20) - 3
    return X, pd.Series(1 * (rng.random(rows) < 1 / (1 + np.exp(-odds))), name="y")


def fitted(X, y, **settings):
    settings = {"time": "when", "method": "logistic", "random_state": 0} | settings
    return AutoCostClassifier(COSTS, **settings).fit(X, y)


def test_a_refit_to_the_same_rows_is_the_same_model(steelyard):
    X, y = drifting(900, 45)
    rng = np.random.default_rng(1)
    X = X.assign(a=X["a"].mask(X.index % 9 == 0, -999), shop=X.index // 6, note=X.index)
    y = pd.Series(np.where(y, rng.choice(["late", "lost"], 900), "paid"), name="y")
    X.assign(y=y).to_csv("t.csv", index=False)
    options = "--positive late --positive lost --fn 5 --fp 1 --category branch --missing -999"
    options += " --group shop --drop note --time none --increasing a --capacity 20% --seed 3"
    assert steelyard("fit t.csv --target y --method logistic -o m", options).status == 0
    old = load("m")

    X.assign(y=y, later=y).drop(columns="note").to_csv("again.csv", index=False)
    ran = steelyard("refit m again.csv -o new")
    assert "Left out: 'later'" in ran.err
    assert "not compared" in ran.err
    command = shlex.split(steelyard("info m --json").json["command"])
    assert run([*command[1:-1], "typed"]) == 0
    for new in (load("new"), old.refit(X, y), load("typed")):
        assert new.schema_.kinds == old.schema_.kinds
        assert new.schema_.kinds["branch"] == "category"
        assert (new.pooled_labels_, new.fit_options_) == (old.pooled_labels_, old.fit_options_)
        np.testing.assert_allclose(new.predict_proba(X), old.predict_proba(X))
        assert new.promise_.cost_per_row == pytest.approx(old.promise_.cost_per_row)


@pytest.mark.parametrize("time", ["when", "none"])
def test_the_old_model_is_compared_on_rows_that_it_has_not_seen(steelyard, time):
    X, y = drifting()
    X = X if time == "when" else X.drop(columns="when")
    X.assign(y=y)[:900].to_csv("old.csv", index=False)
    X.assign(y=y).to_csv("all.csv", index=False)
    steelyard("fit old.csv -o m --time", time, FIT)
    against = steelyard("refit m all.csv -o new --json --report r.html").json["against"]
    assert against["advice"] == "switch"

    old = load("m")
    new = old.refit(X, y)
    rows = new.held_out_.rows[new.held_out_.rows >= 900]
    decided, truth = old.predict(X.iloc[rows]), y[rows].to_numpy()
    cost = np.mean(5 * (truth > decided) + (truth < decided))
    assert against["cost_per_row"] == pytest.approx(cost)
    assert report.as_dict(new)["against"]["cost_per_row"] == pytest.approx(cost)


def test_a_refit_refuses_labels_that_follow_the_decisions(steelyard, tmp_path):
    X, y = drifting(2400, 45)
    X.assign(y=y)[:1200].to_csv("old.csv", index=False)
    X.assign(y=y)[1200:].to_csv("new.csv", index=False)
    steelyard("fit old.csv -o m", FIT)
    steelyard("predict m new.csv -o out.csv")
    rows, audit = pd.read_csv("out.csv"), np.random.default_rng(0).random(1200) < 0.2
    is_flagged = rows["decision"] == 1
    rows.assign(y=rows["y"].where(is_flagged)).to_csv("selective.csv", index=False)
    rows.assign(y=rows["y"].where(is_flagged | audit), audit=audit).to_csv(
        "audited.csv", index=False
    )
    assert steelyard("refit m selective.csv -o new").status == 2
    assert not (tmp_path / "new").exists()
    assert steelyard("refit m audited.csv -o new").status == 0
    assert load("new").predict(X).mean() == pytest.approx(load("m").predict(X).mean(), abs=0.07)


def test_a_refit_under_a_requirement_leaves_no_audited_side_out(steelyard):
    X, y = drifting(2400, 45)
    X.assign(y=y)[:1200].to_csv("old.csv", index=False)
    steelyard("fit old.csv -o m --min-recall 50%", FIT)
    rows = X[1200:].join(load("m").decisions(X[1200:]).to_frame())
    rows["audit"] = np.random.default_rng(0).random(1200) < 0.2
    rows.assign(y=pd.Series(y)[1200:].where(rows["audit"] | (rows["decision"] == 1))).to_csv(
        "audited.csv", index=False
    )
    said = steelyard("refit m audited.csv -o new --json").json["warnings"]
    assert any("stand for them all" in text for text in said)
    assert not any("Left out" in text for text in said)


@pytest.mark.parametrize("command", ["refit", "recalibrate"])
def test_the_costs_and_capacity_of_the_command_become_the_new_models(steelyard, command):
    X, y = drifting(900, 45)
    X.assign(y=y).to_csv("t.csv", index=False)
    steelyard(f"fit t.csv {FIT} -o m")
    assert steelyard(f"{command} m t.csv --fn 9 --fp 2 --capacity 10% -o new").status == 0
    new = load("new")
    assert new.costs.constants.tolist() == [[0, 2], [9, 0]]
    assert (new.capacity, list(new.cuts_)) == (0.1, ["10%"])


def test_a_refit_needs_the_columns_that_gave_the_groups_and_the_times():
    X, y = drifting(900, 45)
    model = AutoCostClassifier(COSTS, method="logistic", random_state=0)
    shops = pd.Series(X.index // 6, name="shop")
    model.fit(X, y, groups=shops, times=X["when"])
    with pytest.raises(InputError, match="groups from 'shop', which these rows lack"):
        model.refit(X, y)
    assert model.refit(X, y, groups=shops).fit_options_ == model.fit_options_


def test_the_refit_of_a_log_weighs_an_audit_and_is_compared_on_the_later_rows():
    X, y = drifting()
    old = fitted(X[:900], y[:900], entities="branch", label_delay="1d", audit=0.3)
    out = pd.concat([X, old.decisions(X, history="none").to_frame()], axis=1)
    new = old.refit(out, y.where(out["audit"] | (out["decision"] == 1)))
    assert new.held_out_.counts_unlabelled
    assert new.findings_.rivals["against"].differences.index.min() >= 900


def test_a_backtest_keeps_the_last_model_where_a_refit_fails():
    X, y = drifting()
    model = fitted(X[:300], y[:300], capacity=30)
    found = backtest(model, X[300:], y[300:].where(X.index[300:] >= 1300, 0), every="40d")
    assert found.refits == 1
    assert any(x.startswith("No refit at") for x in found.warnings)
    assert any(x.startswith("A capacity with no period") for x in found.notes)


def test_a_backtest_is_the_loop_that_one_would_write(steelyard):
    X, y = drifting()
    model = fitted(X[:800], y[:800])
    result = backtest(model, X, y, every="20d", label_delay="2d")
    first = X["when"][X["when"] > X["when"][799] + pd.Timedelta("2D")].min()
    decided, current = [], model
    for start in pd.date_range(first, X["when"].max(), freq="20D"):
        known = X["when"] < start - pd.Timedelta("2D")
        current = model if start == first else fitted(X[known], y[known])
        decided += list(
            current.predict(X[X["when"].between(start, start + pd.Timedelta("20D"), "left")])
        )
    assert result.replayed["decision"].tolist() == decided
    rows = result.replayed.index
    never = report.evaluate(model, X.iloc[rows], y[rows])
    assert result.never_refitted.cost_per_row == pytest.approx(never.cost_per_row)
    assert result.cost_per_row < 0.8 * never.cost_per_row

    X.assign(y=y)[:800].to_csv("old.csv", index=False)
    X.assign(y=y)[800:].to_csv("new.csv", index=False)
    steelyard("fit old.csv --time when -o m", FIT)
    command = "backtest m new.csv --history old.csv --every 20d --label-delay 2d"
    found = steelyard(command, "--json --report r.html").json
    assert (found["refits"], len(found["periods"])) == (result.refits, 4)
    assert found["cost_per_row"] == pytest.approx(result.cost_per_row)
    assert found["never_refitted"]["cost_per_row"] == pytest.approx(never.cost_per_row)


@pytest.mark.parametrize("labels", ["none", "delay", "times"])
def test_no_later_row_or_label_reaches_an_earlier_decision(labels):
    X, y = drifting(1500)
    rng, settings = np.random.default_rng(0), {"capacity": "3/day"}
    arrival = X["when"]
    if labels != "none":
        X["card"], settings["entities"] = [f"c{x}" for x in rng.integers(0, 30, len(X))], ["card"]
        arrival = X["when"] + pd.to_timedelta(
            5 if labels == "delay" else rng.uniform(0, 9, len(X)), "D"
        )
    if labels == "delay":
        settings["label_delay"] = "5d"
    if labels == "times":
        X["reported"], settings["label_time"] = arrival.where(y == 1), "reported"
    model, cut = fitted(X, y, **settings), START + pd.Timedelta("100D")

    other, is_later = X.copy(), X["when"] >= cut
    other.loc[is_later, ["a", "b"]] *= -3
    flipped = y.where(arrival < cut, 1 - y)
    if labels == "times":
        other["reported"] = arrival.where(flipped == 1)
    one, two = (
        backtest(model, *rows, every="35d", start="2025-03-06", in_order=True).replayed
        for rows in ((X, y), (other, flipped))
    )
    earlier = ~is_later[one.index]
    pd.testing.assert_frame_equal(one[earlier], two[earlier])
    assert not one.equals(two)
    assert one["decision"].groupby(X["when"].dt.date).sum().max() == 3


def test_a_model_that_has_seen_the_log_lends_only_its_settings():
    X, y = drifting(1200)
    result = backtest(fitted(X, y), X, y, every="100d")
    assert result.refits == 0
    assert len(repr(result)) < 400
    expected = fitted(X[:600], y[:600]).predict(X[600:])
    assert result.replayed["never_refitted"].tolist() == expected.tolist()


def test_rows_that_the_history_also_has_are_replayed_once(steelyard):
    X, y = drifting(1200)
    for name, part in {"old": slice(600), "new": slice(600, None), "all": slice(None)}.items():
        X.assign(y=y)[part].to_csv(f"{name}.csv", index=False)
    steelyard("fit old.csv --time when -o m", FIT)
    apart, overlapping = (
        steelyard("backtest m new.csv --every 40d --json --history", name).json
        for name in ("old.csv", "all.csv")
    )
    assert overlapping["rows"] == 600
    assert overlapping == apart


def test_unix_times_are_shown_and_given_as_dates():
    X, y = drifting(600)
    X["when"] = (X["when"] - pd.Timestamp(0)).dt.total_seconds()
    model = fitted(X[:300], y[:300])
    day = pd.Timestamp(X["when"][400], unit="s").normalize()
    by_date, by_number = (
        backtest(model, X, y, every="300d", start=start).replayed
        for start in (str(day.date()), day.timestamp())
    )
    assert by_date.equals(by_number)
    assert by_date["period"].iloc[0].startswith(f"from {day.date()}")


def test_what_a_backtest_refuses():
    X, y = drifting(600)
    model = fitted(X, y)
    for options, words in [
        ({"every": "1min"}, "more than 500"),
        ({"every": "monthly"}, "such as 7d"),
        ({"every": "30d", "start": "2030-01-01"}, "no rows from then on"),
        ({"every": "300d", "start": "2020-01-01"}, "give no first model"),
        ({"every": "30d", "start": "soon"}, "no time like the log's, such as 2025-01-01"),
        ({"every": "30d", "start": ""}, "no time like the log's"),
    ]:
        with pytest.raises(InputError, match=words):
            backtest(model, X, y, **options)
    with pytest.raises(InputError, match="no time column"):
        backtest(fitted(X[["a", "b"]], y, time=None), X, y, every="30d")


@pytest.mark.parametrize("folder", FOLDERS[:2])
def test_info_on_the_files_of_earlier_releases(steelyard, folder):
    ran = steelyard("info", folder / "command-line.steelyard")
    assert f"in format {FOLDERS.index(folder) + 1}" in ran.out
    assert "steelyard fit" in ran.out
    assert "Estimated cost" in ran.out


def test_a_large_table_is_sampled_with_its_unlabelled_rows(steelyard, monkeypatch):
    X, y = drifting(3000, 45)
    X.assign(y=y)[:900].to_csv("old.csv", index=False)
    X.assign(y=y.mask(X.index % 7 == 0)).to_csv("all.csv", index=False)
    steelyard("fit old.csv -o m", FIT)
    monkeypatch.setattr("steelyard.jobs.sample.MOST_ROWS", 1500)
    found = steelyard("refit m all.csv -o new --json").json
    assert "random sample" in found["notes"][0]
    assert found["against"]["advice"] == "unsure"
    assert load("new").predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("folder", FOLDERS[:2])
def test_the_files_of_earlier_releases_are_refitted(steelyard, folder):
    old, (X, y) = load(path := folder / "command-line.steelyard"), ledger(300, 5)
    X.assign(**{old.target_name_: y}).to_csv("t.csv", index=False)
    ran = steelyard("refit", path, "t.csv -o new")
    assert ran.status == 0, ran.err
    assert load("new").classes_.tolist() == old.classes_.tolist()
    assert not any(x.format.ticks_in_files for x in load("new").schema_.columns)
