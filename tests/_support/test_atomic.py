import os
from pathlib import Path

import pytest

from steelyard import InputError
from steelyard._support.atomic import all_or_none, atomic_path


def write(*paths):
    with all_or_none():
        for path in paths:
            with atomic_path(path) as temporary:
                temporary.write_text("new")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def refuse(*_):
    raise PermissionError(1, "Operation not permitted")


def test_all_files_are_replaced_and_nothing_is_left(tmp_path):
    (tmp_path / "a").write_text("old")
    write(tmp_path / "a", tmp_path / "b")
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_file_that_cannot_be_written_holds_back_the_others(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(InputError, match="no folder"):
        write(tmp_path / "a", tmp_path / "b", tmp_path / "absent" / "c")
    assert contents(tmp_path) == {"a": "old"}


@pytest.mark.parametrize("has_links", [True, False])
def test_a_rename_that_fails_undoes_the_earlier_ones(tmp_path, monkeypatch, has_links):
    (tmp_path / "a").write_text("old")
    replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda p, to: (refuse if to.name == "c" else replace)(p, to)
    )
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    with pytest.raises(InputError, match=r"c: Operation not permitted\. Nothing was changed"):
        write(*(tmp_path / name for name in "abc"))
    assert contents(tmp_path) == {"a": "old"}


@pytest.fixture
def shared_file(tmp_path):
    (path := tmp_path / "shared").touch()
    others = [12345] if os.geteuid() == 0 else sorted(set(os.getgroups()) - {path.stat().st_gid})
    if not others:
        pytest.skip("This user has only one group.")
    os.chown(path, -1, others[0])
    path.chmod(0o640)
    return path


def test_a_replaced_file_keeps_its_group(shared_file):
    before = shared_file.stat()
    write(shared_file)
    assert (shared_file.stat().st_gid, shared_file.stat().st_mode) == (
        before.st_gid,
        before.st_mode,
    )


def test_another_group_does_not_inherit_the_right_to_read(shared_file, monkeypatch):
    monkeypatch.setattr(os, "chown", refuse)
    write(shared_file)
    assert shared_file.stat().st_mode & 0o777 == 0o600
