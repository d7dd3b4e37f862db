"""What each kind of database needs to give a query's rows as Arrow tables, and to take a table."""

import io
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from steelyard.errors import InputError
from steelyard.tables.reader import batch_rows
from steelyard.values.cells import among_text, as_text
from steelyard.values.times import durations_of, group_numbers, interval_durations

_SECONDS_TO_CONNECT = 10
_COPIED_BYTES = 8_000_000
_HAVE_READ_ONLY_TRANSACTIONS = ("postgresql", "mysql", "mariadb", "oracle")
_ONE_SELECT = "--query takes one SELECT statement: reading changes nothing in a database."


class Driver(ABC):
    """One connection, which `stack` closes. What was not committed is then undone."""

    #: What its library raises.
    errors: tuple[type[Exception], ...]
    connection: Any

    @abstractmethod
    def tables(self) -> list[tuple[str, ...]]:
        """Tables and views. Those outside the default schema have that before their names."""

    @abstractmethod
    def read(self, query: str) -> Iterator[pa.Table]:
        """The rows in batches, among which a column's type may vary."""

    def quoted(self, *names: str) -> str:
        return ".".join('"' + name.replace('"', '""') + '"' for name in names)

    def fill(self, table: str, batches: Iterable[pa.Table]) -> None:
        """Insert rows into the table of this quoted name."""
        raise NotImplementedError


class Sqlite(Driver):
    errors = (sqlite3.Error,)

    def __init__(self, stack: ExitStack, path: Path, writes: bool) -> None:
        address = f"{path.resolve().as_uri()}?mode={'rwc' if writes else 'ro'}"
        self.connection = sqlite3.connect(address, uri=True, isolation_level=None)
        stack.callback(self.connection.close)
        self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def tables(self) -> list[tuple[str, ...]]:
        return self.connection.execute(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*'"
        ).fetchall()

    def read(self, query: str) -> Iterator[pa.Table]:
        # Only a SELECT can be a view, and only a view tells the declared types of its columns.
        self.connection.execute(f"CREATE TEMP VIEW steelyard_query AS {query}")
        declared = self.connection.execute("PRAGMA table_info(steelyard_query)").fetchall()
        cursor = self.connection.execute(query)
        for table in _fetched(cursor, [name for name, *_ in cursor.description]):
            for at, (_, _, kind, *_) in enumerate(declared):
                if kind.upper().startswith("BOOL") and pa.types.is_integer(table[at].type):
                    table = table.set_column(at, table.field(at).name, table[at].cast(pa.bool_()))
            yield table

    def fill(self, table: str, batches: Iterable[pa.Table]) -> None:
        for batch in batches:
            insert = f"INSERT INTO {table} VALUES ({', '.join('?' * batch.num_columns)})"
            columns = (x if _is_simple(x.type) else as_text(x) for x in batch.columns)
            self.connection.executemany(insert, zip(*(x.to_pylist() for x in columns), strict=True))


class DuckDB(Driver):
    """Without a path, an empty database in memory."""

    def __init__(self, stack: ExitStack, path: Path | None, writes: bool) -> None:
        import duckdb

        self.errors = (duckdb.Error,)
        self.connection = duckdb.connect(
            path or ":memory:",
            read_only=path is not None and not writes,
            config={"autoinstall_known_extensions": False},
        )
        stack.callback(self.connection.close)
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self.connection.execute("SET python_enable_replacements = false")
        if writes:
            self.connection.begin()

    def tables(self) -> list[tuple[str, ...]]:
        found = self.connection.execute(
            "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
        )
        return [names[1:] if names[0] == "main" else names for names in found.fetchall()]

    def read(self, query: str) -> Iterator[pa.Table]:
        if [x.type.name for x in self.connection.extract_statements(query)] != ["SELECT"]:
            raise InputError(_ONE_SELECT)
        for batch in pa.RecordBatchReader.from_stream(self.connection.sql(query)):
            columns = [
                interval_durations(x) if pa.types.is_interval(x.type) else x for x in batch.columns
            ]
            yield pa.table(columns, names=batch.schema.names)

    def fill(self, table: str, batches: Iterable[pa.Table]) -> None:
        for batch in batches:
            columns = [as_text(x) if sql_type(x.type) == "TEXT" else x for x in batch.columns]
            self.connection.register("steelyard_rows", pa.table(columns, names=batch.column_names))
            self.connection.execute(f"INSERT INTO {table} SELECT * FROM steelyard_rows")


