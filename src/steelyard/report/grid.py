"""A table of texts, which the terminal and the page each lay out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from steelyard.decisions.slices import Estimate


@dataclass(frozen=True)
class Grid:
    """A row of two cells has a remark in place of its figures. A second line is an interval."""

    head: list[str]
    rows: list[list[str]]
    marked: tuple[int, ...] = ()


def with_interval(estimate: Estimate | None, spell: Callable[[float], str]) -> str:
    if estimate is None:
        return "n/a"
    value, low, high = map(spell, estimate)
    return value if low == high else f"{value}\n{low.removesuffix('%')} to {high}"


def estimate_as_data(key: str, estimate: Estimate | None) -> dict[str, Any]:
    return {key: estimate and estimate.value, f"{key}_interval": estimate and estimate[1:]}
