"""Recording, labels for any model, the realised cost, a challenger, and a new model on SIGHUP."""

import hashlib
import json
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from served import (
    LATER,
    assert_same,
    client_of,
    decide,
    labels_of,
    log_model,
    metrics,
    plain_model,
    predicted,
    process_of,
    records,
)
from steelyard import InputError, load, save
from steelyard.cli import run
from steelyard.serve.openapi import example_row
from steelyard.serve.startup import Settings, reload_models
from support import payments

X, Y = payments(900, seed=4)
ORDERS = records(X.assign(order=range(len(X)), model="a column of the caller's"))
OUTCOMES = [{"id": at, "label": label} for at, label in enumerate(Y)]
ROWS = records(LATER.drop(columns="fraud"))


@pytest.fixture
def champion(plain_file, tmp_path):
    return shutil.copy(plain_file, tmp_path / "champion")


@pytest.fixture
def challenger(tmp_path):
    model = deepcopy(plain_model()).set_params(drop=["risk"])
    save(model.fit(*payments(400, seed=9)), path := tmp_path / "challenger")
    return path


def checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def evaluated(capsys, *arguments):
    capsys.readouterr()
    assert run(["evaluate", *map(str, arguments), "--in-order", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_performance_is_what_evaluate_says_of_the_export(champion, challenger, tmp_path, capsys):
    table, store = tmp_path / "log.parquet", tmp_path / "store"
    with client_of(
        champion, store=store, id_column="order", record="9d", shadow=challenger
    ) as client:
        answers = decide(client, ORDERS[:850]) + [decide(client, row) for row in ORDERS[850:]]
        decide(client, ORDERS[:50])
        assert client.get("/performance").json()["rows"] == 0
        wrong = [x | {"label": "fraud"} for x in OUTCOMES[:30]]
        found = client.post("/labels", json=[*wrong, *OUTCOMES, {"id": "new", "label": "OK"}])
        assert found.json() == {"stored": 930, "unknown": ["new"]}
        assert client.post("/labels", json={"id": 1, "label": "perhaps"}).status_code == 422
        found, gauges = client.get("/performance").json(), metrics(client)
        assert run(["store", "export", str(store), "-o", str(table)]) == 0
    assert_same(answers, predicted(tmp_path, champion, X))
    exported = pd.read_parquet(table)
    assert exported["decision"].tolist() == [x["decision"] for x in answers]
    assert {*exported["answer_model"]} == {checksum(champion)}

    target = "--target", plain_model().target_name_ or "label"
    expected = evaluated(capsys, champion, table, *target)
    assert expected.keys() <= found.keys() and found["verdict"] == expected["verdict"]
    for key in ("rows", "cost_per_row", "savings", "flagged", "caught"):
        assert found[key] == pytest.approx(expected[key])
    assert gauges["steelyard_realised_cost_per_row",] == found["cost_per_row"]
    assert gauges["steelyard_verdict", found["verdict"]] == 1

    paired = evaluated(capsys, challenger, table, *target, "--against", champion)
    assert found["shadow"]["cost_per_row"] == pytest.approx(paired["cost_per_row"])
    assert paired["against"]["saving_per_row"] < 0
    for key in ("saving_per_row", "newly_missed", "advice"):
        assert found["shadow"]["against"][key] == pytest.approx(paired["against"][key])


def test_labels_that_follow_the_decisions_give_no_verdict(champion):
    with client_of(champion, id_column="order", record="9d") as client:
        flagged = [x["decision"] == "fraud" for x in decide(client, ORDERS)]
        client.post("/labels", json=[x for x, seen in zip(OUTCOMES, flagged, strict=True) if seen])
        found = client.get("/performance").json()
    assert (found["labels"], found["verdict"]) == ("selective", "not comparable")


def test_an_audit_stands_in_for_the_outcomes_that_go_unseen(champion):
    with client_of(champion, id_column="order", record="9d", audit=0.3) as client:
        seen = [x["decision"] == "fraud" or x["audit"] for x in decide(client, ORDERS)]
        client.post("/labels", json=[x for x, own in zip(OUTCOMES, seen, strict=True) if own])
        partial = client.get("/performance").json()
        client.post("/labels", json=OUTCOMES)
        whole = client.get("/performance").json()
    assert (partial["labels"], whole["labels"]) == ("audited", "complete")
    assert partial["cost_interval"][0] < whole["cost_per_row"] < partial["cost_interval"][1]


def test_rows_whose_labels_are_still_due_are_left_out(log_file, history):
    with client_of(log_file, history=history, id_column="payment", record="9d") as client:
        decide(client, ROWS)
        is_due = LATER["time"] <= LATER["time"].max() - pd.Timedelta(days=2)
        client.post("/labels", json=labels_of(LATER[is_due | (LATER["fraud"] == 1)]))
        found = client.get("/performance").json()
    assert (found["rows"], found["recorded"]) == (is_due.sum(), len(ROWS))


def test_nothing_is_recorded_unasked_or_for_longer(champion, tmp_path, monkeypatch, capsys):
    export = ["store", "export", str(store := tmp_path / "store"), "-o", str(tmp_path / "t.csv")]
    with client_of(champion, store=store, id_column="order") as client:
        decide(client, ORDERS[:5])
        assert "--record" in client.post("/labels", json=OUTCOMES[0]).json()["detail"]
        assert "--record" in client.get("/performance").json()["detail"]
    assert run(export) == 2 and "--record" in capsys.readouterr().err
    with client_of(champion, store=store, id_column="order", record="2d") as client:
        decide(client, ORDERS[5:10])
    later = time.time() + 3 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    with client_of(champion, store=store, id_column="order") as client:
        decide(client, ORDERS[10])
    assert b"caller's" not in store.read_bytes()


def test_a_challenger_that_fails_harms_no_answer(champion, challenger, tmp_path):
    rows = [{k: x for k, x in row.items() if k != "risk"} for row in ORDERS[:40]]
    with client_of(challenger, id_column="order", record="1d", shadow=champion) as client:
        assert_same(decide(client, rows), predicted(tmp_path, challenger, X[:40]))
        assert metrics(client)["steelyard_shadow_rows_total", "failed"] == 40


def test_a_challenger_has_its_own_history_and_counts(log_file, history, tmp_path, plain_file):
    save(log_model(entities="customer", drop=("payment", "terminal")), narrow := tmp_path / "old")
    settings = {"history": history, "id_column": "payment", "record": "9d"}
    answers, table = [], tmp_path / "log.csv"
    with client_of(narrow, store=tmp_path / "store", shadow=log_file, **settings) as client:
        for start in range(0, 600, 100):
            answers += decide(client, ROWS[start : start + 100])
            client.post("/labels", json=labels_of(LATER[start : start + 100]))
    assert_same(answers, predicted(tmp_path, narrow, LATER[:600], "--history", history))
    assert run(["store", "export", str(tmp_path / "store"), "-o", str(table)]) == 0
    expected = predicted(tmp_path, log_file, LATER[:600], "--history", history)
    assert pd.read_csv(table)["shadow_decision"].tolist() == expected["decision"].tolist()
    with (
        pytest.raises(InputError, match="cannot be compared"),
        client_of(log_file, shadow=plain_file, **settings),
    ):
        pass


def test_a_hangup_loads_a_new_model_and_drops_no_request(champion, challenger, log_file):
    old, done = checksum(champion), threading.Event()

    def call():
        models = []
        while not done.is_set():
            models.append(decide(client, records(X[:1])[0])["model"])
            time.sleep(0.02)
        return models

    def hang_up(content):
        champion.write_bytes(content)
        process.send_signal(signal.SIGHUP)
        return process.stderr.readline()

    with process_of(champion) as (process, client), ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            for bad in (challenger.read_bytes()[:-99], log_file.read_bytes()):
                assert "the old model goes on" in hang_up(bad)
                assert client.get("/health").json()["model"] == old
            assert hang_up(challenger.read_bytes()).startswith("Loaded")
            answer = decide(client, records(X[:1])[0])
        finally:
            done.set()
        assert all(caller.result()[0] == old for caller in callers)
    assert answer["model"] == checksum(challenger)
    np.testing.assert_allclose(answer["p_fraud"], load(challenger).predict_proba(X[:1])[0, 0])


def test_a_challenger_is_reloaded_or_goes_on(champion, challenger):
    settings = Settings(champion, shadow=challenger)
    with client_of(champion, shadow=challenger) as client:
        service, submit, old = client.service, client.application.submit, checksum(challenger)
        challenger.write_bytes(b"no model")
        *_, last = reload_models(service, settings, submit)
        assert "goes on: For --shadow: " in last and service.shadow.checksum == old
        shutil.copy(champion, challenger)
        *_, last = reload_models(service, settings, submit)
        assert last == f"Loaded {challenger}."
        decide(client, ORDERS[:40])
        assert metrics(client)["steelyard_shadow_rows_total", "same"] == 40


def test_a_callers_column_named_model_is_still_a_feature_of_the_export(champion, tmp_path):
    store, table, new = (str(tmp_path / name) for name in ("store", "log.csv", "new"))
    with client_of(champion, store=store, id_column="order", record="9d") as client:
        decide(client, [row | {"model": "ab"[row["order"] % 2]} for row in ORDERS])
        client.post("/labels", json=OUTCOMES)
    assert run(["store", "export", store, "-o", table]) == 0
    target = load(champion).target_name_ or "label"
    assert run(["fit", table, "--target", target, "--method", "logistic", "-o", new]) == 0
    assert "model" in load(new).schema_.kinds
    assert "answer_model" not in load(new).schema_.kinds


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
def test_a_date_in_three_columns_is_served_under_a_daily_limit(tmp_path):
    days = pd.date_range("2025-01-01", periods=len(X), freq="8h")
    rows = X.assign(year=days.year, month=days.month, day=days.day)
    model = deepcopy(plain_model()).set_params(time="year-month-day", capacity="1/day")
    save(model.fit(rows[:600], Y[:600]), path := tmp_path / "model")
    with client_of(path) as client:
        assert_same(decide(client, records(rows[600:])), predicted(tmp_path, path, rows[600:]))
        example = example_row(client.service.model)
    assert [example[part] for part in ("year", "month", "day")] == [2025, 7, 19]
