import numpy as np
import pytest
from contract_cases import CASES, fitted, outputs, table
from sklearn.base import clone

from steelyard import load, save


@pytest.mark.parametrize("kind", ["array", "frame", "many"])
@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_the_saved_one(name, kind, tmp_path):
    model = fitted(CASES[name], kind)
    save(model, tmp_path / "first")
    loaded = load(tmp_path / "first")

    assert type(loaded) is type(model)
    assert repr(clone(loaded)) == repr(model)
    save(loaded, tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()

    rows = table(kind, model, seed=1)
    expected, found = outputs(model, *rows), outputs(loaded, *rows)
    assert expected
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        np.testing.assert_array_equal(found[method], values, strict=True)
