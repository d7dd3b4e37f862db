"""When two spellings of a label, a category or a column name mean the same.

Each key below is looser than the one before it.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")
_NUMBER = re.compile(r"[-+]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[-+]\d\d)?", re.ASCII)
_DEBRIS = re.compile(r"[\0\x1a\u200b\ufeff]|^'(?=[-=+@])|(?<=[\w)])\.\s*$")
#: The words for yes and no, in small letters.
ANSWERS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
ANSWERS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
#: Those of them that any program takes for a digit. The others can be names, as `F` and `NO` are.
TRUTHS = {"true": "1", "false": "0"}


def tidy(name: object) -> str:
    """The key that `Yes` and ` Yes `, `1`, `+1` and `1.0`, or `1.5` and `1,5` share."""
    text = " ".join(unicodedata.normalize("NFC", str(name)).split())
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1]
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def fold(name: object) -> str:
    """Also `Yes` and `YES`."""
    return tidy(name).casefold()


def plain(name: object) -> str:
    """Also `good` and full-width `ｇｏｏｄ`, or `<=50K` and `<=50K.` with its full stop."""
    return fold(_DEBRIS.sub("", unicodedata.normalize("NFKC", str(name))))


def by_value(name: object) -> str:
    """Also what a program makes of a cell that it types: `02134` and 2134, or `true` and 1."""
    text = plain(name).removesuffix(" 00:00:00")
    if not _NUMBER.fullmatch(text):
        return TRUTHS.get(text, text)
    number = Decimal(text)
    # Seven digits are what a float32 keeps of a fraction.
    return str(int(number)) if number == int(number) else f"{float(number):.7g}"


def _as_words(name: object) -> str:
    """Also `card_age` and `Card Age`, as a header is retyped."""
    return plain(str(name).replace("_", " "))


class Names:
    """Finds a name by its exact spelling, else by the strictest key that only one name has."""

    def __init__(self, names: Iterable[object], *looser: Callable[[object], str]) -> None:
        self._names, self._keys = list(map(str, names)), (tidy, fold, plain, by_value, *looser)
        self._exact = {name: position for position, name in enumerate(self._names)}

    @cached_property
    def _by_key(self) -> dict[Callable[[object], str], dict[str, int | None]]:
        return {key: only_positions(self._names, key) for key in self._keys}

    def find(self, name: object) -> int | None:
        if (position := self._exact.get(str(name))) is not None:
            return position
        found = (positions.get(key(name)) for key, positions in self._by_key.items())
        return next((position for position in found if position is not None), None)


def only_positions(names: Iterable[str], key: Callable[[object], str]) -> dict[str, int | None]:
    """The position of the name with each key; None where several share it."""
    positions: dict[str, int | None] = {}
    for position, keyed in enumerate(map(key, names)):
        positions[keyed] = None if keyed in positions else position
    return positions


def locate(wanted: Sequence[object], names: Sequence[object]) -> list[int | None]:
    """The position of each wanted name: its exact spelling, else its only other spelling."""
    exact = {str(name): position for position, name in enumerate(names)}
    positions = [exact.get(str(name)) for name in wanted]
    if None not in positions:
        return positions
    unclaimed = sorted(set(range(len(names))).difference(positions))
    others = Names((names[position] for position in unclaimed), _as_words)
    for index, name in enumerate(wanted):
        if positions[index] is None and (found := others.find(name)) is not None:
            positions[index] = unclaimed[found]
    return positions


def locate_one(wanted: object, names: Sequence[object]) -> int | None:
    return locate([wanted], names)[0]


def find_spellings(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Each wanted name that `locate` finds, with its spelling among the names."""
    places = zip(wanted, locate(wanted, names), strict=True)
    return {name: names[at] for name, at in places if at is not None}
