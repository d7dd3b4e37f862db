"""The service

`steelyard serve` with the default blend, against the usual recipe: FastAPI, a pandas frame and a
pickled default LightGBM, with no state. Each request is one simulated payment. All servers share
one core, the caller has another, and they take turns. It needs FastAPI and PostgreSQL.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks._recipe import write_pipeline
from benchmarks.harness import at_least, at_most
from steelyard import AutoCostClassifier, Costs, save
from steelyard.datasets import simulate_card_log, simulate_payments
from tests.postgres import execute, programs, running_postgres

ROUNDS = 3
HEAD = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@contextmanager
def server(*arguments):
    """Its port and its process id."""
    command, core = [sys.executable, "-m", *map(str, arguments)], {max(os.sched_getaffinity(0))}
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, core)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **pinned) as process:
        try:
            yield int(re.search(r":(\d+)", process.stdout.readline())[1]), process.pid
        finally:
            process.terminate()


def send(ports, rows, connections, path=b"/decide"):
    """The seconds that each request took. The connections are dealt out to the ports."""
    bodies, waits = (json.dumps(row).encode() for row in rows), []

    async def call(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            start = time.perf_counter()
            writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (HEAD % path, len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            waits.append(time.perf_counter() - start)
            assert head.startswith(b"HTTP/1.1 200"), answer
        writer.close()

    async def call_all():
        await asyncio.gather(*map(call, islice(cycle(ports), connections)))

    asyncio.run(call_all())
    return waits


def cpu_seconds(pids):
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def endless(frame):
    """The rows again and again, each time later and with new ids."""
    for lap in count():
        moved = frame
        if "time" in frame:
            moved = frame.assign(time=frame["time"] + lap * np.ptp(frame["time"].to_numpy()))
        rows = json.loads(moved.to_json(orient="records", date_format="iso"))
        yield from (row | {"id": f"{lap}-{at}"} for at, row in enumerate(rows))


def race(name, sides, rows, size, target, connections=(1, 16)):
    """Each side is its ports and its processes."""
    for ports, _ in sides:
        send(ports, islice(rows, 200), len(ports))
    for width in connections:
        wall, cpu, waits = np.zeros(2), np.zeros(2), ([], [])
        for _ in range(ROUNDS):
            batch = list(islice(rows, size))
            for at, (ports, pids) in enumerate(sides):
                before = time.perf_counter(), cpu_seconds(pids)
                waits[at].extend(send(ports, batch, width))
                wall[at] += time.perf_counter() - before[0]
                cpu[at] += cpu_seconds(pids) - before[1]
        yield {
            "Model": name,
            "Connections": width,
            "Requests a second": ROUNDS * size / wall[0],
            "The recipe's": ROUNDS * size / wall[1],
            "99th percentile, ms": 1000 * np.quantile(waits[0], 0.99),
            "The recipe's, ms": 1000 * np.quantile(waits[1], 0.99),
            "Lead in CPU time": cpu[1] / cpu[0],
            **at_least(wall[1] / wall[0], target),
        }


def race_replicas(options, peer, rows, size):
    with running_postgres() as database, ExitStack() as stack:
        command = "steelyard", "serve", *options, "--store", database.new_database(), "--port", 0
        ports, pids = zip(*(stack.enter_context(server(*command)) for _ in range(2)), strict=True)
        query = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        backends = [pid for (pid,) in execute(database.url(), query)]
        for pid in backends:
            os.sched_setaffinity(pid, os.sched_getaffinity(pids[0]))
        sides = (ports, [*pids, *backends]), peer
        return list(race("the same, 2 replicas on PostgreSQL", sides, rows, size, 1, (2, 16)))


def memory(options, rows, total):
    """The growth under more rows than the store keeps."""
    command, sizes = ("steelyard", "serve", *options, "--port", 0), []
    with server(*command) as (port, pid):
        for _ in range(10):
            send([port], (list(islice(rows, 100)) for _ in range(total // 1000)), 1)
            sizes.append(megabytes(pid, "VmRSS"))
    return {
        "Rows": total,
        "MB after three tenths": sizes[2],
        "Most MB later": max(sizes[3:]),
        **at_most(max(sizes[3:]) / sizes[2], 1.05),
    }


def restarts(model, folder, total):
    """From the command to its open port, with a store of events that all lie in the look-back."""
    log = simulate_card_log(total, days=30).assign(id=np.arange(total))
    log.to_parquet(history := folder / "large.parquet")
    for name, store, options in (
        ("an empty store", "empty", ["--history", "none"]),
        (f"first, with a history of {total:,} events", "large", ["--history", history]),
        ("again, with that history", "large", ["--history", history]),
        ("again, without it", "large", []),
    ):
        command = "steelyard", "serve", model, "--id", "id", "--store", folder / store, *options
        with server(*command, "--port", 0) as (_, pid):
            yield {
                "Start": name,
                "CPU seconds": cpu_seconds([pid]),
                "Peak MB": megabytes(pid, "VmHWM"),
            }


def cases(folder, size):
    """A name, a target, the rows to send, the options of `serve`, and the recipe's file."""
    payments = simulate_payments(2 * size).drop(columns="payment_id")
    log = simulate_card_log(4 * size, days=240)
    log["time"] -= pd.Timedelta(days=7300)  # Twenty years for the laps to run in.
    following = {"time": "time", "entities": ["customer", "terminal"], "label_delay": "7d"}
    state = ["--id", "id", "--history", folder / "log.parquet", "--capacity", "20/day"]
    log[: 2 * size].assign(id=np.arange(2 * size)).to_parquet(folder / "log.parquet")
    for name, target, table, label, positive, settings, options in (
        ("no state", 4, payments, "outcome", "fraud", {}, []),
        ("history, ids and a limit", 1, log, "fraud", 1, following, state),
    ):
        train, new = table[: len(table) // 2], table[len(table) // 2 :]
        X, costs = train.drop(columns=label), Costs.binary(positive, fn="amount", fp=5, tp=5)
        model, pipeline = folder / f"{label}.steelyard", folder / f"{label}.pickle"
        save(
            AutoCostClassifier(costs, random_state=0, **settings).fit(X, train[label]),
            model,
        )
        write_pipeline(X, train[label] == positive, pipeline)
        yield name, target, endless(new), [model, *options], pipeline


def run(bench):
    speeds, requests = [], 100 if bench.quick else 400
    for name, target, rows, options, pipeline in cases(
        bench.scratch, 5000 if bench.quick else 10_000
    ):
        ours = server("steelyard", "serve", *options, "--port", 0)
        with ours as one, server("benchmarks._recipe", pipeline) as other:
            sides = [([port], [pid]) for port, pid in (one, other)]
            speeds += race(name, sides, rows, requests, target)
            if "--history" in options and programs():
                speeds += race_replicas(options, sides[1], rows, requests)
    bench.table("Speed", speeds, "With state, each request is synced to disk before its answer.")
    growth = memory(options, rows, 5000 if bench.quick else 100_000)
    bench.table("Memory", [growth], "The model with history, sent 100 rows a request.")
    bench.table(
        "Starting", list(restarts(options[0], bench.scratch, 5000 if bench.quick else 300_000))
    )
