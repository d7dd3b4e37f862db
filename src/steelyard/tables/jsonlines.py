"""JSON Lines: one object for each row."""

import json
from collections.abc import Iterator
from typing import Any

from steelyard.errors import InputError
from steelyard.tables.cells import BLANKS, Cells, Source, from_records
from steelyard.tables.layout import check_names
from steelyard.tables.limits import check_width
from steelyard.tables.textfile import TextFile


class _Object(list[tuple[str, Any]]):
    """An object's pairs, so that a repeated key is seen and not overwritten."""


# Numbers stay as written: a float would lose the end of a long identifier.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_Object
)


class JsonLines(Source):
    def __init__(self, text: TextFile) -> None:
        super().__init__(text.file)
        self._text = text
        keys: dict[str, Any] = {}
        for _, record in self._objects():
            keys.update(record)
            check_width(len(keys), self.file)
        self.names = list(keys)

    def _objects(self) -> Iterator[tuple[int, dict[str, str | None]]]:
        for number, line in enumerate(self._text.lines(), 1):
            if not (line := line.strip(BLANKS)):
                continue
            try:
                parsed = _DECODER.decode(line)
                if not isinstance(parsed, _Object):
                    raise ValueError("it is not an object")
                pairs = list(_flattened(parsed, ""))
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{self.file}, row {number}: not JSON Lines ({getattr(error, 'msg', error)}). "
                    'Each line must be one whole object, such as {"amount": 12.5}.'
                ) from None
            if len(record := dict(pairs)) < len(pairs):
                check_names([key for key, _ in pairs], f"{self.file}, row {number},")
            yield number, record

    def batches(self) -> Iterator[Cells]:
        rows = ((number, list(map(record.get, self.names))) for number, record in self._objects())
        return from_records(rows, self.names, self.file)


def _flattened(pairs: _Object, prefix: str) -> Iterator[tuple[str, str | None]]:
    for key, value in pairs:
        if isinstance(value, _Object):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, str):
            yield prefix + key, value
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False)
