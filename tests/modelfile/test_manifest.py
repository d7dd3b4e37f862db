"""Tags and declared fields are the format, whatever the names and homes of the classes."""

import inspect
import io
import subprocess
import sys
from dataclasses import replace

import pytest
from sklearn.base import BaseEstimator

from steelyard import ModelFileError, SteelyardWarning, save
from steelyard.linear import FisherLDA
from steelyard.meta import LeastCostClassifier
from steelyard.modelfile import manifest, migrations
from steelyard.modelfile.archive import pack, unpack
from steelyard.modelfile.storage import read, to_bytes
from support import blobs

X, y = blobs(40, 10)


class Renamed(FisherLDA):
    pass


def contents_of(model):
    return unpack(io.BytesIO(to_bytes(model.fit(X, y))))


def fields_of(node):
    return node["object"][1]


def reread(contents):
    return read(io.BytesIO(pack(contents)))


@pytest.mark.parametrize("tag", manifest.entries())
def test_an_entry_describes_its_class(tag):
    entry = manifest.entries()[tag]
    cls = entry.import_class()
    assert manifest.entry_of(cls) is entry, "`class` names the module that defines it"
    assert hasattr(cls, "_check_state") or hasattr(cls, "__dataclass_fields__")
    assert entry.finite <= entry.declared
    if issubclass(cls, BaseEstimator):
        assert entry.parameters == set(inspect.signature(cls).parameters)
        assert not entry.is_template(entry.fields), "a fitted attribute ends in an underscore"
    else:
        assert entry.parameters is None


def test_a_class_that_moved_and_was_renamed_reads_and_writes_the_same_bytes(monkeypatch):
    data = to_bytes(FisherLDA().fit(X, y))
    entry = manifest.entry_of(FisherLDA)
    moved = replace(entry, location=f"{Renamed.__module__}.Renamed")
    monkeypatch.setitem(manifest.entries(), entry.tag, moved)
    model = read(io.BytesIO(data))
    assert type(model) is Renamed
    assert to_bytes(model) == data


def test_saving_refuses_a_field_too_many_or_too_few():
    model = LeastCostClassifier(FisherLDA()).fit(X, y)
    model.estimator_.note = "mine"
    with pytest.raises(ModelFileError, match=r"model\.estimator_ has 'note', which is no field"):
        to_bytes(model)
    del model.estimator_.note, model.estimator_.eigenvalues_
    with pytest.raises(ModelFileError, match=r"model\.estimator_ lacks 'eigenvalues_'"):
        to_bytes(model)


@pytest.mark.parametrize("name", ["eigenvalues_", "shrinkage"])
def test_loading_refuses_a_missing_field_or_parameter(name):
    contents = contents_of(LeastCostClassifier(FisherLDA()))
    del fields_of(fields_of(contents.document["model"])["estimator_"])[name]
    with pytest.raises(ModelFileError, match=rf"model\.estimator_ lacks '{name}'"):
        reread(contents)


def test_steps_bring_fitted_and_unfitted_estimators_up_to_date(monkeypatch):
    model = LeastCostClassifier(FisherLDA(shrinkage=0.5))
    contents = contents_of(model)
    contents.format = 1
    template, fitted = (
        fields_of(contents.document["model"])[x] for x in ("estimator", "estimator_")
    )
    del fields_of(template)["shrinkage"], fields_of(fitted)["shrinkage"]
    del fields_of(fitted)["shrinkage_"]
    fields_of(fitted)["weights_"] = fields_of(fitted).pop("coef_")

    monkeypatch.setattr(migrations, "TO_2", migrations.Migration())
    migrations.TO_2.add("linear.FisherLDA", shrinkage=0.5, shrinkage_=0.5)
    migrations.TO_2.step("linear.FisherLDA")(lambda old: old.update(coef_=old.pop("weights_")))
    assert to_bytes(reread(contents)) == to_bytes(model)


def test_a_format_1_file_opens_without_an_attribute_that_a_program_added():
    contents = contents_of(FisherLDA())
    contents.format = 1
    fields_of(contents.document["model"])["note"] = "mine"
    with pytest.warns(SteelyardWarning, match="Left out of the model: 'note'"):
        assert not hasattr(reread(contents), "note")


def test_loading_imports_only_the_packages_that_the_model_needs(tmp_path):
    save(FisherLDA().fit(X, y), tmp_path / "model")
    script = "import sys, steelyard; steelyard.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, tmp_path / "model"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "steelyard.linear" in modules
    assert {"steelyard.auto", "steelyard.trees", "steelyard.features"}.isdisjoint(modules)
