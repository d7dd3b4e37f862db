"""The commands on a database."""

import json
import zipfile
from pathlib import Path

import duckdb
import pandas as pd
from postgres import PASSWORD, execute

from steelyard import load, read_table
from steelyard.datasets import simulate_card_log
from steelyard.tables.database import TableOutput
from steelyard.tables.writers import open_writer


def put(location, name, frame):
    with open_writer(TableOutput.of(location, name)) as writer:
        writer.write(frame)


def test_a_log_in_postgresql_is_the_log_in_files(steelyard, postgres_url, tmp_path):
    url, log = postgres_url, simulate_card_log(3000, days=60)
    for name, rows in {"old": log[:2500], "new": log[2500:]}.items():
        put(url, name, rows)
        rows.to_parquet(f"{name}.parquet")
    fit = "--target fraud --fn amount --fp 5 --time time --method logistic"
    ran = [steelyard("fit", url, "--table old", fit, "-o plain --report r.html --json")]
    assert "***" in ran[0].err  # The suggested command.
    ran += [steelyard("fit", url, "--table old", fit, "--entity customer --label-delay 1d -o m")]
    history = f"--table new --history {url} --history-table old"
    ran += [steelyard("predict m", url, history, "-o", url, "--output-table decided")]
    ran += [steelyard("evaluate m", url, history, "--json")]
    assert [x.status for x in ran] == [0] * 4

    steelyard("predict m new.parquet --history old.parquet -o decided.parquet")
    pd.testing.assert_frame_equal(read_table(url, table="decided"), read_table("decided.parquet"))
    assert load("m").origin_.source.endswith("(table 'old')")

    execute(url, "DELETE FROM decided")
    ran += [steelyard("predict m", url, history, "-o", url, "--output-table decided")]
    assert "--replace" in ran[-1].err
    ran += [
        steelyard("predict m", url, history, "-o", url),
        steelyard("fit old.parquet", fit, "-o", url),
    ]
    ran += [steelyard("predict", url, url, "-o out.csv"), steelyard("export m -o", url)]
    assert [x.status for x in ran[4:]] == [2] * 5
    with zipfile.ZipFile("m") as model:
        texts = [json.dumps(json.load(model.open("model.json"))), (tmp_path / "r.html").read_text()]
    assert PASSWORD not in "".join([*texts, *(x.out + x.err for x in ran)])


def test_a_query_over_a_file_into_a_new_database(steelyard, model, tables):
    query = Path("FROM data WHERE amount > 50")  # As a path, it stays one word.
    ran = steelyard(
        "predict", model, tables / "new.csv", "-o out.duckdb --output-table t", "--query", query
    )
    assert ran.status == 0, ran.err
    with duckdb.connect("out.duckdb") as connection:
        [(rows,)] = connection.execute("SELECT count(decision) FROM t").fetchall()
    assert rows == (pd.read_csv(tables / "new.csv")["amount"] > 50).sum()


def test_options_that_name_rows_of_no_table_are_refused(steelyard, model, tables, tmp_path):
    for command in ("predict -o out.csv", "evaluate", "recalibrate -o m", "backtest --every 9d"):
        ran = steelyard(command, model, tables / "new.csv", "--history-table old")
        assert (ran.status, "need --history" in ran.err) == (2, True)
    for option in ("--history-table", "--table", "--query"):
        ran = steelyard("serve no-model", option, "old")
        assert (ran.status, "--history-table" in ran.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_info_gives_no_description_of_a_table_as_a_file_name(steelyard, tables):
    put("bank.sqlite", "old", read_table(tables / "train.csv"))
    steelyard("fit bank.sqlite --table old --target label --drop id --method logistic -o m")
    about = steelyard("info m --json").json
    assert about["command"].startswith("steelyard fit DATA --target label")
    assert about["fitted_on"]["source"] == "bank.sqlite (table 'old')"
