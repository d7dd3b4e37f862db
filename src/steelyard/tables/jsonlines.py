"""JSON Lines: one object for each row."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from steelyard._support.frames import flat_items
from steelyard.errors import InputError
from steelyard.tables.files import TextFile
from steelyard.tables.reader import FormatReader, check_width, from_records
from steelyard.values.cells import BLANKS, Cells, among_text
from steelyard.values.records import JsonObject, KeyCensus

_DECODER = json.JSONDecoder(object_pairs_hook=JsonObject)
_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


class JsonLines(FormatReader):
    """Arrow's own reader refuses a column that holds both numbers and words, such as "n/a"."""

    def __init__(self, text: TextFile) -> None:
        super().__init__(text.file)
        self._text = text
        held: defaultdict[str, set[type]] = defaultdict(set)
        keys = KeyCensus()
        for _, record in self._objects():
            keys.add(record)
            for key, value in record.items():
                # A float would lose the end of a long identifier.
                held[key].add(str if type(value) is int and abs(value) > 2**53 else type(value))
            check_width(len(held), self.file)
        self.names, self.formats = list(held), keys.formats()
        self._types = [_TYPES.get(frozenset(t - {type(None)}), pa.string()) for t in held.values()]

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(self._text.lines(), 1):
            if not (line := line.strip(BLANKS)):
                continue
            if number == 1 and line.startswith("["):
                raise InputError(
                    f"{self.file} is one JSON array, not JSON Lines. Write an object on each line, "
                    "as `jq -c '.[]'` does."
                )
            try:
                parsed = _DECODER.decode(line)
                if not isinstance(parsed, JsonObject):
                    raise ValueError("it is not an object")
                pairs = list(flat_items(parsed))
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{self.file}, row {number}: not JSON Lines ({getattr(error, 'msg', error)}). "
                    'Each line must be one whole object, such as {"amount": 12.5}.'
                ) from None
            if len(record := dict(pairs)) < len(pairs):
                keys, values = zip(*pairs, strict=True)
                record = dict(zip(self.distinct_names(keys), values, strict=True))
            yield number, record

    def batches(self) -> Iterator[Cells]:
        texts = [n for n, kind in zip(self.names, self._types, strict=True) if kind == pa.string()]

        def row(record: dict[str, Any]) -> list[Any]:
            record |= {name: among_text(record.get(name)) for name in texts}
            return list(map(record.get, self.names))

        rows = ((number, row(record)) for number, record in self._objects())
        return from_records(rows, self.names, self.file, self._types)
