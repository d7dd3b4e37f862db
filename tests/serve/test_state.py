"""History, limits and ids in the store."""

import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from served import (
    EARLIER,
    LATER,
    LOG,
    assert_same,
    client_of,
    decide,
    held,
    labels_of,
    log_model,
    predicted,
    records,
)
from steelyard import InputError, save
from steelyard.datasets import simulate_card_log
from steelyard.serve.labels import store_labels

UNLABELLED = LATER.drop(columns="fraud")
ROWS = records(UNLABELLED)


def test_labels_that_come_early_wait_for_their_delay(log_file, history, tmp_path):
    expected = predicted(tmp_path, log_file, LATER, "--history", history, "--reasons", 2)
    blind = predicted(tmp_path, log_file, UNLABELLED, "--history", history)
    assert (expected["decision"] != blind["decision"]).any()
    answers = []
    for part in (slice(0, 900), slice(900, None)):  # Each start gives the history again.
        with client_of(log_file, history=history, id_column="payment") as client:
            for start in range(len(LATER))[part][::50]:
                rows = LATER[start : start + 50]
                answers += decide(client, ROWS[start : start + 50], "?reasons=2")
                wrong = labels_of(rows.assign(fraud=1 - rows["fraud"]))
                for labels in (wrong, [*labels_of(rows), {"id": 7, "label": 1}]):
                    found = client.post("/labels", json=labels).json()
                assert found == {"stored": 50, "unknown": [7]}
    assert_same(answers, expected)
    assert not any(answer["warnings"] for answer in answers)


@pytest.mark.parametrize(("id_column", "has_ids"), [(None, 0), ("payment", 0), ("payment", 1)])
def test_history_that_overlaps_the_requests_counts_once(log_file, tmp_path, id_column, has_ids):
    whole = tmp_path / "whole.csv"
    LOG.drop(columns=[] if has_ids else "payment").to_csv(whole, index=False)
    with client_of(log_file, history=str(whole), id_column=id_column) as client:
        answers = decide(client, ROWS[:400]) + [decide(client, row) for row in ROWS[400:430]]
    assert_same(answers, predicted(tmp_path, log_file, UNLABELLED[:430], "--history", whole))


def test_each_label_may_have_its_own_time(tmp_path):
    log = LOG.assign(known=LOG["time"] + pd.to_timedelta(1 + LOG.index % 70, "h"))
    model = log_model().__sklearn_clone__().set_params(label_delay=None, label_time="known")
    save(model.fit(log[:7000].drop(columns="fraud"), EARLIER["fraud"]), path := tmp_path / "m")
    log[:7000].to_parquet(history := str(tmp_path / "earlier.parquet"))
    answers = []
    with client_of(path, history=history, id_column="payment") as client:
        for start in range(0, 800, 4):
            answers += decide(client, ROWS[start : start + 4])
            labels = log[7000 + start :][:4][["payment", "fraud", "known"]]
            client.post("/labels", json=records(labels.set_axis(["id", "label", "time"], axis=1)))
            if start == 400:  # Days later, with no time or with a later one.
                again = labels_of(LATER[:200])
                later = [x | {"time": ROWS[start]["time"]} for x in labels_of(LATER[200:300])]
                later = [
                    x
                    for x, at in zip(later, log["known"][7200:7300], strict=True)
                    if at < LATER["time"].iloc[start]
                ]
                assert client.post("/labels", json=again + later).json()["unknown"] == []
    assert_same(answers, predicted(tmp_path, path, log[7000:7800], "--history", history))


def test_a_repeat_counts_once_and_other_values_conflict(log_file, history, monkeypatch):
    with client_of(log_file, history=history, id_column="payment") as client:
        first, before = decide(client, ROWS[:20]), held(client)
        respelt = dict(reversed(ROWS[3].items())) | {"customer": str(ROWS[3]["customer"])}
        assert decide(client, respelt) == first[3]
        assert decide(client, ROWS[3] | {"retry": {"count": 1}}) == first[3]
        again = decide(client, [ROWS[20], ROWS[0], ROWS[20]])
        assert again[0] == again[2] and again[1] == first[0]
        for changed in (ROWS[0], ROWS[21], records(EARLIER[-1:])[0]):
            answer = client.post("/decide", json=[ROWS[21], changed | {"amount": 1e4}])
            assert (answer.status_code, answer.json()["row"]) == (409, 2)
        assert client.post("/decide", json=ROWS[21] | {"payment": None}).status_code == 422
        tomorrow = time.time() + 86_401
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert client.post("/decide", json=ROWS[0] | {"note": "new"}).status_code == 200
        assert held(client) == before + 1


