"""Numbers written out as amounts are, with no exponent."""

import math

import numpy as np


def plain_number(value: float, digits: int = 6) -> str:
    """With so many significant digits, but all of those before the point, and no exponent."""
    if not math.isfinite(value) or abs(value) >= 10**digits:
        return f"{value:.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def grouped_number(value: float, digits: int = 6) -> str:
    """The same with thousands marked. A size that no amount has keeps its exponent."""
    if value and not 1e-12 < abs(value) < 1e18:
        return f"{value:.{digits}g}"
    whole, point, decimals = plain_number(abs(value), digits).partition(".")
    return f"{'-' if value < 0 else ''}{int(whole):,}{point}{decimals}"
