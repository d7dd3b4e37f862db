"""Answers, refusals and what the service says of itself, for a model with no state."""

import hashlib
import json
import sys
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.strategies import one_of

from served import assert_same, client_of, metrics, plain_model, predicted, records
from steelyard import AutoCostClassifier, save
from steelyard.cli import run
from support import blobs, payments

NEW = payments(60, seed=1)[0]
ROW = records(NEW[:1])[0]
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def client(plain_file):
    with client_of(plain_file) as client:
        yield client


@pytest.mark.parametrize("capacity", [None, "5%"])
def test_rows_get_what_predict_gives_alone_or_together(plain_file, tmp_path, capacity):
    options = ["--reasons", 2, *(["--capacity", capacity] if capacity else [])]
    with client_of(plain_file, capacity=capacity) as client:
        together = client.post("/decide?reasons=2", json=records(NEW)).json()
        alone = [client.post("/decide?reasons=2", json=row).json() for row in records(NEW)]
    expected = predicted(tmp_path, plain_file, NEW, *options)
    assert expected["decision"].nunique() == 2
    assert_same(together, expected)
    assert_same(alone, expected)
    assert {x["model"] for x in alone} == {hashlib.sha256(plain_file.read_bytes()).hexdigest()}
    assert list(plain_file.parent.iterdir()) == [plain_file]


def test_values_mean_what_they_mean_in_a_file(client):
    plain = ROW | {"amount": 1200.5, "channel": "web", "abroad": True, "age": None}
    written = ROW | {"amount": "$1,200.50", "channel": " WEB", "abroad": "TRUE", "age": "NA"}
    written["Risk "] = str(written.pop("risk"))
    first, second = (client.post("/decide", json=x).json() for x in (plain, written))
    assert first == second and first["warnings"] == []
    assert client.post("/decide", json=plain | {"more": {"a": [1]}}).json() == first
    assert client.post("/decide", json=[]).json() == []


def test_a_row_is_warned_of_its_own_cells(client):
    rows = [ROW, ROW | {"channel": "fax"}, ROW | {"amount": None}]
    clean, unseen, gap = (x["warnings"] for x in client.post("/decide", json=rows).json())
    assert clean == [] and "'channel'" in unseen[0] and "Cost column 'amount'" in gap[0]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("risk", "high"),
        ("risk", [1]),
        ("when", "soon"),
        ("amount", "inf"),
        ("channel", {"a": 1}),
        ("amount", True),
        ("amount", "36:00:00"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(client, column, cell):
    answer = client.post("/decide", json=[*[ROW] * 11, ROW | {column: cell}, ROW])
    found = answer.json()
    assert (answer.status_code, found["row"], found["column"]) == (422, 12, column)
    assert found["detail"].startswith("Row 12: ") and "row 1" not in found["detail"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("", 422, "not JSON"),
        (b"\xff{", 422, "not JSON"),
        ("[1]", 422, "JSON object"),
        ("{}", 422, "no column"),
        ('{"risk": 1, "risk": 2}', 422, "twice"),
        ("[" * 100_000, 422, "nested"),
        ('{"x": ' + "[" * 9 + "]" * 9 + "}", 422, "'x' is nested"),
        (json.dumps([{}] * 10_001), 413, "10,000"),
        (" " * (2**23 + 1), 413, "8 MiB"),
        (iter([b" " * 2**22] * 3), 413, "8 MiB"),
    ],
    ids=range(10),
)
def test_a_bad_body_is_refused(client, body, status, words):
    answer = client.post("/decide", content=body, headers=JSON)
    assert answer.status_code == status and words in answer.json()["detail"]


ODD_CELLS = [
    *("NaN", "Infinity", "-1e999", "1e308", "-1e308", "5e-324", "9" * 400, "true", '""', '" "'),
    *(r'"\ud800"', r'"\u0000"', '"0001-01-01"', '"9999-12-31T23:59:59-23:59"', '"1e400"'),
    '"' + "9" * 100_000 + '"',
]


@pytest.mark.parametrize("column", ROW)
def test_no_cell_is_a_fault_of_the_service(client, column):
    for cell in ODD_CELLS:
        row = json.dumps(ROW | {column: "@"}).replace('"@"', cell)
        for body in (row, f"[{','.join([row, *[json.dumps(ROW)] * 9])}]"):
            answer = client.post("/decide?reasons=2", content=body, headers=JSON)
            assert answer.status_code in (200, 422), cell[:30]
            json.loads(answer.text, parse_constant=pytest.fail)
    assert client.get("/metrics").status_code == 200


