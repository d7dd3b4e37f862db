"""JSON Lines: one object for each row."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from steelyard._support.frames import flat_items
from steelyard._support.spool import SpooledBatches
from steelyard.errors import InputError
from steelyard.tables.files import TextFile
from steelyard.tables.reader import FormatReader, check_width
from steelyard.values.cells import BLANKS, Cells, among_text
from steelyard.values.records import JsonObject, KeyCensus

_DECODER = json.JSONDecoder(object_pairs_hook=JsonObject)
_BLOCK_ROWS = 256
_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


class JsonLines(FormatReader):
    """Arrow's own reader refuses a column that holds both numbers and words, such as "n/a".

    The lines are parsed once, and their values wait on disk until each column's type is known.
    """

    def __init__(self, text: TextFile) -> None:
        super().__init__(text.file)
        self._blocks = SpooledBatches[tuple[tuple[int, ...], dict[str, list[Any]]]]()
        held: defaultdict[str, set[type]] = defaultdict(set)
        keys, objects = KeyCensus(), self._objects(text)
        while block := list(islice(objects, _BLOCK_ROWS)):
            numbers, records = zip(*block, strict=True)
            keys.add(records)
            names = dict.fromkeys(chain.from_iterable(records))
            check_width(len(held.keys() | names), self.file)
            columns = {name: [record.get(name) for record in records] for name in names}
            for name, values in columns.items():
                types = set(map(type, values)) - {type(None)}
                # A float would lose the end of a long identifier.
                is_long = int in types and any(type(x) is int and abs(x) > 2**53 for x in values)
                held[name] |= {str} if is_long else types
                if list in types:
                    columns[name] = list(map(among_text, values))
            self._blocks.append((numbers, columns))
        self.names, self.formats = list(held), keys.formats()
        self._types = {name: _TYPES.get(frozenset(x), pa.string()) for name, x in held.items()}

    def _objects(self, text: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(text.lines(), 1):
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
                is_nested = JsonObject in map(type, map(itemgetter(1), parsed.items()))
                pairs = list(flat_items(parsed)) if is_nested else parsed.items()
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{self.file}, row {number}: not JSON Lines ({getattr(error, 'msg', error)}). "
                    'Each line must be one whole object, such as {"amount": 12.5}.'
                ) from None
            record = dict(pairs)
            if len(record) < len(pairs):
                keys, values = zip(*pairs, strict=True)
                record = dict(zip(self.distinct_names(keys), values, strict=True))
            yield number, record

    def pieces(self) -> Iterator[Cells]:
        for numbers, columns in self._blocks:
            arrays = {}
            for name, kind in self._types.items():
                values = columns.get(name) or [None] * len(numbers)
                if kind == pa.string() and not set(map(type, values)) <= {str, type(None)}:
                    values = list(map(among_text, values))
                arrays[name] = pa.array(values, kind)
            yield Cells(pa.table(arrays), np.array(numbers), self.file)
