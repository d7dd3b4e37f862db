"""What training showed of how a column is written, so that a lone cell can be read alike."""

from dataclasses import dataclass
from typing import Self

from steelyard._support.state import require

#: What cells can be read as. `category` is text as it stands.
READINGS = ("number", "date", "time", "category")
CONVENTIONS = {"number": (".", ","), "date": ("dmy", "mdy")}


@dataclass(frozen=True)
class ColumnFormat:
    """The default knows nothing.

    Attributes
    ----------
    mark, convention : cells that can be read in two ways had this mark, as the comma of `1,234`
        or the slash of `03/04/2026`, and were settled by this decimal mark or date order.
    last_year : the end of the hundred years in which a two-digit year lies.
    missing : more words and codes that stand for no value.
    missing_in_files : the same, but not in frames.
    days_as_seconds : whether `30 days` is a duration, or else the number 30.
    ticks_in_files : whether a duration that a file stores counts in the file's unit, not seconds.
    """

    mark: str = ""
    convention: str | None = None
    last_year: int | None = None
    missing: tuple[str, ...] = ()
    missing_in_files: tuple[str, ...] = ()
    days_as_seconds: bool = True
    ticks_in_files: bool = False

    def _check_state(self) -> None:
        require(
            self.convention in (None, *CONVENTIONS["number"], *CONVENTIONS["date"])
            and self.last_year in (None, *range(1900, 2200)),
            "a column's habits have a known convention and year",
        )


NO_HABITS = ColumnFormat()


class Kind(str):
    """The name of a fitted column's kind, which also tells a reader how to read that column."""

    reads: str
    habits: ColumnFormat

    @classmethod
    def of(cls, name: str, reads: str, habits: ColumnFormat) -> Self:
        kind = cls(name)
        kind.reads, kind.habits = reads, habits
        return kind
