import io
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steelyard import InputError, read_table
from steelyard.cli import run
from steelyard.cli.console import progress_bars
from steelyard.cli.options import read_capacity
from steelyard.datasets import simulate_payments
from steelyard.tables.writers import Writer


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "steelyard", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "pandas", "sklearn", "numba", "duckdb", "matplotlib"})
    assert "Usage" in done.stdout


def test_the_demo_says_what_it_does_and_its_next_steps_work(steelyard, monkeypatch):
    monkeypatch.setattr("steelyard.jobs.demo.ROWS", 1500)
    ran = steelyard("demo")
    assert ran.status == 0
    assert "simulated" in ran.out
    assert Path("steelyard-demo/report.html").exists()
    commands = [shlex.split(x)[1:] for x in ran.out.splitlines() if x.startswith("  steelyard ")]
    assert [command[0] for command in commands] == ["fit", "predict", "evaluate"]
    assert [run(command) for command in commands[1:]] == [0, 0]


def test_the_demo_table_has_missing_values_and_one_percent_fraud():
    table = simulate_payments(2000)
    assert (table["outcome"] == "fraud").sum() == 20
    assert table["km_from_home"].isna().any()


def test_an_interrupt_while_writing_leaves_the_old_file(steelyard, model, tables, monkeypatch):
    write = Writer.write

    def interrupted(*arguments, **options):
        write(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(Writer, "write", interrupted)
    Path("out.csv").write_text("old")
    assert steelyard("predict", model, tables / "new.csv", "-o out.csv").status == 130
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bars("Reading") as advance:
        advance("Fitting", 1, 4)
    assert ("1/4" in stream.getvalue()) if terminal else (stream.getvalue() == "")


def test_capacities_are_counts_or_shares():
    texts = ["10%", "2,5 %", "0.1", "1", "0", "100%", "None"]
    assert repr([read_capacity(text) for text in texts]) == "[0.1, 0.025, 0.1, 1, 0, 1.0, 1.0]"
    for text in ("-1", "nan", "2.5", "ten", ""):
        with pytest.raises(InputError, match="--capacity"):
            read_capacity(text)


def test_users_text_is_inert_in_the_terminal_and_in_spreadsheets(steelyard):
    risk = np.random.default_rng(0).normal(size=120).round(2)
    rare, common = "=1+1", "[/bold]\x1b[2J"
    labels = np.where(risk + np.resize([0.5, -0.5], 120) > 1, rare, common)
    pd.DataFrame({"@SUM(A1)": risk, "label": labels}).to_csv("t.csv", index=False)
    ran = steelyard("fit t.csv --target label --method logistic -o m")
    assert "[/bold]\\x1b[2J" in ran.out
    assert "\x1b" not in ran.out + ran.err
    assert "'[/red]'" in steelyard("fit t.csv --target [/red] -o m").err

    for name in ("out.csv", "out.xlsx"):
        assert steelyard("predict m t.csv --reasons 1 -o", name).status == 0
    out = pd.read_csv("out.csv")
    texts = [*out, *out["decision"], *out["reason_1"].dropna()]
    assert not any(text.startswith(("=", "@")) for text in texts)
    np.testing.assert_array_equal(out.iloc[:, 0], risk)
    sheet = read_table("out.xlsx")
    np.testing.assert_array_equal(sheet["@SUM(A1)"], risk)
    assert rare in set(sheet["decision"])
    with zipfile.ZipFile("out.xlsx") as workbook:
        assert b"<f>" not in workbook.read("xl/worksheets/sheet1.xml")


def test_scoring_does_not_load_what_only_fitting_needs():
    code = """if True:
        import sys
        import steelyard.jobs.predict, steelyard.jobs.scoring
        assert not {"lightgbm", "matplotlib", "duckdb"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("predict m t.csv -o o.csv --fn 5", "both --fn"),
        ("predict m t.csv -o o.csv --capacity ten", "--capacity"),
        ("predict m t.csv -o o.csv --audit 300%", "not a share"),
        ("predict m t.csv -o o.csv --colour red", "colour"),
        ("fit t.csv --target y -o m --decimal dot", "--decimal cannot be 'dot'"),
        ("evaluate m tt.csv", "There is no file tt.csv. Did you mean 't.csv'?"),
        ("info absent", "Cannot load the model 'absent': No such file"),
    ],
)
def test_a_slip_is_refused_before_the_slow_imports(words, said, tmp_path):
    code = """if True:
        import sys
        from steelyard.cli import run
        assert run(sys.argv[1:]) == 2 and "sklearn" not in sys.modules
    """
    for name in ("m", "t.csv"):
        (tmp_path / name).touch()
    command = [sys.executable, "-c", code, *words.split()]
    done = subprocess.run(command, check=True, capture_output=True, encoding="utf-8", cwd=tmp_path)
    assert said in done.stderr


def test_precompile_compiles_the_engines_and_writes_nothing(tmp_path, monkeypatch, capsys):
    from steelyard.cli import run
    from steelyard.trees.growing import _grow

    monkeypatch.chdir(tmp_path)
    assert run(["precompile"]) == 0
    assert len(_grow.signatures) == 2  # For dense rows, and for sparse ones.
    assert capsys.readouterr().err == "" and not list(tmp_path.iterdir())
