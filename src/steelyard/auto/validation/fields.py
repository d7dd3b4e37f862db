"""A table's columns as the checks see them: one number a row, and what the name suggests."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from steelyard.auto.validation.label_tests import NEARLY_ALL
from steelyard.features.kinds import Column, Date
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan
from steelyard.values.epochs import common_unix_unit

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A name only proposes. What is done with a number is settled by the rows.
_NAMING = _words("id uid uuid guid key no nr num number ref code hash name index row")
_INDIVIDUALS = _words(
    "customer cust client user member patient subject person participant student employee "
    "applicant borrower claimant subscriber visitor driver holder household account card policy "
    "order session device email phone ip terminal machine sensor host vehicle"
)
_CATEGORIES = _words(
    "country state region county district city zip zipcode postcode product prod item sku brand "
    "model shop store branch merchant supplier site station origin dest category type department"
)
_TIMES = _words("t date time datetime timestamp ts dt day week month period step at elapsed")
_EVENTS = _words("event order transaction txn payment purchase sale invoice created claim visit")
_ATTRIBUTES = _words("birth birthdate born dob since opened signup joined hired due first last")


@dataclass(frozen=True, eq=False)
class Field:
    """One column. `values` are its numbers, days or level codes, NaN where missing.

    `kind` is `number`, `date`, `category`, or `other` if only its presence and repeats count.
    """

    name: str
    kind: str
    values: Floats
    column: Column | None = None

    @classmethod
    def of(cls, column: Column, cells: pd.Series) -> "Field":
        if isinstance(column, Date):
            return cls(column.name, "date", column.seconds(cells)[0] / 86_400, column)
        if column.is_amount:
            return cls(column.name, "number", column.encode(cells)[:, 0], column)
        if not column.levels or len(column.parts) > 1:
            empty = cells.isna() | (cells.astype(object) == "")
            return cls(
                column.name, "other", np.where(empty, np.nan, pd.factorize(cells)[0]), column
            )
        codes = column.encode(cells)[:, 0]
        # A schema keeps only so many levels.
        beyond = np.isnan(codes) & ~column.is_missing(cells, codes)
        codes[beyond] = len(column.levels) + pd.factorize(cells[beyond])[0]
        return cls(column.name, "category", codes, column)

    def take(self, rows: Ints) -> "Field":
        return replace(self, values=self.values[rows])

    @property
    def levels(self) -> tuple[str, ...]:
        """The text of each level code."""
        return self.column.levels if self.column and self.kind == "category" else ()

    @cached_property
    def days(self) -> Floats | None:
        """Since 1970, if the values are dates or Unix times."""
        if self.kind != "number":
            return self.values if self.kind == "date" else None
        if not (unit := common_unix_unit(self.distinct)):
            return None
        span = TimeSpan.of(self.values)  # Amounts and serial numbers as large vary far more.
        return self.values / unit / 86_400 if span.length < 0.3 * span.first else None

    @cached_property
    def _counted(self) -> tuple[Floats, Ints, Ints]:
        return np.unique(self.values, return_inverse=True, return_counts=True)

    @property
    def distinct(self) -> Floats:
        """The values in order. NaN is one of them, and comes last."""
        return self._counted[0]

    @property
    def places(self) -> Ints:
        """Each row's position among `distinct`."""
        return self._counted[1]

    @property
    def counts(self) -> Ints:
        return self._counted[2]

    @property
    def is_whole(self) -> bool:
        known = self.distinct[~np.isnan(self.distinct)]
        return self.kind == "number" and bool((np.isfinite(known) & (known == known.round())).all())

    @property
    def is_discrete(self) -> bool:
        return self.kind == "category" or self.is_whole

    @cached_property
    def words(self) -> list[str]:
        return [word.casefold() for word in _WORD.findall(self.name)]

    @property
    def _subject(self) -> str:
        """What the column is of: `customer` in `customer_id`, but `age` in `customer_age`."""
        words = (word for word in reversed(self.words) if word not in _NAMING)
        return next(words, "").removesuffix("id")

    @property
    def named_as_id(self) -> bool:
        return bool(_NAMING.intersection(self.words[-1:]))

    @property
    def named_as_individual(self) -> bool:
        return self._subject in _INDIVIDUALS if self._subject else "id" in self.words

    @property
    def named_as_category(self) -> bool:
        return self._subject in _CATEGORIES

    @property
    def named_as_time(self) -> bool:
        """Like `timestamp`, `day_no` or `order_date`, but not `delivery_time` or `last_order`."""
        words = set(self.words) - _NAMING
        return bool(words & _TIMES) and words <= _TIMES | _EVENTS

    @property
    def named_as_attribute(self) -> bool:
        return bool(_ATTRIBUTES.intersection(self.words))


def ends_abruptly(values: Floats) -> bool:
    """Times and serial numbers go on until the data was taken. A measurement thins out."""
    lower, upper, high, highest = np.quantile(values[np.isfinite(values)], [0.25, 0.75, 0.9, 0.99])
    return bool(highest - high <= 0.28 * (upper - lower))


def depends_on(field: Field, other: Field) -> bool:
    """Whether nearly every row has the value of `field` that its value of `other` usually has."""
    typical = np.zeros(len(other.distinct), dtype=np.intp)
    typical[other.places] = field.places
    return bool(np.mean(typical[other.places] == field.places) >= NEARLY_ALL)
