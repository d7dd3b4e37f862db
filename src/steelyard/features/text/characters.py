"""Cells as arrays of characters, folded so that case and width make no difference."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.ngrams import ALONE, DIGIT, LETTER, SPACE, Int32s, find_bags

#: As long as a cell of a file may be. The rest of a longer one is not read.
MOST_CHARACTERS = 1_000_000
_CHARACTERS_AT_ONCE = 250_000
#: Scripts without spaces: Thai and Lao, Burmese, Khmer, then Japanese and Chinese.
UNSPACED = ((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF))
_PLANE = 0x10000
MEASURES = ("length", "digits", "capitals")


def text_of(cell: Any) -> str:
    """Empty if missing."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    elif not isinstance(cell, str):
        # A frame may hold the message `42` as the number 42.0.
        cell = "" if pd.isna(cell) is True else str(cell).removesuffix(".0")
    return unicodedata.normalize("NFC", cell[:MOST_CHARACTERS].strip())


@cache
def _tables() -> tuple[Int32s, NDArray[np.uint8], NDArray[np.bool_]]:
    """For each character of the first plane: its folded form, its type, and if it is a capital."""
    characters = list(map(chr, range(_PLANE)))
    forms = (unicodedata.normalize("NFKC", x).casefold() for x in characters)
    folded = np.array([ord(x) if len(x) == 1 else at for at, x in enumerate(forms)], np.int32)
    folded[[0x2018, 0x2019]] = ord("'")
    categories = np.array(list(map(unicodedata.category, characters)))
    major = categories.astype("U1")
    types = np.full(_PLANE, ALONE, np.uint8)
    types[(major == "L") | (major == "M")] = LETTER
    for first, last in UNSPACED:
        types[first : last + 1] = ALONE
    types[categories == "Nd"] = DIGIT
    types[(major == "Z") | (categories == "Cc") | (categories == "Cf")] = SPACE
    types = types[np.minimum(folded, _PLANE - 1)]
    folded[types == SPACE] = ord(" ")
    return folded, types, categories == "Lu"


@dataclass(frozen=True, eq=False)
class Characters:
    """Some texts end to end, with their `bounds`. A character keeps its place when it is folded."""

    points: Int32s
    types: NDArray[np.uint8]
    capitals: NDArray[np.bool_]
    bounds: Ints

    @classmethod
    def of(cls, texts: list[str]) -> Self:
        raw = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
        (folded, types, capitals), at = _tables(), np.minimum(raw, _PLANE - 1)
        points = np.where(raw < _PLANE, folded[at], raw)
        return cls(points, types[at], capitals[at], np.cumsum([0, *map(len, texts)]))

    def bags(self) -> tuple[Int32s, Ints]:
        """The distinct buckets of each text's n-grams, and their bounds."""
        return find_bags(self.points, self.types, self.bounds)  # type: ignore[no-any-return]

    def measures(self) -> Floats:
        """The log of each text's length, and its shares of digits and capitals; NaN if empty."""
        visible, digits, capitals = (
            np.diff(np.searchsorted(np.flatnonzero(marked), self.bounds))
            for marked in (self.types != SPACE, self.types == DIGIT, self.capitals)
        )
        length = np.where(visible > 0, visible, np.nan)
        return np.column_stack([np.log(length), digits / length, capitals / length])


def in_blocks(texts: Iterable[str]) -> Iterator[Characters]:
    """The texts in order, so few at a time that memory does not depend on how many they are."""
    block, size = [], 0
    for text in texts:
        block.append(text)
        size += len(text) + 10
        if size >= _CHARACTERS_AT_ONCE:
            yield Characters.of(block)
            block, size = [], 0
    if block:
        yield Characters.of(block)
