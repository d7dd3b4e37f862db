"""What training showed of how a column is written, so that a lone cell can be read alike."""

from dataclasses import dataclass, replace
from typing import Self

from steelyard._support.state import require

#: What cells can be read as. `category` is text as it stands.
READINGS = ("number", "date", "time", "category")
CONVENTIONS = {"number": (".", ","), "date": ("dmy", "mdy")}
#: What a column's cells were: quantities, durations, only 0 and 1, or JSON's lists.
CONTENTS = ("", "amount", "duration", "flag", "list")


@dataclass(frozen=True)
class ColumnFormat:
    """The default knows nothing.

    Attributes
    ----------
    mark, convention : its cells had these marks, as the comma of `1,234` or the slash of
        `03/04/2026`, and were read with this decimal mark or date order.
    last_year : the end of the hundred years in which a two-digit year lies.
    missing : more words and codes that stand for no value.
    missing_in_files : the same, but not in frames.
    days_as_seconds : whether `30 days` is a duration, or else the number 30.
    ticks_in_files : whether a duration that a file stores counts in the file's unit, not seconds.
    content : one of `CONTENTS`. An amount takes no duration and no `true`; "" takes either.
    unit : the word after its numbers, as in `5 kg`; "" if they had none. None takes any one word.
    years : the first and the last year of nearly all its dates.
    zone : that of its dates, if they had any: a place's name, if their offsets may be its season's.
    optional : whether it is a key that records often lacked, and that a table may therefore lack.
    """

    mark: str = ""
    convention: str | None = None
    last_year: int | None = None
    missing: tuple[str, ...] = ()
    missing_in_files: tuple[str, ...] = ()
    days_as_seconds: bool = True
    ticks_in_files: bool = False
    content: str = ""
    unit: str | None = None
    years: tuple[int, int] | None = None
    zone: str = ""
    optional: bool = False

    def renewed(self) -> Self:
        """Without the ways of reading that only a model of format 1 has."""
        return replace(self, missing_in_files=(), days_as_seconds=True, ticks_in_files=False)

    def takes(self, content: str) -> bool:
        """Whether a cell of this content, such as `true` or `36:00:00`, is one of its numbers."""
        return self.content in ("", content)

    def convention_alone(self, kind: str, mark: str) -> str | None:
        """How to read a cell with this mark that has two readings, with no other cell to go by."""
        if self.convention and mark in self.mark:
            return self.convention
        return CONVENTIONS[kind][0] if mark == "." else None

    def _check_state(self) -> None:
        require(
            self.convention in (None, *CONVENTIONS["number"], *CONVENTIONS["date"])
            and self.last_year in (None, *range(1900, 2200))
            and self.content in CONTENTS,
            "a column's format has a known convention, year and content",
        )


UNKNOWN_FORMAT = ColumnFormat()


class Kind(str):
    """The name of a fitted column's kind, which also tells a reader how to read that column."""

    reads: str
    column_format: ColumnFormat

    @classmethod
    def of(cls, name: str, reads: str, format: ColumnFormat) -> Self:
        kind = cls(name)
        kind.reads, kind.column_format = reads, format
        return kind
