"""Parquet: one file or many, read a row group at a time."""

import json
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from steelyard.errors import InputError, listed
from steelyard.tables.files import reading
from steelyard.tables.reader import FormatReader, batch_rows
from steelyard.values.cells import Cells
from steelyard.values.times import durations_of
from steelyard.values.zones import zone_name

_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")
#: Those that Arrow leaves as bytes.
_LOGICAL_TYPES = {"UUID": pa.uuid(), "Interval": pa.duration("us")}


@dataclass(frozen=True)
class _RowGroup:
    path: Path
    index: int
    first_row: int  # Counted from 1 through all the files.
    rows: int
    keys: dict[str, str | None]  # Of Hive partitions: folders such as `year=2026`.


class Parquet(FormatReader):
    keeps_types = True

    def __init__(self, paths: list[Path], file: str) -> None:
        super().__init__(file)
        self._groups: list[_RowGroup] = []
        schemas: list[pa.Schema] = []
        next_row = 1
        for path in paths:
            with reading(file if len(paths) == 1 else str(path)), _open(path) as parquet:
                stored, metadata = self._fields(parquet), parquet.metadata
            names = {field.name for field in stored}
            keys = {k: v for k, v in _partition_keys(path, Path(file)).items() if k not in names}
            fields = [field for field in stored if not field.name.startswith(_UNNAMED_INDEX)]
            self.kinds |= {f.name: "category" for f in fields if pa.types.is_dictionary(f.type)}
            schema = pa.schema([*map(_plain, fields), *((key, pa.string()) for key in keys)])
            if schemas and (odd := set(schema.names) ^ set(schemas[0].names)):
                raise InputError(
                    f"{path} and {paths[0]} differ in the columns {listed(sorted(odd))}. "
                    "Name only files that are parts of one table."
                )
            schemas.append(schema)
            for index in range(metadata.num_row_groups):
                if rows := metadata.row_group(index).num_rows:
                    self._groups.append(_RowGroup(path.absolute(), index, next_row, rows, keys))
                    next_row += rows
        try:
            self._schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"The files of {file} disagree about a column ({error}). Give them one schema."
            ) from None
        self.names, self.row_count = self._schema.names, next_row - 1
        self._batch_rows = batch_rows(len(self.names))

    def _fields(self, parquet: pq.ParquetFile) -> list[pa.Field]:
        stored = parquet.schema_arrow
        leaves = map(parquet.schema.column, range(len(parquet.schema)))
        logical = {leaf.path: _LOGICAL_TYPES.get(str(leaf.logical_type)) for leaf in leaves}
        return [
            field.with_type(logical.get(field.name) or field.type).with_name(name)
            for field, name in zip(stored, self.distinct_names(stored.names), strict=True)
        ]

    def only(self, names: list[str]) -> Self:
        """Some columns, in the same parts."""
        narrow = copy(self)
        narrow.names, narrow._schema = names, pa.schema(map(self._schema.field, names))
        return narrow

    def parts(self) -> list["Parquet"]:
        """Runs of row groups, each about a batch or more, that can be read on their own."""
        parts: list[Parquet] = []
        rows = 0
        for group in self._groups:
            if not parts or group.path != parts[-1]._groups[0].path or rows <= 0:
                parts.append(copy(self))
                parts[-1]._groups = []
                rows = self._batch_rows
            parts[-1]._groups.append(group)
            rows -= group.rows
        return parts

    def pieces(self) -> Iterator[Cells]:
        return (piece for part in self.parts() for piece in part._read_groups())

    def _read_groups(self) -> Iterator[Cells]:
        first = self._groups[0]
        next_row = first.first_row
        indices = [group.index for group in self._groups]
        stored = [name for name in self.names if name not in first.keys]
        with _open(first.path) as parquet:
            fields = {field.name: field for field in self._fields(parquet)}
            # A repeated name cannot say which column it means.
            asked = None if self.repeats else stored
            groups = map(parquet.metadata.row_group, indices)
            rows = batch_rows(len(self.names), max(x.total_byte_size / x.num_rows for x in groups))
            for block in parquet.iter_batches(min(rows, self._batch_rows), indices, asked):
                block = block.rename_columns(list(fields)) if self.repeats else block
                columns = [
                    pa.repeat(pa.scalar(first.keys[name], pa.string()), len(block))
                    if name in first.keys
                    else _decoded(block[name], fields[name])
                    for name in self.names
                ]
                table = pa.table(columns, names=self.names).cast(self._schema)
                table.validate(full=True)  # Arrow's kernels trust text to be UTF-8.
                yield Cells(table, np.arange(len(block)) + next_row, self.file)
                next_row += len(block)


def _open(path: Path) -> pq.ParquetFile:
    # A buffered stream holds pages in memory, where the default holds whole row groups.
    # In the default nanoseconds, Spark's timestamps would wrap around after the year 2262.
    return pq.ParquetFile(
        path, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _period_unit(field: pa.Field) -> str | None:
    """pandas stores a period as a count of this unit. Arrow may or may not know the type."""
    about = field.metadata or {}
    if about.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(about[b"ARROW:extension:metadata"])["freq"]
    return getattr(field.type, "freq", None)


def _decoded(column: pa.Array, field: pa.Field) -> pa.Array:
    """Intervals as durations, and periods as their first days."""
    if pa.types.is_duration(field.type) and pa.types.is_fixed_size_binary(column.type):
        parts = np.frombuffer(column.buffers()[1], "<u4", 3 * len(column), 12 * column.offset)
        parts = np.where(np.asarray(column.is_valid())[:, None], parts.reshape(-1, 3), np.nan)
        return durations_of(parts[:, 0], parts[:, 1], parts[:, 2] / 1e3)
    if (unit := _period_unit(field)) is None:
        return column
    counts = column.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(counts, freq=unit).to_timestamp())


def _plain(field: pa.Field) -> pa.Field:
    if _period_unit(field):
        return pa.field(field.name, pa.timestamp("us"))
    stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if getattr(stored, "tz", None):
        stored = pa.timestamp(stored.unit, zone_name(stored.tz))
    return pa.field(field.name, pa.large_string() if stored == pa.string_view() else stored)


def _partition_keys(path: Path, root: Path) -> dict[str, str | None]:
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else path.parts[:-1]
    pairs = [map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
