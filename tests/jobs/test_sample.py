"""Fitting on a sample of the common rows."""

from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from steelyard.errors import InputError
from steelyard.estimator.runner import Runner
from steelyard.jobs.large import fit_large
from steelyard.jobs.sample import draw_sample, take_census
from steelyard.jobs.source import Source
from steelyard.tables.labels import Labels
from steelyard.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def sample_of(data, seed=0):
    source = Source(data, "label")
    census = take_census(Runner(), source)
    classes = Labels.found(census.spellings, "label").classes
    frame, weights, notes = draw_sample(Runner(), source, census, classes, seed)
    return SimpleNamespace(frame=frame, weights=weights, notes=notes)


def test_every_rare_row_is_kept_and_each_class_weighs_what_it_did(rows, folder):
    sample = sample_of(Table(folder, target="label"))
    rare = sample.frame["label"] == "fraud"
    assert sample.frame["risk"][rare].tolist() == rows["risk"][rows["label"] == "fraud"].tolist()
    assert (sample.weights[rare] == 1).all()
    assert 900 < (~rare).sum() < 1_100
    assert sample.weights[~rare].sum() == pytest.approx((rows["label"] == "ok").sum())
    assert f"{(~rare).sum():,} of the" in sample.notes[0]


def test_the_sample_depends_on_the_seed_and_not_on_the_parts(rows, folder, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    forms = [
        Table(folder, target="label"),
        Table(tmp_path / "rows.csv", target="label"),
        dd.from_pandas(rows, npartitions=7),
    ]
    expected = sample_of(rows).frame["risk"].tolist()
    assert all(sample_of(form).frame["risk"].tolist() == expected for form in forms)
    assert sample_of(rows, seed=1).frame["risk"].tolist() != expected


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_bad_row_of_a_sample_is_numbered_as_in_the_whole(rows, unfitted, tmp_path, in_parts):
    last = np.flatnonzero(rows["label"] == "fraud")[-1]
    rows = rows.assign(day=np.where(np.arange(len(rows)) == last, np.nan, np.arange(len(rows))))
    rows.to_parquet(tmp_path / "rows.parquet")
    data = dd.from_pandas(rows, npartitions=7) if in_parts else tmp_path / "rows.parquet"
    with pytest.raises(InputError, match=f"'day' is empty in row {last + 1:,}[.]"):
        fit_large(unfitted(), data, "label", time="day")


def test_a_row_with_many_copies_keeps_its_share_in_every_sample():
    x = np.r_[np.zeros(20_000), np.arange(1, 30_101)]
    rows = pd.DataFrame({"x": x, "label": np.repeat(["ok", "fraud"], [50_000, 100])})
    copies = [(s := sample_of(rows, seed)).weights[s.frame["x"] == 0].sum() for seed in range(20)]
    assert np.mean(copies) == pytest.approx(20_000, rel=0.025)
    assert np.ptp(copies) < 4_000


def test_spellings_are_one_class_and_unlabelled_rows_are_never_drawn():
    labels = np.repeat(["ok", "OK", None, "fraud"], [4_000, 100, 500, 50])
    sample = sample_of(pd.DataFrame({"x": np.arange(len(labels)), "label": labels}))
    assert sample.frame["label"].notna().all()
    assert len(set(sample.weights)) == 2
    assert sample.weights.sum() == pytest.approx(4_150)


def test_probabilities_and_the_estimate_speak_of_the_whole_table(rows, model, unfitted):
    X, y = rows.drop(columns="label"), rows["label"]
    whole = unfitted().fit(X, y).promise_
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx((y == "fraud").mean(), rel=0.1)
    # Both go forward in time, and the sample's periods start a few rows off.
    np.testing.assert_allclose(model.promise_.counts.sum(1), whole.counts.sum(1), rtol=0.03)
    low, high = model.promise_.cost_interval
    assert low < whole.cost_per_row < high
    assert high - low > np.ptp(whole.cost_interval)  # Sampling adds doubt of its own.
    assert any("weighted back" in note for note in model.warnings_)


def test_a_dask_frame_gives_the_model_that_its_file_gives(rows, model, unfitted):
    again = fit_large(unfitted(), dd.from_pandas(rows, npartitions=3), "label")
    np.testing.assert_array_equal(again.predict_proba(rows), model.predict_proba(rows))