def test_a_full_disk_or_a_bad_row_changes_nothing(log_file, history, tmp_path):
    with client_of(log_file, history=history, id_column="payment") as client:
        store, answers = client.service.store, decide(client, ROWS[:100])
        bad = [*ROWS[100:300], ROWS[300] | {"amount": "inf"}]
        assert client.post("/decide", json=bad).status_code == 422
        store.write("VACUUM")
        store.write("PRAGMA max_page_count = 1")
        assert client.post("/decide", json=ROWS[100:300]).status_code == 503
        assert decide(client, ROWS[:100]) == answers
        assert client.get("/health").status_code == 503
        store.write("PRAGMA max_page_count = 1000000")
        assert client.get("/health").status_code == 200
        answers += decide(client, ROWS[100:500])
    assert_same(answers, predicted(tmp_path, log_file, UNLABELLED[:500], "--history", history))


def test_pruning_bounds_the_store_and_changes_no_answer(log_file, tmp_path):
    log, answers, sizes = simulate_card_log(9000, seed=1, days=600), [], []
    wrong_year = records(log[:1].assign(time=pd.Timestamp("2205-01-01")))
    for part in (log[:4500], log[4500:]):
        with client_of(log_file, history="none") as client:
            for start in range(0, 4500, 300):
                answers += decide(client, records(part[start : start + 300]))
                decide(client, wrong_year * 300 if len(answers) == 3000 else [])
            sizes.append((held(client), len(client.service.model.history._memory)))
            late = decide(client, records(log[:1])[0])
    assert_same(answers, predicted(tmp_path, log_file, log, "--history", "none"))
    assert sizes[0][0] < 4000 and all(b < 1.4 * a for a, b in zip(*sizes, strict=True))
    assert "late" in late["warnings"][0]


def test_of_a_long_history_only_what_can_be_reached_is_stored(log_file, tmp_path, monkeypatch):
    monkeypatch.setattr("steelyard.serve.backfill._FEWEST_KEPT", 100)
    log, history = simulate_card_log(9000, seed=1, days=600), str(tmp_path / "earlier.parquet")
    log[:8800].to_parquet(history)
    with client_of(log_file, history=history) as client:
        assert held(client) < 4000
        answers = decide(client, records(log[8800:]))
    assert_same(answers, predicted(tmp_path, log_file, log[8800:], "--history", history))


def test_a_new_model_takes_over_the_store(log_file, history, tmp_path):
    store = {"store": tmp_path / "state", "id_column": "payment"}
    save(log_model(entities="customer", drop=("payment", "terminal")), narrow := tmp_path / "old")
    with client_of(narrow, history=history, capacity="none", **store) as client:
        first = decide(client, records(LATER[:300]))
    with (
        pytest.raises(InputError, match=r"did not use 'terminal'.*--history"),
        client_of(log_file, **store),
    ):
        pass
    LOG[:7300].to_parquet(so_far := str(tmp_path / "so_far.parquet"))
    with client_of(log_file, history=so_far, capacity="none", **store) as client:
        assert decide(client, records(LATER[:300])) == first
        second = decide(client, records(LATER[300:600]))
    with client_of(narrow, capacity="none", **store) as client:
        third = decide(client, records(LATER[600:900]))
    options = "--history", history, "--capacity", "none"
    assert_same(second, predicted(tmp_path, log_file, LATER[:900], *options)[300:600])
    assert_same(third, predicted(tmp_path, narrow, LATER[:900], *options)[600:])


