"""The models that are kept as files for later releases to open, and what is recorded of each."""

import json
import warnings
import zipfile
from functools import cache

import numpy as np
from awkward_tables import variants_of
from contract_cases import CASES, CONTRACT, FITTED, cold_start, fitted, outputs, table

from steelyard import SteelyardWarning
from steelyard.modelfile.archive import FORMAT

FOLDERS = sorted((CONTRACT / "saved").glob("format-*"))
CURRENT = CONTRACT / "saved" / f"format-{FORMAT}"
NAMES = [*CASES, *FITTED]


@cache
def model_named(name):
    """Fitted by today's code, and shared: do not change it."""
    with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
        return FITTED[name][0]() if name in FITTED else fitted(CASES[name], "frame")


def tables_for(name, model):
    """Rows to try the model on, with their labels if it is a sampler, by the name of the trial."""
    if name in FITTED:
        return {trial: (X, None) for trial, X in FITTED[name][1]().items()}
    X, y = table("frame", model, seed=1)
    if hasattr(model, "fit_resample"):
        return {"plain": (X, y)}
    return {trial: (rows, None) for trial, rows in variants_of(X).items()}


def answers(model, X, y):
    """The outputs and, from a model that gives them, its figures and its decisions on lone rows."""
    said = outputs(model, X, y)
    if hasattr(model, "decisions"):
        with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
            said["expected_cost"] = model.decisions(X, **cold_start(model)).expected_cost
            lone = [
                model.decisions(X[row : row + 1], **cold_start(model))
                for row in range(min(len(X), 6))
            ]
        said["alone"] = np.concatenate([one.decision for one in lone])
        said["probabilities alone"] = np.concatenate([one.probabilities for one in lone])
        said["promise"] = np.array([model.promise_.cost_per_row, *model.promise_.cost_interval])
    return said


def read_record(folder):
    """Model, then trial, then method, then the values."""
    record = folder / "outputs.json"
    return json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}


def objects_in(file):
    """The tag and the fields of each object in a file, as they were written."""
    found = []

    def note(node):
        if "object" in node:
            found.append(tuple(node["object"]))
        return node

    with zipfile.ZipFile(file) as archive:
        json.loads(archive.read("model.json"), object_hook=note)
    return found


def tags_in(files):
    return {tag for file in files for tag, _ in objects_in(file)}
