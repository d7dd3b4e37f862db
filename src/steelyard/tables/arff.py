"""Weka's ARFF, dense or sparse, and KEEL's .dat, which is a dialect of it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache

from steelyard._support.names import locate
from steelyard.errors import InputError, listed
from steelyard.tables.files import TextFile
from steelyard.tables.reader import FormatReader, check_width, from_text_rows
from steelyard.values.cells import BLANKS, Cells

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_FIELD = re.compile(rf"\s*+((?:\d++\s++)?(?:{_QUOTED})|[^,%]*+(?:(?<=\S)%[^,%]*+)*+)\s*+(,|%.*|$)")
_BRACES = re.compile(rf"\{{((?:{_QUOTED}|[^}}])*+)\}}")
_WEIGHT = re.compile(r"\{\s*+([\d.eE+-]++)\s*+\}")
_SPARSE_ROW = re.compile(rf"{_BRACES.pattern}[\s,]*+(?:{_WEIGHT.pattern})?\s*+(?:%.*)?")
# The letters of Java's SimpleDateFormat, by their count where it matters.
_DATE_CODES = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"}
_DATE_CODES |= {"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f"}
_DATE_CODES |= {"a": "%p", "Z": "%z", "X": "%z", "z": "%Z"}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "category"}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str | None = None
    absent: str | None = None  # What a sparse row means by leaving it out.
    pattern: str = ""  # Of a date.


class Arff(FormatReader):
    """SciPy's reader has no strings, sparse rows or weights, and holds the whole file."""

    decimal = "."

    def __init__(self, text: TextFile, wanted: Collection[str]) -> None:
        super().__init__(text.file)
        self._text = text
        self._attributes: list[_Attribute] = []
        roles: dict[str, list[str]] = {}
        for number, line in self._lines():
            keyword = re.split(r"[\s%]", line, maxsplit=1)[0].lower()
            if keyword == "@data":
                self._data_line = number
                break
            if keyword == "@attribute":
                self._attributes.append(self._declared(line, number))
                check_width(len(self._attributes), self.file)
            elif (role := keyword.removesuffix("s")) in ("@input", "@output"):
                fields = self._fields(line[len(keyword) :], number)
                roles.setdefault(role, []).extend(map(_unquoted, filter(None, fields)))
            elif keyword != "@relation":
                raise self._error(number, f"expected @attribute or @data, found {line[:40]!r}")
        else:
            raise InputError(f"{self.file} has no @data line. Is the file cut short?")
        self._stored = self.distinct_names(attribute.name for attribute in self._attributes)
        self.names = self._in_use(roles, wanted)
        kinds = zip(self._stored, (attribute.kind for attribute in self._attributes), strict=True)
        self.kinds = {name: kind for name, kind in kinds if kind}

    def _in_use(self, roles: dict[str, list[str]], wanted: Collection[str]) -> list[str]:
        """KEEL uses only its inputs and outputs. With one list given, the other is the rest."""
        named = [name for names in roles.values() for name in names]
        if len(roles) < 2 or None in locate(named, self._stored):
            return self._stored
        used = set(locate(named, self._stored)) | set(locate(list(wanted), self._stored))
        if unused := [name for position, name in enumerate(self._stored) if position not in used]:
            self.note(f"{self.file}: neither @inputs nor @outputs has {listed(unused)}: left out.")
        return [name for name in self._stored if name not in unused]

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self._text.lines(), 1):
            if (line := line.strip(BLANKS).strip()) and not line.startswith("%"):
                yield number, line

    def _error(self, number: int, cause: str) -> InputError:
        return InputError(f"{self.file}, row {number}: {cause}. Mend or remove that line.")

    def _declared(self, line: str, number: int) -> _Attribute:
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise self._error(number, "an attribute needs a name and a type")
        name, declared = _unquoted(match[1]), match[2]
        word = re.split(r"[\s\[%]", declared)[0].lower()
        if levels := _BRACES.match(declared):
            return _Attribute(name, "category", _value(self._fields(levels[1], number)[0]))
        if word in _KINDS:
            return _Attribute(name, _KINDS[word], None if word == "string" else "0")
        if word == "date":  # Without a pattern its values are ISO 8601, which speaks for itself.
            pattern = re.match(rf"\s*+({_QUOTED}|[^%]*+)", declared[len(word) :])
            return _Attribute(name, pattern=_unquoted(pattern[1].strip()) if pattern else "")
        raise self._error(number, f"the type {declared[:40]!r} of {name!r} is not supported")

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

    def _weigh(self, weight: str | None) -> None:
        if weight and not re.fullmatch(r"1(\.0*)?", weight):
            self.note(f"{self.file} gives its rows weights, which are not used: each counts once.")

    def _dense(self, line: str, number: int) -> list[str | None]:
        fields, width = self._fields(line, number), len(self._attributes)
        if len(fields) == 1:
            fields = re.findall(rf"{_QUOTED}|\S+", fields[0])
        if len(fields) == width + 1 and (weight := _WEIGHT.fullmatch(fields[-1])):
            self._weigh(weight[1])
            fields.pop()
        if fields[width:] == [""]:
            fields.pop()
        if len(fields) != width:
            raise self._error(number, f"{len(fields)} values for {width} attributes")
        return list(map(_value, fields))

    def _sparse(self, line: str, number: int) -> list[str | None]:
        if not (match := _SPARSE_ROW.fullmatch(line)):
            raise self._error(number, "a sparse row must end with }")
        self._weigh(match[2])
        row = [attribute.absent for attribute in self._attributes]
        for field in filter(None, self._fields(match[1].replace("\t", " "), number)):
            index, _, value = field.partition(" ")
            if not (index.isdecimal() and len(index) < 9 and int(index) < len(row) and value):
                raise self._error(number, f"{field[:40]!r} is not an attribute's index and a value")
            row[int(index)] = _value(value.strip())
        return row

    def _rows(self) -> Iterator[tuple[int, list[str | None]]]:
        dates = {p: a.pattern for p, a in enumerate(self._attributes) if a.pattern}
        for number, line in self._lines():
            if number <= self._data_line:
                continue
            row = (self._sparse if line.startswith("{") else self._dense)(line, number)
            for position, pattern in dates.items():
                cell = row[position]
                try:
                    row[position] = cell and _iso_date(cell, pattern)
                except (ValueError, re.error):
                    cause = f"{str(cell)[:40]!r} cannot be read as a date of the form {pattern!r}"
                    raise self._error(number, cause) from None
            yield number, row

    def pieces(self) -> Iterator[Cells]:
        return from_text_rows(self._rows(), self._stored, self.file)


@cache
def _strptime_form(pattern: str) -> str:
    def translated(found: re.Match[str]) -> str:
        if letter := found[2]:
            return _DATE_CODES.get(found[0]) or _DATE_CODES.get(letter, "%?")
        return found[1] or "'"

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translated, pattern.replace("%", "%%"))


def _iso_date(cell: str, pattern: str) -> str:
    form = _strptime_form(pattern)
    moment = datetime.strptime(cell, form)
    if "%y" in form:  # Java takes the year from 80 years ago to 20 years ahead.
        earliest = date.today().year - 80
        moment = moment.replace(year=earliest + (moment.year - earliest) % 100)
    if not re.search("%[yYBbmdj]", form):
        return moment.time().isoformat()
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _unquoted(field: str) -> str:
    if len(field) < 2 or field[0] not in "'\"" or field[0] != field[-1]:
        return field
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])


def _value(field: str) -> str | None:
    return None if field in ("?", "<null>") else _unquoted(field)
