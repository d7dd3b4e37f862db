"""Tables in SQLite, DuckDB and a real PostgreSQL, and queries over files."""

import datetime
import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from postgres import PASSWORD, execute

from steelyard import InputError, read_table
from steelyard.tables.database import Database, TableOutput
from steelyard.tables.drivers import Server
from steelyard.tables.options import ReadOptions
from steelyard.tables.table import Table
from steelyard.tables.writers import open_writer

LOANS = """
    CREATE TABLE "odd ""name" (
        n BIGINT, x DOUBLE PRECISION, price DECIMAL(10, 2), paid BOOLEAN, zip TEXT, note TEXT,
        day DATE, moment TIMESTAMPTZ, card BIGINT
    );
    INSERT INTO "odd ""name" VALUES
        (1, 0.1, 2.35, true, '1234', 'a, "b"', '2026-01-31', '2026-01-31 10:00:00.25+00',
         4111111100010058),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        (3, 1e300, -7, false, '02134', 'é
z', '1999-12-31', '2026-07-01 00:00:00+00', 4111111100010059)
"""
ODD = 'odd "name'


class Store:
    def __init__(self, kind, location):
        self.kind, self.location = kind, location

    def run(self, statements):
        if self.kind == "postgresql":
            return execute(self.location, statements)
        if self.kind == "duckdb":
            with duckdb.connect(self.location) as connection:
                return connection.execute(statements).fetchall()
        with closing(sqlite3.connect(self.location)) as connection:
            if statements.startswith("SELECT"):
                return connection.execute(statements).fetchall()
            connection.executescript(statements)
        return None


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def store(request, tmp_path):
    kind = request.param
    is_server = kind == "postgresql"
    location = request.getfixturevalue("postgres_url") if is_server else f"{tmp_path}/book.{kind}"
    (made := Store(kind, location)).run(LOANS)
    return made


@pytest.fixture
def from_parquet(tmp_path):
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = 'UTC'; {LOANS}")
        connection.sql('FROM "odd ""name"').write_parquet(str(tmp_path / "t.parquet"))
    return read_table(tmp_path / "t.parquet")


def test_rows_mean_what_they_mean_from_parquet(store, from_parquet):
    assert from_parquet["card"][2] == "4111111100010059"
    for options in ({}, {"table": ODD}, {"query": 'SELECT * FROM "odd ""name" -- all'}):
        pd.testing.assert_frame_equal(read_table(store.location, **options), from_parquet)


def test_any_other_dialect_goes_through_sqlalchemy(postgres_url, from_parquet, monkeypatch):
    execute(postgres_url, LOANS)
    monkeypatch.setattr("steelyard.tables.database.Postgres", Server)
    url = postgres_url.replace("postgresql", "postgresql+psycopg")
    query = """SELECT * FROM "odd ""name" WHERE coalesce(note, '') NOT LIKE '%:x'"""
    for options in ({"table": ODD}, {"query": query}):
        found = read_table(url, **options).drop(columns="moment")
        pd.testing.assert_frame_equal(found, from_parquet.drop(columns="moment"))


def test_the_types_of_postgresql(postgres_url):
    query = """
        SELECT * FROM (VALUES
            (1.5::numeric, 12345678901234567890::numeric, 'NaN'::numeric(5, 2), '14:05'::time,
             '1 mon -2 days 00:00:03.5'::interval, 'infinity'::timestamp, '', 0.1::real),
            (2, 12345678901234567891, 3, NULL, NULL, '2026-01-31', 'x', 'Infinity')
        ) t(open, id, odd, hour, wait, until, word, single);"""
    first, second = read_table(postgres_url, query=query).itertuples(index=False)
    assert (first.open, second.id, second.odd) == (1.5, "12345678901234567891", 3)
    assert (first.hour, first.wait) == (datetime.time(14, 5), 28 * 86_400 + 3.5)
    assert (first.until.year, second.until.year, second.single) == (9999, 2026, np.inf)
    assert pd.isna([first.odd, first.word, second.hour, second.wait]).all()


def test_a_column_whose_type_changes_in_later_rows(tmp_path, small_batches):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection, connection:
        connection.execute("CREATE TABLE t (a, b, c)")
        rows = [(1, 1.234, None)] * 900 + [(2.5, "n/a", "late"), ("", 2, None)]
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    frame = read_table(f"sqlite:///{tmp_path}/t.db")
    assert (frame["a"].sum(), frame["b"][0], frame["c"][900]) == (902.5, 1.234, "late")


def test_every_pass_sees_the_same_rows(store):
    table = Table(store.location, ReadOptions(query='SELECT random() x FROM "odd ""name"'))
    store.run('DELETE FROM "odd ""name"')
    passes = [pd.concat(batch.frame for batch in table.batches()) for _ in range(2)]
    assert len(passes[0]) == 3
    pd.testing.assert_frame_equal(*passes)


@pytest.mark.parametrize(
    "query",
    [
        'DELETE FROM "odd ""name" RETURNING n',
        'SELECT 1; DROP TABLE "odd ""name"',
        'SELECT 1) TO STDOUT; COMMIT; DROP TABLE "odd ""name"; COPY (SELECT 1',
        'WITH gone AS (DELETE FROM "odd ""name" RETURNING n) SELECT * FROM gone',
    ],
)
def test_reading_changes_nothing(store, query):
    with pytest.raises(InputError):
        read_table(store.location, query=query)
    assert store.run('SELECT count(*) FROM "odd ""name"') == [(3,)]


