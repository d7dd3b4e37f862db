"""Features of texts that need no labels."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from steelyard._support.state import require, require_array
from steelyard.features.text.characters import Characters, in_blocks
from steelyard.numerics.arrays import Floats
from steelyard.numerics.ngrams import BUCKETS, Int32s
from steelyard.numerics.privacy import FEWEST_ROWS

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
        spans = pairwise(texts.bounds.tolist())
        return np.array(
            [[zlib.crc32(texts.points[start:stop].data)] for start, stop in spans], float
        )
