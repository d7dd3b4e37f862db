"""Kills, full disks and read-only installs. A limit on file size stands in for the disk."""

import io
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from steelyard import InputError, load, save
from steelyard.cli import run
from steelyard.jobs.large import predict_large

resource = pytest.importorskip("resource")

# The system ends the process, with no cleaning up, at the write that passes the limit.
KILLED_WHILE_WRITING = """
import os, resource, signal, sys
from steelyard import load, save
from steelyard.jobs.large import predict_large

source, data, *outputs = sys.argv[1:]
for output in outputs:
    if not os.fork():
        model = load(source)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))
        save(model, output) if output.endswith("steelyard") else predict_large(model, data, output)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_kill_while_writing_leaves_the_old_file(model, folder, tmp_path):
    save(model, source := tmp_path / "m.steelyard")
    outputs = tmp_path / "new.steelyard", tmp_path / "out.csv"
    for output in outputs:
        output.write_text("old")
    command = [sys.executable, "-B", "-c", KILLED_WHILE_WRITING, source, folder, *outputs]
    statuses = subprocess.run(command, capture_output=True).stdout.split()
    assert list(map(int, statuses)) == [-signal.SIGXFSZ] * 2
    assert [output.read_text() for output in outputs] == ["old"] * 2
    assert [path.stat().st_size for path in tmp_path.glob(".*.partial")] == [1_000] * 2


def test_a_full_disk_leaves_the_old_model(model, tmp_path):
    save(model, path := tmp_path / "m.steelyard")
    with pytest.raises(InputError, match="Cannot write"), room_for(1_000):
        save(model, path)
    assert load(path).classes_.tolist() == ["fraud", "ok"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "capacity"),
    [
        ("out.csv", None),
        ("out.csv.gz", None),
        ("out.parquet", None),
        ("out.xlsx", None),
        ("out.csv", 5),
    ],
)
def test_a_full_disk_leaves_the_old_predictions(model, folder, tmp_path, name, capacity):
    (output := tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="room"), room_for(20_000):
        predict_large(model, folder, output, capacity=capacity)
    assert output.read_text() == "old"
    assert list(tmp_path.iterdir()) == [output]


def test_a_full_disk_behind_unbuffered_standard_output(model, rows, tmp_path, monkeypatch):
    rows.head(300).to_parquet(tmp_path / "rows.parquet")
    with io.TextIOWrapper((tmp_path / "out.csv").open("wb", buffering=0)) as stdout:
        monkeypatch.setattr(sys, "stdout", stdout)
        with pytest.raises(InputError, match="not whole"), room_for(10_000):
            predict_large(model, tmp_path / "rows.parquet", "-")


def test_no_room_for_the_report_leaves_the_old_model(rows, tmp_path, capsys):
    rows.head(600).to_csv(data := tmp_path / "rows.csv", index=False)
    outputs = model, report = tmp_path / "old.steelyard", tmp_path / "old.html"
    for output in outputs:
        output.write_text("old")
    command = f"fit {data} --target label --method logistic -o {model} --report {report}"
    with room_for(30_000):
        assert run(command.split()) == 2
    assert "old.html: File too large" in " ".join(capsys.readouterr().err.split())
    assert [output.read_text() for output in outputs] == ["old"] * 2
    assert sorted(tmp_path.iterdir()) == sorted([data, *outputs])


def test_a_replaced_file_keeps_its_permissions_and_links(model, tmp_path):
    (path := tmp_path / "m.steelyard").touch(mode=0o600)
    (link := tmp_path / "latest").symlink_to(path)
    save(model, link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert load(path).classes_.tolist() == ["fraud", "ok"]


def test_loops_compile_where_no_cache_can_be_written(tmp_path):
    # Files stand where the cache folders would go, which stops the superuser too.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "loop.py").write_text(
        "from steelyard.numerics.compiled import compiled\n"
        "@compiled\ndef double(x):\n    return 2 * x\nprint(double(21))\n"
    )
    nowhere = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{tmp_path}/__pycache__"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "loop.py"], env=os.environ | nowhere, capture_output=True
    )
    assert done.stdout.strip() == b"42"
    assert not list(tmp_path.rglob("*.nbi"))
