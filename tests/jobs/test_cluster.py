"""A real scheduler and two worker processes on loopback, started here."""

import errno
import os
import signal
import socket
import subprocess
import sys
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from messages import messages

from steelyard import AutoCostClassifier, Costs, InputError
from steelyard.comparison.running import compare
from steelyard.datasets import simulate_card_log
from steelyard.jobs import dask_runner
from steelyard.jobs.cluster import connect
from steelyard.jobs.dask_runner import DaskRunner
from steelyard.jobs.fit import TrainingRun
from steelyard.jobs.large import evaluate_large, fit_large, predict_large
from steelyard.jobs.predict import predict
from steelyard.jobs.scoring import ScoringRun
from steelyard.jobs.source import Source
from steelyard.tables.parquet import Parquet

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
PRELOADED = ["dask.dataframe", "steelyard.jobs.dask_runner", "steelyard.jobs.large"]


@pytest.fixture(scope="module")
def client():
    # Workers, and those that replace killed ones, fork from one process that has done the imports.
    forking = dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    with forking, pytest.MonkeyPatch.context() as patch:
        get_mp_context().set_forkserver_preload(PRELOADED)
        patch.setattr("steelyard.jobs.cluster.cpu_count", lambda: 2)
        with connect("local") as client:
            yield client


def test_text_gives_the_same_model_on_a_cluster(client):
    X, y = messages(400)
    frame = dd.from_pandas(X.assign(label=y), npartitions=3)
    here, there = (AutoCostClassifier(method="logistic", random_state=0) for _ in range(2))
    fit_large(there, frame, "label", client=client)
    np.testing.assert_allclose(there.predict_proba(X), here.fit(X, y).predict_proba(X), atol=1e-6)
    decided = predict_large(there, frame, reasons=1, client=client).compute()
    assert decided["reason_1"].tolist() == here.reasons(X, 1)[:, 0].tolist()


def test_a_sampled_log_gives_the_same_decisions_by_every_route(client, tmp_path):
    log = simulate_card_log(7000, days=20)
    log.loc[6300:, "fraud"] = 0  # Their labels are still due.
    earlier, new = log[:5000], log[5000:]
    paths = tmp_path / "log.parquet", tmp_path / "new.parquet"
    for rows, path in zip((earlier, new), paths, strict=True):
        path.mkdir()
        for start in range(0, len(rows), 900):
            rows[start : start + 900].to_parquet(path / f"{start:04}.parquet", index=False)
    settings = {"entities": ["customer", "terminal"], "label_delay": "2d", "capacity": 0.02}
    settings |= {"costs": Costs.binary(1, fn=30, fp=1), "method": "logistic", "random_state": 0}

    found = []
    for where in (None, client):
        model = AutoCostClassifier(**settings)
        fit_large(model, paths[0], "fraud", time="time", client=where)
        given, output = {"history": paths[0], "client": where}, tmp_path / "out.parquet"
        predict_large(model, paths[1], output, reasons=1, **given)
        found.append((pd.read_parquet(output), evaluate_large(model, paths[1], "fraud", **given)))
    assert any("The table is large" in warning for warning in model.warnings_)
    pd.testing.assert_frame_equal(found[0][0], found[1][0])
    assert found[0][1].cost_per_row == pytest.approx(found[1][1].cost_per_row)
    assert found[0][1].rows == found[1][1].rows < len(new)

    frames = [dd.from_pandas(rows, npartitions=3) for rows in (new, earlier)]
    spread = predict_large(model, frames[0], history=frames[1], client=client).compute()
    in_memory = model.decisions(new, history=earlier)
    for table in (found[0][0], spread):
        np.testing.assert_array_equal(table["decision"], in_memory.decision)
        np.testing.assert_allclose(table["p_1"], in_memory.probabilities[:, 1])


