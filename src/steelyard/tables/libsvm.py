"""LIBSVM's sparse text: a label, then `index:value` for each value that is not zero."""

import re
from collections.abc import Collection, Iterator

from steelyard.errors import InputError
from steelyard.tables.files import TextFile
from steelyard.tables.reader import FormatReader, check_width, from_text_rows
from steelyard.values.cells import BLANKS, Cells

_FEATURE = re.compile(r"feature_(\d{1,9})")


class Libsvm(FormatReader):
    """scikit-learn's reader needs a number as every row's label, and names no row when it fails."""

    decimal = "."

    def __init__(self, text: TextFile, wanted: Collection[str]) -> None:
        super().__init__(text.file)
        self._text = text
        # A feature that is zero throughout is not in the file, yet a model may ask for it.
        indices = {int(match[1]) for name in wanted if (match := _FEATURE.fullmatch(name))}
        for _, _, values in self._rows():
            indices.update(values)
            check_width(max(values, default=0), self.file)
        self._indices = range(0 if 0 in indices else 1, max(indices, default=0) + 1)
        self.names = ["label", *(f"feature_{index}" for index in self._indices)]
        self.kinds = dict.fromkeys(self.names[1:], "number")

    def _rows(self) -> Iterator[tuple[int, str | None, dict[int, str]]]:
        for number, line in enumerate(self._text.lines(), 1):
            if not (fields := line.partition("#")[0].strip(BLANKS).split()):
                continue
            label = None if ":" in fields[0] else fields.pop(0)
            values: dict[int, str] = {}
            for field in fields:
                index, _, value = field.partition(":")
                if index == "qid":
                    continue
                if not (index.isdecimal() and len(index) < 19 and value) or int(index) in values:
                    raise InputError(
                        f"{self.file}, row {number}: {field[:40]!r} is not a new index:value "
                        "pair. A LIBSVM line is like `+1 1:0.5 3:2`."
                    )
                values[int(index)] = value
            yield number, label, values

    def pieces(self) -> Iterator[Cells]:
        rows = (
            (number, [label, *(values.get(index, "0") for index in self._indices)])
            for number, label, values in self._rows()
        )
        return from_text_rows(rows, self.names, self.file)
