"""Labels, and the costs file that names them."""

import numpy as np
import pandas as pd
import pytest

from steelyard import Costs, InputError
from steelyard.tables.costsfile import read_costs
from steelyard.tables.labels import Labels, count_labels
from steelyard.values.labels import LabelMap


def labels_of(values, known=None):
    counts = count_labels(pd.Series(values, dtype=object))
    return (
        Labels.found(counts, "y") if known is None else Labels.known(counts, "y", LabelMap(known))
    )


def test_spellings_merge_and_unlabelled_rows_are_counted():
    values = ["Yes", "yes", "Yes", "no", None, "NA"]
    labels = labels_of(values)
    y, labelled = labels.clean(pd.Series(values, dtype="str"))
    assert y.tolist() == ["Yes", "Yes", "Yes", "no"]
    assert labelled.tolist() == [True] * 4 + [False] * 2
    assert (labels.counts, labels.unlabelled) == ({"Yes": 3, "no": 1}, 2)
    assert "'Yes', 'yes' are read as one label" in labels.notes[0]
    assert "2 rows have no label" in labels.notes[1]
    assert labels_of(["1.0", "1", "0"]).counts == {0: 1, 1: 2}


def test_none_is_a_class_among_words():
    labels = labels_of(["None", "theft", "NA"])
    assert labels.counts == {"NA": 1, "None": 1, "theft": 1}
    assert ["--missing 'NA'" in note for note in labels.notes] == [True]


def test_a_models_classes_give_the_spelling():
    values = ["1.0", "1.0"]
    y, _ = labels_of(values, known=np.array([0, 1])).clean(pd.Series(values))
    assert y.tolist() == [1, 1]
    with pytest.raises(InputError, match=r"'frad'.*Did you mean 'fraud'"):
        labels_of(["ok", "frad"], known=["fraud", "ok"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([str(n) for n in range(3_000)] * 3, "regression"),
        ([f"{n},5" for n in range(30)], "regression"),
        ([f"name {n}" for n in range(11_000)], "limit is 1,000 classes"),
        (["a", "A"], "at least two classes"),
        ([None, None], "no labels"),
    ],
)
def test_targets_that_are_not_classes(values, message):
    with pytest.raises(InputError, match=message):
        labels_of(values)


@pytest.mark.parametrize(
    "text",
    [
        "actual,good,bad\ngood,0,1.5\nbad,2*amount,0\n",
        "Decided;good;bad\ngood;0;2*amount\nbad;1,50 €;0\n",
        "Costs for 2026,,\npredicted,BAD,good\ngood,2*amount,0\nbad,0,1.5\n",
    ],
)
def test_costs_files(saved, text):
    assert read_costs(saved(text)) == Costs.matrix([[0, 1.5], ["2*amount", 0]], ["good", "bad"])


def test_costs_with_numbers_for_labels(saved):
    expected = Costs.matrix([[0, 1], [5, 0]], ["0", "1"])
    assert read_costs(saved("actual,0,1\n0,0,1\n1,5,0\n")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,0,1\nb,5,0\n", "corner cell is empty. Write 'actual'"),
        ("class,a,b\na,0,1\nb,5,0\n", "corner cell is 'class'"),
        ("actual,good,bad\ngood,0,1\nbadd,5,0\n", "Both edges"),
        ("actual,a,b\na,0,1\nb,,0\n", "column 'a', row 3: the cost is missing"),
        ('actual,a,b\na,0,1\nb,"1,500",0\n', "row 3.*--decimal"),
    ],
)
def test_refused_costs_files(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_costs(saved(text))
