"""Whatever a file holds, loading gives a model or a ModelFileError."""

import copy
import io
from contextlib import suppress

import numpy as np
import pytest
from contract_cases import CASES, fitted, outputs, table

from steelyard import ModelFileError
from steelyard.linear import NewtonLogisticRegression
from steelyard.modelfile.archive import Contents, pack, seal, unpack
from steelyard.modelfile.storage import read, to_bytes
from support import blobs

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


def slots(node):
    """Every (container, key) in a JSON document."""
    if isinstance(node, list | dict):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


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
    document, arrays = copy.deepcopy(contents.document), list(contents.arrays)
    if arrays and rng.random() < 0.6:
        number = rng.integers(len(arrays))
        arrays[number] = spoilt_array(arrays[number], rng)
    else:
        places = list(slots(document))
        container, key = places[rng.integers(len(places))]
        if rng.random() < 0.3:
            del container[key]
        else:
            container[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return Contents(document, arrays)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_spoilt_state_never_reaches_a_compiled_loop(name):
    rng = np.random.default_rng(0)
    model = fitted(CASES[name], "frame")
    contents = unpack(io.BytesIO(to_bytes(model)))
    results = [loaded(pack(spoilt(contents, rng))) for _ in range(15)]
    assert all(result is None or type(result) is type(model) for result in results)
    # An index past the end that loading let through would crash the process here.
    for result in [result for result in results if result is not None]:
        with suppress(Exception):
            outputs(result, *table("frame", model, seed=1))
