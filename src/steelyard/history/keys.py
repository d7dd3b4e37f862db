"""Ids and levels as 64-bit keys, so that a log of any size needs no dictionary of them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steelyard._support.names import fold
from steelyard.history.events import GAP, Longs
from steelyard.numerics.compiled import compiled
from steelyard.values.cells import BLANKS
from steelyard.values.columns import MISSING_TEXT

_WHOLE_NUMBER = re.compile(r"-?0*\d{1,18}", re.ASCII)


def keys_of(values: pd.Series, missing: Sequence[str] = ()) -> Longs:
    """`missing` are more words or codes for a gap."""
    keys = _keys_of(values)
    return np.where(np.isin(keys, [*map(key_of, missing)]), GAP, keys) if missing else keys


def _keys_of(values: pd.Series) -> Longs:
    """One key for 2134, '02134' and 2134.0, and for spellings that are one level."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i":
        keys = values.to_numpy(np.int64)
        if ((keys > -(10**18)) & (keys < 10**18)).all():
            return keys
    positions, distinct = pd.factorize(values)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if isinstance(distinct.dtype, pd.StringDtype):  # As a file's ids are: spare them the long way.
        texts = pa.array(distinct.array)
        if pc.all(pc.match_substring_regex(texts, f"^({_WHOLE_NUMBER.pattern})$")).as_py():
            return np.append(texts.cast(pa.int64()).to_numpy(), GAP)[positions]
    return np.array([*map(key_of, distinct.tolist()), GAP], np.int64)[positions]


@lru_cache(maxsize=1 << 18, typed=True)
def key_of(cell: Any) -> int:
    if pd.isna(cell) or (isinstance(cell, str) and cell.strip(BLANKS) in MISSING_TEXT):
        return GAP
    whole = isinstance(cell, bool | np.bool_) or (isinstance(cell, float) and cell.is_integer())
    text = fold(int(cell) if whole else cell.hex() if isinstance(cell, bytes) else cell)
    text = {"true": "1", "false": "0"}.get(text, text)
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) if text else GAP


@compiled
def mix_into(mixed: Longs, keys: Longs) -> None:
    """Fold a column into evenly spread keys of several, by SplitMix64's one-to-one finaliser."""
    for row in range(len(keys)):
        bits = np.uint64(mixed[row] + keys[row]) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed[row] = np.int64(bits ^ (bits >> np.uint64(31)))
