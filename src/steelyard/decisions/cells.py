"""One cost: a number, a column, or a formula over columns."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

from steelyard._support.amounts import plain_number
from steelyard._support.names import locate
from steelyard._support.state import require
from steelyard.decisions import formulas
from steelyard.decisions.formulas import LONGEST, NUMBER, Steps
from steelyard.errors import InputError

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
            if len(text := str(value).strip()) > LONGEST:
                raise InputError(
                    f"The cost {where} has {len(text):,} characters; the limit is {LONGEST:,}. "
                    "Work it out in a column of the table, and give that column's name."
                ) from None
            try:
                cell = cls(text, formulas.parse(text))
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
        return formulas.compute(self.steps, columns.__getitem__)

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
    return linear if None not in locate([linear[0][1]], names) else formulas.parse(text, names)


@lru_cache(256)  # A matrix of many classes repeats a few numbers.
def _number_cell(value: float) -> Cell:
    return Cell(plain_number(value, 10), (("number", value),))
