"""Numbers and users' names as a reader sees them."""

import math
from collections.abc import Sequence

from steelyard._support.inert import inert
from steelyard.decisions.limits import Limit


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
    percent = round(100 * part / whole, 6) + 0.0
    if 0 < abs(percent) < 1:
        return f"{float(f'{percent:.2g}'):f}".rstrip("0").rstrip(".") + "%"
    return f"{min(percent, 99.9) if percent < 100 else percent:,.1f}%"  # Nearly all is not all.


def limit(limits: Sequence[Limit]) -> str:
    def worded(one: Limit) -> str:
        size = f"{100 * one.amount:.6g}%" if one.is_share else rows_of(one.amount)
        period = {None: "", "hour": " an hour"}.get(one.period, f" a {one.period}")
        return size + period + ("" if one.action is None else f" for {str(one.action)!r}")

    return " and ".join(map(worded, limits)) or "no limit"


def short(name: object, most: int = 32) -> str:
    """A user's name on one short line."""
    text = inert(" ".join(str(name).split()))
    return text if len(text) <= most else text[: most - 1] + "…"
