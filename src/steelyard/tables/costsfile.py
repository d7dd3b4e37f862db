"""A costs file: a table with labels along both edges."""

import numpy as np
import pyarrow as pa

from steelyard._support.names import fold, locate
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, listed
from steelyard.tables.cells import Cells
from steelyard.tables.files import Location
from steelyard.tables.meanings import Meanings
from steelyard.tables.numbers import written_numbers
from steelyard.tables.options import ReadOptions
from steelyard.tables.table import Table

_CORNERS = ("actual", "decided", "predicted")


def read_costs(path: Location, options: ReadOptions | None = None) -> Costs:
    """Read a matrix of costs. Of the data's `options`, only the decimal mark carries over."""
    options = ReadOptions(header=True, decimal=options.decimal if options else None)
    table = Table(path, options, infer=False)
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
    order = locate(down, across)
    if None in order or len(set(order)) != len(down) or len(down) != len(across):
        raise InputError(
            f"{table.name}: the rows are labelled {listed(down)} and the columns {listed(across)}. "
            "Both edges need the same labels, each once."
        )
    written = batch.frame[[across[position] for position in order if position is not None]]
    if (gaps := np.argwhere(written.isna().to_numpy())).size:
        row, column = gaps[0]
        raise InputError(
            f"{table.name}, column {written.columns[column]!r}, row {batch.rows[row]}: the cost "
            "is missing. Write 0 if there is none."
        )

    # All the figures are read as one column, so that any of them can settle the decimal mark.
    cells = written.to_numpy(dtype=object).ravel()
    ways = written_numbers(pa.array(cells, pa.large_string()), np.ones(len(cells)))
    figures = ~np.isnan(np.fmax(*ways.values()))
    rows = np.repeat(batch.rows, len(down))[figures]
    numbers = Cells(pa.table({"costs": pa.array(cells[figures], pa.string())}), rows, table.name)
    meanings = Meanings({"costs": "number"}, options, table.source.separator)
    cells[figures] = meanings.frame(numbers)["costs"].astype(float).tolist()
    matrix = cells.reshape(len(down), -1)
    try:
        return Costs.matrix((matrix if fold(corner) == "actual" else matrix.T).tolist(), down)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
