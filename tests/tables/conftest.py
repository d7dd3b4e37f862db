import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes under a name, and give the path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def small_batches(monkeypatch):
    """Make files of a few thousand rows come in several batches."""
    monkeypatch.setattr("steelyard.tables.reader._BATCH_CELLS", 6_000)
    monkeypatch.setattr("steelyard.tables.delimited._BLOCK_BYTES", 4_000)
