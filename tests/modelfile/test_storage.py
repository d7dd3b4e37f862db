import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from saved_models import model_named
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier

from steelyard import Costs, ModelFileError, load, save
from steelyard.features import TableEncoder
from steelyard.linear import NewtonLogisticRegression
from steelyard.meta import LeastCostClassifier
from steelyard.modelfile import archive
from steelyard.modelfile.encoding import Encoder, decode
from steelyard.modelfile.storage import to_bytes
from support import blobs, payments


@pytest.fixture
def model():
    return NewtonLogisticRegression().fit(*blobs(40, 10))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.steelyard"


def contents_of(model):
    return archive.unpack(io.BytesIO(to_bytes(model)))


def state_of(contents):
    return contents.document["model"]["object"][1]


def refusal(path, data):
    path.write_bytes(data)
    with pytest.raises(ModelFileError) as caught:
        load(path)
    assert path.name in str(caught.value)
    return str(caught.value)


def with_entry(data, name, replacement):
    """A correctly sealed file in which one entry is replaced."""
    source, buffer = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as copy:
        for entry in source.namelist():
            copy.writestr(entry, replacement if entry == name else source.read(entry))
        copy.comment = source.comment
    return archive.seal(buffer.getvalue())


def test_every_kind_of_value_comes_back_as_it_was():
    plain = [None, True, 2**70, -0.0, np.inf, "好\ud800", (1, [2]), {1: "a", ("b",): 2}]
    scalars = [np.float32(1.5), np.int8(3), np.str_("да"), np.bool_(True)]
    arrays = [
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.zeros((0, 4), np.int32),
        np.array([["a", 1], [None, 2.5]], dtype=object),
        np.array(["x", "yy"]),
    ]
    encoder = Encoder()
    node = encoder.encode([plain, scalars, arrays, sparse.eye_array(3, format="csr")], "model")
    found = decode(json.loads(json.dumps(node, allow_nan=False)), encoder.arrays)
    assert repr(found[:3]) == repr([plain, scalars, arrays])
    assert found[2][0].flags.f_contiguous
    np.testing.assert_array_equal(found[3].toarray(), np.eye(3))


def test_the_file_is_json_and_plain_arrays(model, path):
    save(model, path)
    with zipfile.ZipFile(path) as opened:
        assert json.loads(opened.read("steelyard.json"))["format"] == archive.FORMAT
        assert {name.rpartition(".")[2] for name in opened.namelist()} == {"json", "npy"}
    assert all(array.flags.writeable for array in contents_of(model).arrays)


def test_equal_fits_give_equal_bytes_even_after_use():
    X, _ = payments(50)
    used = TableEncoder().fit(X)
    used.transform(X)
    assert to_bytes(used) == to_bytes(TableEncoder().fit(X))


def test_the_probe_holds_levels_and_dates():
    X, _ = payments(50)
    contents = contents_of(TableEncoder().fit(X))
    texts = decode(contents.document["probe"], contents.arrays)["texts"]
    assert set(texts[2]) <= {"shop", "web", "phone"}
    assert texts[4][0].startswith("20")


def test_a_foreign_estimator_is_refused_and_the_old_file_stays(path):
    path.write_text("old")
    wrapped = LeastCostClassifier(RidgeClassifier(), costs=Costs.binary(1, fn=5, fp=1))
    with pytest.raises(ModelFileError, match=r"model\..*RidgeClassifier.*pickle or skops"):
        save(wrapped.fit(*blobs(40, 10)), path)
    assert path.read_text() == "old"


def test_a_subclass_is_foreign(path):
    class Mine(NewtonLogisticRegression):
        pass

    with pytest.raises(ModelFileError, match="pickle or skops"):
        save(Mine().fit(*blobs(40, 10)), path)


def test_mistakes_at_saving_are_named(model, path):
    with pytest.raises(ModelFileError, match="not a fitted"):
        save(NewtonLogisticRegression(), path)
    with pytest.raises(ModelFileError, match="model comes first"):
        save(path, model)
    assert not path.exists()


def test_other_files_are_refused(model, path):
    with pytest.raises(ModelFileError, match="No such file"):
        load(path)
    for data in (b"", b"a,b\n1,2\n", pickle.dumps(model)):
        assert "not a Steelyard model" in refusal(path, data)
    buffer = io.BytesIO()
    np.savez(buffer, a=np.ones(2))
    assert "not a Steelyard model" in refusal(path, buffer.getvalue())


