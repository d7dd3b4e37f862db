"""Words that someone wrote: a message, a claim, a merchant's name or a line of a log."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steelyard.features.kinds.base import Column
from steelyard.features.text.characters import MEASURES, in_blocks, text_of
from steelyard.features.text.prose import is_prose
from steelyard.features.text.reader import Reader, quotes
from steelyard.features.text.unlabelled import CommonWords, Fingerprint
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.columns import MISSING_TEXT

_MOST_COUNTED = 5000
_SYNTHETIC = ("It is not what you said", "Call 0800 123 NOW!", "这不是我的", "der de la en", None)


@dataclass(frozen=True, eq=False)
class Text(Column):
    """Its features are a few measures of each cell, then what `words` makes of its n-grams."""

    words: CommonWords | Reader | Fingerprint

    kind, reads = "text", "category"

    @classmethod
    def suits(cls, values: pd.Series) -> bool:
        return is_prose(values)

    @classmethod
    def fit(cls, name: str, values: pd.Series, codes: Ints | None = None) -> Self:
        counted = values.iloc[:: 1 + len(values) // _MOST_COUNTED]
        return cls(name, CommonWords.fit(text_of(cell)[:2000] for cell in counted))

    @cached_property
    def parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*MEASURES, *self.words.parts)

    def texts(self, cells: Iterable[Any]) -> Iterator[str]:
        """The cells as they are read, empty for a gap."""
        missing = {*MISSING_TEXT, *self.habits.missing}
        return ("" if text in missing else text for text in map(text_of, cells))

    def encode(self, values: Iterable[Any]) -> Floats:
        blocks = in_blocks(self.texts(values))
        encoded = [np.hstack([block.measures(), self.words.transform(block)]) for block in blocks]
        return np.vstack([np.empty((0, len(self.parts))), *encoded])

    def encode_cell(self, cell: Any) -> list[float]:
        return list(self.encode([cell])[0])

    def first_part(self, values: pd.Series) -> Floats:
        return np.fromiter((len(text) or np.nan for text in self.texts(values)), float)

    def worded(self, cell: Any, stakes: Floats) -> str:
        (text,) = self.texts([cell])
        if not text:
            return f"{self.name} is missing"
        if isinstance(self.words, Reader) and (found := quotes(self.words, text, stakes)):
            return f"{self.name} has " + ", ".join(f'"{quote}"' for quote in found)
        return f"{self.name} has {len(text):,} character" + "s" * (len(text) > 1)

    def made_up(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [_SYNTHETIC[index] for index in rng.integers(0, len(_SYNTHETIC), rows)]
