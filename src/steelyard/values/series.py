"""A frame's columns, turned into cells and read as a file's are."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard._support.frames import column_at, column_names
from steelyard._support.names import Names, find_spellings
from steelyard.errors import ROW, InputError, warn
from steelyard.numerics.arrays import Floats
from steelyard.values.cells import Cells, typed_column
from steelyard.values.column_format import UNKNOWN_FORMAT, ColumnFormat, Kind
from steelyard.values.columns import LONG_NUMBER, content_of, missing_codes
from steelyard.values.dates import years_of
from steelyard.values.epochs import are_compact_dates
from steelyard.values.reading import Reading
from steelyard.values.scalar_parsing import FEW_ROWS, read_few
from steelyard.values.type_inference import Context, TypeInference, read_alone

_OF_FRAMES = Context(keeps_types=True)
_NOTES = "steelyard_formats"


class CellTypeError(InputError, TypeError):
    """A cell holds a container. scikit-learn expects a TypeError of that."""


def infer_kinds(
    names: Sequence[str], columns: Sequence[pd.Series]
) -> list[tuple[str, ColumnFormat, pd.Series]]:
    """What each column is read as, its format, and its values: typed, unless they are text."""
    found = [(*_settled_by_type(values), values) for values in columns]
    known = [kind for kind, _, _ in found]
    unknown: dict[str, int] = {}
    for position, kind in enumerate(known):
        if not kind:  # pandas allows a name twice.
            name = names[position]
            unknown[f"{name} ({position + 1})" if name in unknown else name] = position
    if unknown:
        cells = _cells({name: columns[position] for name, position in unknown.items()})
        inference = TypeInference(dict.fromkeys(unknown), {}, _OF_FRAMES)
        first = inference.settle([cells], numbers_beside="number" in known)
        for name, reading in inference.resolved(cells, first).items():
            at, kind = unknown[name], reading.kind or "number"
            values = columns[at] if kind == "category" else pd.Series(reading.column())
            found[at] = kind, inference.formats[name], values
        for note in inference.notes.values():
            warn(note)
    return [
        (kind, replace(x, **_noted(given)), values)
        for (kind, x, values), given in zip(found, columns, strict=True)
    ]


def note_formats(frame: pd.DataFrame, formats: Mapping[str, ColumnFormat]) -> pd.DataFrame:
    """Leave in a frame's `attrs`, for `infer_kinds`, what a reader saw and no cell shows."""
    for name, known in formats.items():
        noted = {key: x for key in ("optional", "unit") if (x := getattr(known, key))}
        if known.content in ("duration", "list"):
            noted["content"] = known.content
        if noted:
            frame.attrs.setdefault(_NOTES, {})[name] = noted
    return frame


def _noted(values: pd.Series) -> dict[str, Any]:
    return dict(values.attrs.get(_NOTES, {}).get(values.name, {}))


def read_series(
    values: pd.Series, name: str, kind: str, format: ColumnFormat | None = None
) -> Reading:
    """A column as numbers, dates or times. A cell that is no such thing is refused by its row.

    Given the format of a fitted column, no cell's reading depends on another's.
    """
    is_few = 0 < len(values) <= FEW_ROWS
    if is_few and (few := read_few(values.tolist(), kind, format or UNKNOWN_FORMAT)):
        return few
    cells = _cells({name: values})
    if format is None:
        return TypeInference({name: kind}, {}, _OF_FRAMES).resolved(cells)[name]
    return read_alone(cells, name, kind, format)


def read_as_trained(
    X: pd.DataFrame, kinds: Mapping[str, Kind], categories: Sequence[str], missing: Sequence[str]
) -> tuple[pd.DataFrame, dict[str, ColumnFormat]]:
    """A frame as a reader would have made it, and its formats. A fit then finds the same kinds."""
    columns, formats, names = {}, {}, column_names(X)
    declared = set(find_spellings(categories, names).values())
    for name, (_, values) in zip(names, X.items(), strict=True):
        if (kind := kinds.get(name)) is not None:
            formats[name] = kind.column_format
        if kind is not None and kind.reads != "category":
            reading = read_series(values, name, kind.reads, kind.column_format)
            columns[name] = pd.Series(reading.column(), X.index)
            if kind.reads == "date":
                formats[name] = replace(kind.column_format, years=years_of(reading.values, 0.01))
            continue
        if missing:
            words = Names(missing)
            spellings = [x for x in values.unique() if words.find(x) is not None]
            values = values.mask(values.isin(spellings))
        if kind is not None or name in declared:
            values = values.astype("category").cat.remove_unused_categories()
        columns[name] = values
    return pd.DataFrame(columns), formats


