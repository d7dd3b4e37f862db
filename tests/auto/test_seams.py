"""Where two features meet."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from steelyard import AutoCostClassifier, Costs, InputError, load, report, save
from steelyard.auto import recalibration
from steelyard.auto.predictor import Predictor
from steelyard.cli import run
from steelyard.datasets import simulate_card_log
from steelyard.errors import recorded_warnings
from steelyard.jobs.large import predict_large
from steelyard.meta import LeastCostClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COSTS = Costs.binary(1, fn=10, fp=1)
START = 1_740_009_600  # 2025-02-20


def table(rows=1500, seed=0, tide=0.0):
    """Thirty days, with the clock in Unix milliseconds."""
    rng = np.random.default_rng(seed)
    days, x = np.sort(rng.uniform(0, 30, rows)), rng.normal(size=rows)
    chance = 1 / (1 + np.exp(2.5 - 2 * x - tide * np.sin(days)))
    ticks = (1000 * (START + 86_400 * days)).astype("int64")
    return pd.DataFrame({"ts": ticks, "x": x}), (rng.random(rows) < chance).astype(int)


def fitted(X, y, costs=COSTS, **settings):
    return AutoCostClassifier(costs, method="logistic", random_state=0, **settings).fit(X, y)


def test_periods_of_a_limit_are_days_in_any_unit_of_unix_time():
    model = fitted(*table(), time="ts", capacity="5/day")
    found = report.evaluate(model, *table(seed=1)).findings
    assert (found.period, next(iter(found.periods))) == ("day", "2025-02-20")
    assert len(found.workload) == 30
    assert found.workload.iloc[:, 1].max() == 5


def test_the_estimate_in_order_allows_for_the_spread_between_periods():
    model = fitted(*table(3000, tide=2.0), time="ts", capacity="20/day")
    spread = model.promise_.period_spread[0]
    assert spread > 0
    assert model.promise_in_order_.period_spread[0] == pytest.approx(spread, rel=0.5)


@pytest.mark.parametrize("columns", [["ts", "x"], ["x"]])
def test_a_recalibrated_model_still_knows_how_full_a_day_is(columns):
    model, (X, y) = fitted(*table(), time="ts"), table(seed=1)
    model.recalibrate(X[columns], y)
    decided = model.decisions(X, capacity="5/day", in_order=True)
    assert 3 * 30 < decided.codes.sum() <= 5 * 30


def test_no_warning_takes_an_id_or_a_text_into_the_model_file(tmp_path):
    X, y = table(400)
    X = X[["x"]].assign(
        email=[f"user{at}@example.org" for at in range(400)],
        shop=[f"corner{at % 150}" for at in range(400)],
        town=["York", "Leeds"] * 200,
    )
    X.loc[0, ["email", "shop", "town"]] = "USER1@example.org", "CORNER1", "YORK"
    save(model := fitted(X, y, text=["shop"]), tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        content = b"".join(map(archive.read, archive.namelist())).lower()
    assert b"user1@" not in content
    assert b"corner1" not in content
    assert sum("'YORK' with 'York'" in text for text in model.warnings_) == 1


def test_an_action_is_right_if_it_suits_the_label():
    X, y = table(400)
    costs = Costs.matrix([[5, 0, 1], [0, 10, 1]], [0, 1], ["decline", "approve", "review"])
    least = LeastCostClassifier(LogisticRegression(), costs=costs).fit(X[["x"]], y)
    for model in (fitted(X[["x"]], y, costs), least):
        right = model.predict(X[["x"]]) == np.where(y, "decline", "approve")
        assert model.score(X[["x"]], y) == right.mean() > 0.5


def test_a_batch_has_no_warning_of_its_own_and_a_code_for_a_missing_value_counts():
    X, y = table(400)
    X = X[["x"]].assign(fee=10.0 + np.arange(400) % 7)
    model = fitted(X, y, Costs.binary(1, fn="fee", fp=1), drop=["fee"])
    model.missing_words_ = ("-999",)
    X.loc[:2, "fee"] = -999
    with recorded_warnings() as warned:
        found = report.evaluate(model, X, y).warnings
    assert not warned
    assert any("'fee' is missing in 3 of 400 rows" in text for text in found)


def by_command(folder, X, y, *options):
    X.assign(y=y).to_csv(folder / "rows.csv", index=False)
    command = ["fit", folder / "rows.csv", "--target", "y", "--method", "logistic", "--time", "ts"]
    assert run(list(map(str, [*command, "-o", folder / "m", *options]))) == 0
    return load(folder / "m")


def test_the_time_column_keeps_the_date_order_of_the_training_file(tmp_path):
    X, y = table(600)
    X["ts"] = pd.to_datetime(X["ts"], unit="ms").dt.strftime("%d/%m/%Y")
    model = by_command(tmp_path, X, y, "--capacity", "20/month", "--drop", "ts")
    april = pd.DataFrame({"ts": ["03/04/2025", "05/04/2025"] * 30, "x": 4.0})
    april.to_csv(tmp_path / "april.csv", index=False)
    assert model.predict(april).sum() == 20
    assert predict_large(model, tmp_path / "april.csv", tmp_path / "out.csv").flagged == 20


def test_a_unix_time_that_is_as_long_as_a_code_is_a_time_column(tmp_path):
    X, y = table(600)
    X["ts"] = X["ts"] * 1_000_000 + 1
    model = by_command(tmp_path, X, y, "--capacity", "1/day")
    output = tmp_path / "out.parquet"
    assert 25 <= predict_large(model, tmp_path / "rows.csv", output).flagged <= 30
    assert pd.read_parquet(output)["ts"].astype("int64").equals(X["ts"])


def test_no_output_replaces_a_file_of_the_history(tmp_path):
    log = simulate_card_log(2000)
    model = fitted(log.drop(columns="fraud"), log["fraud"], entities=["customer"], time="time")
    (tmp_path / "log").mkdir()
    log[:1900].to_parquet(earlier := tmp_path / "log" / "earlier.parquet")
    log[1900:].to_parquet(later := tmp_path / "later.parquet")
    for history in (earlier, earlier.parent, f"{earlier.parent}/*.parquet"):
        with pytest.raises(InputError, match="also an input"):
            predict_large(model, later, earlier, history=history)


@pytest.mark.parametrize("by_command", [False, True])
def test_a_cost_column_that_is_no_feature_keeps_its_decimal_mark(by_command, tmp_path):
    X, y = table(400)
    X = X[["x"]].assign(fee=np.where(np.arange(400) % 2, "1.250", "20,5"))
    train, new, path, out = (str(tmp_path / x) for x in ("a.csv", "b.csv", "m", "out.csv"))
    if by_command:
        X.assign(y=y).to_csv(train, index=False)
        options = "--target y --fn fee --fp 1e9 --drop fee --method logistic -o"
        assert run(["fit", train, *options.split(), path]) == 0
    else:
        save(fitted(X, y, Costs.binary(1, fn="fee", fp=1e9), drop=["fee"]), path)
    row = pd.DataFrame({"x": [1], "fee": ["1.500"]})
    made = load(path).decisions(row)
    assert made.expected_cost[0] == pytest.approx(1500 * made.probabilities[0, 1])
    row.to_csv(new, index=False)
    assert run(["predict", path, new, "-o", out]) == 0
    assert pd.read_csv(out)["expected_cost"][0] == pytest.approx(made.expected_cost[0], rel=1e-4)


def test_a_recalibration_waits_for_the_labels_as_the_fit_does():
    X, y = table(3000)
    X["card"] = np.arange(3000) % 40
    model = fitted(X[:1500], y[:1500], time="ts", entities="card", label_delay="1d")
    recent = recalibration.recent_rows(
        Predictor(model), X[1500:], y[1500:], None, None, (X[:1500], y[:1500])
    )
    splits, is_forward = recalibration._splits(model, recent, recent.codes >= 0)
    days = recent.instants / 86_400_000
    assert is_forward
    assert all(1 <= days[test].min() - days[train].max() < 1.1 for train, test in splits)