def test_a_wrong_table_or_query_is_named(store):
    store.run("CREATE TABLE loans (a INT)")
    for options, words in [
        ({}, r"It has .*'loans'.* --table or --query"),
        ({"table": "loan"}, "no table 'loan'. Did you mean 'loans'"),
        ({"table": "loans"}, r"\(table 'loans'\) has no rows"),
        ({"query": "SELECT nope FROM loans"}, "Cannot read .*nope"),
    ]:
        with pytest.raises(InputError, match=words) as caught:
            read_table(store.location, **options)
        assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize("secret", ["hunter2", "hun/ter:2#x", "hun%40ter2", "hun ter2"])
def test_a_wrong_password_is_not_repeated(postgres, secret):
    for url in (
        postgres.url(),
        postgres.url().replace(f":{PASSWORD}", "") + f"?password={PASSWORD}",
    ):
        with pytest.raises(InputError, match="authentication failed") as caught:
            read_table(url.replace(PASSWORD, secret))
        assert "hun" not in str(caught.value)
        assert "ter2" not in str(caught.value)


def test_a_connection_that_is_lost_half_way(postgres_url):
    query = """SELECT n, CASE WHEN n = 5000 THEN pg_terminate_backend(pg_backend_pid()) END
               FROM generate_series(1, 900000) n"""
    with pytest.raises(InputError, match=r"Cannot read postgresql://tester:\*\*\*@.*connection"):
        read_table(postgres_url, query=query)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(InputError, match=r"pip install 'steelyard\[sql\]'"):
        read_table("postgresql://127.0.0.1/none")


def copy(store, name, replace=False):
    table = Table(store.location, ReadOptions(table=ODD))
    with open_writer(TableOutput.of(store.location, name, replace), like=table) as writer:
        for batch in table.batches():
            writer.write(pd.DataFrame({"p": [0.1, 0.2, 0.3], "d": "x"}), batch)


def test_a_table_is_written_and_replaced_only_if_told(store, from_parquet):
    name = 'out"; --'
    copy(store, name)
    with pytest.raises(InputError, match=r"exists.*--replace"):
        copy(store, name)
    copy(store, name, replace=True)
    expected = from_parquet.assign(p=[0.1, 0.2, 0.3], d="x")
    expected["d"] = expected["d"].astype(pd.StringDtype("pyarrow", np.nan))
    pd.testing.assert_frame_equal(read_table(store.location, table=name), expected)
    with pytest.raises(InputError, match="is also an input"):
        copy(store, ODD, replace=True)


def test_a_write_that_fails_leaves_the_old_table(store, monkeypatch):
    store.run("CREATE TABLE old (a INT); INSERT INTO old VALUES (7)")
    with Database.at(store.location).connected() as driver:
        kind = type(driver)

    def fill(driver, *_):
        driver.connection.execute("SELECT nope")

    monkeypatch.setattr(kind, "fill", fill)
    with pytest.raises(InputError, match="Nothing was changed"):
        copy(store, "old", replace=True)
    assert store.run("SELECT * FROM old") == [(7,)]


def test_files_are_joined_by_their_names(tmp_path):
    (tmp_path / "applications.csv").write_text(
        "who;day;sum\n007;31.01.2026;1.200,50\n008;01.01.2026;3\n"
    )
    days = pd.to_datetime(["2025-01-01", "2026-06-01", "2026-01-15"])
    pd.DataFrame({"who": ["007", "007", "008"], "day": days}).to_parquet(tmp_path / "loans.parquet")
    query = """SELECT a.*, (SELECT count(*) FROM {} l WHERE l.who = a.who AND l.day < a.day) earlier
               FROM {} a ORDER BY who"""
    for data, names in [
        (tmp_path, ("loans", "Applications")),
        (tmp_path / "applications.csv", ("loans", "data")),
        (tmp_path / "*", ("'loans.parquet'", f"'{tmp_path}/applications.csv'")),
    ]:
        table = Table(data, ReadOptions(query=query.format(*names)))
        found = table.read().frame[["who", "sum", "earlier"]]
        assert found.to_numpy().tolist() == [["007", 1200.5, 1], ["008", 3, 0]]
        assert len(table.files) == 2
    with pytest.raises(InputError, match=r"lons.*can name 'data', 'applications', 'loans'"):
        read_table(tmp_path, query="FROM lons")
    with pytest.raises(InputError, match="one SELECT"):
        read_table(tmp_path, query=f"COPY (SELECT 1) TO '{tmp_path}/applications.csv'")


def test_categories_hold_for_the_files_of_a_query(saved):
    path = saved("zip,n\n1234,1\n")
    found = read_table(path, query="SELECT zip, typeof(zip) kind FROM data", categories="ZIP")
    assert found["kind"][0] == "VARCHAR"


def test_intervals_and_bytes(store):
    if store.kind == "sqlite":
        query, expected = "SELECT 129600 took, x'ff00' raw", [129_600, "ff00"]
    else:
        query, expected = "SELECT INTERVAL '36 hours' took, 'ab'::BYTEA AS raw", [129_600, "ab"]
    assert read_table(store.location, query=query).iloc[0].tolist() == expected


def test_places_that_are_no_database_are_refused(tmp_path):
    with pytest.raises(InputError, match="There is no file"):
        read_table(f"sqlite:///{tmp_path}/absent.db")
    for output, table, message in [
        ("out.csv", "t", "are for a database"),
        ("s3://bucket/out.csv", None, "local copy"),
        ("mysql://127.0.0.1/none", "t", "PostgreSQL, SQLite and DuckDB"),
    ]:
        with pytest.raises(InputError, match=message):
            TableOutput.of(output, table)