class Server(Driver):
    """Any database for which SQLAlchemy has a dialect."""

    def __init__(self, stack: ExitStack, url: Any, writes: bool) -> None:
        import sqlalchemy

        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        self.errors = (sqlalchemy.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error)
        self._session = stack.enter_context(engine.connect())
        stack.callback(self._session.invalidate)  # Closing politely fails if it is already lost.
        self.connection = self._session.connection.driver_connection
        if not writes and engine.name in _HAVE_READ_ONLY_TRANSACTIONS:
            self._session.exec_driver_sql("SET TRANSACTION READ ONLY")

    def tables(self) -> list[tuple[str, ...]]:
        import sqlalchemy

        about = sqlalchemy.inspect(self._session)
        return [(name,) for name in (*about.get_table_names(), *about.get_view_names())]

    def quoted(self, *names: str) -> str:
        return ".".join(map(self._session.dialect.identifier_preparer.quote, names))

    def read(self, query: str) -> Iterator[pa.Table]:
        # Not every database can be told to read only, and some commit a change of tables at once.
        if not re.match(r"(?is)(\s|\(|--[^\n]*|/\*.*?\*/)*+(select|with)\b", query):
            raise InputError(_ONE_SELECT)
        settings = {"stream_results": True, "no_parameters": True}
        result = self._session.exec_driver_sql(query, execution_options=settings)
        return _fetched(result, list(result.keys()))


class Postgres(Server):
    """Rows travel as CSV in `COPY`, which Arrow parses without making a Python object a cell."""

    quoted = Driver.quoted

    def __init__(self, stack: ExitStack, url: str, writes: bool) -> None:
        import sqlalchemy

        address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
        settings = {"connect_timeout": str(_SECONDS_TO_CONNECT), **address.query}
        super().__init__(stack, address.set(query=settings | {"client_encoding": "UTF8"}), writes)

    def tables(self) -> list[tuple[str, ...]]:
        found = self.connection.execute(
            "SELECT nspname, relname, pg_table_is_visible(c.oid) FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('r', 'v', 'm', 'p', 'f') "
            "AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
        )
        return [(name,) if is_visible else (schema, name) for schema, name, is_visible in found]

    def read(self, query: str) -> Iterator[pa.Table]:
        self.connection.execute(
            "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO';"
            "SET LOCAL IntervalStyle = 'iso_8601'; SET LOCAL extra_float_digits = 3;"
            "SET LOCAL bytea_output = 'hex'; SET LOCAL synchronize_seqscans = off"
        )
        names, types = self._describe(query)
        with self.connection.cursor().copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv)") as copy:
            lines = bytearray()
            for line in copy:
                lines += line
                if len(lines) > _COPIED_BYTES:
                    yield _from_csv(lines, names, types)
                    lines = bytearray()
        if lines:
            yield _from_csv(lines, names, types)

    def _describe(self, query: str) -> tuple[list[str], list[pa.DataType]]:
        """Preparing a statement does not run it, and fails if the text holds two."""
        from psycopg import errors, pq

        link = self.connection.pgconn
        prepared = link.prepare(b"", query.encode())
        if prepared.status != pq.ExecStatus.COMMAND_OK:
            raise errors.error_from_result(prepared)
        found = link.describe_prepared(b"")
        if not (positions := range(found.nfields)):
            raise InputError(_ONE_SELECT)
        names = [found.fname(at).decode() for at in positions]
        return names, [_postgres_type(found.ftype(at), found.fmod(at)) for at in positions]

    def fill(self, table: str, batches: Iterable[pa.Table]) -> None:
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            for batch in batches:
                columns = [x if _is_simple(x.type) else as_text(x) for x in batch.columns]
                lines, options = io.BytesIO(), arrow_csv.WriteOptions(include_header=False)
                arrow_csv.write_csv(pa.table(columns, names=batch.column_names), lines, options)
                copy.write(lines.getbuffer())


