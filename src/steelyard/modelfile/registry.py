"""The fixed set of classes that a model file may name."""

from importlib import import_module

from steelyard.calibration import Calibrator
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.costs import Cell, Costs
from steelyard.decisions.pricing import Pricing

CORE = (Assessment, Calibrator, Cell, Costs, Pricing)

# Each of these lists its classes in a tuple named SAVED.
PACKAGES = (
    "features",
    "linear",
    "trees",
    "sampling",
    "multiclass",
    "svm",
    "ensemble",
    "oneclass",
    "meta",
    "auto",
)


def classes_in(package: str) -> tuple[type, ...]:
    if package == "core":
        return CORE
    return import_module(f"steelyard.{package}").SAVED if package in PACKAGES else ()


def name_of(cls: type) -> str | None:
    """The name under which a class is saved, or None for one that is not registered."""
    library, _, module = cls.__module__.partition(".")
    if library != "steelyard":
        return None
    for package in (module.partition(".")[0], "core", *PACKAGES):
        if cls in classes_in(package):
            return f"{package}.{cls.__name__}"
    return None


def class_named(name: str) -> type | None:
    package, _, short = name.partition(".")
    return next((cls for cls in classes_in(package) if cls.__name__ == short), None)
