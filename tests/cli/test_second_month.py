import json

import pandas as pd
import pytest

from steelyard.cli import run
from support import payments


@pytest.fixture(scope="module")
def decided(tmp_path_factory):
    """A model, and its output for the next month with every label."""
    folder = tmp_path_factory.mktemp("months")
    for seed, name in enumerate(["first.csv", "second.csv"]):
        X, y = payments(2000, seed)
        X.rename(columns={"risk": "p_risk"}).assign(label=y).to_csv(folder / name, index=False)
    model, out = str(folder / "m.steelyard"), str(folder / "out.csv")
    costs = ["--positive", "fraud", "--fn", "amount", "--fp", "10", "--method", "logistic"]
    assert run(["fit", str(folder / "first.csv"), "--target", "label", *costs, "-o", model]) == 0
    assert run(["predict", model, str(folder / "second.csv"), "--audit", "10%", "-o", out]) == 0
    return model, pd.read_csv(out)


def test_the_audit_is_read_however_the_output_was_saved(decided, tmp_path, capsys):
    model, out = decided
    out = out.assign(label=out["label"].where(out["audit"] | (out["decision"] == "fraud")))
    out.to_csv(tmp_path / "plain.csv", index=False)
    out.to_parquet(tmp_path / "typed.parquet")
    out.to_excel(tmp_path / "book.xlsx", index=False)
    moved = out[["decision", *out.columns.drop("decision")]].astype({"audit": int})
    moved.to_csv(tmp_path / "moved.csv", sep=";", index=False)
    found = []
    for path in sorted(tmp_path.iterdir()):
        capsys.readouterr()
        assert run(["evaluate", model, str(path), "--json"]) == 0
        found.append(json.loads(capsys.readouterr().out))
    assert {x["labels"] for x in found} == {"audited"}
    assert [x["cost_per_row"] for x in found] == pytest.approx([found[0]["cost_per_row"]] * 4)

    new = str(tmp_path / "new.steelyard")
    assert run(["refit", model, str(tmp_path / "moved.csv"), "-o", new, "--json"]) == 0
    features = json.loads(capsys.readouterr().out)["features"]
    assert list(features) == list(out.columns[: out.columns.get_loc("label")])


@pytest.mark.parametrize("verb", ["recalibrate", "refit"])
def test_one_sided_labels_write_no_model(decided, tmp_path, capsys, verb):
    model, out = decided
    seen = out.assign(label=out["label"].where(out["decision"] == "fraud", "ok"))
    seen.drop(columns="audit").to_csv(tmp_path / "seen.csv", index=False)
    assert run([verb, model, str(tmp_path / "seen.csv"), "-o", str(tmp_path / "new")]) == 2
    assert "--audit" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
