"""Reading tables

`read_table` against DuckDB's own `read_csv(...).df()`, both from a CSV file to a pandas frame.
"""

import numpy as np

from benchmarks.harness import at_most


def write_csv(path, rows, exported):
    """20 decimals, 5 counts, 3 categories, a date and a label; `exported` as by a spreadsheet."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng = np.random.default_rng(0)
    words = pa.array(["shop", "web", "phone", "mail order", "kiosk"])
    columns = {f"x{n}": pa.array(rng.normal(scale=50, size=rows).round(2)) for n in range(20)}
    if exported:
        for name, column in columns.items():
            text = pc.replace_substring(column.cast(pa.string()), ".", ",")
            columns[name] = pc.if_else(rng.random(rows) < 0.02, "#N/A", text)
    columns |= {f"count{n}": rng.integers(0, 5_000, rows) for n in range(5)}
    columns |= {f"kind{n}": words.take(rng.integers(0, len(words), rows)) for n in range(3)}
    columns["day"] = np.datetime64("2026-01-01") + rng.integers(0, 365, rows)
    columns["label"] = pa.array(["ok", "fraud"]).take((rng.random(rows) < 0.005).astype(int))
    options = pyarrow.csv.WriteOptions(delimiter=";" if exported else ",", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def ours(data, clock, path):
    from steelyard import read_table

    with clock("read"):
        frame = read_table(path)
    return frame.shape, float(frame["x0"].sum())


def duckdb_alone(data, clock, path, threads, **settings):
    import duckdb

    with clock("read"), duckdb.connect(config={"threads": threads}) as database:
        frame = database.read_csv(path, **settings).df()
    return frame.shape, float(frame["x0"].sum())


def run(bench):
    rows = 50_000 if bench.quick else 1_000_000
    results = []
    for name, exported in (("Clean", False), ("Semicolons, decimal commas, #N/A", True)):
        path = str(bench.scratch / "reading.csv")
        write_csv(path, rows, exported)
        told = {"decimal": ",", "na_values": "#N/A"} if exported else {}
        own = bench.measure(ours, path=path)
        peer = bench.measure(duckdb_alone, path=path, threads=bench.threads, **told)
        assert own.value[0] == peer.value[0] and np.isclose(own.value[1], peer.value[1])
        ratio = own.seconds["read"] / peer.seconds["read"]
        results.append(
            {
                "File": name,
                "Steelyard, s": own.seconds["read"],
                "DuckDB, s": peer.seconds["read"],
                "Steelyard, MB": own.peak_mb["read"],
                "DuckDB, MB": peer.peak_mb["read"],
                **({"Measured": ratio} if exported else at_most(ratio, 2)),
            }
        )
    note = (
        "Measured is the ratio of times. DuckDB is told the second file's marks; Steelyard is not."
    )
    bench.table(f"{rows:,} rows x 30 columns", results, note)
