"""One of a set of levels."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from steelyard._support.names import TRUTHS, by_value, fold, only_positions, plain, tidy
from steelyard.errors import listed, warn
from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.values.cells import BLANKS, decoded, value_text
from steelyard.values.columns import MISSING_TEXT

MOST_LEVELS = 50_000
#: The last level, if training had enough rows of levels too rare to name. Unseen ones join it.
RARE = "(rare levels)"
_MOST_LEVELS_TO_QUOTE = 12
_LONGEST_ID_SHOWN = 8
_SAME_ANSWER = TRUTHS | {digit: word for word, digit in TRUTHS.items()}
_WHOLE_SECOND = re.compile(r"(\d\d:\d\d:\d\d)\.0+")
# A spelling is common with the first many rows and that share of its word's, or with the second.
_FEW_ROWS, _SMALL_SHARE, _MANY_ROWS = 5, 0.05, 100
_BY_CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class Category(Column):
    """A level that training never saw is `RARE` if there is such a level, and else missing.

    Attributes
    ----------
    levels : commonest first. They are folded, unless their spellings are kept apart.
    matches_loosely : whether a value may also find its level by `plain` or `by_value`.
    spellings : training's other ways to write a level, beyond capitals from A to Z. They serve
        programs that look levels up in a list.
    sizes : each level's rows in training. Not saved.
    """

    levels: tuple[str, ...] = ()  # type: ignore[misc]
    matches_loosely: bool = True
    spellings: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()

    kind = reads = "category"
    _not_saved = ("sizes",)

    @classmethod
    def fit(cls, name: str, values: pd.Series, codes: Ints | None = None) -> Self:
        positions, distinct = pd.factorize(values)
        spellings = np.array([*map(_spelling, distinct.tolist()), ""], object)
        counts: Counter[str] = Counter()
        for spelling, count in zip(spellings, np.bincount(positions + 1)[1:], strict=False):
            counts[spelling] += int(count)
        words: dict[str, list[str]] = {}
        for spelling in sorted(counts.keys() - {""}, key=lambda text: (-counts[text], text)):
            words.setdefault(plain(spelling), []).append(spelling)

        common = (_common(word, counts) for word in words.values())
        variants = [own for own in common if len(own) > 1]
        apart: set[str] = set()
        if variants and (codes is None or _classes_differ(variants, spellings, positions, codes)):
            apart = apart.union(*variants)
        sizes: Counter[str] = Counter()
        for word in words.values():
            main = word[0] if word[0] in apart else fold(word[0])
            for spelling in word:
                sizes[spelling if spelling in apart else main] += counts[spelling]
        _warn_of_merging(name, list(words.values()), apart, counts)
        levels = tuple(sorted(sizes, key=lambda x: (-sizes[x], x))[:MOST_LEVELS])
        column = cls(name, levels, sizes=tuple(sizes[level] for level in levels))
        written = zip(distinct.tolist(), spellings, strict=False)
        return column._with_spellings({x for x, tidied in written if tidied in counts})

    def without_rare_levels(self, fewest: int) -> Self:
        count = sum(size >= fewest for size in self.sizes)
        if count == len(self.sizes):
            return self
        spellings = tuple(x for x in self.spellings if self._known_code(x) < count)
        pooled = (RARE,) if sum(self.sizes[count:]) >= fewest else ()
        return replace(self, levels=self.levels[:count] + pooled, spellings=spellings, sizes=())

    @property
    def rare_code(self) -> float:
        return len(self.levels) - 1 if self.levels[-1:] == (RARE,) else np.nan

    @property
    def named_levels(self) -> tuple[str, ...]:
        return self.levels if np.isnan(self.rare_code) else self.levels[:-1]

    @cached_property
    def missing_texts(self) -> tuple[str, ...]:
        return (*MISSING_TEXT, *self.format.missing)

    def _with_spellings(self, written: set[Any]) -> Self:
        texts = (x for x in written if isinstance(x, str) and x not in self._codes)
        odd = (x for x in texts if not (x.isascii() and x.lower() in self._codes))
        known = sorted(x for x in odd if not np.isnan(self._known_code(x)))
        return replace(self, spellings=tuple(known[:MOST_LEVELS]))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _other_codes(self) -> dict[Any, dict[str, Any]]:
        """By ever looser keys. Of spellings that are kept apart, a stray one gets the commonest."""
        rarest_first = list(enumerate(self.levels))[::-1]
        folded = {fold(level): code for code, level in rarest_first}
        answers = {_SAME_ANSWER[x]: folded[x] for x in _SAME_ANSWER if x in folded}
        times = {found[1]: folded[x] for x in folded if (found := _WHOLE_SECOND.fullmatch(x))}
        loose: dict[Any, dict[str, Any]] = {
            plain: {plain(level): code for code, level in rarest_first},
            by_value: only_positions(self.levels, by_value),
        }
        return {fold: answers | times | folded} | (loose if self.matches_loosely else {})

    def encode(self, values: pd.Series) -> Floats:
        try:
            positions, distinct = pd.factorize(values)
        except TypeError:  # Lists, which a file's reader gives as text.
            positions, distinct = pd.factorize(values.map(value_text, na_action="ignore"))
        return np.array([*map(self._code_of, distinct.tolist()), np.nan])[positions, None]

    def encode_cell(self, cell: Any) -> list[float] | None:
        if isinstance(cell, str | int):
            return [self._code_of(cell)]
        return [np.nan] if cell is None or cell is np.nan else None

    def first_part(self, values: pd.Series) -> Floats:
        """For drift, a level is either known by name or new."""
        codes = self.encode(values)[:, 0]
        return np.where(codes == self.rare_code, np.nan, codes)

    def _code_of(self, value: Any) -> float:
        text = decoded(value) if isinstance(value, bytes) and self.matches_loosely else str(value)
        code = self._known_code(text)
        return code if code == code or text.strip(BLANKS) in self.missing_texts else self.rare_code

    def _known_code(self, text: str) -> float:
        code = self._codes.get(text)
        if code is None:
            code = self._codes.get(tidy(text))
        if code is not None:
            return code
        found = (codes.get(key(text)) for key, codes in self._other_codes.items())
        return next((code for code in found if code is not None), np.nan)

    def is_missing(self, values: pd.Series, first_part: Floats) -> Flags:
        missing = np.isnan(first_part)
        uncoded = values[missing].astype(object)
        words = uncoded.astype(str).str.strip(BLANKS).isin(self.missing_texts)
        missing[missing.copy()] = uncoded.isna() | words
        return missing

    def synthetic_values(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        common = self.named_levels[:20] or ("example-1",)
        return [common[index] for index in rng.integers(0, len(common), rows)]


@dataclass(frozen=True, eq=False)
class Identifier(Category):
    """Ids, whose `levels` are salted hashes. Capitals count, as `001Kx` and `001KX` may differ."""

    salt: str = ""

    @classmethod
    def fit(cls, name: str, values: pd.Series, codes: Ints | None = None) -> Self:
        sizes: Counter[str] = Counter()
        for value, size in values.value_counts(sort=False).items():
            if size and (key := _id_key(value)):
                sizes[key] += size
        keys = sorted(sizes, key=lambda x: (-sizes[x], x))[:MOST_LEVELS]
        # From the table, so that a seed gives one model and two tables' hashes cannot be joined.
        content = repr([name, len(values), *(x for x in keys if sizes[x] >= FEWEST_ROWS)])
        salt = _hashed(content, "")
        hashes = sorted((-sizes[key], _hashed(key, salt)) for key in keys)
        levels, counts = tuple(x for _, x in hashes), tuple(-size for size, _ in hashes)
        return cls(name, levels, sizes=counts, salt=salt)

    @property
    def named_levels(self) -> tuple[str, ...]:
        return ()

    def worded(self, cell: Any, stakes: Floats) -> str:
        """A service stores its reasons, so a long id shows only its end, as on a receipt."""
        text = "" if pd.isna(cell) else _spelling(cell)
        if len(text) <= _LONGEST_ID_SHOWN:
            return super().worded(cell, stakes)
        return f"{self.name} ends in {text[-4:]}"

    def _known_code(self, text: str) -> float:
        return self._codes.get(_hashed(_id_key(text), self.salt), np.nan)


def _id_key(value: Any) -> str:
    """An id is the same whether a program typed it as text or as a number."""
    text = _spelling(value)
    return text.lstrip("0") or "0" if text.isdecimal() else text


def _hashed(text: str, salt: str) -> str:
    return hashlib.blake2b((salt + text).encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _warn_of_merging(
    name: str, words: list[list[str]], apart: set[str], counts: Counter[str]
) -> None:
    """A model keeps its warnings, so they quote no rare level and nothing that may be an id."""
    strays = [(x, word[0]) for word in words for x in word[1:] if x not in apart]
    if not strays:
        return
    merged = f"{len(strays):,} in all"
    quoted = [(x, main) for x, main in strays if counts[main] >= FEWEST_ROWS]
    if quoted and len(words) <= _MOST_LEVELS_TO_QUOTE:
        others, mains = zip(*quoted, strict=True)
        merged = f"{listed(others, 3)} with {listed(mains[:3])}"
    warn(
        f"In column {name!r}, other spellings of a category are merged with it: {merged}.",
        code="merged_spellings",
        column=name,
    )


def _spelling(value: Any) -> str:
    text = decoded(value) if isinstance(value, bytes) else str(value)
    return "" if text.strip(BLANKS) in MISSING_TEXT else tidy(text)


def _common(spellings: list[str], counts: Counter[str]) -> list[str]:
    least = _SMALL_SHARE * sum(counts[spelling] for spelling in spellings)
    return [x for x in spellings if counts[x] >= min(max(least, _FEW_ROWS), _MANY_ROWS)]


def _classes_differ(
    variants: list[list[str]], spellings: NDArray[Any], positions: Ints, codes: Ints
) -> bool:
    """Pearson's test that the spellings of one word differ in their classes, over all words.

    It is passed as well by any one word that is that much surer for being one of many.
    """
    index = pd.Index([spelling for own in variants for spelling in own], dtype=object)
    rows = index.get_indexer(spellings)[positions]
    table = np.zeros((len(index) + 1, codes.max() + 1))
    np.add.at(table, (rows, codes), 1)
    statistics, freedom = [], []
    for seen in np.split(table[:-1], np.cumsum([len(own) for own in variants])[:-1]):
        seen = seen[:, seen.any(axis=0)]
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
        statistics.append((np.square(seen - expected) / expected).sum())
        freedom.append(max(1, (len(seen) - 1) * (seen.shape[1] - 1)))
    overall = chdtrc(sum(freedom), sum(statistics))
    return bool(min(overall, chdtrc(freedom, statistics).min() * len(variants)) < _BY_CHANCE)
