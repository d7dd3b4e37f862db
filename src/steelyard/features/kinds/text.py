"""Words that someone wrote: a message, a claim, a merchant's name or a line of a log."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from steelyard._support.state import require, require_array
from steelyard.features.kinds.base import Column
from steelyard.features.text.characters import MEASURES, Characters, in_blocks, text_of
from steelyard.features.text.prose import is_prose
from steelyard.features.text.quotes import quotes
from steelyard.features.text.scorer import TextScorer
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.ngrams import BUCKETS, Int32s
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.values.columns import MISSING_TEXT

_MOST_COUNTED = 5000
_SYNTHETIC = ("It is not what you said", "Call 0800 123 NOW!", "这不是我的", "der de la en", None)
MOST_WORDS = 100


@dataclass(frozen=True, eq=False)
class CommonWords:
    """A 0/1 feature for each of the commonest words and pairs of words, known by their buckets."""

    buckets: Int32s

    @classmethod
    def fit(cls, texts: Iterable[str]) -> Self:
        counts = np.zeros(BUCKETS, np.intp)
        for block in in_blocks(texts):
            np.add.at(counts, block.bags()[0], 1)
        words = 2 * np.flatnonzero(counts[::2] >= FEWEST_ROWS)
        return cls(words[np.argsort(-counts[words], kind="stable")[:MOST_WORDS]].astype(np.int32))

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(f"word {at + 1}" for at in range(len(self.buckets)))

    def transform(self, texts: Characters) -> Floats:
        buckets, bounds = texts.bags()
        places = pd.Index(self.buckets).get_indexer(buckets)
        found = np.flatnonzero(places >= 0)
        present = np.zeros((len(bounds) - 1, len(self.buckets)))
        present[np.searchsorted(bounds, found, side="right") - 1, places[found]] = 1
        return present

    def _check_state(self) -> None:
        require_array(self.buckets, "the words' buckets", kind="i")
        require(len(np.unique(self.buckets)) == len(self.buckets), "common words are distinct")


class Fingerprint:
    """One number that tells a text from the others, so that copies of a row can be found."""

    parts = ("fingerprint",)

    def transform(self, texts: Characters) -> Floats:
        spans = (texts.points[start:stop] for start, stop in pairwise(texts.bounds.tolist()))
        return np.array([[zlib.crc32(points.data)] for points in spans], float)


@dataclass(frozen=True, eq=False)
class Text(Column):
    """Its features are a few measures of each cell, then what `words` makes of its n-grams."""

    words: CommonWords | TextScorer | Fingerprint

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
        """The cells as they are read, empty if missing."""
        missing = {*MISSING_TEXT, *self.format.missing}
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
        if isinstance(self.words, TextScorer) and (found := quotes(self.words, text, stakes)):
            return f"{self.name} has " + ", ".join(f'"{quote}"' for quote in found)
        return f"{self.name} has {len(text):,} {'characters' if len(text) > 1 else 'character'}"

    def synthetic_values(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [_SYNTHETIC[index] for index in rng.integers(0, len(_SYNTHETIC), rows)]
