"""The saving without a column that may leak."""

import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, compare, load, report, save

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

RNG = np.random.default_rng(0)
HONEST = pd.DataFrame(RNG.normal(size=(2500, 3)), columns=["a", "b", "c"])
Y = 1 * (RNG.logistic(size=2500) < 0.6 * HONEST["a"] + 0.6 * HONEST["b"] - 3)
FAILED = RNG.random(2500) < np.where(Y, 0.95, 0.1)
RESULT = np.where(FAILED, "fail", RNG.choice(["pass", "pass with conditions"], 2500))


def fitted(X):
    costs = Costs.binary(1, fn=10, fp=1)
    return AutoCostClassifier(costs, method="logistic", random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def model():
    return fitted(HONEST.assign(result=RESULT, failed=1 * FAILED))


def test_it_is_that_of_a_fit_without_the_column_and_its_flag(model):
    (left,), honest = model.without_.values(), fitted(HONEST)
    assert left.savings == pytest.approx(honest.promise_.savings, abs=0.04)
    assert model.promise_.savings > 0.6


def test_a_text_is_priced_as_a_column_is():
    words = RNG.choice(["door", "floor", "sink", "shelf", "window", "fridge", "oven"], (2500, 6))
    notes = [" ".join([*x, "closed" if y else "fine"]) for x, y in zip(words, FAILED, strict=True)]
    model = fitted(HONEST.assign(note=notes))
    assert model.without_["note"].savings < model.promise_.savings / 2


def test_a_saving_that_many_columns_carry_has_none():
    X = HONEST.assign(**{name: RNG.normal(size=2500) + Y for name in "defg"})
    assert fitted(X).without_ == {}


def test_it_is_saved_and_shown_beside_the_saving(model, tmp_path):
    save(model, tmp_path / "m")
    model, ((name, left),) = load(tmp_path / "m"), model.without_.items()
    assert report.as_dict(model)["without"][name]["savings"] == left.savings
    assert f"{name!r} carries most of the saving" in report.as_text(model)
    report.write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "carries most of the saving" in page[: page.index("</section>")]


def test_a_count_that_comes_with_the_result_goes_with_it_and_is_named():
    faults = np.random.default_rng(1).poisson(np.where(FAILED, 2.0, 0.02))
    model = fitted(HONEST.assign(result=RESULT, faults=faults))
    assert model.without_["result"].savings < fitted(HONEST).promise_.savings + 0.04
    assert "known as late: 'faults'" in report.as_dict(model)["notes"][-1]


def test_a_comparison_gives_it_too():
    found = compare(HONEST.assign(result=RESULT), Y, methods=["lda"], folds=2)
    assert report.as_dict(found)["without"]["result"]["savings"] < found.best.savings / 2
    assert "'result' carries most of the saving" in report.as_text(found)
