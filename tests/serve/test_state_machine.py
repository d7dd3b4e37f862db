"""Whatever happens to the service, it answers as `decisions(in_order=True, history=...)` does."""

import shutil
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    precondition,
    rule,
    run_state_machine_as_test,
)
from postgres import execute

from served import EARLIER, LATER, client_of, log_model, records
from steelyard import save

# Few entities with large amounts, so that each label and each event matters, and days fill up.
ROWS = LATER[::10].assign(
    customer=lambda x: np.resize(x["customer"][:3], len(x)),
    terminal=lambda x: np.resize(x["terminal"][:2], len(x)),
    amount=lambda x: 3 * x["amount"],
)
LIMIT, FULL = "review=3/day", "review=0/day"
picks = st.integers(0, 1000)


class Service(RuleBasedStateMachine):
    """With a `database` there are two replicas, and each step may go to the other."""

    def __init__(self, database=None):
        super().__init__()
        self.database = database
        self.stack, self.running = ExitStack(), ExitStack()
        self.folder = Path(self.stack.enter_context(TemporaryDirectory()))
        self.store, self.exported = database or self.folder / "store", self.folder / "log.parquet"
        self.models, self.in_use = [log_model(), log_model(label_delay="1d")], 0
        for at, model in enumerate(self.models):
            save(model, self.folder / str(at))
        self.log = EARLIER[-600:].astype({"fraud": float})
        self.sent, self.reviews, self.posted = [], Counter(), set()
        self.log.to_parquet(self.exported)
        self.start(str(self.exported))

    def start(self, history):
        options = {"store": self.store, "id_column": "payment", "history": history}
        served = partial(client_of, self.folder / str(self.in_use), **options)
        self.clients = [
            self.running.enter_context(served()) for _ in range(1 + bool(self.database))
        ]

    def teardown(self):
        self.running.close()
        self.stack.close()

    def post(self, path, body):
        answer = self.clients[0].post(path, json=body)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def send(self, rows, far_off=False):
        rows, model = rows.drop(columns="fraud"), self.models[self.in_use]
        answers = self.post("/decide", records(rows))
        free, full = (
            model.decisions(rows, history=self.log, in_order=True, capacity=x)
            for x in (LIMIT, FULL)
        )
        np.testing.assert_allclose([x["p_1"] for x in answers], free.probabilities[:, 1], 1e-9)
        for at, (row, answer) in enumerate(zip(records(rows), answers, strict=True)):
            day = "today" if far_off else row["time"][:10]
            assert answer["decision"] == (free if self.reviews[day] < 3 else full).decision[at]
            self.reviews[day] += answer["decision"] == "review"
            self.sent.append((row, answer))
        self.log = pd.concat([self.log, rows.assign(fraud=np.nan)])

    def following(self, count):
        return ROWS[len(self.sent) :][:count]

    @precondition(lambda self: self.database)
    @rule()
    def turn_to_the_other_replica(self):
        self.clients.reverse()

    @rule(count=st.integers(1, 3))
    def decide(self, count):
        self.send(self.following(count))

    @rule(hours=st.integers(1, 100))
    def decide_late(self, hours):
        self.send(self.following(1).assign(time=lambda x: x["time"] - pd.Timedelta(hours=hours)))

    @rule(years=st.sampled_from([-40, 60]))
    def decide_far_off(self, years):
        moved = self.following(2).assign(time=lambda x: x["time"] + pd.DateOffset(years=years))
        self.send(moved, far_off=True)

    @precondition(lambda self: self.sent)
    @rule(pick=picks)
    def repeat(self, pick):
        row, answer = self.sent[pick % len(self.sent)]
        assert self.post("/decide", row | {"attempt": 2}) == answer

    @rule(pick=picks, label=st.sampled_from([1, 0, None]))
    def label_correct_or_take_back(self, pick, label):
        ids = self.log["payment"][-len(self.sent) - 2 :][pick % 2 :: 2].tolist()
        found = self.post("/labels", [{"id": x, "label": label} for x in ids])
        assert found == {"stored": len(ids), "unknown": []}
        self.log.loc[self.log["payment"].isin(ids), "fraud"] = np.nan if label is None else label
        self.posted.update(ids)

    @rule(history=st.sampled_from(["labelled", "stale", "none"]), replace=st.booleans())
    def restart(self, history, replace):
        self.running.close()
        self.in_use ^= replace
        if history == "labelled":
            unknown = self.log["fraud"].isna() & ~self.log["payment"].isin(self.posted)
            self.log.loc[unknown, "fraud"] = 1
            self.log.to_parquet(self.exported)
        self.start(None if history == "none" else str(self.exported))

    @rule()
    def kill(self):
        """Connections are cut, or the files are put back as they were while it ran."""
        if self.database:
            others = "FROM pg_stat_activity WHERE datname = current_database()"
            execute(
                self.database,
                f"SELECT pg_terminate_backend(pid, 5000) {others} AND pid <> pg_backend_pid()",
            )
            return
        shutil.copytree(self.folder, left := self.folder / "left", ignore=lambda *_: ["left"])
        self.running.close()
        shutil.copytree(left, self.folder, dirs_exist_ok=True)
        shutil.rmtree(left)
        self.start(None)


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_service_answers_as_predict_does(store, request):
    new_database = request.getfixturevalue(store).new_database if store == "postgres" else str
    quick = settings(
        max_examples=4,
        stateful_step_count=30,
        phases=[Phase.generate],
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Service(new_database()), settings=quick)
