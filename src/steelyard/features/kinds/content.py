"""Whether a frame's column holds numbers, dates or text."""

import pandas as pd
from pandas.api.types import infer_dtype

from steelyard._support.frames import is_gap_marker

_NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"


def content_of(name: str, values: pd.Series) -> str:
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind == "b":
        return "category"
    content = infer_dtype(values)
    if values.dtype.kind in "iufm" or content in _NUMBER_TYPES or values.isna().all():
        return "number"
    if values.dtype.kind == "M" or content in ("date", "datetime", "period"):
        return "date"
    try:
        texts = pd.Series(values.dropna().unique()).astype(str).str.strip()
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds a value that is neither text nor a number: each argument must "
            f"be a string or a number ({error})."
        ) from error
    return _kind_of_text(texts)


def _kind_of_text(texts: pd.Series) -> str:
    """A frame reader leaves numbers as text when `?` marks their gaps, and dates too."""
    filled = texts[[not is_gap_marker(text) for text in texts]]
    if filled.empty:
        return "category"
    if filled.str.fullmatch(_ISO_DATE).all():
        return "date"
    if pd.to_numeric(filled, errors="coerce").isna().any() or filled.str.match(r"0\d").any():
        return "category"
    # Whole numbers with no marker among them were made text on purpose: they are codes.
    measured = len(filled) < len(texts) or filled.str.contains(".", regex=False).any()
    return "number" if measured else "category"