class Killer:
    """A progress callback that kills a worker once a stage is under way."""

    def __init__(self, client, stage):
        client.wait_for_workers(2, timeout=60)
        self.stage, self.victim = stage, min(client.run(os.getpid).values())

    def __call__(self, stage, done, total):
        if self.victim and stage == self.stage and done:
            os.kill(self.victim, signal.SIGKILL)
            self.victim = None


def parcels(client):
    """The names of the rows that each worker holds."""
    held = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    return [[name for name in names if name.startswith("steelyard")] for names in held]


def test_a_local_cluster_listens_on_loopback_only(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    sockets = [found for process in processes for found in process.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}


def test_the_cluster_gives_the_same_model_and_the_client_reads_only_a_first_batch(
    client, rows, folder, model, unfitted, tmp_path, monkeypatch
):
    read_here, pieces = set(), Parquet.pieces

    def watched(source):
        for piece in pieces(source):
            read_here.update(piece.rows)
            yield piece

    monkeypatch.setattr(Parquet, "pieces", watched)
    again = fit_large(unfitted(), folder, "label", client=client)
    predict_large(again, folder, tmp_path / "there.csv", capacity=0.01, reasons=1, client=client)
    found = evaluate_large(again, folder, "label", client=client)
    assert len(read_here) <= len(rows) / 2

    np.testing.assert_array_equal(again.predict_proba(rows), model.predict_proba(rows))
    predict_large(model, folder, tmp_path / "here.csv", capacity=0.01, reasons=1)
    there, here = (pd.read_csv(tmp_path / name) for name in ("there.csv", "here.csv"))
    pd.testing.assert_frame_equal(there, here)
    assert found.savings_interval == pytest.approx(
        evaluate_large(model, folder, "label").savings_interval
    )
    assert {path.name for path in tmp_path.iterdir()} == {"here.csv", "there.csv"}


def test_dask_frames_and_text_files(client, rows, model, unfitted, tmp_path):
    frame = dd.from_pandas(rows, npartitions=4)
    again = fit_large(unfitted(), frame, "label", client=client)
    decided = client.compute(predict_large(again, frame, client=client)).result()["decision"]
    assert decided.tolist() == model.predict(rows).tolist()
    rows.to_csv(tmp_path / "rows.csv", index=False)
    predict_large(model, tmp_path / "rows.csv", tmp_path / "out.csv", client=client)
    assert pd.read_csv(tmp_path / "out.csv")["decision"].tolist() == decided.tolist()


def test_compare_runs_as_tasks(client, rows):
    X, y = rows.drop(columns="label")[:400], rows["label"][:400]
    with DaskRunner(client) as runner:
        there = compare(X, y, methods=["logistic"], random_state=0, runner=runner)
    here = compare(X, y, methods=["logistic"], random_state=0)
    assert [x.cost_per_row for x in there.methods] == [x.cost_per_row for x in here.methods]


def test_the_rows_are_sent_once_and_taken_back(client, rows, unfitted, monkeypatch):
    sizes, pack = [], dask_runner._Pickled.__init__

    def measured(self, value):
        pack(self, value)
        sizes.append(len(self._pickled))

    monkeypatch.setattr(dask_runner._Pickled, "__init__", measured)
    with DaskRunner(client) as runner:
        unfitted().fit(rows.drop(columns="label"), rows["label"], runner=runner)
        assert list(map(len, parcels(client))) == [1, 1]
    assert not any(parcels(client))
    assert len(sizes) > 5
    assert sum(sizes) < 1.1 * max(sizes)


def test_the_rows_of_a_killed_client_are_freed(client):
    program = (
        "import operator, os, sys; from distributed import Client\n"
        "from steelyard.jobs.dask_runner import DaskRunner\n"
        "print(DaskRunner(Client(sys.argv[1])).run('', operator.add, 1, [2]), flush=True)\n"
        "os.kill(os.getpid(), 9)"
    )
    with DaskRunner(client) as runner:
        runner.run("", max, 1, [2])
        ours = parcels(client)
        command = [sys.executable, "-c", program, client.scheduler.address]
        assert subprocess.run(command, capture_output=True).stdout == b"[3]\n"
        deadline = time.monotonic() + 20
        while parcels(client) != ours and time.monotonic() < deadline:
            time.sleep(0.05)
        assert parcels(client) == ours != [[], []]


@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), TimeoutError("slow")])
def test_a_tasks_own_error_is_not_blamed_on_the_scheduler(client, error):
    def fail(error, _):
        raise error

    with DaskRunner(client) as runner, pytest.raises(type(error), match=error.args[-1]):
        runner.run("", fail, error, [0])


