"""Unique values, planted in rare rows of every kind of column, reach nothing that is shared."""

import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from onnx import numpy_helper

from steelyard import AutoCostClassifier, Costs, InputError, load, save
from steelyard.auto.search.learners import BLENDED
from steelyard.cli import run
from steelyard.ensemble import BalancedRandomForestClassifier
from steelyard.export import to_onnx
from steelyard.features import TableEncoder
from steelyard.features.kinds import Identifier
from steelyard.features.text.characters import Characters
from steelyard.numerics.privacy import between_rows, coarsened
from steelyard.trees import TreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

ROWS = 600
SECRET = re.compile(r"(?i)canary|@example|1811-07")
COSTS = Costs.binary(positive=1, fn="amount", fp=5)


def people():
    """The first rows are positive, and hold the canaries."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "contact": [f"p{x}@example.org" for x in rng.integers(1500, size=ROWS)],
            "channel": rng.choice(["web", "shop", "phone"], ROWS),
            "town": [f"town {x}" for x in rng.integers(50, size=ROWS)],
            "salary": rng.lognormal(10, 0.5, ROWS),
            "amount": rng.lognormal(3, 1, ROWS),
            "bonus": 0.0,
            "seldom": np.nan,
            "born": pd.to_datetime(rng.uniform(0, 9e8, ROWS).round(), unit="s"),
        }
    )
    labels = (np.log(table["salary"]) + rng.logistic(size=ROWS) / 4 > 10.6).to_numpy(int)
    labels[:6] = 1
    table.loc[0, ["salary", "bonus", "seldom"]] = 987_654.32, 71_234.56, 4_321.987
    table.loc[0, "born"] = pd.Timestamp("1811-07-19")
    table.loc[1, ["channel", "amount"]] = "CANARY one", 81_726.35
    table.loc[2:5, "town"] = "Canary Wharf", "canary wharf", "Canary Wharf", "CANARY WHARF"
    return table, labels


X, y = people()
ROW_NUMBERS = np.r_[X["salary"], X["amount"], 71_234.56, 4_321.987]
ROW_NUMBERS = np.sort(np.r_[ROW_NUMBERS, np.log(ROW_NUMBERS), np.arcsinh(ROW_NUMBERS)])


def opened(path):
    """All the text of a model file, and all its numbers."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in names]
    text += " ".join(str(x.tolist()) for x in arrays if x.dtype.kind in "US")
    return text, [numbers_in(text), *(x.ravel() for x in arrays if x.dtype.kind == "f")]


def numbers_in(text):
    return np.array(re.findall(r"\d+\.\d{2,}", text.replace(",", "")), float)


def row_numbers_among(arrays):
    found = np.concatenate(arrays).astype(float)
    nearest = ROW_NUMBERS[np.searchsorted(ROW_NUMBERS, found * (1 - 1e-11)).clip(max=ROWS * 6 + 5)]
    return found[np.isclose(found, nearest, rtol=1e-11, atol=0)].tolist()


@pytest.mark.parametrize("method", [member.name for member in BLENDED])
def test_no_member_keeps_a_rare_level_or_a_rows_number(method, tmp_path):
    novelty = 0 if method == "logistic" else None
    model = AutoCostClassifier(COSTS, method=method, novelty=novelty, budget=0.3, random_state=0)
    save(model.fit(X, y), tmp_path / "model")
    text, arrays = opened(tmp_path / "model")
    assert not SECRET.search(text)
    assert row_numbers_among(arrays) == []
    for planted in (987_654.32, 71_234.56, 4_321.987, 81_726.35):
        assert not np.isclose(np.concatenate(arrays), planted, rtol=1e-4).any()


def test_the_commands_share_no_canary(tmp_path, capsys):
    data, model, report = (str(tmp_path / x) for x in ("data.csv", "m.steelyard", "report.html"))
    X.assign(label=y).to_csv(data, index=False)
    options = ["--target", "label", "--fn", "amount", "--fp", "5", "--method", "additive"]
    options += ["--by", "town", "--time", "born"]
    assert run(["fit", data, *options, "-o", model, "--report", report, "--json"]) == 0
    graph = to_onnx(load(model))
    page, printed = (tmp_path / "report.html").read_text(), capsys.readouterr().out
    assert json.loads(printed)
    for text in (opened(model)[0], page, printed, str(graph.graph.node), str(graph.metadata_props)):
        assert not SECRET.search(text)
        assert not re.search(r"987,?654|71,?234\.|4,?321\.9", text)
    constants = [numpy_helper.to_array(x).ravel() for x in graph.graph.initializer]
    assert row_numbers_among([x for x in constants if x.dtype.kind == "f"]) == []


