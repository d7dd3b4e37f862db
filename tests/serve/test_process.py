"""The service as a process: killed, stopped, doubled and called from many threads."""

import json
import random
import resource
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import httpx2 as httpx
import pytest

from served import LATER, assert_same, predicted, process_of, records
from steelyard.cli import run
from support import payments

ROWS = records(LATER)


def test_a_replay_that_is_killed_at_random_gives_what_predict_gives(log_file, history, tmp_path):
    rng, answers, rows = random.Random(0), [], ROWS[:700]
    for last in (False, False, False, True):
        with process_of(log_file, "--id", "payment", "--history", history) as (process, client):
            at, fatal = max(0, len(answers) - 20), len(answers) + rng.randrange(50, 150)
            with suppress(httpx.TransportError):
                while at < len(rows):
                    if at >= fatal and not last:
                        threading.Timer(rng.random() / 100, process.kill).start()
                    batch = rows[at : at + rng.choice([1, 1, 7])]
                    found = client.post("/decide", json=batch).json()
                    assert found[: len(answers) - at] == answers[at : at + len(found)]
                    answers[at : at + len(found)] = found
                    at += len(found)
            assert last or len(answers) < len(rows)
    assert_same(answers, predicted(tmp_path, log_file, LATER[:700], "--history", history))


def test_limits_hold_in_parallel_and_across_a_polite_stop(log_file, history, capsys):
    rows = [row | {"amount": 777.25} for row in ROWS[:240]]
    options, reviews = (log_file, "--history", history, "--capacity", "2/day"), Counter()
    for part in (rows[::2], rows[1::2]):
        with process_of(*options) as (process, client), ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda row: client.post("/decide", json=row).json(), part)
            pairs = zip(part, answers, strict=True)
            reviews.update(row["time"][:10] for row, x in pairs if x["decision"] != "approve")
            assert client.post("/decide", json=rows[0] | {"amount": "777.25 or so"}).is_client_error

            assert run(["serve", *map(str, options), "--port", "0"]) == 2
            assert "in use by another process" in capsys.readouterr().err

            body = json.dumps(rows[0]).encode()
            head = f"POST /decide HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            head += "Content-Type: application/json\r\nExpect: 100-continue\r\n\r\n"
            with socket.create_connection(("127.0.0.1", client.base_url.port)) as line:
                line.sendall(head.encode())
                assert b" 100 " in line.recv(1000)
                process.terminate()
                time.sleep(0.3)
                line.sendall(body)
                assert b" 200 " in line.recv(1000)
            assert process.wait(30) == 0
            assert "777" not in process.stderr.read().replace(str(log_file.parent), "")
    assert max(reviews.values()) == 2


def test_callers_get_their_answers_whatever_their_habits(plain_file):
    row, token = records(payments(60)[0])[0], {"Authorization": "Bearer s3cret"}
    with process_of(plain_file, STEELYARD_TOKEN="s3cret") as (_, client), ExitStack() as idle:
        h2c = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
        for path in ("/decide", "/decide/"):
            assert client.post(path, json=row, headers=token | h2c).status_code == 200

        # urllib sends the whole body before it reads, and asks for the connection to be closed.
        for headers, status in (({}, 401), (token, 413)):
            headers = headers | {"Content-Type": "application/json"}
            request = Request(f"{client.base_url}/decide", b" " * (9 * 2**20), headers)
            with pytest.raises(HTTPError) as refusal:
                build_opener(ProxyHandler({})).open(request)
            with refusal.value as answer:
                assert answer.status == status and "detail" in json.load(answer)

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
        address = "127.0.0.1", client.base_url.port
        lines = [idle.enter_context(socket.create_connection(address, 30)) for _ in range(1001)]
        lines[-1].sendall(b"POST /dec")
        assert httpx.get(f"{client.base_url}/health", trust_env=False).status_code == 200
        assert lines[0].recv(1) == lines[-1].recv(1) == b""