def test_workers_paused_for_memory_are_not_awaited_for_ever(client, monkeypatch):
    def pause_above(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    monkeypatch.setattr(dask_runner, "_SECONDS_PAUSED", 0.1)
    client.run(pause_above, 1e-9)
    try:
        while {w["status"] for w in client.scheduler_info()["workers"].values()} != {"paused"}:
            time.sleep(0.05)
        with DaskRunner(client) as runner, pytest.raises(InputError, match="paused for want of"):
            runner.run("", max, 1, [2])
    finally:
        client.run(pause_above, 0.8)


def test_a_bad_cell_on_a_worker_is_named(client, rows, model, tmp_path):
    ages = rows["age"].astype(str).mask(rows.index == 5_500, "old")
    rows.assign(age=ages).to_parquet(tmp_path / "rows.parquet", row_group_size=1_500)
    with pytest.raises(InputError, match="column 'age', row 5501: 'old'"):
        predict_large(model, tmp_path / "rows.parquet", tmp_path / "out.csv", client=client)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.parquet"]


def test_a_worker_on_another_version(client):
    def pretend(version):
        import steelyard._support.version

        steelyard._support.version.__version__ = version

    worker = next(iter(client.nthreads()))
    client.run(pretend, "0.0.1", workers=[worker])
    try:
        with pytest.raises(InputError, match=r"has Steelyard 0\.0\.1, and this is"):
            DaskRunner(client)
    finally:
        client.run(pretend, dask_runner.__version__, workers=[worker])


def test_a_worker_killed_during_fit(client, rows, folder, model, unfitted):
    killer = Killer(client, "Cross-fitting")
    with DaskRunner(client, killer) as runner:
        again = TrainingRun(unfitted(), folder, "label").fit(runner).model
    assert killer.victim is None
    np.testing.assert_array_equal(again.predict_proba(rows), model.predict_proba(rows))


def test_a_worker_killed_during_predict(client, rows, folder, model, tmp_path):
    killer, output = Killer(client, "Scoring rows"), str(tmp_path / "out.parquet")
    with DaskRunner(client, killer) as runner:
        predict(ScoringRun(model), Source.open(folder), output, 0, runner)
    assert killer.victim is None
    written = pd.read_parquet(output)
    assert written["risk"].tolist() == rows["risk"].tolist()
    assert written["decision"].tolist() == model.predict(rows).tolist()


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("steelyard.jobs.cluster._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"), connect(address):
            pass


def test_a_cluster_without_workers(monkeypatch):
    monkeypatch.setattr(dask_runner, "_SECONDS_WITHOUT_WORKERS", 0.1)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as idle,
        pytest.raises(InputError, match="no worker"),
    ):
        DaskRunner(idle)


def test_an_adaptive_cluster_that_has_no_worker_yet():
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, processes=False, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as idle,
    ):
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=2)
        with DaskRunner(idle) as runner:
            assert runner.run("Adding", lambda a, b: a + b, 1, [1, 2]) == [2, 3]
            while idle.nthreads():  # It shrinks to nothing between two stages.
                time.sleep(0.05)
            assert list(runner.stream(range, 1, [(2,), (3,)])) == [[1], [1, 2]]


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install 'steelyard\[dask\]'"), connect("local"):
        pass
