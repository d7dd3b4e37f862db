import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, InputError, load, report, save
from steelyard.export import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.matrix([[0, 1, 1], [3, 0, 2], [3, 2, 0]], ["normal", "flood", "scan"])
ACTIONS = ["allow", "alert", "block"]
CENTRES = {"normal": [0, 0, 0], "flood": [6, 0, 0], "scan": [0, 6, 0], "unseen": [1, -2, 9]}


def traffic(seed, **counts):
    rng, y = np.random.default_rng(seed), np.repeat(list(counts), list(counts.values()))
    X = pd.DataFrame(rng.normal(size=(len(y), 3)) + [CENTRES[k] for k in y], columns=list("abc"))
    return X.assign(port=rng.choice(["web", "mail"], len(y))), y


def test_a_new_kind_is_diverted_within_the_budget(tmp_path):
    training = traffic(0, normal=2000, flood=150, scan=150)
    plain = AutoCostClassifier(COSTS, method="logistic", random_state=0).fit(*training)
    model = AutoCostClassifier(COSTS, method="logistic", novelty="normal", random_state=0)
    held = model.fit(*training).held_out_
    assert 0.019 <= held.novel[model.classes_[held.codes] == "normal"].mean() <= 0.02

    X, y = traffic(1, normal=4000, unseen=200)
    decided = model.decisions(X)
    assert np.mean(plain.predict(X)[y == "unseen"] == "normal") > 0.9
    assert decided.novel[y == "normal"].mean() == pytest.approx(0.02, abs=0.01)
    assert decided.novel[y == "unseen"].mean() > 0.9
    # Given that a row is not normal, it goes to the likelier attack.
    likelier = np.where(decided.probabilities[:, 0] > decided.probabilities[:, 2], "flood", "scan")
    assert (decided.decision == likelier)[decided.novel].all()

    save(model, tmp_path / "model.steelyard")
    assert (load(tmp_path / "model.steelyard").predict(X) == decided.decision).all()

    weights = np.where(y == "unseen", 1.0, 10.0)
    found = report.evaluate(model, X, np.where(y == "unseen", "scan", y), sample_weight=weights)
    assert found.diverted_share == pytest.approx(np.average(decided.novel, weights=weights))


@pytest.mark.parametrize(("named", "given"), [(None, "alert"), ("block", "block")])
def test_among_actions_a_diverted_row_gets_the_least_regret_or_the_named_one(named, given):
    onnxruntime = pytest.importorskip("onnxruntime")
    # The worst regrets: 100 for allow, 20 for alert, 40 for block.
    costs = Costs.matrix([[0, 2, 40], [100, 20, 0]], ["normal", "flood"], ACTIONS)
    model = AutoCostClassifier(costs, method="logistic", novelty="normal", novelty_action=named)
    model.set_params(random_state=0).fit(*traffic(0, normal=1000, flood=100))
    X, _ = traffic(1, normal=500, flood=20, unseen=50)
    decided = model.decisions(X)
    assert decided.novel.sum() > 40 and set(decided.decision[decided.novel]) == {given}
    held = model.held_out_
    extra = costs.for_labels(model.classes_).constants[held.codes]
    extra = (extra[:, ACTIONS.index(given)] - extra[:, 0]) * held.novel
    assert report.as_dict(model)["diverted_cost_per_row"] == pytest.approx(extra.mean())
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    feeds = {x.name: X[x.name].to_numpy() for x in session.get_inputs()}
    assert (session.run(["decision"], feeds)[0] == decided.decision).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"novelty_action": "scan"}, "needs novelty"),
        ({"novelty": "normal", "novelty_action": "normal"}, "get anyway"),
        ({"novelty": "normal", "novelty_action": "scna"}, "Did you mean 'scan'"),
    ],
)
def test_a_novelty_action_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        AutoCostClassifier(COSTS, **settings).fit(*traffic(0, normal=50, flood=20, scan=20))
