"""Ids and levels as 64-bit keys, so that a log of any size needs no dictionary of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steelyard._support.names import TRUTHS, fold
from steelyard.errors import ROW, warn
from steelyard.history.events import NA, Longs
from steelyard.numerics.arrays import Ints
from steelyard.numerics.compiled import compiled
from steelyard.values.cells import BLANKS
from steelyard.values.columns import MISSING_TEXT

_WHOLE_NUMBER = re.compile(r"-?0*\d{1,18}", re.ASCII)
_PLAIN_NUMBER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0)?", re.ASCII)
_SCIENTIFIC = re.compile(r"\d(\.\d+)?[eE]\+(1[1-9]|[2-9]\d)", re.ASCII)
_MOST_IDS_LOOKED_AT = 100_000


@dataclass(frozen=True)
class IdFormat:
    """How training wrote an entity's ids.

    If it wrote them all in one way, then case, blanks and leading zeros tell no two apart, and an
    id that comes in another way is taken for its look-alike, with a warning. Otherwise the format
    is `exact`, and so is the comparison.

    Attributes
    ----------
    upper : whether letters are capitals.
    width : the digits to which numbers are padded with zeros, or 0.
    """

    exact: bool = False
    upper: bool = False
    width: int = 0

    @classmethod
    def fit(cls, ids: pd.Series) -> "IdFormat":
        distinct = ids.unique()[:_MOST_IDS_LOOKED_AT].tolist()
        texts = [x for x in distinct if isinstance(x, str) and key_of(x) != NA]
        padded = [len(x) for x in texts if len(x) > 1 and x[0] == "0" and x.isdigit()]
        found = cls(False, any(x.isupper() for x in texts), min(padded, default=0))
        return found if all(map(found.is_canonical, texts)) else replace(found, exact=True)

    def is_canonical(self, text: str) -> bool:
        """Whether the id is the one of its look-alikes that training would have written."""
        folded = _folded(text)
        if _WHOLE_NUMBER.fullmatch(folded):
            return text.removesuffix(".0") == str(int(folded)).zfill(self.width)
        return text == (folded.upper() if self.upper else folded)


def keys_of(values: pd.Series, missing: Sequence[str] = (), exact: bool = False) -> Longs:
    """`missing` are more words or codes for a missing value."""
    positions, distinct = _factorized(values)
    keys = _distinct_keys(distinct, exact)
    if missing:
        keys = np.where(np.isin(keys, [key_of(x, exact) for x in missing]), NA, keys)
    return keys if positions is None else np.append(keys, NA)[positions]


def _factorized(values: pd.Series) -> tuple[Ints | None, pd.Index]:
    """Whole numbers are their own keys, so they are spared the work."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i":
        return None, pd.Index(values)
    positions, distinct = pd.factorize(values)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    return positions, distinct


def _distinct_keys(distinct: pd.Index, exact: bool) -> Longs:
    if distinct.dtype.kind == "i":
        keys = distinct.to_numpy(np.int64)
        if ((keys > -(10**18)) & (keys < 10**18)).all():
            return keys
    if _all_match(distinct, r"0|-?[1-9]\d{0,17}" if exact else _WHOLE_NUMBER.pattern):
        return np.asarray(pa.array(distinct.array).cast(pa.int64()))
    return np.array([key_of(cell, exact) for cell in distinct.tolist()], np.int64)


def _all_match(distinct: pd.Index, pattern: str) -> bool:
    """A file's ids are mostly digits, which Arrow checks far sooner than a loop."""
    if not isinstance(distinct.dtype, pd.StringDtype):
        return False
    return bool(
        pc.all(pc.match_substring_regex(pa.array(distinct.array), f"^({pattern})$")).as_py()
    )


@lru_cache(maxsize=1 << 18, typed=True)
def key_of(cell: Any, exact: bool = False) -> int:
    """One key for 2134 and '2134.0'; unless `exact`, also for '02134', and for `ab7` and `AB7`."""
    if pd.isna(cell) or (isinstance(cell, str) and cell.strip(BLANKS) in MISSING_TEXT):
        return NA
    text = cell if exact and isinstance(cell, str) else _folded(cell)
    if (_PLAIN_NUMBER if exact else _WHOLE_NUMBER).fullmatch(text):
        return int(text.removesuffix(".0"))
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) if text else NA


def _folded(cell: Any) -> str:
    whole = isinstance(cell, bool | np.bool_) or (isinstance(cell, float) and cell.is_integer())
    text = fold(int(cell) if whole else cell.hex() if isinstance(cell, bytes) else cell)
    return TRUTHS.get(text, text)


def check_ids(name: str, ids: pd.Series, written: IdFormat) -> None:
    """Warn of the first id of each kind that may be taken for another."""
    if ids.dtype.kind in "iu":
        suspects = ids.iloc[:1].tolist()
    elif ids.dtype.kind == "f":
        largest = ids.abs().max()
        is_rounded = pd.notna(largest) and largest >= (2**24 if ids.dtype.itemsize < 8 else 2**53)
        if is_rounded:
            _warn_of_id(name, _ROUNDED, ids.abs().argmax() + 1)
        suspects = [] if is_rounded else ids.dropna().iloc[:1].tolist()
    else:
        distinct, width = _factorized(ids)[1], written.width
        digits = rf"\d{{{width}}}|[1-9]\d{{{width},17}}" if 0 < width < 18 else r"0|[1-9]\d*"
        suspects = [] if _all_match(distinct, digits) else distinct.tolist()
    firsts = {_id_fault(cell, written): cell for cell in reversed(suspects)}
    for fault, cell in firsts.items():
        if fault:
            _warn_of_id(name, fault, ids.isin([cell]).argmax() + 1)


def check_id(name: str, cell: Any, written: IdFormat) -> None:
    """`check_ids` for a single row."""
    if fault := _id_fault(cell, written):
        _warn_of_id(name, fault, 1)


_ROUNDED = "is a floating-point number that has lost its last digits"
_UNPADDED = "is a number, but in training leading zeros told ids apart"
_RESPELLED = "differs from training's ids in its case, blanks or leading zeros, which are ignored"


@lru_cache(maxsize=1 << 18, typed=True)
def _id_fault(cell: Any, written: IdFormat) -> str | None:
    if key_of(cell) == NA:
        return None
    if isinstance(cell, str):
        if _SCIENTIFIC.fullmatch(cell):
            return _ROUNDED
        return None if written.exact or written.is_canonical(cell) else _RESPELLED
    if isinstance(cell, float) and abs(cell) >= 2**53:
        return _ROUNDED
    return _UNPADDED if written.exact and written.width and isinstance(cell, int | float) else None


def _warn_of_id(name: str, fault: str, row: int) -> None:
    warn(
        f"The id {name!r} in {ROW} {fault}, so different ids may share one history. Export and "
        "read the ids as text, exactly as they are.",
        code="merged_ids",
        column=name,
        row=row,
    )


@compiled
def mix_into(mixed: Longs, keys: Longs) -> None:
    """Fold a column into evenly spread keys of several, by SplitMix64's one-to-one finaliser."""
    for row in range(len(keys)):
        bits = np.uint64(mixed[row] + keys[row]) + np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed[row] = np.int64(bits ^ (bits >> np.uint64(31)))
