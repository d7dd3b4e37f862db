"""Tables in databases, and queries over files.

A query runs once, into a private copy on disk, so that every pass sees the same rows.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from steelyard._support.atomic import check_writable
from steelyard._support.formatting import without_passwords
from steelyard._support.names import locate_one
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.tables.drivers import Driver, DuckDB, Postgres, Server, Sqlite, sql_type
from steelyard.tables.files import Location, as_path, find_files, first_bytes, is_url
from steelyard.tables.reader import ArrowSpool, FormatReader, batch_rows
from steelyard.values.cells import Cells

_FILE_DRIVERS: dict[str, type[Sqlite | DuckDB]] = {"sqlite": Sqlite, "duckdb": DuckDB}
_FILE_ENDINGS = {"sqlite": (".db", ".sqlite", ".sqlite3"), "duckdb": (".duckdb", ".ddb")}
_FILE_SIGNATURES = {"sqlite": rb"SQLite format 3\0", "duckdb": rb"(?s).{8}DUCK"}
_NO_DATABASES = ("http", "https", "ftp", "s3", "s3a", "gs", "az", "abfs", "abfss", "hdfs", "file")
_TABLE_ENDING = (
    r"(?i)\.(csv|tsv|txt|parquet|xlsx?|jsonl|arff|dat|sav|dta|sas7bdat|log|zip)(\.\w+)?$"
)

#: Reads a file as any command would, and gives its rows in batches.
FileReader = Callable[[Path], Iterable[pa.Table]]


@dataclass(frozen=True, repr=False)
class Database:
    """A SQLite or DuckDB file, or a server. `name` is what messages call it."""

    location: str
    kind: str
    path: Path | None = None

    @classmethod
    def at(cls, location: Location, may_be_new: bool = False) -> "Database | None":
        """None if the location is an ordinary file's."""
        location = os.fspath(location)
        if is_url(location):
            scheme, _, rest = location.partition("://")
            kind = scheme.lower().partition("+")[0]
            if kind in _NO_DATABASES:
                raise InputError(f"{kind}:// is not read or written. Use a local copy of the file.")
            if kind in _FILE_DRIVERS:
                return cls(location, kind, Path(unquote(rest.partition("?")[0][1:])))
            return cls(location, "postgresql" if kind == "postgres" else kind)
        path = as_path(location)
        start = first_bytes(path) if os.path.isfile(path) else b""  # noqa: PTH113
        for kind, mark in _FILE_SIGNATURES.items():
            is_new = may_be_new and not start and path.suffix.lower() in _FILE_ENDINGS[kind]
            if is_new or re.match(mark, start):
                return cls(location, kind, path)
        return None

    @property
    def name(self) -> str:
        if self.path:
            return self.location
        return without_passwords(self.location).partition("?")[0]

    @contextmanager
    def connected(self, writes: bool = False) -> Iterator[Driver]:
        failure = f"Cannot {'write to' if writes else 'read'} {self.name}"
        with ExitStack() as stack:
            try:
                driver = self._connect(stack, writes)
            except ImportError as error:
                extra = "'steelyard[sql]'" if error.name in ("sqlalchemy", "psycopg") else None
                raise InputError(
                    f"{failure}: that needs {error.name or 'its driver'}. "
                    + (f"It is an extra: pip install {extra}" if extra else "Install that package.")
                ) from None
            except Exception as error:  # Each driver has classes of its own, known once it loads.
                raise InputError(
                    f"{failure}: {self._cause(error)}. Check "
                    + ("the file." if self.path else "the URL, and that the server is running.")
                ) from None
            try:
                yield driver
            except (*driver.errors, pa.ArrowException, OSError) as error:
                changed = " Nothing was changed." if writes else ""
                raise InputError(f"{failure}: {self._cause(error)}.{changed}") from None

    def _connect(self, stack: ExitStack, writes: bool) -> Driver:
        if self.kind in _FILE_DRIVERS:
            return _FILE_DRIVERS[self.kind](stack, self.path, writes)  # type: ignore[arg-type]
        return (Postgres if self.kind == "postgresql" else Server)(stack, self.location, writes)

    def _cause(self, error: Exception) -> str:
        """A driver's own words. It may quote a part of the password that it took for the host."""
        text = str(getattr(error, "orig", None) or error)
        secret = re.match(r"(?s)[^/]*//[^:/]*:(.*)@", self.location)
        for part in re.findall(r"[^@/:?#]+", secret[1] if secret else ""):
            for spelling in {part, unquote(part)}:
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", text)
        lines = [x.strip() for x in text.splitlines() if x.strip(" ^") and not x.startswith("LINE")]
        return without_passwords(" ".join(lines[:3]))[:500].rstrip(".")

    def read(self, table: str | None, query: str | None) -> "Snapshot":
        if self.path and not self.path.is_file():
            raise InputError(f"There is no file {self.path}.")
        with self.connected() as driver:
            if query is not None:
                return Snapshot(driver.read(query.strip().rstrip("; \n")), f"{self.name} (query)")
            names = self._table_named(table, driver)
            rows = driver.read(f"SELECT * FROM {driver.quoted(*names)}")
            return Snapshot(rows, f"{self.name} (table {'.'.join(names)!r})")

    def _table_named(self, asked: str | None, driver: Driver) -> tuple[str, ...]:
        tables = driver.tables()
        names = [".".join(parts) for parts in tables]
        has = f"It has {listed(names, 12)}." if names else "It has no tables."
        if asked is None and len(tables) == 1:
            return tables[0]
        if asked is None:
            raise InputError(
                f"{self.name} is a database. {has} Name the rows with --table or --query; those of "
                "a history with --history-table or --history-query."
            )
        if (at := locate_one(asked, names)) is not None:
            return tables[at]
        if "." in asked:  # The list names the default schema's tables without it.
            return tuple(asked.split(".", 1))
        raise InputError(f"{self.name} has no table {asked!r}.{did_you_mean(asked, names)} {has}")


