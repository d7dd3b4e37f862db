"""The data files of SPSS, Stata and SAS, through pyreadstat."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from steelyard.errors import InputError
from steelyard.tables.cells import InMemoryReader
from steelyard.values.cells import Cells, typed_column, value_text

_READERS = {"SPSS": "read_sav", "Stata": "read_dta", "SAS": "read_sas7bdat"}


class StatsFile(InMemoryReader):
    """Every kind of missing value is a gap, and labelled codes are their labels.

    `numbers` are columns that the caller expects to be numbers, labelled or not.
    """

    marked_utf8 = True

    def __init__(
        self, path: Path, file: str, program: str, encoding: str | None, numbers: Collection[str]
    ) -> None:
        super().__init__(file)
        try:
            import pyreadstat
        except ImportError:
            raise InputError(
                f"{file} is a data file of {program}, which needs the stats extra: "
                "pip install 'steelyard[stats]'. Or export it as CSV."
            ) from None
        try:
            stored, about = getattr(pyreadstat, _READERS[program])(
                path, encoding=encoding, output_format="dict"
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
            fix = "Name its encoding with --encoding" if "encod" in str(error) else "Save it again"
            raise InputError(f"Cannot read {file} as {program} data ({error}). {fix}.") from None
        self.names = self.distinct_names(stored)
        columns = []
        for name, values in stored.items():
            labels = about.variable_value_labels.get(name, {})
            if name not in numbers and _are_codes(values, labels):
                self.kinds[name] = "category"
                values = _labelled(values, labels)
            columns.append(typed_column(values))
        table = pa.table(columns, names=self.names)
        self.held = [Cells(table, np.arange(len(table)) + 1, file)]


def _are_codes(values: Sequence[Any], labels: Mapping[Any, str]) -> bool:
    """A quantity may have labels too, as on the ends of a scale, but not on most values."""
    if len(labels) < 2:
        return False
    present = {value for value in values if value is not None and value == value}
    return 2 * len(present.intersection(labels)) > len(present)


def _labelled(values: Sequence[Any], labels: Mapping[Any, str]) -> list[Any]:
    """Codes that share a label stay apart."""
    uses = Counter(labels.values())
    texts = {
        code: text if uses[text] == 1 else f"{text} ({value_text(code)})"
        for code, text in labels.items()
        if text
    }
    return [texts.get(value, value) for value in values]
