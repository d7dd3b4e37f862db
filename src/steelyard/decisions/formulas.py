"""One cost: a number, a column or a formula, parsed into steps. No text is ever run as code."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from steelyard._support.formatting import plain_number
from steelyard._support.names import locate_one
from steelyard._support.state import require
from steelyard.errors import InputError, did_you_mean

#: In the order of a stack machine: ("number", 2.0), ("column", "amount"), or ("*", None).
Steps = tuple[tuple[str, Any], ...]

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
}
FUNCTIONS = ("min", "max", "abs")
LONGEST = 1000
DEEPEST = 20

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_END = r"(?=\s*(?:[-+*/(),^]|$))"
_LONE_NUMBER = re.compile(NUMBER + _END)
_QUOTED = re.compile(r"""(["'`])(.+?)\1""", re.DOTALL)
_BARE_NAME = re.compile(r"""[^-+*/(),^"'`\s][^-+*/(),^]*?""" + _END)
_OPERAND_ENDS = re.compile(r"\s*(?:[-+*/),]|$)")
_COMMA_IN_NUMBER = re.compile(r"(?<=\d),\d")


def parse(text: str, names: Sequence[str] = ()) -> Steps:
    """Where one of `names` holds signs, as `fee/month` does, it is read as that column."""
    return _Parser(text, names).whole()


def compute(
    steps: Steps,
    column: Callable[[str], Any],
    number: Callable[[float], Any] = np.float64,
    operations: Mapping[str, Callable[..., Any]] = OPERATIONS,
) -> Any:
    """The steps' value, given each column's."""
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for kind, value in steps:
            if kind in operations:
                right = () if kind == "abs" else (stack.pop(),)
                stack.append(operations[kind](stack.pop(), *right))
            else:
                stack.append(column(value) if kind == "column" else number(value))
    (result,) = stack
    return result


class _Parser:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text, self._at = text, 0
        self._steps: list[tuple[str, Any]] = []
        self._number_ends: set[int] = set()
        spelled = (name for name in names if name.strip() and not re.fullmatch(NUMBER, name))
        self._names = sorted(spelled, key=len, reverse=True)

    def whole(self) -> Steps:
        self._sum(0)
        if self._at < len(self._text):
            self._refuse_comma_in_number(self._at)
            self._fail("+, -, * or / is due")
        return tuple(self._steps)

    def _take(self, signs: str) -> str | None:
        self._at = len(self._text) - len(self._text[self._at :].lstrip())
        if (sign := self._text[self._at : self._at + 1]) and sign in signs:
            self._at += 1
            return sign
        return None

    def _sum(self, depth: int) -> None:
        self._product(depth)
        while sign := self._take("+-"):
            self._product(depth)
            self._steps.append((sign, None))

    def _product(self, depth: int) -> None:
        self._operand(depth)
        while sign := self._take("*/"):
            self._operand(depth)
            self._steps.append((sign, None))

    def _operand(self, depth: int) -> None:
        self._take("")
        text, start = self._text, self._at
        if depth > DEEPEST:
            self._fail(f"it is nested more than {DEEPEST} deep")
        if name := next(filter(self._stands_next, self._names), None):
            self._add("column", name, start + len(name))
        elif sign := self._take("+-"):
            self._operand(depth + 1)
            if sign == "-":
                self._steps += [("number", -1.0), ("*", None)]
        elif self._take("("):
            self._sum(depth + 1)
            self._close()
        elif found := _LONE_NUMBER.match(text, start):
            self._add("number", float(found[0]), found.end())
            self._number_ends.add(found.end())
        elif found := _QUOTED.match(text, start):
            self._add("column", found[2], found.end())
        elif found := _BARE_NAME.match(text, start):
            self._name_or_call(found, depth)
        elif text.startswith(tuple("\"'`"), start):
            self._fail("this quote is never closed")
        else:
            self._fail("a number, a column or a bracket is due")

    def _stands_next(self, name: str) -> bool:
        end = self._at + len(name)
        same = self._text[self._at : end].casefold() == name.casefold()
        # Of two columns that differ in case alone, the exact spelling is meant.
        exact = self._text[self._at : end] == name or self._text[self._at : end] not in self._names
        return same and exact and _OPERAND_ENDS.match(self._text, end) is not None

    def _name_or_call(self, found: re.Match[str], depth: int) -> None:
        self._at = found.end()
        if not self._take("("):
            self._steps.append(("column", found[0]))
            return
        if (function := found[0].casefold()) not in FUNCTIONS:
            self._at = found.start()
            hint = did_you_mean(function, FUNCTIONS).rstrip("?")
            self._fail(
                f"{found[0]!r} is no function; there are min, max and abs.{hint}".rstrip(".")
            )
        self._sum(depth + 1)
        if function == "abs":
            self._steps.append((function, None))
        else:
            self._further_values(function, depth)
        self._close()

    def _further_values(self, function: str, depth: int) -> None:
        commas = []
        while self._take(","):
            commas.append(self._at - 1)
            self._sum(depth + 1)
            self._steps.append((function, None))
        if not commas:
            self._fail(f"{function} needs a comma and a second value")
        # The only comma, as in max(0,2*amount), must be what parts the two values.
        if len(commas) > 1:
            for comma in commas:
                self._refuse_comma_in_number(comma)

    def _refuse_comma_in_number(self, at: int) -> None:
        if at in self._number_ends and _COMMA_IN_NUMBER.match(self._text, at):
            self._at = at
            self._fail(
                "this comma may be part of a number. Write 1500 or 1.5 without one, and put a "
                "space after a comma between two values"
            )

    def _close(self) -> None:
        if not self._take(")"):
            self._refuse_comma_in_number(self._at)
            self._fail("a closing bracket is due")

    def _add(self, kind: str, value: Any, end: int) -> None:
        self._steps.append((kind, value))
        self._at = end

    def _fail(self, why: str) -> NoReturn:
        start = max(0, self._at - 50)
        shown = re.sub(r"\s", " ", self._text[start : self._at + 30])
        raise InputError(
            f"The cost formula cannot be read at character {self._at + 1}: {why}.\n"
            f"  {shown}\n  {' ' * (self._at - start)}^"
        )


# In `a*column + b` a name needs no quotes, whatever it holds.
_LINEAR = re.compile(
    rf"""(?:(?P<first>[+-]?{NUMBER})\s*(?=[+-]))?
    (?P<sign>[+-])?\s*
    (?:(?P<before>{NUMBER})\s*\*\s*)?
    (?P<column>.+?)
    (?:\s*\*\s*(?P<after>[+-]?{NUMBER}))?
    (?:\s*(?P<last>[+-]\s*{NUMBER}))?""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Cell:
    """`text` is as it was typed. What it means can depend on the table's names: see `among`."""

    text: str
    steps: Steps

    @classmethod
    def parse(cls, value: object, where: str) -> "Cell":
        if isinstance(value, Cell):
            return value
        if not isinstance(value, Real | str) or not str(value).strip():
            raise InputError(
                f"The cost {where} must be a number, a column's name or a formula, not "
                f"{value!r}. Put per-row costs in a column of the table and give its name."
            )
        try:
            cell = _number_cell(float(value))
        except ValueError:
            text = str(value).strip()
            if len(text) > LONGEST:
                raise InputError(
                    f"The cost {where} has {len(text):,} characters; the limit is {LONGEST:,}. "
                    "Work it out in a column of the table, and give that column's name."
                ) from None
            try:
                cell = cls(text, parse(text))
            except InputError:  # It may yet be a column's name, which only the table can tell.
                cell = cls(text, _linear(text))
        numbers = [x for kind, x in cell.steps if kind == "number"]
        if not all(map(math.isfinite, [*numbers, cell.constant])):
            raise InputError(f"The cost {where} is {value}; every cost must be finite.")
        return cell

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for kind, name in self.steps if kind == "column"))

    @property
    def constant(self) -> float:
        """Its value, or 0 if it reads a column."""
        if len(self.steps) == 1 and self.steps[0][0] == "number":
            return float(self.steps[0][1])
        return 0.0 if self.columns else float(self.value({}))

    @property
    def possible_columns(self) -> set[str]:
        """Every name that it may read, before it has met a table."""
        return {self.text, _linear(self.text)[0][1], *self.columns} if self.columns else set()

    def value(self, columns: Mapping[str, Any]) -> Any:
        return compute(self.steps, columns.__getitem__)

    def among(self, names: Sequence[str]) -> "Cell":
        """As read for a table with these names: `loss-1` is that column, if there is one."""
        if re.fullmatch(f"[+-]?{NUMBER}", self.text):
            return self
        return Cell(self.text, _read(self.text, tuple(names)))

    def _check_state(self) -> None:
        names_are_text = all(isinstance(name, str) for name in (self.text, *self.columns))
        value = self.value(dict.fromkeys(self.columns, 1.0))
        numbers = [x for kind, x in self.steps if kind == "number"] + [self.constant]
        require(
            names_are_text and isinstance(value, float) and all(map(math.isfinite, numbers)),
            "a cost is a finite number, a column or a formula",
        )


def linear_steps(column: str, scale: float, constant: float) -> Steps:
    scaled = (("number", scale), ("*", None)) if scale != 1 else ()
    return ("column", column), *scaled, *((("number", constant), ("+", None)) if constant else ())


def _linear(text: str) -> Steps:
    parts = _LINEAR.fullmatch(text)
    assert parts is not None  # Any text matches, if only as a column's name.
    scale = float(parts["before"] or 1) * float(parts["after"] or 1)
    constant = float(parts["first"] or 0) + float("".join((parts["last"] or "0").split()))
    return linear_steps(parts["column"], -scale if parts["sign"] == "-" else scale, constant)


@lru_cache(maxsize=256)
def _read(text: str, names: tuple[str, ...]) -> Steps:
    if text in names:
        return (("column", text),)
    linear = _linear(text)
    return linear if locate_one(linear[0][1], names) is not None else parse(text, names)


@lru_cache(256)  # A matrix of many classes repeats a few numbers.
def _number_cell(value: float) -> Cell:
    return Cell(plain_number(value, 10), (("number", value),))