class Snapshot(FormatReader):
    """The rows that a query gave."""

    keeps_types = True

    def __init__(self, tables: Iterable[pa.Table], name: str) -> None:
        super().__init__(name)
        self._spool = ArrowSpool()
        for table in tables:
            self.names = self.distinct_names(table.column_names)
            self._spool.append(table.rename_columns(self.names))
            types = zip(self.names, table.schema.types, strict=True)
            self.kinds = {x: "category" for x, kind in types if pa.types.is_dictionary(kind)}
        self.row_count = self._spool.rows
        if not self.row_count:
            raise InputError(f"{name} has no rows.")

    def pieces(self) -> Iterator[Cells]:
        next_row, step = 1, batch_rows(len(self.names))
        for table in self._spool:
            for piece in (table.slice(start, step) for start in range(0, len(table), step)):
                yield Cells(piece, np.arange(len(piece)) + next_row, self.file)
                next_row += len(piece)


def query_files(location: str, query: str, read: FileReader) -> tuple[Snapshot, list[Path]]:
    """Run a query in DuckDB over files, and say which those were.

    A table is `data` for the location itself, or a file in or beside it: by its name, with or
    without the ending.
    """
    database, used = Database(location, "duckdb"), []
    with TemporaryDirectory(prefix="steelyard-") as scratch, database.connected() as driver:
        found = _files_by_name(location)
        for number, name in enumerate(_tables_in(query, driver)):
            if (path := _file_named(name, found, location)) is None:
                continue
            copies = Path(scratch, str(number))
            copies.mkdir()
            for part, table in enumerate(read(path)):
                pq.write_table(table, copies / f"{part:09}.parquet", compression=None)
            rows = driver.connection.read_parquet(f"{copies}/*.parquet", union_by_name=True)
            rows.create_view(name)
            if str(path) != "-":
                used += find_files(str(path), scratch)
        try:
            return Snapshot(driver.read(query), f"{location} (query)"), used
        except driver.errors as error:
            if type(error).__name__ != "CatalogException" or "Table with" not in str(error):
                raise
            tables = listed(dict.fromkeys(["data", *found]), 12)
            raise InputError(f"{str(error).splitlines()[0]} The query can name {tables}.") from None


