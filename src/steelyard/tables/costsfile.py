"""A costs file: the classes along one edge, and labels or actions along the other."""

import numpy as np
import pyarrow as pa

from steelyard._support.names import fold, locate
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, did_you_mean, errors_within, listed
from steelyard.tables.files import Location
from steelyard.tables.options import ReadOptions
from steelyard.tables.table import Table
from steelyard.values.cells import Cells
from steelyard.values.numbers import written_numbers
from steelyard.values.type_inference import TypeInference

_CORNERS = ("actual", "decided", "predicted")


def read_costs(path: Location, decimal: str | None = None) -> Costs:
    """Read a matrix of costs. `decimal` is the mark that the user named for the data."""
    table = Table(path, ReadOptions(header=True, decimal=decimal), infer=False)
    corner, *across = table.columns
    if fold(corner) not in _CORNERS:
        found = "empty" if corner == "column_1" else repr(corner)
        raise InputError(
            f"{table.name}: the corner cell is {found}. Write 'actual' there if each row is an "
            "actual class, or 'decided' (or 'predicted') if each row is a decision: "
            "a transposed matrix gives plausible, wrong numbers."
        )
    batch = table.read()
    down = batch.frame[corner].fillna("").tolist()
    labels, decisions = (down, across) if fold(corner) == "actual" else (across, down)
    _refuse_slips(table.name, labels, decisions)
    written = batch.frame[across]
    if (missing := np.argwhere(written.isna().to_numpy())).size:
        row, column = missing[0]
        raise InputError(
            f"{table.name}, column {written.columns[column]!r}, row {batch.rows[row]}: the cost "
            "is missing. Write 0 if there is none."
        )

    # All the figures are read as one column, so that any of them can settle the decimal mark.
    cells = written.to_numpy(dtype=object).ravel()
    ways = written_numbers(pa.array(cells, pa.large_string()), np.ones(len(cells)))
    figures = ~np.isnan(np.fmax(*ways.values()))
    rows = np.repeat(batch.rows, len(across))[figures]
    numbers = Cells(pa.table({"costs": pa.array(cells[figures], pa.string())}), rows, table.name)
    inference = TypeInference({"costs": "number"}, {}, table.inference.context)
    cells[figures] = inference.frame(numbers)["costs"].astype(float).tolist()
    matrix = cells.reshape(len(down), -1)
    by_class = matrix if labels is down else matrix.T
    if len(down) == len(across) and None not in (order := locate(down, labels)):
        by_class, labels = by_class[np.array(order)], down  # Labels go by the first column.
    with errors_within(table.name):
        return Costs.matrix(by_class.tolist(), labels, decisions)


def _refuse_slips(file: str, labels: list[str], decisions: list[str]) -> None:
    """Some labels among the decisions, but not all, is more likely a slip than a set of actions."""
    found = locate(labels, decisions)
    is_repeated = any(len(set(map(fold, edge))) < len(edge) for edge in (labels, decisions))
    lost = [label for label, at in zip(labels, found, strict=True) if at is None]
    others = [name for at, name in enumerate(decisions) if at not in found]
    is_partial = 0 < len(lost) < len(labels) and (not others or did_you_mean(lost[0], others))
    if is_repeated or is_partial or "" in (*labels, *decisions):
        raise InputError(
            f"{file}: the classes are {listed(labels)} and the decisions {listed(decisions)}. "
            "Both edges need the same labels, each once, unless the decisions are named actions."
        )
