"""The part that each column plays, as a user names it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from datetime import timedelta
from numbers import Integral
from typing import Any, Literal, Self

#: A column's name, or its position.
ColumnKey = str | int


@dataclass(frozen=True)
class ColumnRoles:
    """Each field is the parameter of `AutoCostClassifier` with its name, and is described there.

    A role for several columns takes None, one column or several, and holds a tuple.
    """

    drop: tuple[ColumnKey, ...] = field(default=(), metadata={"option": "--drop"})
    keep: tuple[ColumnKey, ...] = field(default=(), metadata={"option": "--keep"})
    recurring: tuple[ColumnKey, ...] = field(default=(), metadata={"option": "--recurring"})
    text: tuple[ColumnKey, ...] = field(default=(), metadata={"option": "--text"})
    entities: tuple[ColumnKey, ...] = field(default=(), metadata={"option": "--entity"})
    #: None to look for a time column, False if the rows have no order.
    time: ColumnKey | Literal[False] | None = field(default=None, metadata={"option": "--time"})
    label_time: str | None = field(default=None, metadata={"option": "--label-time"})
    label_delay: str | float | timedelta | None = None

    def __post_init__(self) -> None:
        for role in fields(self):
            if role.default == ():
                object.__setattr__(self, role.name, _column_keys(getattr(self, role.name)))

    @classmethod
    def of(cls, estimator: object) -> Self:
        """From an estimator's parameters."""
        return cls(**{role.name: getattr(estimator, role.name) for role in fields(cls)})

    def parameters(self) -> dict[str, Any]:
        """For an estimator's constructor."""
        given = {role.name: getattr(self, role.name) for role in fields(self)}
        return {name: list(x) or None if isinstance(x, tuple) else x for name, x in given.items()}

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each column that a role gives by name, after that role's option on the command line."""
        for role in fields(self):
            if option := role.metadata.get("option"):
                keys = _column_keys(getattr(self, role.name))
                yield from ((option, key) for key in keys if isinstance(key, str))

    @property
    def is_log(self) -> bool:
        """Whether the rows are events, from whose history features are to be made."""
        return bool(self.entities) or self.label_delay is not None or self.label_time is not None


def _column_keys(given: Any) -> tuple[ColumnKey, ...]:
    """From None, one name or position, or several."""
    if given is None:
        return ()
    return (given,) if isinstance(given, str | Integral) else tuple(given)  # type: ignore[return-value]
