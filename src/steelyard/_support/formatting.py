"""Numbers and text, made fit to print."""

import math
import re

# Control characters other than the line feed, lone surrogates, and overrides of text direction.
_CONTROL_CODES = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202d\u202e\ufffe\uffff]")
_PASSWORD = re.compile(r"(?i)(?<=:/)(/?[^\s:/]*:).*(?=@)|((?:password|pwd)(?:=|%3D))[^\s&;']+")


def plain_number(value: float, digits: int = 6) -> str:
    """With so many significant digits, but all of those before the point, and no exponent."""
    import numpy as np  # The commands' help needs this module, and must start quickly.

    if not math.isfinite(value) or abs(value) >= 10**digits:
        return f"{value:.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def grouped_number(value: float, digits: int = 6) -> str:
    """The same with thousands marked. A size that no amount has keeps its exponent."""
    if value and not 1e-12 < abs(value) < 1e18:
        return f"{value:.{digits}g}"
    whole, point, decimals = plain_number(abs(value), digits).partition(".")
    return f"{'-' if value < 0 else ''}{int(whole):,}{point}{decimals}"


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def without_passwords(text: object) -> str:
    """The text with `***` for the password of each URL in it, also if that was taken for a path."""
    return _PASSWORD.sub(r"\1\2***", str(text))


def inert(text: object) -> str:
    """The text with every character that could control a terminal escaped."""
    return _CONTROL_CODES.sub(lambda found: ascii(found[0])[1:-1], str(text))
