"""A category's code from its text, as far as ONNX can fold spaces and capitals."""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np
import pandas as pd

from steelyard._support.names import fold
from steelyard.errors import warn
from steelyard.export.graph import Tensor, where
from steelyard.features.kinds import Category

SPELLING = (
    "Spell a level as in training, or as it is listed under `inputs`. Capitals from A to Z and "
    "extra spaces do not matter, unless two listed levels differ only by them. Any other spelling "
    "may count as an unseen level."
)
UNSEEN, MISSING = -1, -2

# Follows a text's words, so that each text has enough of them and none is empty.
_FILLER = "\x1f"


def level_codes(column: Category, texts: Tensor) -> Tensor:
    """The position of each text's level; else MISSING or UNSEEN."""
    if not column.levels:
        return texts.coded({"": UNSEEN}, UNSEEN)
    if not column.matches_loosely and any(map(_has_other_capitals, column.levels)):
        warn(
            f"This model file did not keep how training spelled the levels of {column.name!r}. "
            "Give the graph their letters beyond A to Z in lower case, as its metadata lists them."
        )
    exact = _codes(column, [*column.levels, *column.spellings])
    if not np.isnan(column.rare_code):  # Only then is a missing value not as an unseen level is.
        exact = dict.fromkeys(column.missing_texts, MISSING) | exact
    commonest = {fold(level): code for code, level in reversed([*enumerate(column.levels)])}
    lowered = {
        lower: commonest.get(fold(text), code)
        for text, code in _codes(column, _likely_spellings(column)).items()
        # Some runtimes lower A to Z alone, and others every letter.
        for lower in (text.encode().lower().decode(), text.lower())
    }
    n_words = 1 + max(len(_words(text)) for text in [*exact, *lowered])

    def keyed(codes: dict[str, int]) -> dict[str, int]:
        return {_key(text, n_words): code for text, code in codes.items()} or {"": UNSEEN}

    # ONNX Runtime refuses to lower no texts at all, so one is added.
    keys = _keys(texts.then("Concat", [""], axis=0), n_words)
    lower_keys = keys.then("StringNormalizer", case_change_action="LOWER", locale="C")
    codes = lower_keys.coded(keyed(lowered), UNSEEN)
    special = {
        text: code
        for text, code in exact.items()
        if lowered.get(text.lower()) != code or not (text.isascii() or text == text.lower())
    }
    if special:
        own = keys.coded(keyed(special), UNSEEN)
        codes = where(own.equals(UNSEEN), codes, own)
    return codes.then("Slice", [0], [-1])


def _codes(column: Category, texts: Iterable[str]) -> dict[str, int]:
    """What the model makes of those texts that it knows."""
    distinct = [text for text in dict.fromkeys(texts) if _is_unicode(text)]
    codes = column.first_part(pd.Series(distinct, dtype=object))
    return {x: int(code) for x, code in zip(distinct, codes, strict=True) if not np.isnan(code)}


def _has_other_capitals(level: str) -> bool:
    return level.upper() != level.encode(errors="replace").upper().decode()


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _likely_spellings(column: Category) -> Iterator[str]:
    yield from ("true", "false", "1", "0", *column.spellings)
    for level in column.levels:
        yield level
        if level.removeprefix("-").isdecimal():
            yield from (f"{level}.0", f"{level}.00", f"{level},0", f"{level},00", f"+{level}")
        yield level.replace(".", ",")
        # Folding makes ß into ss and ς into σ, and a format-1 model kept only the result.
        for text in (level, level.upper().lower(), level.replace("ss", "ß")):
            if not text.isascii():
                yield from (text, text.upper(), text.title(), text.capitalize())


def _words(text: str) -> list[str]:
    return [word for word in text.split(" ") if word]


def _key(text: str, n_words: int) -> str:
    return " ".join([*_words(text), *[_FILLER] * n_words][:n_words]) + " "


def _keys(texts: Tensor, n_words: int) -> Tensor:
    """`_key` in the graph. ONNX can split a text at its spaces, but has no way to trim it."""
    filled = texts.then("StringConcat", f" {_FILLER}" * n_words)
    spaced = filled.then("StringSplit", n_outputs=2, maxsplit=n_words).then("StringConcat", " ")
    return reduce(lambda a, b: a.then("StringConcat", b), map(spaced.columns, range(n_words)))
