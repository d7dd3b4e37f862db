"""Names and signatures against imbalanced-learn

Every public name in imbalanced-learn's modules is looked up in Steelyard's, by introspection. Each
class is also fitted on a small table, to compare what it then has.
"""

import inspect
import warnings
from importlib import import_module

from benchmarks.harness import IMBALANCED_LEARN

#: imbalanced-learn's modules, and where their names are in Steelyard.
HOMES = {
    "base": "sampling",
    "over_sampling": "sampling",
    "under_sampling": "sampling",
    "combine": "sampling",
    "utils": "sampling",
    "ensemble": "ensemble",
    "metrics": "metrics",
    "metrics.pairwise": "metrics",
    "datasets": "datasets",
    "model_selection": "model_selection",
    "pipeline": "pipeline",
}
LEFT_OUT = {
    "fetch_datasets": "It downloads data.",
    "Substitution": "It fills in that library's own docstrings.",
    "SamplerMixin": "Subclass `BaseSampler`.",
}


def public_names(module):
    own = [
        x
        for x, found in vars(module).items()
        if getattr(found, "__module__", "") == module.__name__
    ]
    return getattr(module, "__all__", [name for name in own if not name.startswith("_")])


def instance(cls):
    """Fitted, if it can be."""
    from sklearn.datasets import make_classification
    from sklearn.naive_bayes import GaussianNB

    X, y = make_classification(300, 5, weights=[0.7], class_sep=2, random_state=0)
    needs = {"categorical_features": [0], "steps": [("model", GaussianNB())]}
    needs |= {"estimator": GaussianNB()} if hasattr(cls, "split") else {}
    model = cls(**{x: needs[x] for x in needs.keys() & inspect.signature(cls).parameters})
    if hasattr(model, "fit"):
        X = (X * 9).round() - (X * 9).round().min()
        getattr(model, "fit_resample", model.fit)(X, y)
    return model


def describe(_, clock, library, names=None):
    """By (module, name): the parameters as (name, is positional, default), and the attributes."""
    warnings.simplefilter("ignore")
    if names is None:
        names = [(x, name) for x in HOMES for name in public_names(import_module(f"{library}.{x}"))]
    described = {}
    for theirs, name in names:
        module = import_module(f"{library}.{HOMES[theirs] if library == 'steelyard' else theirs}")
        if (found := getattr(module, name, None)) is None:
            continue
        parameters = [
            (x.name, x.kind == x.POSITIONAL_OR_KEYWORD, repr(x.default))
            for x in inspect.signature(found).parameters.values()
        ]
        attributes = set()
        if inspect.isclass(found) and name not in LEFT_OUT and name != "BaseSampler":
            model = instance(found)
            attributes = {x for x in dir(model) if not x.startswith("_") and hasattr(model, x)}
        described[theirs, name] = parameters, attributes
    return described


def differences(theirs, ours):
    (their_parameters, their_attributes), (our_parameters, our_attributes) = theirs, ours
    their_defaults, our_defaults = (
        {x: default for x, _, default in own} for own in (their_parameters, our_parameters)
    )
    their_order, our_order = (
        [x for x, placed, _ in own if placed] for own in (their_parameters, our_parameters)
    )
    shared = [name for name in their_defaults if name in our_defaults]
    found = {
        "Parameters lacking": [x for x in their_defaults if x not in shared],
        "Attributes lacking": sorted(their_attributes - our_attributes - their_defaults.keys()),
        "Other defaults": [
            f"{x}={our_defaults[x]}" for x in shared if our_defaults[x] != their_defaults[x]
        ],
        "Other order": our_order if our_order[: len(their_order)] != their_order else [],
        "Parameters added": [x for x in our_defaults if x not in shared],
    }
    return {title: ", ".join(f"`{x}`" for x in names) for title, names in found.items()}


def run(bench):
    theirs = bench.measure(describe, peer=IMBALANCED_LEARN, library="imblearn", repeat=False).value
    ours = bench.measure(describe, library="steelyard", names=list(theirs), repeat=False).value
    found = {key[1]: differences(theirs[key], ours[key]) for key in ours}
    rows = [{"Name": f"`{name}`", **cells} for name, cells in found.items() if any(cells.values())]
    bench.text(
        f"Steelyard has {len(ours)} of the {len(theirs)} names. Of those, {len(ours) - len(rows)} "
        "have the same signature, and every public method and fitted attribute."
    )
    absent = [name for module, name in theirs if (module, name) not in ours]
    bench.table(
        "Absent", [{"Name": f"`{x}`", "Why": LEFT_OUT.get(x, "**missing**")} for x in absent]
    )
    bench.table(
        "What differs", rows, "imbalanced-learn documents none of the attributes that are lacking."
    )
