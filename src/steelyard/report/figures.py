"""Numbers, users' names and tables as a reader sees them."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from steelyard._support.formatting import inert, percent
from steelyard.decisions.limits import Limit

_WIDTH = 96


@dataclass(frozen=True)
class Grid:
    """A row of two cells has a remark in place of its figures. A second line is an interval."""

    head: list[str]
    rows: list[list[str]]
    marked: tuple[int, ...] = ()

    @classmethod
    def of(cls, name: str, rows: dict[str, dict[str, str]]) -> "Grid":
        """From each row's cells by heading. `name` heads the rows' own names."""
        head = next(iter(rows.values()))
        return cls([name, *head], [[row, *cells.values()] for row, cells in rows.items()])


@dataclass(frozen=True)
class Tile:
    name: str
    figure: str
    detail: str


def amount(value: float, like: float | None = None) -> str:
    """A cost with three or four digits, and as many decimals as `like` would get."""
    size = abs(value if like is None else like) or abs(value)
    decimals = min(10, max(0, 2 - math.floor(math.log10(size)) + (size >= 1))) if size else 0
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def rows_of(value: float) -> str:
    return "1 row" if count(value) == "1" else f"{count(value)} rows"


def share(part: float | None, whole: float = 1.0) -> str:
    if part is None or not whole or math.isnan(part):
        return "n/a"
    points = round(100 * part / whole, 6) + 0.0
    if 0 < abs(points) < 1:
        return f"{float(f'{points:.2g}'):f}".rstrip("0").rstrip(".") + "%"
    return f"{min(points, 99.9) if points < 100 else points:,.1f}%"  # Nearly all is not all.


def limit(limits: Sequence[Limit]) -> str:
    def worded(one: Limit) -> str:
        size = percent(one.amount) if one.is_share else rows_of(one.amount)
        period = {None: "", "hour": " an hour"}.get(one.period, f" a {one.period}")
        return size + period + ("" if one.action is None else f" for {str(one.action)!r}")

    return " and ".join(map(worded, limits)) or "no limit"


def short(name: object, most: int = 32) -> str:
    """A user's name on one short line."""
    text = inert(" ".join(str(name).split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def some(texts: Iterable[str], most: int, joint: str = ", ") -> str:
    """The first few, and how many more there are."""
    shown = list(texts)
    return joint.join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")


def wrapped(text: str, first: str = "") -> str:
    indent = " " * len(first)
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )


def aligned(pairs: dict[str, str]) -> str:
    """Names and their texts in two columns. A name with no text is left out."""
    shown = {name: text for name, text in pairs.items() if text}
    width = max(map(len, shown))
    return "\n".join(wrapped(text, f"  {name:{width}}  ") for name, text in shown.items())
