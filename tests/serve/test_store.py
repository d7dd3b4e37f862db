"""The store as a file: older versions, backups, and what it gives away."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from served import LATER, client_of, decide, held, labels_of, records
from steelyard import InputError
from steelyard.cli import run
from steelyard.serve.store import VERSION

SAVED = Path(__file__).parent / "saved"
ROWS = records(LATER.drop(columns="fraud"))


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.glob("*.sqlite*"))


def figures(answers):
    return pd.DataFrame(answers).drop(columns="warnings")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("with_history", [False, True])
def test_a_saved_store_opens_whole(tmp_path, with_history, version):
    """Each version's release was sent the record's history, rows and labels."""
    record = json.loads(gzip.decompress((SAVED / "record.json.gz").read_bytes()))
    store = tmp_path / "store.sqlite"
    store.write_bytes(gzip.decompress((SAVED / f"store-{version}.sqlite.gz").read_bytes()))
    assert (b"41111111" in contents(tmp_path)) == (version == 1)
    settings = {"store": store, "id_column": "payment", "remember": "36500d"}
    if with_history:
        settings["history"] = str(tmp_path / "history.csv")
        pd.DataFrame(record["history"]).to_csv(settings["history"], index=False)
    with client_of(SAVED / "model.steelyard", **settings) as client:
        assert held(client) == len(record["history"]) + len(record["sent"])
        assert b"41111111" not in contents(tmp_path) and b"Pay-" not in contents(tmp_path)
        assert decide(client, record["sent"]) == record["answers"]
        assert client.post("/decide", json=record["sent"][0] | {"amount": 1}).status_code == 409
        found = decide(client, record["next"])
        pd.testing.assert_frame_equal(figures(found), figures(record["next_answers"]), rtol=1e-9)
        assert client.post("/labels", json=record["labels"]).json()["unknown"] == []
        reviewed = [x["decision"] == "review" for x in record["answers"]]
        last = pd.DataFrame(record["sent"])[reviewed].iloc[-1].to_dict()
        assert decide(client, last | {"payment": "the day's fourth"})["decision"] != "review"


def test_a_saved_store_keeps_its_recorded_rows(tmp_path):
    store, table = tmp_path / "store.sqlite", tmp_path / "log.csv"
    store.write_bytes(gzip.decompress((SAVED / "store-2-recorded.sqlite.gz").read_bytes()))
    assert run(["store", "export", str(store), "-o", str(table)]) == 0
    found = pd.read_csv(table)
    assert found["payment"].tolist() == [f"Pay-{at}" for at in range(5000, 5020)]
    assert found["fraud"].isna().tolist() == [False] * 10 + [True] * 10
    assert found["shadow_decision"].equals(found["decision"])


def test_the_store_holds_no_id_and_no_level(log_file, tmp_path):
    planted = {
        "payment": "ada@canary.example",
        "customer": 4111111100010058,
        "terminal": "till-canary",
        "channel": "canary-channel",
        "note": "canary, in a column that is not read",
    }
    with client_of(log_file, history="none", id_column="payment") as client:
        decide(client, [ROWS[0] | planted, *ROWS[1:20]], "?reasons=5")
        client.post("/labels", json={"id": planted["payment"], "label": 1})
        found = contents(tmp_path)
    for form in (b"canary", b"4111111100010058", planted["customer"].to_bytes(8)):
        assert form not in found + contents(tmp_path)


def test_a_secret_key_is_needed_from_then_on(log_file, monkeypatch):
    monkeypatch.setenv("STEELYARD_STORE_KEY", "s3cret")
    for _ in range(2):
        with client_of(log_file, history="none", id_column="payment") as client:
            decide(client, ROWS[:5])
            assert held(client) == 5 and b"s3cret" not in contents(log_file.parent)
    monkeypatch.delenv("STEELYARD_STORE_KEY")
    with pytest.raises(InputError, match="another STEELYARD_STORE_KEY"), client_of(log_file):
        pass


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_backup_while_serving_is_restored_over_a_killed_store(log_file, tmp_path, by_hand):
    store, backup, killed = tmp_path / "log.store.sqlite", tmp_path / "backup", tmp_path / "killed"
    killed.mkdir()
    with client_of(log_file, history="none", id_column="payment") as client:
        first = decide(client, ROWS[:120])
        client.post("/labels", json=labels_of(LATER[:120]))
        assert run(["store", "backup", str(store), "-o", str(backup)]) == 0
        assert run(["store", "backup", str(backup), "-o", str(store)]) == 2
        assert run(["store", "restore", str(backup), "-o", str(store), "--replace"]) == 2
        second = decide(client, ROWS[120:370])
        for path in tmp_path.glob("log.store.*"):
            shutil.copy(path, killed)
    assert backup.stat().st_mode & 0o077 == 0
    shutil.copytree(killed, tmp_path, dirs_exist_ok=True)
    if by_hand:
        shutil.copy(backup, store)
    else:
        assert run(["store", "restore", str(backup), "-o", str(store)]) == 2
        assert run(["store", "restore", str(backup), "-o", str(store), "--replace"]) == 0
    with client_of(log_file, id_column="payment") as client:
        assert held(client) == 120
        found = decide(client, ROWS[:370])
    pd.testing.assert_frame_equal(figures(found), figures(first + second))
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_what_is_no_store_is_not_backed_up(log_file, tmp_path, capsys):
    for source, words in ((log_file, "not a Steelyard store"), (tmp_path / "typo", "no store")):
        assert run(["store", "backup", str(source), "-o", str(tmp_path / "backup")]) == 2
        assert words in " ".join(capsys.readouterr().err.split())
    assert list(tmp_path.iterdir()) == [log_file]


def test_a_backup_replaces_only_a_backup(plain_file, log_file, tmp_path, capsys):
    store, backup, table = tmp_path / "store", tmp_path / "backup", tmp_path / "rows.csv"
    with client_of(plain_file, store=store):
        table.write_text("a,b\n1,2\n")
    for precious in (table, log_file):
        before = precious.read_bytes()
        assert run(["store", "backup", str(store), "-o", str(precious)]) == 2
        assert "is no backup" in " ".join(capsys.readouterr().err.split())
        assert precious.read_bytes() == before
    assert [run(["store", "backup", str(store), "-o", str(backup)]) for _ in range(2)] == [0, 0]


def test_a_refused_restore_leaves_nothing(log_file, tmp_path):
    assert run(["store", "restore", str(log_file), "-o", str(tmp_path / "store")]) == 2
    assert list(tmp_path.iterdir()) == [log_file]


def test_a_model_under_a_new_name_does_not_start_afresh_unasked(log_file, plain_file, tmp_path):
    with client_of(log_file, history="none"):
        pass
    shutil.copy(log_file, recalibrated := tmp_path / "march.steelyard")
    with (
        pytest.raises(InputError, match=r"--store \S+log.store.sqlite; to start afresh"),
        client_of(recalibrated, history="none"),
    ):
        pass
    with client_of(recalibrated, history="none", store=tmp_path / "march.store.sqlite"):
        pass
    with client_of(Path(shutil.copy(plain_file, tmp_path)), id_column="order"):
        pass
