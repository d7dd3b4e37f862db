import numpy as np
import pytest

from steelyard import InputError, SteelyardWarning, load
from steelyard.cli import run
from steelyard.values.labels import NO_LABEL, LabelMap
from support import payments


def test_labels_match_in_any_spelling():
    codes = LabelMap([0, 1]).codes(["1.0", True, " 0", None, "n/a", np.nan])
    assert codes.tolist() == [1, 1, 0, *[NO_LABEL] * 3]
    assert LabelMap(["None", "some"]).codes(["none", None]).tolist() == [0, NO_LABEL]
    with pytest.raises(InputError, match=r"'fruad', but the model knows only .* mean 'fraud'"):
        LabelMap(["fraud", "ok"]).codes(["ok", "fruad"])


def test_a_column_with_none_of_the_pooled_labels_is_refused():
    labels = LabelMap(["a or b", "c"], {"a": "a or b", "b": "a or b", "c": "c"})
    with pytest.raises(InputError, match="knows only 'a', 'b', 'c'"):
        labels.codes(["x", "y"])


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
def test_a_new_label_is_negative_for_the_method_as_for_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, negatives in enumerate((["paid", "open"], ["paid", "refinanced"])):
        X, y = payments(800, seed)
        rng = np.random.default_rng(seed)
        y = np.where(y == "fraud", rng.choice(["late", "lost"], 800), rng.choice(negatives, 800))
        X.assign(y=y).to_csv(f"{seed}.csv", index=False)
    costs = "--positive late --positive lost --fn 9 --fp 1"
    assert run(f"fit 0.csv --target y {costs} --method logistic -o m".split()) == 0
    assert run(["recalibrate", "m", "1.csv", "-o", "new"]) == 0
    with pytest.warns(SteelyardWarning, match="'refinanced', which training did not"):
        model = load("m").recalibrate(X, y)
    np.testing.assert_allclose(model.predict_proba(X), load("new").predict_proba(X))
