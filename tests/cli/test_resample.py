import io

import numpy as np
import pandas as pd
import pytest

from steelyard.auto.search.catalogue import SAMPLERS
from steelyard.cli import run
from steelyard.sampling import TomekLinks
from support import payments

PROVENANCE = ["source_row", "partner_row", "fraction", "synthetic"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """The rows of in.csv, indexed by their line numbers."""
    monkeypatch.chdir(tmp_path)
    X, y = payments(200)
    frame = X.assign(status=y, id=np.arange(200) * 7, age=X["age"].astype("Int64"))
    frame.to_csv("in.csv", index=False)
    return pd.read_csv("in.csv").set_axis(range(2, 202))


def resample(options, output="out.csv"):
    return run(["resample", "in.csv", "--target", "status", "-o", output, *options.split()])


@pytest.mark.parametrize("method", SAMPLERS)
def test_real_rows_are_the_input_rows_that_they_name(table, method, capsys):
    assert resample(f"--method {method}") == 0
    out = pd.read_csv("out.csv")
    real = out[~out["synthetic"]]
    assert list(out) == [*table, *PROVENANCE]
    assert real["partner_row"].isna().all()
    pd.testing.assert_frame_equal(
        real[list(table)], table.loc[real["source_row"]].set_axis(real.index), check_dtype=False
    )
    assert "for training only" in capsys.readouterr().out


def test_new_rows_can_be_rebuilt_from_their_provenance(table):
    assert resample("--method SMOTE --ratio 50% --neighbours 2 --drop id") == 0
    out = pd.read_csv("out.csv")
    assert (out["status"] == "fraud").sum() == (table["status"] == "ok").sum() // 2
    new = out[out["synthetic"]]
    source, partner = (table.loc[new[name]].set_axis(new.index) for name in PROVENANCE[:2])
    mixed = source["amount"] + new["fraction"] * (partner["amount"] - source["amount"])
    np.testing.assert_allclose(new["amount"], mixed)
    assert new["id"].equals(source["id"])
    assert (new["age"].dropna() % 1 == 0).all()
    assert new.groupby("source_row")["partner_row"].nunique().max() == 2


def test_units_matter_only_without_scaling(table):
    def kept(options):
        assert resample(f"--method tomek {options}") == 0
        return pd.read_csv("out.csv")["source_row"].tolist()

    plan = TomekLinks().fit(table.drop(columns="status"), table["status"]).plan_
    assert kept("--no-scale") == plan.take(table).index.tolist()
    scaled = kept("")
    table.assign(risk=table["risk"] * 1e6).to_csv("in.csv", index=False)
    assert kept("") == scaled != kept("--no-scale")


def test_a_seed_repeats_and_standard_output_holds_only_the_table(table, capfd):
    outputs = []
    for seed in (1, 1, 2):
        assert resample(f"--method random-under --seed {seed}", output="-") == 0
        outputs.append(capfd.readouterr())
    assert outputs[0].out == outputs[1].out != outputs[2].out
    assert len(pd.read_csv(io.StringIO(outputs[0].out))) == 2 * (table["status"] == "fraud").sum()
    assert "for training only" in outputs[0].err


def test_costs_set_the_share_kept(table):
    assert resample("--method cost-proportionate --fn 4 --fp 1", output="out.parquet") == 0
    before, after = (t["status"].value_counts() for t in (table, pd.read_parquet("out.parquet")))
    assert after["fraud"] == before["fraud"]
    assert after["ok"] == pytest.approx(before["ok"] / 4, abs=1)


def test_the_files_style_is_kept_and_unlabelled_rows_are_left_out(table, tmp_path):
    lines = [f"00{row};{row},5;{'ja' if row < 3 else 'nein'}" for row in range(10)]
    (tmp_path / "in.csv").write_text("\n".join(["code;size;status", "0099;1,5;", *lines]))
    assert resample("--method smote --neighbours 2") == 0
    out = pd.read_csv("out.csv", sep=";", decimal=",", dtype={"code": str})
    assert out["source_row"][:10].tolist() == list(range(3, 13))
    assert set(out["code"][10:]) <= {"000", "001", "002"}
    assert out["size"][10:].between(0.5, 2.5).tolist() == [True] * 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--method smot", "Did you mean 'smote'"),
        ("--method enn --ratio 0.5", "Leave out --ratio"),
        ("--method smote --ratio 0", "above 0"),
        ("--method smote --neighbours 0", "1 or more"),
        ("--method random-over --neighbours 3", "Leave out --neighbours"),
        ("--method smote --fn 5 --fp 1", "uses no costs"),
        ("--method smote --drop idd", "Did you mean 'id'"),
        ("--method smote -o in.csv", "in.csv"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(table, tmp_path, capsys, options, words):
    before = (tmp_path / "in.csv").read_bytes()
    assert resample(options) == 2
    assert words in " ".join(capsys.readouterr().err.split())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("value", [99999999, 1e300])
def test_one_extreme_cell_does_not_silence_its_column(table, value):
    def partners():
        assert resample("--method smote --drop id") == 0
        return pd.read_csv("out.csv")["partner_row"].dropna()

    clean = partners()
    table.loc[table.index[table["status"] == "ok"][0], "risk"] = value
    table.to_csv("in.csv", index=False)
    assert (partners() == clean).mean() > 0.9
