"""Whether a column holds words that someone wrote, as against labels, ids, hashes and codes."""

import re
from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd

from steelyard.features.text.characters import UNSPACED

_MOST_JUDGED, _MOST_CHARACTERS = 1000, 400
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED)
# With the marks and vowel signs of Latin, Hebrew, Arabic and Indian scripts, which `\w` lacks.
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff])"
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|(?<!\d)(?<!{_LETTER}){_LETTER}++(?!\d)")
_IDEOGRAPH = re.compile(f"[{_UNSPACED}]")
_HEXADECIMAL = re.compile(r"[\W\da-fx]*", re.IGNORECASE)
_FEW_LEVELS, _MANY_LEVELS = 12, 40
#: A label is rarely this many words long.
_SENTENCE = 5


def is_prose(values: pd.Series) -> bool:
    """By the distinct values, so that neither repeats nor a flood of `n/a` hides the messages."""
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0]
    if counts.empty:
        return False
    # Chosen by their content, so that the order and the type of the rows make no difference.
    texts = pd.Index([str(x)[:_MOST_CHARACTERS].strip() for x in counts.index[: 50 * _MOST_JUDGED]])
    chosen = np.argsort(pd.util.hash_array(texts.to_numpy(object)))[:_MOST_JUDGED]
    judged = texts[chosen].tolist()
    words = list(map(_words, judged))
    spaced = np.array(list(map(_is_spaced, judged)))
    lengths = np.array(list(map(len, words)))
    if not lengths.any():
        return False
    has_vocabulary = _share_recurring(words) >= 0.3
    # Without spaces, as in a path or a line of JSON, only words that return tell it from a token.
    lengths[~spaced & ((lengths < _SENTENCE) | (not has_vocabulary))] = 0
    is_fixed_form = Counter(map(len, judged)).most_common(1)[0][1] >= 0.95 * len(judged)
    if len(counts) <= _FEW_LEVELS:
        return bool(np.mean(lengths >= _SENTENCE) >= 0.5)
    if is_fixed_form and not has_vocabulary:
        return False
    if np.mean(lengths >= _SENTENCE) >= 0.2 or np.mean(lengths >= _SENTENCE - 1) >= 0.5:
        return True
    # Phrases, such as merchants' names. `Order 1234` is a code: its words never change.
    phrases = {own for own, length in zip(words, lengths, strict=True) if length}
    if len(counts) <= _MANY_LEVELS or is_fixed_form or len(phrases) < _SENTENCE:
        return False
    are_often_new = (counts == 1).sum() >= 0.2 * counts.sum()
    return bool(np.mean(lengths >= 3) >= 0.5 or (are_often_new and np.mean(lengths > 0) >= 0.5))


def are_names(values: pd.Series) -> bool:
    """Whether text is as short as people's names."""
    judged = values.dropna().iloc[:_MOST_JUDGED]
    return bool(np.mean([len(_words(str(x)[:_MOST_CHARACTERS])) <= 3 for x in judged]) >= 0.8)


def _words(text: str) -> tuple[str, ...]:
    """Runs of letters that touch no digit. Two characters of a script without spaces are one."""
    return () if _HEXADECIMAL.fullmatch(text) else tuple(_WORD.findall(text.casefold()))


def _is_spaced(text: str) -> bool:
    return len(text.split(maxsplit=1)) > 1 or len(_IDEOGRAPH.findall(text)) > 3


def _share_recurring(words: list[tuple[str, ...]]) -> float:
    """Of the words of four letters or more, which chance does not repeat, and those in Chinese."""
    counts = Counter(chain.from_iterable(map(set, words)))
    telling = [n for word, n in counts.items() if len(word) > 3 or _IDEOGRAPH.match(word)]
    return sum(n for n in telling if n > 1) / max(1, sum(telling))
