import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from messages import CHINESE, PLAIN, TELLING, messages
from sklearn.metrics import roc_auc_score

from steelyard import AutoCostClassifier, Costs, compare, load, save
from steelyard.auto.rows import Rows
from steelyard.auto.search.text_scores import score_texts
from steelyard.cli import run
from steelyard.datasets import simulate_card_log
from steelyard.errors import InputError
from steelyard.estimator.folds import plan_splits
from steelyard.estimator.runner import Runner
from steelyard.features import TableSchema
from steelyard.features.kinds import Text
from steelyard.features.kinds.text import Fingerprint
from steelyard.jobs.large import fit_large, predict_large
from steelyard.trees import TreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COSTS = Costs.binary(1, fn=4, fp=1)
X, y = messages(400)
NEW, NEW_Y = messages(300, seed=1)


def auto(costs=COSTS, method="logistic", **options):
    return AutoCostClassifier(costs, method=method, random_state=0, **options)


@pytest.fixture(scope="module")
def model():
    return auto(method="auto", budget=3).fit(X, y)


def test_text_is_found_and_learnt(model):
    assert model.schema_.kinds == {"message": "text", "amount": "number"}
    assert model.validation_["kind"] == "stratified"
    assert "text" in model.member_weights_
    assert np.mean(model.predict(NEW) == NEW_Y) > 0.95


def test_a_misspelt_word_still_counts(model):
    cells = [f"please check order {word} again today" for word in ("chargebak", "ombudsmen", "xyz")]
    proba = model.predict_proba(pd.DataFrame({"message": cells, "amount": 20.0}))[:, 1]
    assert proba[:2].min() > 5 * proba[2]


def test_reasons_quote_the_words_as_written(model):
    rows = NEW[NEW["message"].str.contains("solicitor")]
    rows = rows.assign(message=rows["message"].str.replace("solicitor", "Solicitor"))
    assert set(model.reasons(rows, 1)[:, 0]) == {'message has "Solicitor"'}


def test_chinese_is_learnt_and_quoted():
    (X, y), (new, new_y) = (messages(400, seed, CHINESE, "") for seed in (0, 1))
    model = auto().fit(X, y)
    assert np.mean(model.predict(new) == new_y) > 0.95
    reasons = model.reasons(new[new["message"].str.contains("投诉")], 1)[:, 0]
    assert np.mean(['"投诉"' in reason for reason in reasons]) > 0.9


def test_trees_combine_text_and_numbers():
    def labelled(seed):
        X, _ = messages(900, seed)
        return X, (X["message"].str.contains("|".join(TELLING)) ^ (X["amount"] > 60)).astype(int)

    new, new_y = labelled(1)
    assert np.mean(auto(method="shallow-boosting").fit(*labelled(0)).predict(new) == new_y) > 0.95


def test_each_of_several_classes_has_its_words():
    X, _ = messages(600)
    labels = X["message"].str.extract("(chargeback|solicitor)")[0].fillna("none")
    model = auto(None).fit(X, labels)
    row = {"message": "thanks again about the solicitor this morning", "amount": 9}
    assert model.predict(row)[0] == "solicitor"
    assert model.reasons(row, 1)[0, 0] == 'message has "solicitor"'


def test_no_score_knows_its_rows_label_or_a_held_out_one():
    schema, every = TableSchema((Text("message", Fingerprint()),)), np.arange(len(y))
    ones = np.ones(len(y))
    rows = Rows(schema.encode(X[["message"]]), schema.level_counts, y, 2, ones, every, ones)
    rows = replace(rows, places=every, splits=plan_splits(y, every, None, 3, 1, 0))
    held, noise = rows.splits[0][1], np.random.default_rng(0).permutation(y)

    def scored(codes):
        return score_texts(schema, X, replace(rows, codes=codes), None, Runner(), 0)[1]

    before, after = scored(y), scored(np.where(np.isin(every, held), noise, y))
    np.testing.assert_array_equal(before.seen_by(held).matrix, after.seen_by(held).matrix)
    assert not np.array_equal(before.matrix, after.matrix)
    for matrix in ((blind := scored(noise)).matrix, blind.seen_by(held).matrix):
        assert roc_auc_score(noise, matrix[:, -1]) < 0.6


def test_words_that_say_nothing_promise_nothing_even_if_rows_repeat():
    noise = np.random.default_rng(0).permutation(y)
    model = auto().fit(pd.concat([X[["message"]]] * 3), np.tile(noise, 3))
    assert model.promise_.savings < 0.05


@pytest.mark.parametrize("distinct", [400, 30, 5])
@pytest.mark.parametrize("estimator", [auto(novelty=0), TreeClassifier()], ids=["auto", "tree"])
def test_the_model_file_holds_no_word(estimator, distinct, tmp_path):
    again = np.arange(400) % distinct
    table = X.assign(message=X["message"].to_numpy()[again])
    labels = np.where(np.arange(400) % 11, again % 5 == 0, again % 5 > 0).astype(int)
    save(estimator.fit(table, labels), path := tmp_path / "model.steelyard")
    with zipfile.ZipFile(path) as archive:
        content = b"".join([path.read_bytes(), *map(archive.read, archive.namelist())]).lower()
    for word in ("quixotic", "kitchen", "parcel", *TELLING):
        assert not any(word.encode(x) in content for x in ("utf-8", "utf-16-le", "utf-32-le"))
    np.testing.assert_array_equal(load(path).predict_proba(NEW), estimator.predict_proba(NEW))


