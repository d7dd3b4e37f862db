"""When two spellings of a label, a category or a column name mean the same."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")


def fold(name: object) -> str:
    """The key that `Yes` and ` YES `, `1`, `+1` and `1.0`, or `1.5` and `1,5` share."""
    text = " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1]
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def locate(wanted: Sequence[object], names: Sequence[object]) -> list[int | None]:
    """The position of each wanted name: its exact spelling, else its only other spelling."""
    exact = {str(name): position for position, name in enumerate(names)}
    positions = [exact.get(str(name)) for name in wanted]
    if None not in positions:
        return positions
    unclaimed: dict[str, list[int]] = {}
    for position in set(range(len(names))).difference(positions):
        unclaimed.setdefault(fold(names[position]), []).append(position)
    for index, name in enumerate(wanted):
        if positions[index] is None and len(others := unclaimed.get(fold(name), [])) == 1:
            positions[index] = others[0]
        elif positions[index] is None and isinstance(name, int | float | np.number | np.bool_):
            # As in Python, True is 1 and False is 0.
            equal = (at for group in unclaimed.values() for at in group if names[at] == name)
            positions[index] = next(equal, None)
    return positions
