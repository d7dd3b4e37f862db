"""Write the rows on which a model and its rival differ, with their own columns."""

from pathlib import Path

import numpy as np

from steelyard.decisions.rivalry import PairedComparison
from steelyard.tables import Batch, Table, open_writer


def write_differences(rivalry: PairedComparison, table: Table, output: Path) -> None:
    differences = rivalry.differences.drop(columns="actual")
    named = differences.select_dtypes("category").columns
    with open_writer(output, like=table) as writer:
        for batch in table.batches():
            found = differences.index.get_indexer(batch.rows)
            at = np.flatnonzero(found >= 0)
            added = differences.iloc[found[at]].astype(dict.fromkeys(named, "str"))
            writer.write(added, Batch(batch.frame.iloc[at], batch.cells.take(at), batch.rows[at]))