def test_text_can_be_named_and_a_category_kept():
    table = X.assign(path=X["message"].str[:12].str.replace(" ", "/"))
    model = auto(text="PATH", recurring="message").fit(table, y)
    assert model.schema_.kinds == {"message": "category", "amount": "number", "path": "text"}
    for options, cause in (
        ({"text": "mesage"}, "Did you mean 'message'"),
        ({"text": "message", "drop": "message"}, "is dropped"),
        ({"text": "message", "recurring": "message"}, "both"),
        ({"text": "amount"}, "holds numbers"),
    ):
        with pytest.raises(InputError, match=cause):
            auto(**options).fit(X, y)


def test_text_is_no_entity_or_identifier_whatever_its_name():
    table = pd.concat([X, X.assign(amount=X["amount"] + 1)]).rename(columns={"message": "claim"})
    model = auto().fit(table, np.tile(y, 2))
    assert model.schema_.kinds["claim"] == "text"
    assert not model.validation_["entities"]


def test_odd_cells_score_alone_as_in_a_batch(model):
    cells = [None, np.nan, "", " ", "?", 42, b"bytes", "\ud800", "\0", "😀" * 9, "é" * 5000]
    rows = pd.DataFrame({"message": pd.Series(cells, dtype=object), "amount": 5.0})
    proba = model.predict_proba(rows)
    np.testing.assert_allclose(proba[:5], proba[[0] * 5])
    alone = [model.predict_proba(rows[at : at + 1])[0] for at in range(len(rows))]
    np.testing.assert_allclose(proba, alone)
    eager = Costs.binary(1, fn=1e9, fp=1)
    assert model.reasons(rows, costs=eager).shape == (len(rows), 3)


def test_long_cells_are_read_to_their_end_in_bounded_memory(model):
    padding = " ".join(PLAIN * 6000)[:990_000]
    cells = pd.Series([padding, f"{padding} {' '.join(TELLING)}"] * 15, dtype=object)
    tracemalloc.start()
    scores = model.schema_.columns[0].encode(cells)[:, -1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores[1] > scores[0]
    assert peak < 120e6  # All the cells' characters at once would take several times that.


def test_files_and_frames_give_one_model(tmp_path):
    table = X.assign(message=X["message"].mask(X.index % 9 == 0), label=y)
    expected = auto().fit(table.drop(columns="label"), y).predict_proba(NEW)
    table.to_csv(tmp_path / "train.csv", index=False)
    table.to_parquet(tmp_path / "train.parquet")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    model = fit_large(auto(), tmp_path / "train.parquet", "label")
    np.testing.assert_allclose(model.predict_proba(NEW), expected, atol=1e-6)

    options = "--target label --positive 1 --fn 4 --fp 1 --method logistic --seed 0 --text message"
    saved = tmp_path / "model.steelyard"
    assert run(["fit", str(tmp_path / "train.csv"), *options.split(), "-o", str(saved)]) == 0
    np.testing.assert_allclose(load(saved).predict_proba(NEW), expected, atol=1e-6)
    predict_large(load(saved), tmp_path / "new.csv", tmp_path / "out.csv", reasons=1)
    assert 'message has "ombudsman"' in set(pd.read_csv(tmp_path / "out.csv")["reason_1"])


def test_a_file_of_long_texts_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr("steelyard.jobs.sample.MOST_TEXT_BYTES", 150_000)
    X.assign(message=(X["message"] + " ") * 10, label=y).to_parquet(tmp_path / "long.parquet")
    model = fit_large(auto(), tmp_path / "long.parquet", "label")
    assert any("used a random sample" in note for note in model.warnings_)
    assert model.promise_.savings > 0.6


def test_a_log_has_text_beside_its_history():
    log = simulate_card_log(3000, days=40)
    is_fraud = log.pop("fraud") == 1
    log["memo"] = messages(len(log), words=(PLAIN, PLAIN))[0]["message"]
    log.loc[is_fraud & (log.index % 4 > 0), "memo"] += " solicitor"
    model = auto(
        Costs.binary(True, fn=9, fp=1), entities=["customer"], time="time", label_delay="1d"
    )
    model.fit(log, is_fraud)
    assert model.schema_.kinds["memo"] == "text"
    assert model.promise_.savings > 0.4
    assert 'memo has "solicitor"' in model.reasons(
        log[-1000:], history=log[:-1000].assign(fraud=is_fraud)
    )


def test_compare_gives_every_method_the_words():
    methods = ["auto", "logistic + least cost"]
    found = compare(X, y, COSTS, text="message", methods=methods, budget=2, random_state=0)
    assert (found.to_frame()["savings"][:2] > 0.6).all()


def test_an_empty_text_where_training_had_none_speaks_for_no_class():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.09
    words = [f"word{chr(97 + x // 26)}{chr(97 + x % 26)}" for x in range(120)]
    notes = [" ".join(rng.choice(words[:70] if own else words[30:], 7)) for own in y]
    model = AutoCostClassifier(method="logistic", text="note", random_state=0)
    model.fit(pd.DataFrame({"note": notes}), y)
    risks = model.predict_proba(pd.DataFrame({"note": ["", None]}))[:, 1]
    assert 0.09 / 2 < risks[0] == risks[1] < 0.09 * 2
