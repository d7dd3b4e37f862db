"""The data files of SPSS, Stata and SAS, through pyreadstat."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from steelyard.errors import InputError
from steelyard.tables.reader import InMemoryReader
from steelyard.values.cells import Cells, typed_column, value_text

_READERS = {"SPSS": "read_sav", "Stata": "read_dta", "SAS": "read_sas7bdat"}
#: Formats of dates that pyreadstat leaves as numbers: the epoch, and NumPy's unit of the count.
_DATE_FORMATS = {
    "Stata": {
        r"%-?t?d": ("1960", "D"),
        r"%-?t[cC]": ("1960", "ms"),
        r"%-?tm": ("1960", "M"),
        r"%-?tq": ("1960", "3M"),
        r"%-?th": ("1960", "6M"),
    },
    "SAS": {
        r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT[A-Z]|[BE]8601D[NTXZ]": ("1960", "s"),
        r"DATE|DDMMYY|MMDDYY|MMYY|MONYY|YYM|YYQ|NLDATE|EURDF|WORDDAT|WEEKDAT|[BE]8601DA": (
            "1960",
            "D",
        ),
    },
    "SPSS": {r"QYR|MOYR|WKYR|YMDHMS": ("1582-10-14", "s")},
}


class StatsFile(InMemoryReader):
    """Every declared missing value is missing, and labelled codes are their labels.

    `numbers` are columns that the caller expects to be numbers, labelled or not.
    """

    needs_bom = True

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
            shown = about.original_variable_types.get(name) or ""
            columns.append(_as_dates(typed_column(values), _DATE_FORMATS[program], shown))
        table = pa.table(columns, names=self.names)
        self.held = [Cells(table, np.arange(len(table)) + 1, file)]


def _as_dates(column: pa.Array, formats: Mapping[str, tuple[str, str]], shown: str) -> pa.Array:
    """A column of numbers as the dates that its format shows; any other as it is."""
    found = next((x for pattern, x in formats.items() if re.match(pattern, shown)), None)
    if found is None or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return column
    epoch, unit = found
    counts = np.asarray(column.cast(pa.float64())).round().astype(f"timedelta64[{unit}]")
    return pa.array((np.datetime64(epoch) + counts).astype("datetime64[us]"))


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
