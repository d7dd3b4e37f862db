"""A few synthetic rows, scored when a model is saved and again when it is loaded."""

from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from steelyard._support.state import require, require_array
from steelyard.errors import InputError, ModelFileError, held_warnings

_ROWS = 10
_MOST_CELLS = 1_000_000
_SCORES = ("predict_proba", "decision_function", "score_samples", "transform")


def make_probe(model: Any) -> dict[str, Any] | None:
    """Rows and their scores; None for a sampler, which scores nothing."""
    methods = [name for name in _SCORES if hasattr(model, name)]
    if not methods and not hasattr(model, "predict"):
        return None
    rng = np.random.default_rng(0)
    width = model.n_features_in_
    rows = int(np.clip(_MOST_CELLS // width, 2, _ROWS))
    numbers = rng.normal(size=(rows, width)).round(2)
    # The columns' scales are unknown, so half of the rows range over several.
    numbers[1::2] = np.abs(numbers[1::2]) * 10.0 ** rng.integers(0, 5, numbers[1::2].shape)
    texts = {
        position: cells
        for position, column in _columns(model).items()
        if (cells := column.synthetic_values(rows, rng)) is not None
    }
    probe: dict[str, Any] = {"numbers": numbers, "texts": texts}
    probe["scores"] = {name: _score(model, name, probe) for name in methods or ["predict"]}
    # Synthetic rows may be no use for deciding, as when a cost comes out negative.
    with suppress(InputError):
        probe["decides"] = hasattr(model, "predict") and len(_score(model, "predict", probe)) > 0
    return probe


def check_probe(model: Any, probe: dict[str, Any] | None) -> None:
    """Every way of scoring must run, and those whose results were saved must give them again."""
    methods = [name for name in (*_SCORES, "predict") if hasattr(model, name)]
    if probe is None:
        require(not methods, "a model that scores has a probe")
        return
    require_array(probe["numbers"], "the probe", shape=(None, model.n_features_in_))
    saved = probe["scores"]
    require(saved and saved.keys() <= set(methods), "the probe's scores are the model's")
    for method in methods:
        if method not in saved:
            may_refuse = method == "predict" and not probe.get("decides")
            with suppress(InputError) if may_refuse else nullcontext():
                _score(model, method, probe)
        elif not _agree(_score(model, method, probe), saved[method]):
            raise ModelFileError(
                f"{method} no longer gives the results that it gave when the model was saved, so "
                "its decisions cannot be trusted. Refit the model"
            )


def _agree(found: np.ndarray, saved: np.ndarray) -> bool:
    if found.shape != saved.shape or saved.dtype.kind != "f":
        return np.array_equal(found, saved)
    # Another processor or BLAS rounds differently, most of all where large terms cancel.
    scale = np.abs(saved[np.isfinite(saved)]).max(initial=1.0)
    return np.allclose(found, saved, rtol=1e-4, atol=1e-5 * scale, equal_nan=True)


def _score(model: Any, method: str, probe: dict[str, Any]) -> np.ndarray:
    rows = probe["numbers"].copy()
    names = getattr(model, "feature_names_in_", None)
    if probe["texts"] or names is not None:
        rows = pd.DataFrame(rows, columns=names)
        for position, texts in probe["texts"].items():
            rows.isetitem(position, np.array(texts, dtype=object))
    given: dict[str, Any] = {}
    if getattr(model, "recipe_", None) is not None:
        given["history"] = "none"
    if hasattr(model, "diagonal_") and model.diagonal_ is None:  # A precomputed SVDD needs one.
        given["diagonal"] = np.ones(len(rows))
    with held_warnings(), np.errstate(all="ignore"):
        return np.asarray(getattr(model, method)(rows, **given))


def _columns(model: Any) -> dict[int, Any]:
    """What the model's outermost schemas say of its input columns, by position."""
    from steelyard.features.schema import TableSchema  # Slow, and loading does without it.
    from steelyard.features.time_column import time_sources

    schemas = [part.columns for part in _parts(model) if isinstance(part, TableSchema)]
    if spec := getattr(model, "recipe_", None):
        schemas.insert(0, tuple(time_sources(spec.log.timeline.column)))
    if hasattr(model, "feature_names_in_"):
        named = {column.name: column for columns in reversed(schemas) for column in columns}
        return {at: named[x] for at, x in enumerate(model.feature_names_in_) if x in named}
    used = [int(at) for at in getattr(model, "used_columns_", range(model.n_features_in_))]
    fitting = next((columns for columns in schemas if len(columns) == len(used)), ())
    return dict(zip(used, fitting, strict=False))


def _parts(model: Any) -> Iterator[Any]:
    """Every object inside the model, outermost first."""
    waiting = deque([model])
    while waiting:
        part = waiting.popleft()
        if isinstance(part, list | tuple):
            waiting.extend(part)
        elif isinstance(part, dict):
            waiting.extend(part.values())
        elif isinstance(part, FrozenEstimator) or type(part).__module__.startswith("steelyard."):
            yield part
            waiting.extend(value for _, value in sorted(vars(part).items()))
