"""Models to serve, and the service in this process or in one of its own."""

import json
import os
import subprocess
import sys
import warnings
from contextlib import closing, contextmanager
from functools import cache

import httpx2 as httpx
import numpy as np
import pandas as pd
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from steelyard import AutoCostClassifier, Costs
from steelyard.cli import run
from steelyard.datasets import simulate_card_log
from steelyard.serve.app import Application
from steelyard.serve.startup import Settings, open_service
from support import payments

LOG = simulate_card_log(9000, days=90).assign(payment=lambda x: "p" + x.index.astype(str))
EARLIER, LATER = LOG[:7000], LOG[7000:]
DESK = Costs.matrix([[0, 2, 40], ["amount", 2, 0]], [0, 1], ["approve", "review", "decline"])


@cache
def plain_model():
    costs = Costs.binary("fraud", fn="amount", fp=5, tp=5)
    model = AutoCostClassifier(costs, method="logistic", time=False, random_state=0)
    return model.fit(*payments(800))


@cache
def log_model(**more):
    settings = {"label_delay": "2d", "entities": ["customer", "terminal"], "drop": ["payment"]}
    model = AutoCostClassifier(
        DESK, method="logistic", time="time", capacity="review=3/day", random_state=0, **settings
    )
    with warnings.catch_warnings(action="ignore"):
        return model.set_params(**more).fit(EARLIER.drop(columns="fraud"), EARLIER["fraud"])


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))


@contextmanager
def client_of(model, token="", **settings):
    with (
        warnings.catch_warnings(action="ignore"),
        open_service(Settings(model, **settings)) as service,
        closing(Application(service, token)) as application,
    ):
        client = TestClient(application, "http://127.0.0.1")
        client.service, client.application = service, application
        # Tests look into the service, so it must have finished what it does after an answer.
        client.event_hooks = {"response": [lambda _: application.submit(int).result()]}
        yield client


@contextmanager
def process_of(*arguments, **environment):
    """The command's process, and a client of it."""
    command = [sys.executable, "-m", "steelyard", "serve", *map(str, arguments), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Ready at "), process.stderr.read()
            with httpx.Client(base_url=line.split()[2], trust_env=False, timeout=60) as client:
                yield process, client
        finally:
            process.kill()


def decide(client, rows, query=""):
    answer = client.post(f"/decide{query}", json=rows)
    assert answer.status_code == 200, answer.text
    return answer.json()


def held(client):
    return client.service.store.facts["events"]


def labels_of(rows):
    return records(rows[["payment", "fraud"]].set_axis(["id", "label"], axis=1))


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(x.name, *x.labels.values()): x.value for family in families for x in family.samples}


def predicted(folder, model, rows, *options):
    rows.to_parquet(folder / "rows.parquet")
    output = folder / "decided.parquet"
    command = ["predict", model, folder / "rows.parquet", "-o", output, "--in-order", *options]
    assert run(list(map(str, command))) == 0
    return pd.read_parquet(output).drop(columns=rows.columns)


def assert_same(answers, expected):
    found = pd.DataFrame(answers).drop(columns=["model", "warnings"])
    assert list(found) == list(expected)
    for name, values in expected.items():
        wanted = values.fillna("").tolist()
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[name], wanted, rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name].tolist(), wanted, name)
