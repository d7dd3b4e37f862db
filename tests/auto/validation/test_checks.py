import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, SteelyardWarning
from steelyard.auto.validation.leakage import warn_of_possible_leaks
from steelyard.auto.validation.table import TrainingTable
from steelyard.errors import held_warnings
from steelyard.estimator.base import Training
from steelyard.values.roles import ColumnRoles

CODES = np.random.default_rng(0).permutation(np.repeat([0, 1], [900, 60]))
RARE, NOISE = CODES == 1, np.random.default_rng(1).normal(size=len(CODES))


def findings(codes=CODES, **columns):
    X = pd.DataFrame(columns)
    with held_warnings() as found:
        warn_of_possible_leaks(TrainingTable(Training.of(X, codes, None), ColumnRoles(), {}), ())
    return list(map(str, found))


@pytest.mark.parametrize(
    "leak",
    [
        np.where(RARE, 100 + NOISE, 0),
        np.where(RARE, NOISE, np.nan),
        np.where(RARE, NOISE / 9, np.sign(NOISE) * 5 + NOISE),
        np.where(RARE, "closed", "open"),
        np.where(RARE, [f"case {row}" for row in range(len(CODES))], None),
    ],
    ids=["amount", "gap", "middle", "status", "case number"],
)
def test_a_column_that_gives_the_label_away_is_named(leak):
    (finding,) = findings(noise=NOISE, refund=leak)
    assert finding.startswith("Column 'refund' alone gives the label away")


def test_strong_columns_and_many_levels_are_no_leak():
    names = [f"name {row}" for row in range(len(CODES))]
    assert findings(strong=NOISE + 2.5 * RARE, names=names, empty=np.nan, constant=1.0) == []


def test_a_leak_among_three_classes():
    codes = np.arange(300) % 3
    assert "'stage'" in findings(codes, stage=np.array([5, 1, 3])[codes])[0]


def test_few_rare_rows_are_counted_and_chance_is_no_leak():
    X, y = pd.DataFrame({"size": np.sqrt(np.arange(42))}), np.repeat(["ok", "fraud"], [40, 2])
    assert findings(np.repeat([0, 1], [40, 2]), size=np.arange(42.0)) == []
    with pytest.warns(SteelyardWarning, match="'fraud' has only 2 distinct rows"):
        AutoCostClassifier(method="logistic", random_state=0).fit(X, y)


def test_the_model_keeps_its_findings():
    X = pd.DataFrame({"noise": NOISE, "refund": RARE * 5.0})
    with pytest.warns(SteelyardWarning, match="'refund' is left out"):
        model = AutoCostClassifier(method="logistic", random_state=0).fit(X, CODES)
    assert any("'refund' is left out" in warning for warning in model.warnings_)
