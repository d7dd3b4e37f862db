import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.exceptions import UndefinedMetricWarning

from steelyard import InputError
from steelyard.metrics import (
    ValueDifferenceMetric,
    classification_report_imbalanced,
    geometric_mean_score,
    macro_averaged_mean_absolute_error,
    make_index_balanced_accuracy,
    sensitivity_score,
    sensitivity_specificity_support,
    specificity_score,
)


@pytest.fixture(params=range(3))
def rows(request):
    rng = np.random.default_rng(request.param)
    truth = rng.choice(4, 200, p=[0.6, 0.2, 0.1, 0.1])
    return (
        truth,
        np.where(rng.random(200) < 0.6, truth, rng.integers(4, size=200)),
        rng.integers(4, size=200),
    )


@pytest.mark.parametrize("labels", [None, [3, 1]])
@pytest.mark.parametrize("average", [None, "micro", "macro", "weighted"])
def test_rates_against_scikit_learns_counts(rows, average, labels):
    truth, decided, weights = rows
    given = {"labels": labels, "sample_weight": weights / 7}
    passes, alarms, misses, hits = (
        sk.multilabel_confusion_matrix(truth, decided, **given).reshape(-1, 4).T
    )
    by = {"micro": passes + alarms, "weighted": hits + misses}.get(average)
    passed = passes / (passes + alarms)
    passed = passed if average is None else np.average(passed, weights=by)
    found = sk.recall_score(truth, decided, average=average, **given)
    for score, expected in {
        sensitivity_score: found,
        specificity_score: passed,
        geometric_mean_score: np.sqrt(found * passed),
    }.items():
        np.testing.assert_allclose(score(truth, decided, average=average, **given), expected)


@pytest.mark.parametrize(
    "score",
    [
        sensitivity_specificity_support,
        geometric_mean_score,
        macro_averaged_mean_absolute_error,
        make_index_balanced_accuracy()(sk.accuracy_score),
        lambda *rows, **named: [
            *classification_report_imbalanced(*rows, output_dict=True, **named).values()
        ][4:],
    ],
)
def test_a_weight_counts_as_so_many_rows(rows, score):
    truth, decided, weights = rows
    repeated = score(truth.repeat(weights), decided.repeat(weights))
    np.testing.assert_allclose(score(truth, decided, sample_weight=weights), repeated)


def test_the_multiclass_mean_and_its_correction():
    truth, decided = [0, 1, 2, 0, 1, 2], [0, 2, 1, 0, 0, 1]
    assert geometric_mean_score(truth, decided) == 0
    assert geometric_mean_score(truth, decided, correction=0.001) == pytest.approx(0.01)
    assert geometric_mean_score(truth, [0, 1, 2, 1, 1, 0]) == pytest.approx(0.25 ** (1 / 3))


def test_the_positive_label():
    truth, decided = ["ok", "ok", "bad"], ["ok", "bad", "bad"]
    assert specificity_score(truth, decided, pos_label="bad") == 0.5
    assert specificity_score([0, 0], [0, 0]) == 1
    with pytest.raises(InputError, match="pos_label"):
        sensitivity_score(truth, decided)
    with pytest.raises(InputError, match="multiclass"):
        sensitivity_score([0, 1, 2], [0, 1, 2])
    with pytest.warns(UndefinedMetricWarning):
        assert sensitivity_score([0, 0], [0, 1]) == 0


def test_index_balanced_accuracy():
    truth, decided = [1, 0, 0, 1, 0, 1, 0, 0], [0, 0, 1, 1, 0, 1, 0, 0]
    balance, lead = make_index_balanced_accuracy(alpha=0.5), 2 / 3 - 4 / 5
    assert balance(sk.accuracy_score)(truth, decided) == pytest.approx(0.75**2 * (1 + lead / 2))
    assert balance(sk.f1_score)(truth, decided, pos_label=0) == pytest.approx(
        0.8**2 * (1 - lead / 2)
    )
    with pytest.raises(AttributeError, match="roc_auc_score"):
        balance(sk.roc_auc_score)(truth, decided)


def test_the_report():
    text = classification_report_imbalanced([0, 1, 2, 2, 2], [0, 0, 2, 2, 1], target_names="abc")
    assert text.splitlines() == [
        "                   pre       rec       spe        f1       geo       iba       sup",
        "",
        "          a       0.50      1.00      0.75      0.67      0.87      0.77         1",
        "          b       0.00      0.00      0.75      0.00      0.00      0.00         1",
        "          c       1.00      0.67      1.00      0.80      0.82      0.64         3",
        "",
        "avg / total       0.70      0.60      0.90      0.61      0.66      0.54         5",
    ]


def test_a_grade_that_is_only_decided_is_no_class():
    assert macro_averaged_mean_absolute_error([1, 1, 2], [1, 4, 2]) == 0.75


def test_value_differences():
    colours = np.repeat([1, 2, 0], 10)[:, None]
    y = [1] * 8 + [0] * 5 + [1] * 7 + [0] * 9 + [1]
    distances = ValueDifferenceMetric().fit(colours, y).pairwise([[1], [2], [0]])
    np.testing.assert_allclose(distances, (2 * np.subtract.outer(*[[0.8, 0.7, 0.1]] * 2)) ** 2)


@pytest.mark.parametrize(
    ("score", "words"),
    [
        (lambda: sensitivity_score([0, 1], [0, 1, 1]), "the same rows, at least one; got 2 and 3"),
        (lambda: sensitivity_score([0, 1], [0, 1], labels=[7], average=None), "names none"),
        (lambda: classification_report_imbalanced([0, 1], [0, 1], target_names=["a"]), "1 names"),
        (lambda: macro_averaged_mean_absolute_error(["a", "b"], ["a", "b"]), "that are numbers"),
        (lambda: ValueDifferenceMetric().fit([[0.5], [1]], [0, 1]), "codes from 0"),
        (lambda: ValueDifferenceMetric().fit([[0], [1]], [0, 1]).pairwise([[2]]), "not cover"),
    ],
)
def test_bad_input_is_explained(score, words):
    with pytest.raises(InputError, match=words):
        score()


def test_an_option_without_effect_is_warned_of():
    with pytest.warns(UserWarning, match="pos_label is ignored"):
        sensitivity_score([0, 1], [0, 1], pos_label=0, average="macro")
    with pytest.warns(UserWarning, match="correction is ignored"):
        geometric_mean_score([0, 1], [0, 1], correction=0.1, average="macro")