def sql_type(stored: pa.DataType) -> str:
    """A name that SQLite, DuckDB and PostgreSQL all know."""
    types = pa.types
    if types.is_decimal(stored):
        return f"DECIMAL({stored.precision}, {stored.scale})"
    if types.is_timestamp(stored):
        return "TIMESTAMPTZ" if stored.tz else "TIMESTAMP"
    tests = {
        "BOOLEAN": types.is_boolean,
        "BIGINT": types.is_integer,
        "DOUBLE PRECISION": types.is_floating,
        "DATE": types.is_date,
        "TIME": types.is_time,
        "INTERVAL": types.is_duration,
    }
    return next((name for name, fits in tests.items() if fits(stored)), "TEXT")


def _is_simple(stored: pa.DataType) -> bool:
    return pa.types.is_boolean(stored) or pa.types.is_integer(stored) or stored == pa.float64()


def _fetched(cursor: Any, names: list[str]) -> Iterator[pa.Table]:
    """From a cursor that gives Python values."""
    while rows := cursor.fetchmany(batch_rows(len(names)) // 10 + 1):
        yield pa.table(list(map(_column_of, zip(*rows, strict=True))), names=names)


def _column_of(values: Sequence[Any]) -> pa.Array:
    """SQLite lets a column hold any mixture, such as an empty text among numbers."""
    try:
        column = pa.array(values)
        if not (pa.types.is_binary(column.type) or pa.types.is_nested(column.type)):
            return column
    except (pa.ArrowException, OverflowError):
        if "" in values:
            return _column_of([None if value == "" else value for value in values])
    return pa.array(list(map(among_text, values)), pa.string())


# By PostgreSQL's number for the type. Any other is text.
_POSTGRES_TYPES = {
    16: pa.bool_(),
    17: pa.binary(),
    **dict.fromkeys((20, 21, 23, 26), pa.int64()),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1083: pa.time64("us"),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    1186: pa.duration("us"),
}
_NUMERIC, _MOST_DIGITS = 1700, 38
_INTERVAL = "^P{}{}{}T?{}{}{}$".format(
    *(rf"(?:(?P<p{n}>[-\d.]+){x})?" for n, x in enumerate("YMDHMS"))
)


def _postgres_type(number: int, modifier: int) -> pa.DataType:
    if number != _NUMERIC:
        return _POSTGRES_TYPES.get(number, pa.string())
    precision, scale = divmod(modifier - 4, 2**16)
    is_declared = modifier >= 0 and scale <= precision <= _MOST_DIGITS
    return pa.decimal128(precision, scale) if is_declared else pa.decimal128(_MOST_DIGITS, 0)


def _from_csv(lines: bytearray, names: list[str], types: list[pa.DataType]) -> pa.Table:
    trusted = (pa.bool_(), pa.int64(), pa.float32(), pa.float64(), pa.time64("us"))
    parsed = {str(at): kind if kind in trusted else pa.string() for at, kind in enumerate(types)}
    table = arrow_csv.read_csv(
        pa.py_buffer(lines),
        arrow_csv.ReadOptions(column_names=list(parsed), block_size=len(lines) + 1),
        arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            column_types=parsed,
            true_values=["t"],
            false_values=["f"],
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return pa.table(list(map(_from_text, table.columns, types)), names=names)


def _from_text(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """The types whose every value Arrow's CSV reader cannot be trusted to know."""
    if column.type == kind:
        return column
    if pa.types.is_duration(kind):
        found = pc.extract_regex(column, _INTERVAL).flatten()
        years, months, days, *clock = map(group_numbers, found)
        return durations_of(12 * years + months, days, np.dot([3600, 60, 1], clock))
    if pa.types.is_binary(kind):
        return pa.array([x and bytes.fromhex(x[2:]) for x in column.to_pylist()], kind)
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:  # Fractions or NaN in an open `numeric`; infinity among dates.
        return column.cast(pa.float64()) if pa.types.is_decimal(kind) else column
