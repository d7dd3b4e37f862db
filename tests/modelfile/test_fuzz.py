"""Whatever a file holds, it is refused with a ModelFileError, or gives a model that works."""

import copy
import io
import os

import numpy as np
import pandas as pd
import pytest
from saved_models import NAMES, answers, model_named, tables_for

from steelyard import ModelFileError
from steelyard.linear import NewtonLogisticRegression
from steelyard.modelfile.archive import Contents, pack, seal, unpack
from steelyard.modelfile.storage import read, to_bytes
from support import blobs

#: For a deeper search than the suite has time for, set this to some hundreds.
TRIES = int(os.environ.get("STEELYARD_FUZZ_TRIES", "20"))
ODD_VALUES = [None, True, -1, 0, 7, 2**40, 0.5, "", "x", [], [[]], {}, {"array": 0}, {"tuple": []}]


@pytest.fixture(scope="module")
def data():
    return to_bytes(NewtonLogisticRegression().fit(*blobs(40, 10)))


def loaded(data):
    try:
        return read(io.BytesIO(data))
    except ModelFileError:
        return None


def flipped(data, position, bit):
    changed = bytearray(data)
    changed[position] ^= 1 << bit
    return bytes(changed)


def test_a_change_to_any_byte_and_a_cut_anywhere_are_refused(data):
    assert loaded(data) is not None
    for position in range(len(data)):
        assert loaded(flipped(data, position, position % 8)) is None
        assert loaded(data[:position]) is None


def test_damage_under_a_fresh_checksum_is_refused_or_harmless(data):
    coef = loaded(data).coef_
    for position in range(0, len(data), 3):
        model = loaded(seal(flipped(data, position, position % 8)))
        assert model is None or (model.coef_ == coef).all()


def slots(node, path=""):
    """Every (container, key, path) in a JSON document."""
    if isinstance(node, list | dict):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key, f"{path}/{key}"
            yield from slots(node[key], f"{path}/{key}")


def spoilt_array(array, rng):
    spoilt = array.copy()
    choice = rng.integers(4)
    if choice == 0 or not array.size or array.dtype.kind not in "iuf":
        return spoilt[..., :-1] if array.ndim else spoilt[None]
    if choice == 1:
        return spoilt.astype(float if array.dtype.kind in "iu" else bool)
    extremes = [np.nan, np.inf] if array.dtype.kind == "f" else [-(2**30), 2**30, 0]
    spoilt.flat[rng.integers(array.size)] = np.array(rng.choice(extremes)).astype(array.dtype)
    return spoilt


def spoilt(contents, rng):
    """The contents with one change, and where it is."""
    document, arrays = copy.deepcopy(contents.document), list(contents.arrays)
    places = list(slots(document))
    if rng.random() < 0.5:
        places = [place for place in places if place[1] == "array"]
    container, key, path = places[rng.integers(len(places))]
    if key == "array":
        arrays.append(spoilt_array(arrays[container[key]], rng))
        container[key] = len(arrays) - 1
        return Contents(document, arrays), f"{path} is {arrays[-1].dtype}{arrays[-1].shape}"
    if rng.random() < 0.3:
        del container[key]
        return Contents(document, arrays), f"{path} is gone"
    container[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return Contents(document, arrays), f"{path} is {container[key]!r}"


def assert_works(model, X, y, sound):
    """`sound` is what the model said before it was spoilt."""
    said = answers(model, X, y)
    assert said.keys() == sound.keys()
    for method, values in said.items():
        assert method == "fit_resample" or values.shape == sound[method].shape, method
        if sound[method].dtype.kind == "f":
            assert np.isfinite(values[np.isfinite(sound[method])]).all(), method
    if "predict_proba" in said:
        assert (said["predict_proba"] >= 0).all()
        np.testing.assert_allclose(said["predict_proba"].sum(axis=1), 1)
    if hasattr(model, "classes_") and "predict" in said:
        assert set(said["predict"].tolist()) <= set(model.classes_.tolist())
    if hasattr(model, "reasons"):
        cold = {"history": "none"} if model.recipe_ else {}
        assert model.reasons(X, 2, **cold).shape == (len(X), 2)
        assert all(isinstance(text, str) for text in model.drift(pd.concat([X] * 5), **cold))
        assert np.isfinite([*model.column_importances_.values()]).all()
    repr(model)


def as_named_by(model, original, X):
    """With another text for a column's name it is a sound model of another table: give it that."""
    names = (getattr(one, "feature_names_in_", ()) for one in (original, model))
    renamed = {new: X[old] for old, new in zip(*names, strict=False) if new not in X}
    priced = getattr(getattr(model, "costs", None), "columns", ())
    return X.assign(**{name: 1.0 for name in priced if name not in X} | renamed)


def refuses_a_fit(model, where, error):
    """A sampler's only use is a new fit, which checks its parameters against the new rows."""
    changed = where.split()[0].split("/")[4:5]
    in_a_parameter = set(changed) & model.get_params().keys()
    return hasattr(model, "fit_resample") and in_a_parameter and isinstance(error, ValueError)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_spoilt_model_is_refused_or_works(name):
    rng = np.random.default_rng(list(name.encode()))
    model = loaded(to_bytes(model_named(name)))
    contents = unpack(io.BytesIO(to_bytes(model)))
    X, y = tables_for(name, model)["plain"]
    sound = answers(model, X, y)
    faults = []
    for _ in range(TRIES):
        changed, where = spoilt(contents, rng)
        if (result := loaded(pack(changed))) is not None:
            try:
                assert_works(result, as_named_by(result, model, X), y, sound)
            except Exception as error:
                if not refuses_a_fit(result, where, error):
                    faults.append(f"{where}: {error!r}"[:300])
    assert not faults, "\n".join(faults)


def test_some_spoilt_models_load_and_are_tried():
    rng = np.random.default_rng(0)
    model = model_named("capacity-share")
    contents = unpack(io.BytesIO(to_bytes(model)))
    results = [loaded(pack(spoilt(contents, rng)[0])) for _ in range(60)]
    assert 0 < sum(result is not None for result in results) < 30


def test_a_model_that_does_not_work_is_noticed():
    model = copy.deepcopy(model_named("NewtonLogisticRegression"))
    X, y = tables_for("NewtonLogisticRegression", model)["plain"]
    sound = answers(model, X, y)
    model.coef_[0, 0] = np.nan
    with pytest.raises(AssertionError):
        assert_works(model, X, y, sound)
