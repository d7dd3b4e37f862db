import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.naive_bayes import GaussianNB

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, load, save
from steelyard.cli import run

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

DIRECTIONS = {"missed": 1, "income": -1}
COSTS = Costs.binary("bad", fn=5, fp=1)


def loans(n=900, seed=0):
    """Risk bends back in both constrained columns, so that a free model breaks the constraints."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "missed": rng.poisson(3, n).astype(float),
            "income": rng.normal(size=n),
            "age": rng.normal(size=n),
            "branch": [f"b{x}" for x in rng.integers(50, size=n)],
        }
    )
    logit = 2 * np.sin(X["missed"] / 2.5) - X["income"] + 0.6 * X["income"] ** 2 + X["age"] - 3
    X.loc[rng.random(n) < 0.05, "income"] = np.nan
    X.loc[rng.random(n) < 0.01, "missed"] = 9999
    return X, np.where(rng.random(n) < expit(logit), "bad", "good")


def worst_step(model, label="bad"):
    """The largest step against a constraint, over sweeps of random rows."""
    rows, worst = loans(25, seed=1)[0], 0.0
    values = np.sort(np.r_[np.linspace(-4, 12, 161), -np.inf, -1e9, 9998, 9999, 1e9, np.inf])
    for name, sign in DIRECTIONS.items():
        swept = rows.loc[rows.index.repeat(len(values))].assign(**{name: np.tile(values, 25)})
        risk = model.predict_proba(swept)[:, list(model.classes_).index(label)]
        worst = max(worst, (-sign * np.diff(risk.reshape(25, -1))).max())
    return worst


def test_the_whole_blend_keeps_the_constraints_exactly_and_so_does_its_file(tmp_path):
    model = AutoCostClassifier(COSTS, monotone=DIRECTIONS, random_state=0).fit(*loans())
    assert len(model.member_weights_) > 1 and model.promise_.savings > 0.15
    save(model, tmp_path / "model")
    assert worst_step(model) == worst_step(load(tmp_path / "model")) == 0


def test_a_free_model_breaks_them():
    model = AutoCostClassifier(COSTS, method="additive", random_state=0).fit(*loans())
    assert worst_step(model) > 0.01


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("method", ["logistic", "additive", "shallow-boosting"])
def test_they_are_on_the_positive_class_wherever_it_sorts(method, positive):
    costs = Costs.binary(positive, fn=5, fp=1)
    model = AutoCostClassifier(costs, method=method, monotone=DIRECTIONS, random_state=0)
    assert worst_step(model.fit(*loans(400)), positive) == 0


def test_the_command_takes_them(tmp_path):
    X, y = loans(400)
    X.assign(y=y).to_csv(tmp_path / "loans.csv", index=False)
    command = ["fit", str(tmp_path / "loans.csv"), "-o", str(tmp_path / "model"), "--target", "y"]
    command += [
        "--positive",
        "bad",
        "--fn",
        "5",
        "--fp",
        "1",
        "--method",
        "additive",
        "--increasing",
        "Missed",
    ]
    assert run([*command, "--decreasing", "income"]) == 0
    assert worst_step(load(tmp_path / "model")) == 0
    assert run([*command, "--decreasing", "missed"]) == 2


def test_an_own_member_sits_out_with_a_warning():
    own = {"bayes": GaussianNB()}
    model = AutoCostClassifier(COSTS, method="logistic", monotone=DIRECTIONS, estimators=own)
    with pytest.warns(SteelyardWarning, match="Left out of the search: 'bayes'"):
        assert list(model.fit(*loans(300)).member_weights_) == ["logistic"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"branch": 1}}, "'branch' is of the kind category"),
        ({"monotone": {"mised": 1}}, "Did you mean 'missed'"),
        ({"monotone": {"missed": "up"}}, "1 for increasing"),
        ({"monotone": [1, 0, 0, 0]}, "must be a dict"),
        ({"monotone": {"missed": 1}, "method": "network"}, "'network' cannot hold"),
    ],
)
def test_what_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        AutoCostClassifier(COSTS, **options).fit(*loans(300))


def test_more_than_two_classes_are_refused():
    with pytest.raises(InputError, match="need two classes, and there are 3"):
        AutoCostClassifier(monotone=DIRECTIONS).fit(loans(90)[0], np.arange(90) % 3)