def test_a_cut_or_lengthened_file_is_refused(model, path):
    data = to_bytes(model)
    assert "cut short" in refusal(path, data[: len(data) // 2])
    assert "altered" in refusal(path, data[:-1])
    assert "altered" in refusal(path, data + b"\n")


def test_a_newer_format_is_told_before_the_checksum(model, path):
    data = with_entry(to_bytes(model), "steelyard.json", json.dumps({"format": 99}))
    assert "Upgrade Steelyard" in refusal(path, data[:-64] + bytes(64))


def test_sizes_are_refused_before_unpacking(model, path, monkeypatch):
    data = to_bytes(model)
    monkeypatch.setattr(archive, "MAX_BYTES", 100_000)
    monkeypatch.setattr(archive, "MAX_JSON_BYTES", 10_000)
    assert "when unpacked" in refusal(path, with_entry(data, "arrays/0.npy", bytes(200_000)))
    assert "bytes of JSON" in refusal(path, with_entry(data, "model.json", b" " * 20_000))


@pytest.mark.parametrize(
    ("descr", "shape", "complaint"), [("<f8", (10**12,), "size of"), ("|O", (1,), "type of")]
)
def test_an_array_header_is_checked_before_allocating(model, path, descr, shape, complaint):
    stream = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    data = with_entry(to_bytes(model), "arrays/0.npy", stream.getvalue() + bytes(8))
    assert complaint in refusal(path, data)


@pytest.mark.parametrize("name", ["pathlib.Path", "linear.np", "cli.app", "core.Tally"])
def test_only_registered_classes_are_built(model, path, name):
    contents = contents_of(model)
    contents.document["model"]["object"][0] = name
    assert "names the class" in refusal(path, archive.pack(contents))


def test_an_attribute_cannot_replace_a_method(model, path):
    contents = contents_of(model)
    state_of(contents)["_check_state"] = None
    assert "'_check_state', which is no field" in refusal(path, archive.pack(contents))


def test_a_wrong_shape_and_a_wrong_score_are_refused(model, path):
    contents = contents_of(model)
    coef = state_of(contents)["coef_"]["array"]
    contents.arrays[coef] = contents.arrays[coef] * 1.01
    assert "no longer gives" in refusal(path, archive.pack(contents))
    contents.arrays[coef] = np.ones((1, 7))
    assert "inconsistent" in refusal(path, archive.pack(contents))


@pytest.mark.parametrize(
    ("path_to", "value", "complaint"),
    [
        (["costs"], "x", "model.costs is not valid"),
        (["n_jobs"], 0, "model.n_jobs is not valid"),
        (["capacity"], [[-1]], "capacity must be"),
        (["promise_", "cost_interval"], {"tuple": [1.0]}, "cost_interval has the wrong type"),
        (["promise_", "baseline_cost_per_row"], {"float": "nan"}, "must be finite"),
    ],
)
def test_state_that_the_scores_do_not_show_is_checked(path, path_to, value, complaint):
    contents = contents_of(model_named("capacity-share"))
    fields = state_of(contents)
    for name in path_to[:-1]:
        fields = fields[name]["object"][1]
    fields[path_to[-1]] = value
    assert complaint in refusal(path, archive.pack(contents))


def test_loading_and_predicting_need_no_lightgbm(path):
    from steelyard import AutoCostClassifier

    X, y = blobs(100, 30)
    model = AutoCostClassifier(method="boosting", random_state=0).fit(X, y)
    save(model, path)
    script = (
        "import sys; sys.modules['lightgbm'] = None; import steelyard; "
        "print(steelyard.load(sys.argv[1]).predict([[3.0, 3.0], [-2.0, -2.0]]))"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout.strip() == "[1 0]", done.stderr


def test_a_frozen_model_inside_a_wrapper_is_saved(model, path):
    X, y = blobs(40, 10, seed=1)
    wrapped = LeastCostClassifier(FrozenEstimator(model), costs=Costs.binary(1, fn=5, fp=1))
    save(wrapped.fit(X, y), path)
    assert isinstance(load(path).estimator, FrozenEstimator)
    np.testing.assert_array_equal(load(path).predict_proba(X), wrapped.predict_proba(X))