def _tables_in(query: str, driver: Driver) -> list[str]:
    names: dict[str, str] = {}

    def note(node: dict[str, str]) -> None:
        if node.get("type") == "BASE_TABLE":
            names.setdefault(node["table_name"].lower(), node["table_name"])

    [(tree,)] = driver.connection.execute("SELECT json_serialize_sql(?::TEXT)", [query]).fetchall()
    json.loads(tree, object_hook=note)
    return list(names.values())


def _files_by_name(location: str) -> dict[str, list[Path]]:
    """The tables in a folder, or beside a file or a pattern's files, by name without an ending."""
    path = as_path(location)
    if location == "-" or path.is_fifo():
        return {}
    files = find_files(location, None)
    found: dict[str, list[Path]] = {}
    for folder in {path} if path.is_dir() else {file.parent for file in files}:
        for entry in sorted(folder.iterdir()):
            if entry in files or entry.is_dir() or re.search(_TABLE_ENDING, entry.name):
                found.setdefault(re.sub(_TABLE_ENDING, "", entry.name), []).append(entry)
    return {name: [x for x in same if x in files] or same for name, same in found.items()}


def _file_named(name: str, found: dict[str, list[Path]], location: str) -> Path | None:
    """None for any other name, such as one that the query itself defines."""
    by_full_name = {path.name: path for same in found.values() for path in same}
    at = locate_one(name, list(found))
    same = [] if at is None else list(found.values())[at]
    if name.lower() == "data" and not (same and Path(location).is_dir() and same[0].is_file()):
        return Path(location)
    if len(same) > 1:
        raise InputError(f"The query's {name!r} could be {listed(same)}. Give its name in full.")
    return same[0] if same else by_full_name.get(name) or (Path(name) if "." in name else None)


@dataclass(frozen=True)
class TableOutput:
    """A table to write in a database. One that exists is an error, unless it is to be replaced."""

    database: Database
    table: str
    replace: bool = False

    def __str__(self) -> str:
        return f"{self.database.name} (table {self.table!r})"

    @classmethod
    def of(cls, output: Location, table: str | None, replace: bool = False) -> "TableOutput | str":
        """An output that is no database stays as it is."""
        if (database := Database.at(output, may_be_new=True)) is None:
            if table is not None or replace:
                raise InputError(
                    f"--output-table and --replace are for a database, and {output} is none. Give "
                    "-o a URL, or a file whose name ends in .sqlite or .duckdb."
                )
            return os.fspath(output)
        if not table:
            raise InputError(f"{database.name} is a database. Name a table with --output-table.")
        if database.kind not in ("postgresql", *_FILE_DRIVERS):
            raise InputError(
                f"Tables are written to PostgreSQL, SQLite and DuckDB, which can make one whole or "
                f"not at all. For {database.name}, write a .csv or .parquet file and load that."
            )
        return cls(database, table, replace)

    def check(self) -> None:
        """Refuse what can be refused before any work is done."""
        if path := self.database.path:
            check_writable(path)
        if not path or (path.exists() and path.stat().st_size):
            with self.database.connected() as driver:
                self._place(driver)

    def _place(self, driver: Driver) -> str:
        """The table's quoted name."""
        tables = {".".join(parts): parts for parts in driver.tables()}
        same = [x for x in tables if x.lower() == self.table.lower()]
        if self.database.kind == "postgresql":  # Its quoted names differ by case.
            same = [x for x in same if x == self.table]
        if same and not self.replace:
            raise InputError(f"{self} exists. Choose another name, or pass --replace.")
        has_schemas = self.database.kind != "sqlite"
        return driver.quoted(*(tables[same[0]] if same else self.table.split(".", has_schemas)))

    def write(self, rows: ArrowSpool) -> None:
        """In one transaction, which begins only now that all the rows are known."""
        path = self.database.path
        is_new = path is not None and not path.exists()
        try:
            with self.database.connected(writes=True) as driver:
                name = self._place(driver)
                types = {driver.quoted(field.name): sql_type(field.type) for field in rows.schema}
                if self.replace:
                    driver.connection.execute(f"DROP TABLE IF EXISTS {name}")
                columns = ", ".join(f"{column} {kind}" for column, kind in types.items())
                driver.connection.execute(f"CREATE TABLE {name} ({columns})")
                driver.fill(name, rows)
                driver.connection.commit()
        except BaseException:
            if path and is_new:
                path.unlink(missing_ok=True)
            raise
