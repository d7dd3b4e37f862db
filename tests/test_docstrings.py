"""A public docstring names each parameter, and has an example that runs."""

import doctest
import inspect
import re
import sys
from importlib import import_module

import pytest

MODULES = ["ensemble", "metrics", "model_selection", "pipeline", "sampling"]
#: Base classes, and the parts that plans and results are made of.
NOT_CALLED = {"CostCurve", "Neighbourhood", "Plan", "Sampler", "draw_in_proportion"}
PUBLIC = [
    getattr(module, name)
    for module in (import_module(f"steelyard.{name}") for name in MODULES)
    for name in module.__all__
    if name not in NOT_CALLED
]


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_a_docstring_is_whole_and_true(public):
    text = inspect.getdoc(public)
    named = set(re.findall(r"\w+", text.partition("Parameters\n")[2].partition("Examples\n")[0]))
    assert inspect.signature(public).parameters.keys() - named == set()
    names = dict(vars(sys.modules[public.__module__]))
    example = doctest.DocTestParser().get_doctest(text, names, public.__name__, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
