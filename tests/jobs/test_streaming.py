"""Deciding in batches gives what deciding all rows at once gives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from steelyard import Costs, InputError, metrics, read_table, report
from steelyard.decisions.allocation import Ranking, gain_ranks
from steelyard.jobs.large import evaluate_large, fit_large, predict_large


@pytest.mark.parametrize("seed", range(5))
def test_ranks_from_runs_on_disk_equal_ranks_in_memory(seed):
    rng = np.random.default_rng(seed)
    gains = rng.normal(size=rng.integers(1, 6_000)).round(seed)  # With many ties, or few.
    pieces = np.split(gains, np.sort(rng.integers(0, len(gains), 12)))
    ranking = Ranking()
    for piece in pieces:
        ranking.add(piece)
    ranks = np.concatenate([ranking.take(len(piece)) for piece in pieces])
    np.testing.assert_array_equal(ranks, gain_ranks(gains))


@pytest.mark.parametrize("capacity", [None, 0.03, 7])
def test_predict(rows, folder, model, tmp_path, capacity):
    summary = predict_large(model, folder, tmp_path / "out.csv", capacity=capacity)
    written, expected = read_table(tmp_path / "out.csv"), model.decisions(rows, capacity=capacity)
    pd.testing.assert_frame_equal(written[rows.columns], rows, check_dtype=False)
    assert written["decision"].tolist() == expected.decision.tolist()
    np.testing.assert_allclose(written["p_fraud"], expected.probabilities[:, 0])
    assert summary.flagged == summary.decided["fraud"] == (expected.decision == "fraud").sum()
    if capacity:
        assert written["rank"].tolist() == expected.rank.tolist()


@pytest.mark.parametrize("capacity", [None, 0.03])
def test_evaluate(rows, model, tmp_path, capacity):
    unlabelled = rows.head(2_000).assign(label=None)
    everything = pd.concat([unlabelled, rows])
    everything.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(UserWarning, match="2,000 rows have no label"):
        found = evaluate_large(model, tmp_path / "rows.csv", "label", capacity=capacity)
    # Rows without a label took their places under the capacity, the baseline's too.
    decided = model.decisions(everything, capacity=capacity).decision[2_000:]
    given = rows["label"], decided, model.costs, rows
    np.testing.assert_array_equal(found.counts, pd.crosstab(rows["label"], decided))
    assert found.cost_per_row == pytest.approx(metrics.average_cost(*given))
    places = round((capacity or 0) * len(everything))
    by_stake = everything["amount"].rank(ascending=False, method="first")[2_000:] <= places
    blind = rows["label"], np.where(by_stake, "fraud", "ok"), model.costs, rows
    if capacity:
        assert found.baseline_cost_per_row == pytest.approx(metrics.average_cost(*blind))
    else:
        assert found.savings == pytest.approx(metrics.savings(*given))


def test_drift_and_missing_values_are_counted_across_batches(rows, model, tmp_path):
    changed = rows.assign(age=rows["age"] * 365, amount=rows["amount"].mask(rows.index % 500 == 0))
    changed.to_parquet(tmp_path / "rows.parquet")
    with pytest.warns(UserWarning) as caught:
        predict_large(model, tmp_path / "rows.parquet", tmp_path / "out.parquet")
    said = " ".join(str(warning.message) for warning in caught)
    assert "'age' may have changed its units" in said
    assert "missing in 12 of 6,000 rows" in said


@pytest.mark.parametrize("reasons", [0, 1])
def test_a_dask_frame_comes_back_with_its_decisions(rows, model, reasons):
    frame = dd.from_pandas(rows, npartitions=6)
    frame = frame.map_partitions(lambda part: part[~np.isin(part.index // 1_000, [0, 3])])
    found = predict_large(model, frame, capacity=20, reasons=reasons).compute()
    assert found.index.tolist() == [*range(1_000, 3_000), *range(4_000, 6_000)]
    expected = model.decisions(rows.loc[found.index], capacity=20).decision
    assert found["decision"].tolist() == expected.tolist()
    if reasons:
        assert ((found["reason_1"].fillna("") != "") == (expected == "fraud")).all()
    assert evaluate_large(model, frame, "label").rows == 4_000


def test_other_data_is_refused(rows, folder, model):
    with pytest.raises(InputError, match="a path or a Dask frame"):
        predict_large(model, rows)
    with pytest.raises(InputError, match="Give `output`"):
        predict_large(model, folder)


def test_a_missing_value_in_a_new_cost_column_is_named_by_its_row_in_the_file(
    rows, model, tmp_path
):
    fees = rows["amount"].mask(rows.index == 5_000)
    rows.assign(fee=fees).to_csv(tmp_path / "rows.csv", index=False)
    costs = Costs.binary("fraud", fn="fee", fp=10)
    with pytest.raises(InputError, match="'fee' is missing in row 5002,"):
        predict_large(model, tmp_path / "rows.csv", tmp_path / "out.csv", costs=costs)


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
def test_large_tables_take_champions_and_breakdowns(rows, folder, model, unfitted):
    asked = {"incumbent": "amount", "by": {"abroad": None, "age": [40]}}
    large = report.as_dict(evaluate_large(model, folder, "label", against=model, **asked))
    small = report.evaluate(model, rows.drop(columns="label"), rows["label"], **asked)
    assert large["incumbent"]["savings"] == pytest.approx(
        small.findings.rivals["incumbent"].savings
    )
    for level, own in small.findings.by["age"].levels.items():
        assert large["by"]["age"][level]["cost_per_row"] == pytest.approx(own.cost.value)
    assert large["against"]["savings"] == 0

    fitted = report.as_dict(fit_large(unfitted(), folder, "label", **asked))
    assert "amount" not in fitted["features"]
    assert fitted["incumbent"]["flagged"] == pytest.approx(fitted["flagged"], abs=5)
    assert list(fitted["by"]) == ["abroad", "age"]
