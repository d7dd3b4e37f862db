"""Several services on one store in PostgreSQL."""

import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx2 as httpx
import numpy as np
import pandas as pd
import pytest
from postgres import PASSWORD

from served import (
    LATER,
    assert_same,
    client_of,
    decide,
    held,
    labels_of,
    predicted,
    process_of,
    records,
)
from steelyard.cli import run

ROWS = records(LATER.drop(columns="fraud"))
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def test_replicas_in_turn_decide_as_one_service(log_file, history, postgres_url, tmp_path):
    settings = {"store": postgres_url, "id_column": "payment", "record": "9d"}
    answers, backup = [], str(tmp_path / "backup")
    with (
        client_of(log_file, history=history, **settings) as one,
        client_of(log_file, history=history, **settings) as other,
    ):
        for start in range(0, 1200, 40):
            one, other = other, one
            answers += decide(one, ROWS[start : start + 40])
            assert decide(other, ROWS[start]) == answers[start]
            other.post("/labels", json=labels_of(LATER[start : start + 40]))
        assert one.get("/performance").json()["rows"] == 1200
        assert run(["store", "backup", postgres_url, "-o", backup]) == 0
        assert run(["store", "restore", backup, "-o", postgres_url, "--replace"]) == 2
        assert run(["store", "export", postgres_url, "-o", str(tmp_path / "log.csv")]) == 0
        count = held(other)
    assert len(pd.read_csv(tmp_path / "log.csv")) == 1200
    expected = predicted(tmp_path, log_file, LATER[:1400], "--history", history)

    # The backup is a store, and makes one.
    assert run(["store", "restore", backup, "-o", postgres_url]) == 2
    assert run(["store", "restore", backup, "-o", postgres_url, "--replace"]) == 0
    for store in (backup, postgres_url):
        with client_of(log_file, **settings | {"store": store}) as client:
            assert held(client) == count
            assert_same(answers + decide(client, records(LATER[1200:1400])), expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((PASSWORD, "wrong-Passw0rd"), "password authentication failed"),
        ((PASSWORD, "a@b/Passw0rd"), "%40"),
        ((PASSWORD, "a/Passw0rd"), "%2F"),
        (("/test_", "/none_"), "does not exist"),
        (("postgresql", "mysql"), "not mysql"),
    ],
)
def test_a_wrong_url_is_refused_without_its_password(
    plain_file, postgres_url, capsys, change, words
):
    assert run(["serve", str(plain_file), "--store", postgres_url.replace(*change)]) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert words in message and "Passw0rd" not in message


def test_without_the_extra_it_says_what_to_install(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert run(["store", "backup", "postgresql:///none", "-o", str(tmp_path / "backup")]) == 2
    assert "steelyard[sql]" in capsys.readouterr().err


@contextmanager
def nginx_before(ports, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    servers = "".join(f"server 127.0.0.1:{x} max_fails=0;" for x in ports)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;"
        + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        + f"upstream replicas {{ {servers} }} server {{ listen 127.0.0.1:{port};"
        "location / { proxy_pass http://replicas; proxy_set_header Host $http_host;"
        "proxy_next_upstream error timeout non_idempotent; } } }"
    )
    with subprocess.Popen([NGINX, "-p", folder, "-e", "log", "-c", "nginx.conf"]) as process:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                client.timeout = 60
                yield client
        finally:
            process.terminate()


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
def test_nothing_answered_is_lost_when_replicas_and_the_database_fail(
    log_file, history, postgres, postgres_url, tmp_path
):
    rows = LATER[:480].drop(columns="fraud").assign(amount=lambda x: 4 * x["amount"])
    options = log_file, "--store", postgres_url, "--id", "payment", "--history", history
    # Rows that are sent at once share a time, so their order matters only for the limit.
    rows["time"] = np.repeat(rows["time"].to_numpy()[::6], 6)
    answers, statuses = {}, Counter()

    def call(row):
        for _ in range(2000):
            with suppress(httpx.TransportError):
                statuses[(answer := proxy.post("/decide", json=row)).status_code] += 1
                if answer.status_code == 200:
                    answers[row["payment"]] = answer.json()
                    return
            time.sleep(0.05)
        pytest.fail("no replica answered")

    def call_all():
        for _, together in rows.groupby("time"):
            list(pool.map(call, records(together)))

    def wait_for(count):
        while len(answers) < count and not calls.done():
            time.sleep(0.005)

    with ExitStack() as stack, ThreadPoolExecutor(7) as pool:
        starts = [process_of(*options, "--record", "1d") for _ in range(3)]
        replicas = list(pool.map(stack.enter_context, starts))
        proxy = stack.enter_context(nginx_before([x.base_url.port for _, x in replicas], tmp_path))
        calls = pool.submit(call_all)
        wait_for(80)
        replicas[0][0].kill()
        wait_for(180)
        postgres.stop("immediate")
        try:
            assert replicas[1][1].get("/health").status_code == 503
            assert replicas[2][1].post("/decide", json=records(rows)[0]).status_code == 503
        finally:
            postgres.start()
        wait_for(330)
        replicas[1][0].kill()
        calls.result()
        assert decide(proxy, records(rows)) == [answers[x] for x in rows["payment"]]
        assert proxy.get("/health").status_code == 200
    assert statuses.keys() <= {200, 502, 503}

    assert run(["store", "export", postgres_url, "-o", str(tmp_path / "log.parquet")]) == 0
    accepted = rows.set_index("payment").loc[pd.read_parquet(tmp_path / "log.parquet")["payment"]]
    assert len(accepted) == len(rows)
    expected = predicted(tmp_path, log_file, accepted.reset_index(), "--history", history)
    assert_same([answers[x] for x in accepted.index], expected)
    reviews = accepted["time"].dt.date[np.array(expected["decision"] == "review")]
    assert reviews.value_counts().max() == 3