@pytest.mark.parametrize(
    "estimator", [TableEncoder("log"), TreeClassifier(), BalancedRandomForestClassifier(5)]
)
def test_classic_estimators_keep_no_rare_level(estimator, tmp_path):
    save(estimator.fit(X, y), tmp_path / "model")
    text, arrays = opened(tmp_path / "model")
    assert not SECRET.search(text)
    assert row_numbers_among(arrays) == []


def test_a_rare_level_scores_as_an_unseen_one_and_not_as_a_missing_one():
    table = X[["contact", "salary"]].assign(
        contact=X["contact"].where((y > 0) | (X.index % 4 == 0))
    )
    model = AutoCostClassifier(method="logistic", keep="contact", random_state=0).fit(table, y)
    new = pd.DataFrame({"contact": [table["contact"][0], "new", None, "?"], "salary": 3e4})
    rare, unseen, missing, marked = model.predict_proba(new)[:, 1]
    assert rare == unseen > 2 * missing == 2 * marked
    to_onnx(model)


def test_recurring_ids_are_all_learnt_and_kept_as_hashes(tmp_path):
    rng = np.random.default_rng(1)
    people = rng.integers(200, size=ROWS)
    table = pd.DataFrame({"who": [f"p{x}@example.org" for x in people], "x": rng.random(ROWS)})
    labels = rng.random(ROWS) < np.where(people % 4, 0.03, 0.8)
    model = AutoCostClassifier(method="logistic", recurring="who", random_state=0)
    save(model.fit(table, labels), tmp_path / "model")
    assert not SECRET.search(opened(tmp_path / "model")[0])
    risks, seldom = load(tmp_path / "model").predict_proba(table)[:, 1], np.bincount(people) < 5
    assert risks[seldom[people] & (people % 4 == 0)].mean() > 3 * risks[people % 4 > 0].mean()
    reasons = str(model.reasons(table).tolist())
    assert "who ends in .org" in reasons and not SECRET.search(reasons)
    with pytest.raises(InputError, match=r"ids in 'who'.*--keep 'who'"):
        to_onnx(model)
    to_onnx(model.set_params(keep="who").fit(table, labels))


def test_an_id_is_found_as_text_or_as_a_number_but_not_in_other_capitals():
    column = Identifier.fit("id", pd.Series(["0017", "0017", "0017", "aB", "aB", "Ab"]))
    found = column.encode(pd.Series([17, 17.0, " aB", "Ab", "ab", None], dtype=object))[:, 0]
    np.testing.assert_array_equal(found, [0, 0, 1, 2, np.nan, np.nan])


def test_a_word_of_few_rows_has_no_weight():
    is_complaint = (y > 0) ^ (np.arange(ROWS) % 4 == 0)
    words = np.where(is_complaint, "this one was never sent to me", "all of it came in good time")
    notes = [f"{text} {at % 7}" + " zqxjkv" * (at < 4) for at, text in enumerate(words)]
    model = AutoCostClassifier(method="logistic", text="note", random_state=0)
    model.fit(X[["salary"]].assign(note=notes), y)
    scorer = model.schema_.columns[-1].words
    assert not np.isin(Characters.of(["zqxjkv"]).bags()[0], scorer.buckets).any()


def test_rounding_keeps_shared_values_and_the_rows_sides():
    rng = np.random.default_rng(0)
    ordered = np.sort(np.r_[rng.lognormal(size=300) * 1e5, [0.123] * 5])
    rounded = coarsened(ordered, ordered)
    assert (rounded[:5] == 0.123).all() and not np.isin(rounded[5:], ordered).any()
    assert np.abs(np.searchsorted(ordered, rounded[5:]) - np.arange(5, 305)).max() <= 10
    distinct = np.unique(ordered)
    moved = between_rows(middles := (distinct[1:] + distinct[:-1]) / 2, distinct)
    assert ((distinct[:-1] < moved) & (moved < distinct[1:]) & (moved != middles)).all()
