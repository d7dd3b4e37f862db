"""The service

`steelyard serve` with the default blend, against the usual recipe: FastAPI, a pandas frame and a
pickled pipeline with a default LightGBM, with no state or logging. Each request is one simulated
payment. A server has one core, and the caller, which keeps its connections open, has another. The
two servers take turns, and their rounds are pooled. It needs the `serve` extra and FastAPI.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count, islice

import numpy as np
import pandas as pd

from benchmarks._recipe import write_pipeline
from benchmarks.harness import at_least
from steelyard import AutoCostClassifier, Costs, save
from steelyard.datasets import simulate_card_log, simulate_payments

CONNECTIONS, ROUNDS = (1, 16), 3
HEAD = b"POST /decide HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@contextmanager
def server(*arguments, pinned=True):
    """Its process and its port."""
    command, core = [sys.executable, "-m", *map(str, arguments)], {max(os.sched_getaffinity(0))}
    pin = {"preexec_fn": lambda: os.sched_setaffinity(0, core)} if pinned else {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **pin) as process:
        try:
            yield process, int(re.search(r":(\d+)", process.stdout.readline())[1])
        finally:
            process.terminate()


def send(port, rows, connections):
    """The seconds that all rows took, and those of each."""
    bodies, waits = iter([json.dumps(row).encode() for row in rows]), []

    async def call():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            start = time.perf_counter()
            writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (HEAD, len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            waits.append(time.perf_counter() - start)
            assert head.startswith(b"HTTP/1.1 200"), answer
        writer.close()

    async def call_all():
        await asyncio.gather(*(call() for _ in range(connections)))

    start = time.perf_counter()
    asyncio.run(call_all())
    return time.perf_counter() - start, waits


def endless(frame):
    """The rows again and again, each time later and with new ids."""
    for lap in count():
        moved = frame
        if "time" in frame:
            moved = frame.assign(time=frame["time"] + lap * np.ptp(frame["time"].to_numpy()))
        rows = json.loads(moved.to_json(orient="records", date_format="iso"))
        yield from (row | {"id": f"{lap}-{at}"} for at, row in enumerate(rows))


def race(name, ports, rows, size, target):
    for port in ports:
        send(port, islice(rows, 200), 1)
    for connections in CONNECTIONS:
        rounds = [], []
        for _ in range(ROUNDS):
            batch = list(islice(rows, size))
            for port, own in zip(ports, rounds, strict=True):
                own.append(send(port, batch, connections))
        ours, peer = (ROUNDS * size / sum(seconds for seconds, _ in own) for own in rounds)
        slow = [1000 * np.quantile([x for _, waits in own for x in waits], 0.99) for own in rounds]
        yield {
            "Model": name,
            "Connections": connections,
            "Requests a second": ours,
            "The recipe's": peer,
            "99th percentile, ms": slow[0],
            "The recipe's, ms": slow[1],
            **at_least(ours / peer, target),
        }


def cases(folder, size, method="auto"):
    """A name, a target, the rows to send, the options of `serve`, and the recipe's file."""
    payments = simulate_payments(2 * size).drop(columns="payment_id")
    log = simulate_card_log(4 * size, days=240)
    log["time"] -= pd.Timedelta(days=7300)  # Twenty years for the laps to run in.
    following = {"time": "time", "entities": ["customer", "terminal"], "label_delay": "7d"}
    state = ["--id", "id", "--history", folder / "log.parquet", "--capacity", "20/day"]
    log[: 2 * size].assign(id=np.arange(2 * size)).to_parquet(folder / "log.parquet")
    for name, target, table, label, positive, settings, options in (
        ("no state", 2, payments, "outcome", "fraud", {}, []),
        ("history, ids and a limit", 1, log, "fraud", 1, following, state),
    ):
        train, new = table[: len(table) // 2], table[len(table) // 2 :]
        X, costs = train.drop(columns=label), Costs.binary(positive, fn="amount", fp=5, tp=5)
        model, pipeline = folder / f"{label}.steelyard", folder / f"{label}.pickle"
        save(
            AutoCostClassifier(costs, method=method, random_state=0, **settings).fit(
                X, train[label]
            ),
            model,
        )
        write_pipeline(X, train[label] == positive, pipeline)
        yield name, target, endless(new), [model, *options], pipeline


def run(bench):
    speeds, size = [], 5000 if bench.quick else 20_000
    for name, target, rows, options, pipeline in cases(bench.scratch, size):
        ours = server("steelyard", "serve", *options, "--port", 0)
        with ours as (_, port), server("benchmarks._recipe", pipeline) as (_, peer):
            speeds += race(name, (port, peer), rows, 100 if bench.quick else 500, target)
    bench.table("Speed", speeds, "With state, each request is synced to disk before its answer.")
