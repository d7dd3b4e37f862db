from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import softmax

from steelyard import InputError
from steelyard.multiclass import code_distances, codes, couple


def signs(*rows):
    return np.array([["-0+".index(sign) - 1 for sign in row] for row in rows])


def row_distances(code):
    return np.array([np.sum(a != b) for a, b in combinations(code, 2)])


def test_the_binary_decoding_example():
    code, outputs = signs("-+-++", "+--+-", "-++-+", "--++-"), signs("--+-+")
    assert_allclose(code_distances(code, outputs), [[3, 4, 1, 2]])
    assert_allclose(code_distances(code, outputs, "euclidean") ** 2, [[12, 16, 4, 8]])


def test_the_ternary_decoding_example():
    code, outputs = signs("--++-++", "-000+-0", "++---+-", "-+0+-0+"), signs("-++-+-+")
    assert_allclose(code_distances(code, outputs), [[4, 2, 5, 3]])
    assert_allclose(code_distances(code, outputs, "euclidean") ** 2, [[16, 4, 20, 10]])


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("hinge", lambda z: np.maximum(0, 1 - z)),
        ("logistic", lambda z: np.log(1 + np.exp(-z))),
        ("exponential", lambda z: np.exp(-z)),
    ],
)
def test_loss_decoding_sums_the_loss(name, loss):
    code, margins = codes.one_vs_one_code(4), np.random.default_rng(0).normal(size=(20, 6))
    expected = loss(margins[:, None] * code).sum(axis=2)
    assert_allclose(code_distances(code, margins, "loss", name), expected)


def test_hinge_decoding_of_one_vs_rest_is_the_highest_score():
    margins = 3 * np.random.default_rng(0).normal(size=(200, 5))
    scores = -code_distances(codes.one_vs_rest_code(5), margins, "loss")
    assert_array_equal(scores.argmax(axis=1), margins.argmax(axis=1))


def test_a_tie_goes_to_the_larger_margins_then_to_the_first_class():
    code = codes.one_vs_one_code(3)
    cycles = np.array([[1, -1, 5], [5, -1, 1], [1, -1, 1], [-0.1, -0.1, 99]])
    assert codes.vote_scores(code, cycles, cycles).argmax(axis=1).tolist() == [2, 1, 0, 0]


def test_a_code_corrects_up_to_half_its_distance():
    code = codes.exhaustive_code(5)
    assert code.shape == (5, 15)
    assert set(row_distances(code)) == {8}
    for flipped in combinations(range(15), 3):
        outputs = code * np.where(np.isin(np.arange(15), flipped), -1, 1)
        assert code_distances(code, outputs).argmin(axis=1).tolist() == [0, 1, 2, 3, 4]


def assert_sound(code):
    codes.check_code(code, range(len(code)))
    assert all((a * b < 0).any() for a, b in combinations(code, 2))
    assert len(np.unique(np.hstack([code, -code]), axis=1).T) == 2 * code.shape[1]


@pytest.mark.parametrize("sparse", [False, True])
def test_three_classes_never_share_a_code(sparse):
    for seed in range(100):
        assert_sound(codes.random_code(3, np.random.default_rng(seed), sparse=sparse))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, None), (4, 2), (16, 4), (70, 8)])
def test_even_the_shortest_codes_are_sound(n_classes, n_columns, sparse):
    rng = np.random.default_rng(0)
    assert_sound(codes.random_code(n_classes, rng, sparse=sparse, n_columns=n_columns))


def test_random_codes_are_long_and_well_separated():
    rng = np.random.default_rng(0)
    dense, sparse = codes.random_code(10, rng), codes.random_code(10, rng, sparse=True)
    assert (dense.shape, sparse.shape) == ((10, 34), (10, 50))
    assert 0.4 < np.mean(sparse == 0) < 0.55
    blind = [row_distances(rng.choice([-1, 1], (10, 34))).min() for _ in range(100)]
    assert row_distances(dense).min() >= max(blind)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, -1], [-1, 1]], "2 rows, but y has 3"),
        ([[1, 2], [-1, 1], [1, -1]], "matrix of -1, 0 and"),
        ([[1, 0], [0, 1], [1, 1]], "Column 0 .* both"),
        ([[1], [-1], [1]], "'a' and 'c' have the same"),
        ([[1], [-1], [0]], "'c' is all 0"),
    ],
)
def test_a_faulty_matrix_is_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        codes.check_code(matrix, ["a", "b", "c"])


def test_impossible_sizes_are_refused():
    with pytest.raises(InputError, match="524,287 models"):
        codes.exhaustive_code(20)
    with pytest.raises(InputError, match="Use 3 or more"):
        codes.random_code(5, np.random.default_rng(0), n_columns=2)


@pytest.mark.parametrize(
    "code",
    [
        codes.one_vs_one_code(2),
        codes.one_vs_one_code(5),
        codes.one_vs_rest_code(5),
        codes.exhaustive_code(5),
        codes.random_code(4, np.random.default_rng(0), sparse=True),
    ],
)
def test_coupling_recovers_consistent_probabilities(code):
    proba = np.random.default_rng(0).dirichlet([20] + [1] * (len(code) - 1), 50)
    positive = proba @ (code > 0) / (proba @ (code != 0))
    assert_allclose(couple(code, positive), proba, atol=2e-4)
    certain = couple(code, np.random.default_rng(0).integers(2, size=positive.shape))
    assert certain.min() >= 0
    assert_allclose(certain.sum(axis=1), 1)


def test_coupling_of_conflicting_columns_minimises_their_cross_entropy():
    code = codes.exhaustive_code(4)
    positive = np.random.default_rng(0).uniform(0.2, 0.8, 7)

    def cross_entropy(logits):
        plus = softmax(logits) @ (code > 0)
        return -(positive @ np.log(plus) + (1 - positive) @ np.log(1 - plus))

    expected = softmax(minimize(cross_entropy, np.zeros(4)).x)
    assert_allclose(couple(code, positive[None])[0], expected, atol=1e-4)
