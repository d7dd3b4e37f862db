"""Resample a file of training rows, and record where each output row comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard import sampling
from steelyard.auto.search.catalogue import SAMPLERS
from steelyard.auto.validation.identifiers import PROVENANCE
from steelyard.errors import InputError, did_you_mean, listed, warn
from steelyard.features.kinds import KINDS
from steelyard.jobs.costs import BALANCED, CostRequest
from steelyard.numerics.extremes import inlier_range
from steelyard.sampling import Plan, Sampler
from steelyard.sampling.base import is_cleaner
from steelyard.tables.files import Location
from steelyard.tables.labels import Labels, count_labels
from steelyard.tables.table import Batch, Table
from steelyard.tables.writers import check_table_output, open_writer
from steelyard.values.column_format import ColumnFormat

_FARTHEST = 1e6
_SHORT_NAMES = {"tomek": "tomek-links", "enn": "edited-nearest-neighbours"}


@dataclass(frozen=True)
class Resampled:
    """The rows of each class before and after, and how many are mixtures."""

    before: dict[str, int]
    after: dict[str, int]
    synthetic: int


def resample_file(
    sampler: Sampler,
    table: Table,
    output: Location,
    costs: CostRequest,
    drop: Sequence[str],
    scale: bool,
) -> Resampled:
    check_table_output(output, [*table.files, costs.file])
    unmixed = {str(table.target), *map(table.column, drop)}
    if len(unmixed) == len(table.columns):
        raise InputError(f"{table.name} has no column besides the target and those in --drop.")

    whole = table.read()
    spellings = count_labels(whole.frame[table.target])
    labels = Labels.found(spellings, str(table.target), as_text=True, positive=costs.positive)
    y, labelled = labels.clean(whole.frame[table.target])
    rows = Batch(whole.frame[labelled], whole.cells.filter(labelled), whole.rows[labelled])
    notes = [*table.notes, *labels.notes]

    if isinstance(sampler, sampling.CostProportionateSampler):
        sampler.costs, assumed = costs.costs(labels.counts, pooled=labels.pooled)
        notes += assumed if sampler.costs else [BALANCED]
        features = rows.frame.drop(columns=table.target)
    else:
        features = rows.frame.drop(columns=list(unmixed))
        features = pd.DataFrame({x: _measured(features[x], table, scale) for x in features})
    for note in notes:
        warn(note)

    plan = sampler.fit(features, y).plan_
    planned = _planned(rows, plan, list(features), unmixed, table.inference.formats)
    with open_writer(output, like=table) as writer:
        writer.write(_provenance(plan, rows.rows), beside=planned)
    counts = count_labels(pd.Series(plan.take(y)))
    after = {label: counts[label] for label in labels.counts}
    return Resampled(labels.counts, after, int(plan.synthetic.sum()))


def make_sampler(
    method: str, ratio: float | None, neighbours: int | None, costs: CostRequest, seed: int
) -> Sampler:
    name = _method_named(method)
    sampler = SAMPLERS[name]()
    takes = sampler.get_params()
    settings: dict[str, Any] = {"random_state": seed}
    if ratio is not None:
        if is_cleaner(sampler):
            raise InputError(f"{name} lets the data decide how many rows stay. Leave out --ratio.")
        if not ratio:
            raise InputError("--ratio must be above 0, such as 50% for one rare row to two common.")
        settings["sampling_strategy"] = ratio
    if neighbours is not None and "smote" in takes:
        settings["smote"] = make_sampler("smote", None, neighbours, costs, seed)
    elif neighbours is not None:
        if not takes.keys() & {"k_neighbors", "n_neighbors"}:
            raise InputError(f"{name} has no number of neighbours to set. Leave out --neighbours.")
        if neighbours < 1:
            raise InputError(f"--neighbours must be 1 or more, not {neighbours}.")
        settings |= {"k_neighbors": neighbours, "n_neighbors": neighbours}
    if replace(costs, positive=()) != CostRequest() and "costs" not in takes:
        raise InputError(f"{name} uses no costs. Leave them out, or use cost-proportionate.")
    return sampler.set_params(**{key: settings[key] for key in settings.keys() & takes})


def _method_named(text: str) -> str:
    """The method's own name, given that, its class's name or a short one, spelled loosely."""
    known = {name: name for name in SAMPLERS} | _SHORT_NAMES
    known |= {type(build()).__name__: name for name, build in SAMPLERS.items()}
    for spelling, name in known.items():
        if re.sub(r"[-_ ]", "", text).lower() == spelling.replace("-", "").lower():
            return name
    raise InputError(
        f"--method {text!r} is not a sampler.{did_you_mean(text, SAMPLERS)} "
        f"The samplers are {listed(SAMPLERS, most=len(SAMPLERS))}."
    )


def _measured(column: pd.Series, table: Table, scale: bool) -> Any:
    """What distances are taken on. A date's first feature is its day count."""
    name = str(column.name)
    kind = KINDS[str(table.inference.kinds[name])]
    if kind.reads == "category":
        return column.astype("category").array
    values = kind.fit(name, column).encode(column)[:, 0]
    return _standardised(values) if scale else values


def _standardised(values: np.ndarray) -> np.ndarray:
    finite = np.sort(values[np.isfinite(values)])
    if not len(finite):
        return values
    low, high = inlier_range(finite)
    # Extreme values stay far off, but neither set the unit nor overflow a distance.
    unit = high - low or 1.0
    spread = ((finite[(finite >= low) & (finite <= high)] - low) / unit).std() or 1.0
    with np.errstate(over="ignore"):
        return ((values - low) / unit / spread).clip(-_FARTHEST, _FARTHEST)


def _planned(
    rows: Batch,
    whole: Plan,
    features: list[str],
    unmixed: set[str],
    formats: dict[str, ColumnFormat],
) -> Batch:
    """The plan's rows. Cells keep their spelling, except in a column whose numbers were mixed."""
    typed, cells = {}, {}
    for name, column in rows.frame.items():
        given = rows.cells[name]
        plan = (
            Plan.of_rows(whole.source) if name in unmixed else whole.of_column(features.index(name))
        )
        mixable = column.dtype.kind in "iuf" and formats[name].content != "duration"
        if mixable and plan.synthetic.any():
            if not pa.types.is_floating(given.type) and not np.isinf(column).any():
                column = column.convert_dtypes()  # Missing values made floats of integers.
            typed[name] = plan.apply(column).array
            cells[name] = pa.array(typed[name], from_pandas=True)
        else:
            typed[name], cells[name] = column.array.take(plan.nearer), given.take(plan.nearer)
    return Batch(pd.DataFrame(typed), pa.table(cells), whole.take(rows.rows))


def _provenance(plan: Plan, row_numbers: np.ndarray) -> pd.DataFrame:
    partners = pd.Series(row_numbers[plan.partner], dtype="Int64").where(plan.synthetic)
    columns = row_numbers[plan.source], partners, plan.fraction, plan.synthetic
    return pd.DataFrame(dict(zip(PROVENANCE, columns, strict=True)))
