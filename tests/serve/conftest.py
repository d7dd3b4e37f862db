import pytest

from served import EARLIER, log_model, plain_model
from steelyard import save


@pytest.fixture(scope="session")
def plain_file(tmp_path_factory):
    save(plain_model(), path := tmp_path_factory.mktemp("plain") / "plain.steelyard")
    return path


@pytest.fixture
def log_file(tmp_path):
    save(log_model(), path := tmp_path / "log.steelyard")
    return path


@pytest.fixture
def history(tmp_path):
    EARLIER.to_parquet(path := tmp_path / "earlier.parquet")
    return str(path)
