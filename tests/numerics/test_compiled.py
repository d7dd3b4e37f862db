"""The disk cache of compiled loops. Each import of the little program stands for a new run."""

import errno
import gc
import importlib
import sys
import tomllib
from pathlib import Path

import numba
import pytest
from numba.core import caching, config
from packaging.requirements import Requirement

HEADER = "from steelyard.numerics.compiled import compiled\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "loop_constants.py").write_text("STEP = 1\n")
    (tmp_path / "loop_parts.py").write_text(HEADER + "@compiled\ndef part(x):\n    return 2 * x\n")
    (tmp_path / "loop.py").write_text(
        HEADER + "from loop_constants import STEP\nfrom loop_parts import part\n"
        "@compiled\ndef whole(x):\n    return part(x) + STEP\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def run():
        """The program's result, and whether it came from the cache."""
        importlib.import_module("steelyard.numerics.compiled")._digest.cache_clear()
        whole = importlib.import_module("loop").whole
        result = whole(10), bool(whole.stats.cache_hits)
        for name in ("loop", "loop_parts", "loop_constants"):
            del sys.modules[name]
        return result

    return run


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [("loop_parts.py", "2 *", "3 *", 31), ("loop_constants.py", "1", "5", 25)],
)
def test_the_cache_follows_other_files(run, tmp_path, file, old, new, result):
    assert [run(), run()] == [(21, False), (21, True)]
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert [run(), run()] == [(result, False), (result, True)]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_cache_file_cut_short_is_written_anew(run, tmp_path, ending, kept):
    run()
    for file in tmp_path.rglob(f"*.{ending}"):
        file.write_bytes(file.read_bytes()[:kept])
    assert [run(), run()] == [(21, False), (21, True)]


def test_a_full_disk_costs_only_the_cache(run, tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run()
    (tmp_path / "loop_constants.py").write_text("STEP = 5\n")
    # There is room for the small index, which must not lead to the old machine code.
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", no_room)
    assert [run(), run()] == [(25, False), (25, False)]


def test_a_change_in_numba_is_not_taken_for_a_missing_cache(run, monkeypatch):
    monkeypatch.delattr(caching.Cache, "_load_overload")
    with pytest.raises(AttributeError, match="_load_overload"):
        run()
    for name in ("loop", "loop_parts", "loop_constants"):
        del sys.modules[name]


def test_no_later_numba_is_installed_than_these_tests_have_seen():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (allowed,) = (
        x.specifier for x in map(Requirement, project["dependencies"]) if x.name == "numba"
    )
    assert numba.__version__ in allowed
    assert "1000" not in allowed


def test_an_inner_function_is_cached_as_a_part_of_its_caller(run, tmp_path):
    parts = tmp_path / "loop_parts.py"
    parts.write_text(parts.read_text().replace("import compiled", "import inner as compiled"))
    assert [run(), run()] == [(21, False), (21, True)]
    parts.write_text(parts.read_text().replace("2 *", "3 *"))
    assert [run(), run()] == [(31, False), (31, True)]
    assert gc.isenabled()
