"""A table's columns as the checks see them: one number a row, and what the name suggests."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from steelyard.features.kinds import Column, Date
from steelyard.numerics.arrays import Floats, Ints

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NAMING = _words("id uid uuid guid key no nr num number ref code hash name token index idx")
_INDIVIDUALS = _words(
    "customer cust client user member patient subject person participant respondent individual "
    "student pupil employee applicant borrower claimant subscriber visitor guest buyer shopper "
    "donor player driver holder cardholder policyholder insured passenger household family "
    "account acct acc card policy contract loan case claim order session device email phone ip "
    "animal specimen speaker author serial msisdn iban kunde kunden cliente usuario"
)
_CATEGORIES = _words(
    "country nation nationality state province region county district city town area zone zip "
    "zipcode postcode postal product prod item sku article brand make model shop store outlet "
    "branch merchant retailer supplier vendor site location plant warehouse station airport "
    "origin dest destination route carrier category cat type kind class group segment sector "
    "industry mcc department dept occupation job language currency channel service diagnosis "
    "icd drug procedure port protocol plan tariff bank hospital school"
)
_ACTORS = _words("terminal merchant atm machine sensor host server turbine pump vehicle meter")
_TIMES = _words(
    "t date time datetime timestamp ts dt day week month period step epoch tick at on utc when "
    "datum zeit fecha data unix elapsed seconds"
)
_EVENTS = _words(
    "event order ordered transaction trans txn tx payment paid purchase sale invoice booking "
    "booked created posted logged log recorded record observed observation measured sent "
    "received submitted reported claim application applied visit admission departure snapshot"
)
_ATTRIBUTES = _words(
    "birth birthday birthdate born dob bday geburtsdatum nacimiento naissance since opened open "
    "signup joined join registered registration hired hire founded built manufactured installed "
    "expiry expires expiration maturity due first last previous prev"
)


@dataclass(frozen=True, eq=False)
class Field:
    """One column. `values` are its numbers, days or level codes, with NaN for a gap.

    `kind` is `number`, `date`, `category`, or `other` if only its gaps are looked at.
    """

    name: str
    kind: str
    values: Floats
    #: The text of each level code, for messages.
    levels: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: Column, cells: pd.Series) -> "Field":
        if isinstance(column, Date):
            return cls(column.name, "date", column.seconds(cells)[0] / 86_400)
        if column.is_amount:
            return cls(column.name, "number", column.encode(cells)[:, 0])
        if not column.levels or len(column.parts) > 1:
            gaps = cells.isna() | (cells.astype(object) == "")
            return cls(column.name, "other", np.where(gaps, np.nan, pd.factorize(cells)[0]))
        codes = column.encode(cells)[:, 0]
        # A schema keeps only so many levels.
        beyond = np.isnan(codes) & ~column.gaps(cells, codes)
        codes[beyond] = len(column.levels) + pd.factorize(cells[beyond])[0]
        return cls(column.name, "category", codes, column.levels)

    def take(self, rows: Ints) -> "Field":
        return replace(self, values=self.values[rows])

    @cached_property
    def _counted(self) -> tuple[Floats, Ints, Ints]:
        return np.unique(self.values, return_inverse=True, return_counts=True)

    @property
    def distinct(self) -> Floats:
        """The values in order. A gap is one of them, and comes last."""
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

    @cached_property
    def words(self) -> list[str]:
        return [word.casefold() for word in _WORD.findall(self.name)]

    @property
    def _subject(self) -> str | None:
        """What the column is of: `customer` in `customer_id`, but `age` in `customer_age`."""
        return next((word for word in reversed(self.words) if word not in _NAMING), None)

    @property
    def named_as_id(self) -> bool:
        return bool({"id", "uid", "uuid", "guid", "key"}.intersection(self.words[-1:]))

    @property
    def named_as_individual(self) -> bool:
        if self._subject is None:
            return self.named_as_id
        counts = self.words[0] in ("n", "num", "number", "no", "nr") and len(self.words) > 1
        return not counts and self._subject.removesuffix("id") in _INDIVIDUALS

    @property
    def named_as_category(self) -> bool:
        subject = self._subject or ""
        return bool({subject, subject.removesuffix("id")} & _CATEGORIES)

    @property
    def named_as_actor(self) -> bool:
        """Like `terminal` or `machine_id`: it may be a category, but it has a history."""
        return (self._subject or "").removesuffix("id") in _ACTORS

    @property
    def named_as_time(self) -> bool:
        """Like `timestamp`, `day_no` or `order_date`, but not `delivery_time` or `last_order`."""
        words = set(self.words) - _NAMING
        return bool(words & _TIMES) and words <= _TIMES | _EVENTS

    @property
    def named_as_attribute(self) -> bool:
        return bool(_ATTRIBUTES.intersection(self.words))


def depends_on(field: Field, other: Field) -> bool:
    """Whether nearly every row has the value of `field` that its value of `other` usually has."""
    usual = np.zeros(len(other.distinct), dtype=np.intp)
    usual[other.places] = field.places
    return bool(np.mean(usual[other.places] == field.places) >= 0.98)
