import json
from dataclasses import dataclass

import pytest

from steelyard.cli import run
from support import payments


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def steelyard(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Paths are passed whole, and texts split into words."""
    monkeypatch.chdir(tmp_path)

    def command(*parts):
        words = [w for x in parts for w in (x.split() if isinstance(x, str) else [str(x)])]
        return Ran(run(words), *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for seed, name in enumerate(["train.csv", "new.csv"]):
        X, y = payments(500, seed)
        X.insert(0, "id", [f"{seed}{row:05}" for row in range(len(X))])
        X.assign(label=y).to_csv(folder / name, index=False)
    return folder


@pytest.fixture(scope="session")
def model(tables):
    path = tables / "model.steelyard"
    options = "--target label --fn amount --fp 10 --drop id --method logistic"
    assert run(["fit", str(tables / "train.csv"), *options.split(), "-o", str(path)]) == 0
    return path
