import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, load, save

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.matrix([[0, 1, 1], [3, 0, 2], [3, 2, 0]], ["normal", "flood", "scan"])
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
