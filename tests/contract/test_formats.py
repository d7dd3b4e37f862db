"""Files that each format's own release wrote still open, and say what they said then."""

import numpy as np
import pytest
from saved_models import (
    CURRENT,
    FOLDERS,
    NAMES,
    answers,
    model_named,
    objects_in,
    read_record,
    tables_for,
    tags_in,
)

from steelyard import load, save
from steelyard.modelfile.manifest import entries

RECORDS = {folder: read_record(folder) for folder in FOLDERS}
FILES = [file for folder in FOLDERS for file in sorted(folder.glob("*.steelyard"))]
_UNWRITTEN = f"{CURRENT.name} has no saved models yet: run tests/write_saved_models.py"


@pytest.mark.filterwarnings("error:Left out of the model", "ignore:overflow encountered")
@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_saved_model_says_what_it_said(file, tmp_path):
    model = load(file)
    save(model, tmp_path / "again")
    tables = tables_for(file.stem, model)
    recorded = RECORDS[file.parent][file.stem]
    assert recorded["plain"]
    for trial, expected in recorded.items():
        found = answers(model, *tables[trial])
        for method, values in expected.items():
            where = f"{method} on the table {trial!r}"
            if found[method].dtype.kind == "f":
                np.testing.assert_allclose(found[method], values, 1e-12, 1e-9, err_msg=where)
            else:
                assert found[method].tolist() == values, where
    said, again = (answers(one, *tables["plain"]) for one in (model, load(tmp_path / "again")))
    np.testing.assert_equal(again, said)


def test_no_saved_model_is_lost():
    assert len(RECORDS[FOLDERS[0]]) == 63
    assert {(file.parent, file.stem) for file in FILES} == {
        (folder, name) for folder, record in RECORDS.items() for name in record
    }


def test_a_blend_with_every_member_is_among_them():
    assert len(load(FOLDERS[0] / "every-member.steelyard").member_weights_) == 8


def test_every_class_is_in_a_model_that_would_be_saved(tmp_path):
    for name in NAMES:
        save(model_named(name), tmp_path / name)
    assert entries().keys() - tags_in(tmp_path.iterdir()) == set(), "add to tests/contract/cases"


def test_every_class_is_in_a_saved_model():
    missed = sorted(entries().keys() - tags_in(FILES))
    if missed and CURRENT not in FOLDERS:
        pytest.xfail(f"{_UNWRITTEN}, for {', '.join(missed)}")
    assert missed == []


@pytest.mark.skipif(CURRENT not in FOLDERS, reason=_UNWRITTEN)
def test_the_tags_declare_what_the_current_format_holds():
    held = {}
    for file in CURRENT.glob("*.steelyard"):
        for tag, fields in objects_in(file):
            entries()[tag].check(fields, file.name)
            held.setdefault(tag, set()).update(fields)
    assert held.keys() == entries().keys()
    assert [tag for tag, entry in entries().items() if not entry.fields <= held[tag]] == []
