import io
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from steelyard import AutoCostClassifier, Costs, InputError, load, report, save
from steelyard.linear import FisherLDA
from support import blobs, payments

PLOTS = [
    report.plot_calibration,
    report.plot_confusion,
    report.plot_cost_curve,
    report.plot_importances,
    report.plot_members,
    report.plot_precision_recall,
    report.plot_what_if,
]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("plot", PLOTS)
def test_each_plot_draws_any_names_on_the_given_axes(plot, hostile_model, ax):
    assert plot(hostile_model, ax) is ax
    assert ax.has_data()
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert pickle.loads(pickle.dumps(ax)).has_data()


def test_the_chosen_point_and_the_matrix_are_the_estimate(model, ax):
    promise = model.promise_
    point = report.plot_cost_curve(model, ax).lines[-1].get_xydata()
    np.testing.assert_allclose(point, [[promise.flagged_share, promise.cost_per_row]])
    texts = report.plot_confusion(model, Figure().subplots()).texts
    assert [float(text.get_text()) for text in texts] == promise.counts.ravel().tolist()


def test_a_loaded_model_needs_rows_for_curves(model, ax, tmp_path):
    save(model, tmp_path / "m")
    loaded = load(tmp_path / "m")
    with pytest.raises(InputError, match="evaluate"):
        report.plot_cost_curve(loaded, ax)
    assert report.plot_cost_curve(report.evaluate(loaded, *payments(200, 1)), ax).has_data()
    assert "keeps no held-out rows" in report.show_report(loaded).html


def test_the_regions_hold_the_models_decisions(ax):
    X, y = blobs(100, 40)
    frame = pd.DataFrame(X, columns=["a", "b"])
    costs = Costs.binary(1, fn=9, fp=1)
    model = AutoCostClassifier(costs, method="logistic", capacity=0.1, random_state=0).fit(frame, y)
    report.plot_decision_boundary(model, frame, y, ax, resolution=80)
    region, points = ax.collections[2:]
    flagged = model.decisions(frame, min_gain=model.gain_cut_).decision == 1
    assert (region.get_paths()[0].contains_points(X) == flagged).mean() > 0.98
    assert (len(points.get_offsets()), ax.get_xlabel()) == (40, "a")


def test_a_boundary_needs_two_features_and_no_labels(ax):
    X, y = blobs(30, 30)
    model = FisherLDA().fit(X, y)
    assert report.plot_decision_boundary(model, X, ax=ax, resolution=20).has_data()
    with pytest.raises(InputError, match="exactly two"):
        report.plot_decision_boundary(model, np.c_[X, X])


def test_the_saving_shows_when_flagging_nothing_is_ruinous(model):
    X, y = payments(300, seed=1)
    outcome = report.evaluate(model, X, y, costs=Costs.binary("fraud", fn=1e4, fp=1, tp=1))
    low, high = report.plot_cost_curve(outcome, Figure().subplots()).get_ylim()
    assert low < outcome.assessment.cost_per_row <= 1 < high < 5