def as_floats(values: pd.Series, name: str, format: ColumnFormat | None = None) -> Floats:
    """A column as floats, with NaN for a missing value."""
    takes_flags = format is None or format.takes("flag")
    if values.dtype.kind not in ("biuf" if takes_flags else "iuf"):
        return np.asarray(read_series(values, name, "number", format).values)
    floats = values.to_numpy(dtype=np.float64, na_value=np.nan)
    if format and (codes := missing_codes(format.missing, "number")):
        return np.where(np.isin(floats, codes), np.nan, floats)
    return np.asarray(floats)


def number_column(X: Any, position: int, format: ColumnFormat | None = None) -> Floats:
    """One column of any table as floats."""
    if isinstance(X, pd.DataFrame) and 0 < len(X) <= FEW_ROWS and format is not None:
        cells = X.to_numpy(object)[:, position].tolist()  # Far quicker than making a Series.
        if few := read_few(cells, "number", format):
            return np.asarray(few.values)
    return as_floats(column_at(X, position), column_names(X)[position], format)


def _settled_by_type(values: pd.Series) -> tuple[str, ColumnFormat]:
    """The kind and the format. The kind is empty if the cells need a closer look."""
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind == "b":
        return "category", UNKNOWN_FORMAT
    if values.dtype.kind in "iuf":
        numbers = as_floats(values, "")
        is_long = values.dtype.kind != "f" and (np.abs(numbers) >= LONG_NUMBER).any()
        if not (is_long or are_compact_dates(numbers)):
            return "number", ColumnFormat(content=content_of(numbers), unit="")
    return "", UNKNOWN_FORMAT


def _cells(columns: Mapping[str, pd.Series]) -> Cells:
    table = pa.table({name: _arrow(values, name) for name, values in columns.items()})
    return Cells(table, np.arange(1, len(table) + 1), "")


def _arrow(values: pd.Series, name: str) -> pa.Array | pa.ChunkedArray:
    dtype = values.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return pa.array(values.dt.start_time)
    is_arrow = isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", "") == "pyarrow"
    if (is_arrow or dtype.kind in "biufmM") and not isinstance(dtype, pd.SparseDtype):
        return pa.array(values, from_pandas=True)
    objects = values.to_numpy(dtype=object)
    objects = np.where(pd.isna(objects), None, objects)
    types = set(map(type, objects)) - {type(None)}
    if types in ({float}, {datetime.date}, {datetime.time}):
        return pa.array(objects)
    if types == {str}:
        try:
            return pa.array(objects, pa.large_string())
        except UnicodeError:  # Half of a surrogate pair, which JSON allows.
            pass
    cells = [_plain(cell, name, row) for row, cell in enumerate(objects, 1)]
    zones = {getattr(cell, "tzinfo", None) for cell in cells if cell is not None}
    if zones <= {None}:
        return typed_column(cells)
    if len(zones) == 1 and types <= {pd.Timestamp, datetime.datetime}:
        return pa.array(cells)
    return typed_column([str(x) if getattr(x, "tzinfo", None) else x for x in cells])


def _plain(cell: Any, name: str, row: int) -> Any:
    """A cell as one of the standard library's simple values."""
    match cell:
        case pd.Period():
            return _plain(cell.start_time, name, row)
        case pd.Timestamp() | np.datetime64():
            return pd.Timestamp(cell).to_pydatetime(warn=False)
        case pd.Timedelta() | np.timedelta64():
            return pd.Timedelta(cell).to_pytimedelta()
        case str():
            return cell.encode(errors="replace").decode()
        case np.generic():
            return _plain(float(cell) if isinstance(cell, np.floating) else cell.item(), name, row)
        case Decimal():
            return _plain(int(cell) if cell.as_tuple().exponent == 0 else float(cell), name, row)
        case int() if abs(cell) >= LONG_NUMBER:
            return str(Decimal(cell))  # Python refuses to print an int of thousands of digits.
        case dict() | list() | set() | np.ndarray():
            raise CellTypeError(
                f"Column {name!r} holds a {type(cell).__name__} in {ROW}: each argument must "
                "be a string or a number.",
                code="bad_value",
                column=name,
                row=row,
            )
    return cell
