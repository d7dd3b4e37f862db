"""A public docstring names each parameter, and has an example that runs."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import steelyard
from steelyard import AutoCostClassifier, Costs

REFERENCE = "\n".join(page.read_text() for page in Path(__file__).parents[1].glob("docs/api/*.md"))
MODULE = re.compile(r"automodule:: (\S+)(?:\n +:exclude-members: (.*))?")
#: The base class, and what is returned but never built.
NOT_CALLED = {"CostCurve", "Plan", "Sampler"}
TOP = {name: getattr(steelyard, name) for name in steelyard.__all__ if name[0] != "_"}


def documented():
    """For each module of the API reference, its classes and functions by name."""
    yield TOP
    for path, left_out in MODULE.findall(REFERENCE):
        module = import_module(path)
        own = [name for name, x in vars(module).items() if getattr(x, "__module__", "") == path]
        names = set(getattr(module, "__all__", own)) - NOT_CALLED - set(left_out.split(", "))
        yield {name: getattr(module, name) for name in sorted(names) if name[0] != "_"}


def is_error(public):
    return inspect.isclass(public) and issubclass(public, Exception)


NEIGHBOURS = {x: names for names in documented() for x in names.values() if not is_error(x)}
PUBLIC = list(NEIGHBOURS)
METHODS = [Costs.binary, Costs.matrix] + [
    method
    for name, method in vars(AutoCostClassifier).items()
    if inspect.isfunction(method) and name[0] != "_"
]


def name_of(public):
    return public.__qualname__


@pytest.mark.parametrize("public", [x for x in PUBLIC + METHODS if x is not Costs], ids=name_of)
def test_each_parameter_is_named(public):
    section = re.search(r"(?s)Parameters\n-+\n(.*?)(\n\n\w+\n-+\n|\Z)", inspect.getdoc(public))
    heads = re.findall(r"(?m)^[\w*, ]+", section[1] if section else "")
    named = {"self", *re.findall(r"\w+", " ".join(heads))}
    assert inspect.signature(public).parameters.keys() - named == set()


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("public", PUBLIC, ids=name_of)
def test_the_example_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"np": np} | TOP | NEIGHBOURS[public]
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(public), names, "", None, 0)
    result = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert result.attempted and not result.failed
