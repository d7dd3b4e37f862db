"""What a user can say about a file when it does not speak for itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from steelyard.errors import InputError, listed

_CHOICES = {
    "decimal": {".": ".", "point": ".", ",": ",", "comma": ","},
    "date_order": {"dmy": "dmy", "mdy": "mdy"},
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is left as None is worked out from the file.

    Parameters
    ----------
    sheet : str, optional
        The sheet of a workbook, by name or by position from 1.
    separator : str, optional
        The character between cells, or "tab".
    encoding : str, optional
        A Python codec name, such as "cp1251".
    header : bool, optional
        Whether a row of column names precedes the data.
    decimal : {"point", "comma", ".", ","}, optional
        Settles numbers such as `1,234`.
    date_order : {"dmy", "mdy"}, optional
        Settles dates such as `03/04/2026`.
    missing : sequence of str
        More words that stand for a missing value.
    categories : sequence of str
        Columns to read as categories, whatever they hold.
    table : str, optional
        A table or view of a database, perhaps as "schema.table".
    query : str, optional
        A SELECT statement, which a database runs, or DuckDB over files.
    history_table, history_query : str, optional
        The same for a log's history.
    """

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    categories: Sequence[str] = ()
    table: str | None = None
    query: str | None = None
    history_table: str | None = None
    history_query: str | None = None

    def of_history(self) -> "ReadOptions":
        return replace(self, table=self.history_table, query=self.history_query)

    def __post_init__(self) -> None:
        if self.table is not None and self.query is not None:
            raise InputError("Give the rows by a table's name or by a query, not both.")
        for option, choices in _CHOICES.items():
            if (given := getattr(self, option)) is not None:
                if str(given).lower() not in choices:
                    flag = option.replace("_", "-")
                    raise InputError(f"--{flag} cannot be {given!r}. Use one of {listed(choices)}.")
                object.__setattr__(self, option, choices[given.lower()])
        for option in ("missing", "categories"):
            words = getattr(self, option) or ()
            words = [words] if isinstance(words, str) else words
            object.__setattr__(self, option, tuple(str(word).strip() for word in words))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in "\"'\\\r\n\0"):
            raise InputError(f"--separator cannot be {mark!r}. Give one character, or 'tab'.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16, gbk or cp1252."
            ) from None
