"""Weka's ARFF, dense or sparse, and KEEL's .dat, which is a dialect of it."""

import re
from collections.abc import Iterator

from steelyard.errors import InputError
from steelyard.tables.cells import BLANKS, Cells, Source, from_records
from steelyard.tables.layout import check_names
from steelyard.tables.limits import check_width
from steelyard.tables.textfile import TextFile

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_FIELD = re.compile(rf"\s*+((?:\d++\s++)?(?:{_QUOTED})|[^,%]*+(?:(?<=\S)%[^,%]*+)*+)\s*+(,|%.*|$)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "category"}


class Arff(Source):
    def __init__(self, text: TextFile) -> None:
        super().__init__(text.file)
        self._text = text
        self.names = []
        self._absent: list[str | None] = []  # What a sparse row means by leaving a column out.
        for number, line in self._lines():
            keyword = line.split(maxsplit=1)[0].lower()
            if keyword == "@data":
                self._data_line = number
                break
            if keyword == "@attribute":
                self._declare(line, number)
            elif keyword not in ("@relation", "@input", "@inputs", "@output", "@outputs"):
                raise self._error(number, f"expected @attribute or @data, found {line[:40]!r}")
        else:
            raise InputError(f"{self.file} has no @data line. Is the file cut short?")
        check_names(self.names, self.file)

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self._text.lines(), 1):
            if (line := line.strip(BLANKS).strip()) and not line.startswith("%"):
                yield number, line

    def _error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.file}, row {number}: {cause}. Mend or remove that line.")

    def _declare(self, line: str, number: int) -> None:
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise self._error(number, "an attribute needs a name and a type")
        name, declared = _unquoted(match[1]), match[2]
        word = re.split(r"[\s\[%]", declared)[0].lower()
        if declared.startswith("{") and "}" in declared:
            self.kinds[name] = "category"
            self._absent.append(_value(self._fields(declared[1 : declared.rindex("}")], number)[0]))
        elif word in _KINDS:
            self.kinds[name] = _KINDS[word]
            self._absent.append(None if word == "string" else "0")
        elif word == "date":  # Its pattern may be any of Java's, so the values are left to speak.
            self._absent.append(None)
        else:
            raise self._error(number, f"the type {declared[:40]!r} of {name!r} is not supported")
        self.names.append(name)
        check_width(len(self.names), self.file)

    def _fields(self, line: str, number: int) -> list[str]:
        if not any(mark in line for mark in "'\"%"):
            return [field.strip() for field in line.split("," if "," in line else "\t")]
        fields, position = [], 0
        while match := _FIELD.match(line, position):
            fields.append(match[1].strip())
            if match[2] != ",":
                return fields
            position = match.end()
        raise self._error(number, "text follows a closing quote")

    def _row(self, line: str, number: int) -> list[str | None]:
        if not line.startswith("{"):
            fields = self._fields(line, number)
            if len(fields) == 1:
                fields = line.split()
            if fields[len(self.names) :] == [""]:
                fields.pop()
            if len(fields) != len(self.names):
                raise self._error(number, f"{len(fields)} values for {len(self.names)} attributes")
            return list(map(_value, fields))
        if not line.endswith("}"):
            raise self._error(number, "a sparse row must end with }")
        row = self._absent.copy()
        for field in filter(None, self._fields(line[1:-1].replace("\t", " "), number)):
            index, _, value = field.partition(" ")
            if not (index.isdecimal() and len(index) < 9 and int(index) < len(row) and value):
                raise self._error(number, f"{field[:40]!r} is not an attribute's index and a value")
            row[int(index)] = _value(value.strip())
        return row

    def batches(self) -> Iterator[Cells]:
        rows = ((n, self._row(line, n)) for n, line in self._lines() if n > self._data_line)
        return from_records(rows, self.names, self.file)


def _unquoted(field: str) -> str:
    if len(field) < 2 or field[0] not in "'\"" or field[0] != field[-1]:
        return field
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])


def _value(field: str) -> str | None:
    return None if field in ("?", "<null>") else _unquoted(field)