def test_generated_requests_keep_to_the_contract(log_file, history):
    with client_of(log_file, history=history, id_column="payment") as client:
        schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
        modes = list(schemathesis.GenerationMode)
        for path in ("/decide", "/labels"):
            operation = schema[path]["POST"]

            @settings(
                max_examples=25,
                phases=[Phase.generate],
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            )
            @given(one_of(*(operation.as_strategy(generation_mode=mode) for mode in modes)))
            def send(case):
                body = (
                    case.body
                    if isinstance(case.body, bytes)
                    else json.dumps(case.body, default=str)
                )
                answer = client.post(case.path, content=body, params=case.query, headers=JSON)
                assert answer.status_code < 500

            send()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"content-type": "text/plain"}, 415),
        ({}, 415),
        (JSON | {"origin": "https://shop.example"}, 403),
        (JSON | {"origin": "null"}, 403),
        (JSON | {"origin": "http://shop.example", "host": "shop.example"}, 403),
        (JSON | {"origin": "http://127.0.0.1"}, 200),
        (JSON | {"host": "[::1]:8000"}, 200),
    ],
)
def test_a_page_of_another_site_cannot_post(client, headers, status):
    answer = client.post("/decide", content=json.dumps(ROW), headers=headers)
    assert answer.status_code == status and "access-control-allow-origin" not in answer.headers


def test_an_unknown_route_or_method_is_refused(client):
    assert client.get("/predict").status_code == 404
    answer = client.get("/decide")
    assert (answer.status_code, answer.headers["allow"]) == (405, "POST")


def test_a_count_without_a_period_limits_each_request(plain_file):
    rows = records(NEW.assign(amount=1e6))
    with client_of(plain_file, capacity=2) as client:
        for _ in range(2):
            answers = client.post("/decide", json=rows).json()
            assert sum(x["decision"] == "fraud" for x in answers) == 2


def test_a_token_guards_all_but_health_and_the_empty_page(plain_file):
    with client_of(plain_file, "s3cret") as client:
        for wrong in ("", "Bearer s3cre", "Basic s3cret", b"Bearer \xe9"):
            assert (
                client.post("/decide", json=ROW, headers={"authorization": wrong}).status_code
                == 401
            )
        paths = ("/model", "/metrics", "/openapi.json", "/health", "/docs")
        assert [client.get(x).status_code for x in paths] == [401, 401, 401, 200, 200]
        right = {"authorization": "Bearer s3cret", "host": "fraud.example"}
        assert client.post("/decide", json=ROW, headers=right).status_code == 200


def test_only_loopback_is_served_without_a_token(plain_file, monkeypatch, capsys):
    monkeypatch.setenv("STEELYARD_TOKEN", " ")
    monkeypatch.setattr("steelyard.serve.server.listen", lambda *_: pytest.fail("it listened"))
    for host in ("0.0.0.0", "::", ""):
        assert run(["serve", str(plain_file), "--host", host]) == 2
        assert "STEELYARD_TOKEN" in capsys.readouterr().err