def test_what_cannot_be_a_store_is_refused_and_left_alone(log_file, history, tmp_path):
    with pytest.raises(InputError, match="--history"), client_of(log_file):
        pass
    with closing(sqlite3.connect(other := tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE accounts (name)")
    with client_of(log_file, history="none", store=(newer := tmp_path / "newer")) as client:
        client.service.store.write("PRAGMA user_version = 99")
    for path, words in ((other, "not a Steelyard"), (log_file, "not a Steelyard"), (newer, "99")):
        before = path.read_bytes()
        with (
            pytest.raises(InputError, match=words),
            client_of(log_file, history="none", store=path),
        ):
            pass
        assert path.read_bytes() == before
    with pytest.raises(InputError, match="twice"):
        EARLIER.assign(payment="p").to_parquet(history)
        client_of(log_file, history=history, id_column="payment").__enter__()
    assert not list(tmp_path.glob("*.sqlite")) and not list(tmp_path.glob("other.db?*"))


def test_a_store_without_events_does_not_stand_in_for_a_history(plain_file, log_file, tmp_path):
    settings = {"store": tmp_path / "store", "id_column": "payment"}
    with client_of(plain_file, **settings):
        pass
    with pytest.raises(InputError, match="--history none"), client_of(log_file, **settings):
        pass
    for history in ("none", None):
        with client_of(log_file, history=history, **settings) as client:
            assert decide(client, ROWS[0])["decision"]
            endless = '{"id": 1e999, "label": 1}'
            headers = {"content-type": "application/json"}
            assert client.post("/labels", content=endless, headers=headers).status_code == 422


@pytest.mark.parametrize("id_column", [None, "payment"])
def test_a_history_that_is_given_again_brings_its_labels(log_file, history, tmp_path, id_column):
    with client_of(log_file, history=history, id_column=id_column, capacity="none") as client:
        decide(client, ROWS[:1000])
    LOG[:8000].to_parquet(history)
    with client_of(log_file, history=history, id_column=id_column, capacity="none") as client:
        assert held(client) <= 8000
        answers = decide(client, ROWS[1000:1500])
    options = "--history", history, "--capacity", "none"
    assert_same(answers, predicted(tmp_path, log_file, UNLABELLED[1000:1500], *options))


@pytest.mark.parametrize(("earlier", "wrong"), [(7000, 300), (7000, 2000), (300, 1000)])
def test_wrong_times_delete_nothing_that_is_needed(log_file, tmp_path, earlier, wrong):
    EARLIER[-earlier:].to_parquet(history := str(tmp_path / "earlier.parquet"))
    ahead = UNLABELLED[:wrong].assign(time=lambda x: x["time"] + pd.Timedelta(days=365))
    with client_of(log_file, history=history, capacity="none") as client:
        for start in range(0, wrong, 300):
            decide(client, records(ahead[start : start + 300]))
    with client_of(log_file, capacity="none") as client:
        answers = decide(client, ROWS[:300])
    options = "--history", history, "--capacity", "none"
    assert_same(answers, predicted(tmp_path, log_file, UNLABELLED[:300], *options))


def test_a_history_refills_what_was_pruned(log_file, history, tmp_path):
    with client_of(log_file, history=history, capacity="none") as client:
        decide(client, ROWS[:10])
        with (store := client.service.store).transaction():
            store.facts["events"] -= store.write("DELETE FROM steelyard_events WHERE seeded = 1")
            store.facts["pruned before"] = 2**59
    with client_of(log_file, history=history, capacity="none") as client:
        answers = decide(client, ROWS[10:300])
    options = "--history", history, "--capacity", "none"
    assert_same(answers, predicted(tmp_path, log_file, UNLABELLED[:300], *options)[10:])
    assert not any(x["warnings"] for x in answers)


@pytest.mark.parametrize("first", ["1985-01-01", "2070-01-01", pd.Timestamp.now().ceil("D")])
def test_far_off_times_are_held_to_one_limit(log_file, history, first):
    times = pd.date_range(first, periods=201, freq="7D")[1:]
    risky = records(UNLABELLED[:200].assign(time=times, amount=900.0))
    with client_of(log_file, history=history, capacity="5/day") as client:
        answers = decide(client, risky[:100]) + [decide(client, row) for row in risky[100:]]
        assert sum(x["decision"] != "approve" for x in answers) == 5
        assert all("held to the limit" in x["warnings"][0] for x in answers)
        assert decide(client, ROWS[0] | {"amount": 900})["decision"] != "approve"


def test_labels_that_are_later_than_the_model_assumes_are_noticed(log_file, history):
    with client_of(log_file, history=history, id_column="payment") as client:
        for start in range(0, 1000, 100):  # A hundred rows take a day.
            decide(client, ROWS[start : start + 100])
        assert "No event of the last 10 days has a label" in client.get("/model").text
        client.post("/labels", json=labels_of(LATER[800:850]))
        assert client.get("/model").json()["warnings"] == []
        client.post("/labels", json=labels_of(LATER[:200]))
    with client_of(log_file, id_column="payment") as client:
        [warning] = [x for x in decide(client, ROWS[1000])["warnings"] if "Labels reach" in x]
        assert "days later than the model assumes" in warning
        assert warning in client.get("/model").json()["warnings"]


def test_rows_are_decided_between_many_labels(log_file, history):
    with client_of(log_file, history=history, id_column="payment") as client:
        steps = store_labels(client.service, json.dumps(labels_of(EARLIER[-1000:])).encode())
        stored = [(so_far["stored"], decide(client, ROWS[0]))[0] for so_far in steps]
        assert stored[-1] == 1000 and max(np.diff(stored)) <= 100
        bad = [*labels_of(EARLIER[-500:].assign(fraud=1)), {"id": "p1", "label": "perhaps"}]
        before = client.service.store.facts["last event"]
        assert client.post("/labels", json=bad).json()["row"] == 501
        assert client.service.store.facts["last event"] == before


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        (EARLIER.assign(fraud=None), "'fraud'"),
        (EARLIER.assign(amount=100 * EARLIER["amount"]), "'amount'"),
        (EARLIER[:-2400], "ends 23 days before"),
    ],
)
def test_each_answer_says_what_is_wrong_with_the_history(log_file, history, spoilt, words):
    spoilt.to_parquet(history)
    for part, given in ((ROWS[:50], history), (ROWS[50:100], None)):
        with client_of(log_file, history=given) as client:
            answers = [decide(client, part[0]), *decide(client, part[1:])]
            for found in [*answers, client.get("/model").json()]:
                assert words in " ".join(found["warnings"])


