"""Reading from PostgreSQL

`read_table` against `pandas.read_sql` with SQLAlchemy and psycopg, from a server on the same
machine. The table has 10 columns: whole numbers, floats, a decimal with nulls, a boolean, two
texts, a date and a time with a zone.
"""

from contextlib import closing

import numpy as np

from benchmarks.harness import at_least, at_most
from tests.postgres import execute, programs, running_postgres

ROWS = """
    SELECT n AS id, n % 977 AS shop, n % 9973 / 7.0::float8 AS x, sqrt(n) AS y,
        (nullif(n % 5000, 7) / 100.0)::numeric(10, 2) AS amount, n % 50 = 0 AS fraud,
        'level ' || n % 40 AS kind, 'customer-' || n % 100003 AS customer,
        date '2026-01-01' + n % 365 AS day, to_timestamp(1767225600 + n) AS moment
    FROM generate_series(1, {:d}) n
"""


def ours(data, clock, url, table):
    from steelyard import read_table

    read_table(url, query="SELECT 1")  # Loads the driver.
    with clock("read"):
        frame = read_table(url, table=table)
    return frame.shape, float(frame["amount"].sum())


def read_sql(data, clock, url, table):
    import pandas as pd
    import sqlalchemy

    engine = sqlalchemy.create_engine(url.replace("postgresql", "postgresql+psycopg"))
    with closing(engine.connect()) as connection, clock("read"):
        frame = pd.read_sql(f"SELECT * FROM {table}", connection)
    return frame.shape, float(frame["amount"].sum())


def streamed(data, clock, url, table):
    from steelyard.tables import ReadOptions
    from steelyard.tables.table import Table

    with clock("read"):
        return sum(map(len, Table(url, ReadOptions(table=table)).batches()))


def run(bench):
    if programs() is None:
        bench.text("This benchmark needs PostgreSQL.")
        return
    few, many = (20_000, 50_000) if bench.quick else (1_000_000, 10_000_000)
    with running_postgres() as server:
        url = server.new_database()
        execute(url, f"CREATE UNLOGGED TABLE few AS {ROWS.format(few)}")
        copies = " UNION ALL ".join(["TABLE few"] * (many // few))
        execute(url, f"CREATE VIEW many AS {copies}")
        own, peer = (bench.measure(x, url=url, table="few", repeat=False) for x in (ours, read_sql))
        assert own.value[0] == peer.value[0] and np.isclose(own.value[1], peer.value[1])
        small, large = (
            bench.measure(streamed, url=url, table=x, repeat=False) for x in ("few", "many")
        )
    figures = {
        "Steelyard, s": own.seconds["read"],
        "pandas, s": peer.seconds["read"],
        "Steelyard, CPU s": own.cpu_seconds["read"],
        "pandas, CPU s": peer.cpu_seconds["read"],
        "Steelyard, MB": own.peak_mb["read"],
        "pandas, MB": peer.peak_mb["read"],
        **at_least(peer.seconds["read"] / own.seconds["read"], 2),
    }
    bench.table(f"{few:,} rows into a frame", [figures], "CPU time is the client's alone.")
    memory = {f"{x.value:,} rows, MB": x.peak_mb["read"] for x in (small, large)}
    growth = at_most(large.peak_mb["read"] / small.peak_mb["read"], 1.2)
    bench.table("Peak memory in batches, as the commands read", [memory | growth])