def test_without_the_extra_the_command_says_what_to_install(plain_file, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert run(["serve", str(plain_file)]) == 2
    assert "steelyard[serve]" in capsys.readouterr().err


def test_the_contracts_example_works(client, tmp_path):
    save(AutoCostClassifier(method="logistic").fit(*blobs(200, 30)), tmp_path / "array")
    with client_of(tmp_path / "array") as of_array:
        for one in (client, of_array):
            api = one.get("/openapi.json").json()
            example = api["paths"]["/decide"]["post"]["requestBody"]["content"]["application/json"]
            answer = one.post("/decide", json=example["example"]).json()
            assert list(answer) == api["components"]["schemas"]["Answer"]["required"]
            assert list(one.get("/model").json()["columns"]) == list(example["example"])
    assert "://" not in client.get("/docs").text


def test_metrics_follow_recent_rows(plain_file):
    rows = payments(600, seed=2)[0]
    with client_of(plain_file) as client:
        flags = [
            x["decision"] == "fraud" for x in client.post("/decide", json=records(rows)).json()
        ]
        client.post("/decide", json={})
        found = metrics(client)
        assert found["steelyard_decisions_total", "fraud"] == sum(flags)
        assert found["steelyard_flag_rate",] == pytest.approx(np.mean(flags))
        assert found["steelyard_promised_flag_rate",] == plain_model().promise_.flagged_share
        assert found["steelyard_requests_total", "/decide", "422"] == 1
        assert found["steelyard_request_seconds_count", "/decide"] == 2
        assert found["steelyard_drift", "amount"] == 0
        client.post("/decide", json=records(rows.assign(amount=100 * rows["amount"])) * 3)
        assert metrics(client)["steelyard_drift", "amount"] == 1
        assert list(client.get("/model").json()["drift"]) == ["amount"]
        client.post("/decide", json=records(payments(10_000, seed=3)[0]))
        assert metrics(client)["steelyard_drift", "amount"] == 0


def test_a_missing_value_code_is_warned_of_as_missing(tmp_path):
    model = deepcopy(plain_model())
    model.missing_words_ = ("-999",)
    formats = {x.name: replace(x.format, missing=("-999",)) for x in model.schema_.columns}
    model.schema_ = model.schema_.with_formats(formats)  # As a fit with --missing leaves them.
    save(model, tmp_path / "coded")
    coded = [name for name, kind in model.schema_.kinds.items() if kind == "category"]
    with client_of(tmp_path / "coded") as client:
        answer = client.post("/decide", json=ROW | dict.fromkeys(["amount", *coded], -999.0))
    [warning] = answer.json()["warnings"]
    assert warning.startswith("Cost column 'amount' is missing")


CELLS = {
    "amount": [
        12,
        2.345,
        "2.345",
        "1,5",
        "1,234",
        "1.234,5",
        "$1,200.50",
        "5%",
        "(7)",
        " 3 ",
        "NA",
    ],
    "age": [None, 41, "41", "4.1e1", "", "-", True, "36:00:00"],
    "when": [
        "2025-03-04",
        "03/04/2025",
        "13/04/2025",
        "04/13/2025",
        45720,
        "2025-03-04T10:00+02:00",
    ],
    "channel": ["web", " WEB", "fax", 1, 1.0, True, None],
    "abroad": [True, False, 1, 0.0, "true", "no", "yes", None],
}


def test_a_rows_answer_is_the_same_whatever_else_is_in_its_request(client):
    rows = [ROW | {name: cell} for name, cells in CELLS.items() for cell in cells]
    alone = [client.post("/decide?reasons=2", json=row) for row in rows]
    good = [at for at, answer in enumerate(alone) if answer.status_code == 200]
    assert len(good) > 30
    rng = np.random.default_rng(0)
    for size in (2, 2, 3, 5, 8, 16, 17, 30, 100, 700):
        chosen = rng.choice(good, size)
        found = client.post("/decide?reasons=2", json=[rows[at] for at in chosen]).json()
        assert isinstance(found, list), found
        expected = pd.DataFrame([alone[at].json() for at in chosen])
        pd.testing.assert_frame_equal(pd.DataFrame(found), expected, rtol=1e-12)
    for at in set(range(len(rows))).difference(good):
        refusal = client.post("/decide", json=[*(rows[x] for x in good), rows[at]]).json()
        assert (refusal["row"], refusal["column"]) == (len(good) + 1, alone[at].json()["column"])


def test_a_model_of_nested_records_takes_its_own(tmp_path):
    X, y = payments(400)
    nested = [
        {"pay": {"amount": row["amount"], "by": {"channel": row["channel"]}}, "risk": row["risk"]}
        | ({"age": row["age"]} if at % 3 else {})
        | {"tags": [row["channel"]]}
        for at, row in enumerate(records(X))
    ]
    lines = (json.dumps(row | {"y": label}) for row, label in zip(nested, y, strict=True))
    (data := tmp_path / "rows.jsonl").write_text("\n".join(lines))
    model, output = tmp_path / "model", tmp_path / "out.parquet"
    assert run(f"fit {data} --target y --fn 9 --fp 1 --method logistic -o {model}".split()) == 0
    assert run(f"predict {model} {data} -o {output}".split()) == 0
    with client_of(model) as client:
        found = [client.post("/decide", json=row).json()["p_fraud"] for row in nested[:6]]
        assert client.post("/decide", json={"risk": 1}).status_code == 422
    np.testing.assert_allclose(found, pd.read_parquet(output)["p_fraud"][:6])
