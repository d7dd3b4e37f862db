from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steelyard import load
from steelyard.cli import run
from steelyard.datasets import simulate_card_log, simulate_loans

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

FIT = "--target outcome --fn 0.6*amount --fp 0.1*amount --time applied --method logistic"
COLUMNS = ["applied", "income", "amount", "arrears", "sex", "bureau_score", "outcome"]


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    folder = tmp_path_factory.mktemp("books")
    for year in (2024, 2025):
        book = simulate_loans(1500, year, f"{year}-01-01", stress=year - 2024)[COLUMNS]
        book["rule"] = np.where(book["bureau_score"] < 620, "default", "repaid")
        book.to_csv(folder / f"{year}.csv", index=False)
    command = ["fit", str(folder / "2024.csv"), *FIT.split(), "--drop", "rule", "--drop", "sex"]
    assert run([*command, "--drop", "bureau_score", "-o", str(folder / "m.steelyard")]) == 0
    return folder


def test_a_fit_leaves_the_incumbent_out_and_prices_it_on_held_out_rows(steelyard, books):
    found = steelyard("fit", books / "2024.csv", FIT, "--incumbent rule --by sex -o m --json").json
    assert "rule" not in found["features"]
    assert found["by_features"] == ["sex"]
    held = pd.read_csv(books / "2024.csv")[-round(load("m").promise_.rows) :]
    wrong = held["rule"] != held["outcome"]
    paid = wrong * held["amount"] * np.where(held["outcome"] == "default", 0.6, 0.1)
    assert found["incumbent"]["cost_per_row"] == pytest.approx(paid.mean())
    assert sum(x["rows"] for x in found["by"]["sex"].values()) == len(held)
    assert found["fitted_on"]["source"] == "2024.csv"
    held.drop(columns="rule").to_csv("later.csv", index=False)
    assert steelyard("predict m later.csv -o out.csv").status == 0


def test_batches_and_a_files_style_change_nothing(steelyard, books, monkeypatch):
    options = "--incumbent bureau_score --by sex --by income --capacity 4/week --json"
    whole = steelyard("evaluate", books / "m.steelyard", books / "2025.csv", options).json
    book = pd.read_csv(books / "2025.csv")
    book.assign(bureau_score=book["bureau_score"] / 8).to_csv(
        "eu.csv", sep=";", decimal=",", index=False
    )
    monkeypatch.setattr("steelyard.tables.reader._BATCH_CELLS", 2400)
    parts = steelyard("evaluate", books / "m.steelyard", "eu.csv", options).json
    for key in ("cost_per_row", "newly_caught", "newly_missed"):
        assert parts["incumbent"][key] == pytest.approx(whole["incumbent"][key])
    for one, other in zip(
        *([*x["by"].values(), x["periods"]] for x in (whole, parts)), strict=True
    ):
        costs = [{level: x["cost_per_row"] for level, x in by.items()} for by in (one, other)]
        assert costs[0] == pytest.approx(costs[1])
    assert parts["psi"]["columns"] == pytest.approx(whole["psi"]["columns"])


def test_refusals_with_no_outcome_are_counted_and_differences_are_written(steelyard, books):
    book = pd.read_csv(books / "2025.csv")
    refused = book["rule"] == "default"
    book.assign(outcome=book["outcome"].mask(refused)).to_csv("open.csv", index=False)
    model = books / "m.steelyard"
    ran = steelyard("evaluate", model, "open.csv --incumbent rule --differences d.csv")
    assert f"{refused.sum()} of the {refused.sum()} rows that 'rule' gave 'default'" in ran.err
    assert "on top of the incumbent" in ran.out
    expected = book[~refused & (load(model).predict(book) == "default")]
    written = pd.read_csv("d.csv")
    assert written["income"].tolist() == expected["income"].tolist()
    assert (written["change"] == "newly_caught").tolist() == (
        expected["outcome"] == "default"
    ).tolist()
    assert "risky end" in steelyard("evaluate", model, "open.csv --incumbent bureau_score").err


def test_recalibrate_writes_what_the_method_makes(steelyard, books):
    old, recent = books / "m.steelyard", pd.read_csv(books / "2025.csv")
    before = old.read_bytes()
    found = steelyard(
        "recalibrate", old, books / "2025.csv", "--capacity 9/week -o new --json"
    ).json
    assert old.read_bytes() == before
    model = load(old).set_params(capacity="9/week").recalibrate(recent, recent["outcome"])
    np.testing.assert_allclose(load("new").predict_proba(recent), model.predict_proba(recent))
    assert load("new").cuts_ == pytest.approx(model.cuts_)
    assert found["cost_per_row"] == pytest.approx(model.promise_.cost_per_row)
    assert found["against"]["saving_per_row"] > 0
    ran = steelyard("evaluate new", books / "2025.csv", "--against", old)
    assert "against the old model 'm.steelyard'" in ran.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"fit 2024.csv {FIT} -o out --incumbent sex", "The incumbent 'sex' holds"),
        (f"fit 2024.csv {FIT} -o out --incumbent outcome", "also be given to --incumbent"),
        (f"fit 2024.csv {FIT} -o out --by sexx", "Did you mean 'sex'"),
        ("evaluate m.steelyard 2025.csv --incumbent rul", "Did you mean 'rule'"),
        ("evaluate m.steelyard 2025.csv --by outcome", "also be given to --by"),
        ("evaluate m.steelyard 2025.csv --against 2024.csv", "2024.csv"),
        ("evaluate m.steelyard 2025.csv --differences out.csv", "needs one comparison"),
        ("evaluate m.steelyard 2025.csv --incumbent rule --differences 2025.csv", "also an input"),
        ("recalibrate m.steelyard 2025.csv -o m.steelyard", "also an input"),
        ("recalibrate m.steelyard 2025.csv -o out --target sex", "the model knows only"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(steelyard, books, command, message):
    for path in books.iterdir():
        Path(path.name).symlink_to(path)
    ran = steelyard(command, "--report page.html")
    assert (ran.status, len(list(Path().iterdir()))) == (2, 3)
    assert message in ran.err


def test_a_model_of_a_log_is_compared_and_recalibrated_with_its_history(steelyard):
    log = simulate_card_log(6000)
    past, new = log[:3500], log[3500:]
    past.to_parquet("past.parquet")
    new.to_parquet("new.parquet")
    fit = "fit past.parquet --target fraud --time time --fn amount --fp 5 --method logistic"
    assert steelyard(fit, "-o plain").status == 0
    assert steelyard(fit, "--entity terminal --label-delay 1d -o log").status == 0
    rows = "new.parquet --history past.parquet --json"
    one, other = (
        steelyard("evaluate", x, rows, "--against", y).json
        for x, y in permutations(["log", "plain"])
    )
    assert one["against"]["cost_per_row"] == pytest.approx(other["cost_per_row"])
    assert other["against"]["cost_per_row"] == pytest.approx(one["cost_per_row"])
    assert steelyard("recalibrate log", rows, "-o fresh --report page.html").status == 0
    model = load("log").recalibrate(new.drop(columns="fraud"), new["fraud"], history=past)
    np.testing.assert_allclose(load("fresh").blend_.intercepts, model.blend_.intercepts)