def test_requests_that_wait_together_are_decided_as_if_one_by_one(log_file, history, tmp_path):
    rows = [
        row | {"customer": ROWS[0]["customer"], "amount": 300 + at}
        for at, row in enumerate(ROWS[:14])
    ]
    requests = [rows[5], rows[6:9], rows[0], rows[5], [rows[13], rows[1]], [], rows[9], rows[10]]
    settings = {"history": history, "id_column": "payment"}
    with client_of(log_file, store=tmp_path / "one", **settings) as client:
        expected = [decide(client, request) for request in requests]
    with client_of(log_file, store=tmp_path / "other", **settings) as client:
        requests.insert(7, rows[11] | {"amount": "much"})
        bodies = [json.dumps(request).encode() for request in requests]
        texts = client.service.decide(bodies[:6], 0)
        # The rest wait behind a busy worker, and one of them is refused.
        with ThreadPoolExecutor(3) as pool:
            client.application.submit((free := threading.Event()).wait, 60)
            sent = []
            for request in requests[6:]:
                sent.append(pool.submit(client.post, "/decide", json=request))
                while len(client.application._waiting) < len(sent):
                    time.sleep(0.01)
            free.set()
            first, refused, last = (x.result() for x in sent)
    assert (refused.status_code, refused.json()["row"]) == (422, 1)
    found = [*map(json.loads, texts), first.json(), last.json()]
    flat = ([x for own in side for x in np.atleast_1d(own)] for side in (found, expected))
    pd.testing.assert_frame_equal(*map(pd.DataFrame, flat), rtol=1e-9)
