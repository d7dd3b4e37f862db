"""Code matrices, and the decoding of their models' outputs into classes and probabilities.

A code has a row per class and a column per two-class problem; 0 leaves a class out.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steelyard.errors import InputError
from steelyard.numerics.threads import run_blocks

_MOST_EXHAUSTIVE_CLASSES = 12
_DRAWS, _MOST_ROUNDS = 500, 500
LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "hinge": lambda margins: np.maximum(1 - margins, 0),
    "logistic": lambda margins: np.logaddexp(0, -margins),
    "exponential": lambda margins: np.exp(np.minimum(-margins, 500)),
}
DECODINGS = ("hamming", "euclidean", "loss")


def one_vs_one_code(n_classes: int) -> np.ndarray:
    """Columns for the pairs (0, 1), (0, 2), ..., (1, 2), ...; the later class is +1."""
    earlier, later = np.triu_indices(n_classes, 1)
    classes = np.eye(n_classes, dtype=np.int8)
    return classes[:, later] - classes[:, earlier]


def one_vs_rest_code(n_classes: int) -> np.ndarray:
    """A column per class, which is +1 in it. Two classes need only the second column."""
    code = 2 * np.eye(n_classes, dtype=np.int8) - 1
    return code[:, 1:].copy() if n_classes == 2 else code


def exhaustive_code(n_classes: int) -> np.ndarray:
    """Every way to split the classes in two; any two rows differ in 2^(K-2) columns."""
    if n_classes > _MOST_EXHAUSTIVE_CLASSES:
        raise InputError(
            f"An exhaustive code for {n_classes} classes needs {2 ** (n_classes - 1) - 1:,} "
            "models. Use code='dense' or code='sparse'."
        )
    return _binary_digits(2 * np.arange(1, 2 ** (n_classes - 1)), n_classes).T


def random_code(
    n_classes: int, rng: np.random.Generator, *, sparse: bool = False, n_columns: int | None = None
) -> np.ndarray:
    """Of many random codes, the one whose two nearest rows are farthest apart.

    No column equals or negates another, so few classes may get fewer columns than asked for.
    Every two classes are on opposite sides in some column.
    """
    fewest = math.ceil(math.log2(n_classes))
    if n_columns is None:
        n_columns = math.ceil((15 if sparse else 10) * math.log2(n_classes))
    if n_columns < fewest:
        raise InputError(
            f"n_columns={n_columns} cannot tell {n_classes} classes apart. Use {fewest} or more."
        )
    pool = _column_pool(n_classes, 20 * n_columns, sparse, rng)
    if len(pool) <= n_columns:
        return pool.T
    draws = [pool[rng.choice(len(pool), n_columns, replace=False)].T for _ in range(_DRAWS)]
    # Short random codes seldom tell all classes apart. Numbering them in binary always does.
    numbered = _binary_digits(rng.permutation(n_classes), fewest).T
    draws.append(_distinct(np.vstack([numbered, pool]))[:n_columns].T)
    batches = np.array_split(np.array(draws), min(len(draws), 1 + n_classes**2 // 100))
    merits = [merit for batch in batches for merit in _separations(batch)]
    return draws[merits.index(max(merits))]


def check_code(matrix: Any, labels: Sequence[Any] | np.ndarray) -> np.ndarray:
    """A user's matrix as a code for these labels, or an error that says what is wrong with it."""
    try:
        code = np.asarray(matrix, dtype=float)
    except (TypeError, ValueError):
        code = np.empty(0)
    if code.ndim != 2 or not code.size or not np.isin(code, (-1, 0, 1)).all():
        raise InputError("A code must be a matrix of -1, 0 and +1, with a row for each class.")
    if len(code) != len(labels):
        raise InputError(
            f"The code has {len(code)} rows, but y has {len(labels)} classes. "
            "Give a row for each class, in sorted order of the labels."
        )
    is_one_sided = (code.max(axis=0) < 1) | (code.min(axis=0) > -1)
    if is_one_sided.any():
        raise InputError(
            f"Column {is_one_sided.argmax()} of the code needs both a +1 and a -1. "
            "A 0 leaves a class out; write the negative side as -1."
        )
    owners: dict[tuple[float, ...], Any] = {}
    for label, row in zip(labels, map(tuple, code), strict=True):
        if not any(row):
            raise InputError(f"The code row of {str(label)!r} is all 0. Put it in some column.")
        if row in owners:
            raise InputError(
                f"{str(owners[row])!r} and {str(label)!r} have the same code row. "
                "Add a column that tells them apart."
            )
        owners[row] = label
    return code.astype(np.int8)


def _column_pool(n_classes: int, size: int, sparse: bool, rng: np.random.Generator) -> np.ndarray:
    """`size` different random columns, one in each row of the result, or all that exist."""
    entries = np.array([-1, 0, 0, 1] if sparse else [-1, 1], dtype=np.int8)
    splits = 3**n_classes - 2 ** (n_classes + 1) + 1 if sparse else 2**n_classes - 2
    pool = np.empty((0, n_classes), dtype=np.int8)
    while len(pool) < min(size, splits // 2):
        drawn = rng.choice(entries, (size, n_classes))
        pool = _distinct(np.vstack([pool, drawn[np.ptp(drawn, axis=1) == 2]]))
    return pool


def _distinct(columns: np.ndarray) -> np.ndarray:
    """Drop repeats and negations, keeping the order; the first class in each becomes -1."""
    leading = columns[np.arange(len(columns)), np.argmax(columns != 0, axis=1)]
    columns = -columns * leading[:, None]
    as_bytes = np.ascontiguousarray(columns).view(f"V{columns.shape[1]}")
    return columns[np.sort(np.unique(as_bytes, return_index=True)[1])]


def _separations(codes: np.ndarray) -> list[list[float]]:
    """Higher if every two classes are opposed, if the nearest are farther, and if they are few."""
    signs, (first, second) = codes.astype(np.float32), np.triu_indices(codes.shape[1], 1)
    agreement, meetings = ((x @ x.mT)[:, first, second] for x in (signs, np.abs(signs)))
    most = agreement.max(axis=1)
    n_nearest = (agreement == most[:, None]).sum(axis=1)
    return np.column_stack([(agreement < meetings).all(axis=1), -most, -n_nearest]).tolist()


def _binary_digits(numbers: np.ndarray, count: int) -> np.ndarray:
    return (2 * (numbers[:, None] >> np.arange(count) & 1) - 1).astype(np.int8)


def code_distances(
    code: np.ndarray, outputs: np.ndarray, decoding: str = "hamming", loss: str = "hinge"
) -> np.ndarray:
    """How far each row of outputs is from each class's row of the code: (rows, classes).

    Parameters
    ----------
    code : array of shape (classes, columns)
        Each class's side in each two-class model: +1, -1, or 0 for left out.
    outputs : array of shape (rows, columns) or (columns,)
    decoding : {"hamming", "euclidean", "loss"}, default="hamming"
    loss : {"hinge", "logistic", "exponential"}, default="hinge"
        For `decoding="loss"`.

    Examples
    --------
    >>> code_distances([[1, 1, -1], [-1, 1, 1]], [0.8, 0.3, -0.5]).tolist()
    [0.0, 2.0]
    """
    code, outputs = np.asarray(code, dtype=float), np.asarray(outputs, dtype=float)
    if decoding == "hamming":
        return (code.shape[1] - np.sign(outputs) @ code.T) / 2
    if decoding == "euclidean":
        squares = (outputs**2).sum(axis=-1, keepdims=True) - 2 * outputs @ code.T
        return np.sqrt(np.maximum(squares + (code**2).sum(axis=1), 0))
    price = LOSSES[loss]
    left_out = price(np.zeros(1)) * (code == 0).sum(axis=1)
    return price(outputs) @ (code > 0).T + price(-outputs) @ (code < 0).T + left_out


def vote_scores(code: np.ndarray, margins: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Hamming decoding of the signs of `votes`, as scores: (rows, classes).

    Ties go to the class with the largest sum of margins in its favour.
    """
    support = margins @ code.T
    # Hamming distances differ by at least 1/2, which this term cannot bridge.
    tie_break = support / (np.abs(support) + 1) / 5
    return tie_break - code_distances(code, votes)


def couple(code: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The class probabilities that agree best with `positive`, each column's P(+1 side).

    Where some probabilities agree with every column, they are the result.

    Parameters
    ----------
    code : array of shape (classes, columns)
        Each class's side in each two-class model: +1, -1, or 0 for left out.
    positive : array of shape (rows, columns)

    Examples
    --------
    >>> import numpy as np
    >>> one_vs_rest = 2 * np.eye(3) - 1
    >>> couple(one_vs_rest, np.array([[0.6, 0.3, 0.1]])).round(2).tolist()
    [[0.6, 0.3, 0.1]]
    """
    n_classes = len(code)
    plus, minus = (code > 0).astype(float), (code < 0).astype(float)
    positive = np.clip(positive, 1e-12, 1 - 1e-12)
    if n_classes == 2:
        return (positive @ plus.T + (1 - positive) @ minus.T) / code.shape[1]
    if np.array_equal(code, 2 * np.eye(n_classes) - 1):
        return positive / positive.sum(axis=1, keepdims=True)
    meetings = plus @ minus.T
    is_one_vs_one = np.array_equal(meetings + meetings.T, 1 - np.eye(n_classes))
    solve = _pairwise if is_one_vs_one and (np.abs(code).sum(axis=0) == 2).all() else _bradley_terry
    parts = run_blocks(
        lambda start, stop: solve(plus, minus, positive[start:stop]),
        len(positive),
        max(1, 2**17 // max(code.shape[1], n_classes**2 // 8)),
    )
    return np.vstack([np.empty((0, n_classes)), *parts])


def _pairwise(plus: np.ndarray, minus: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Minimise the sum of (r_ji p_i - r_ij p_j)^2 (Wu, Lin and Weng's second method)."""
    n_classes = len(plus)
    first, second, own = plus.argmax(axis=0), minus.argmax(axis=0), np.arange(n_classes)
    system = np.ones((len(positive), n_classes + 1, n_classes + 1))
    system[:, first, second] = system[:, second, first] = -positive * (1 - positive)
    system[:, own, own] = (1 - positive) ** 2 @ plus.T + positive**2 @ minus.T
    system[:, -1, -1] = 0
    proba = np.maximum(np.linalg.solve(system, np.eye(n_classes + 1)[-1])[:, :-1], 1e-15)
    return proba / proba.sum(axis=1, keepdims=True)


def _bradley_terry(plus: np.ndarray, minus: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Minimise the columns' cross-entropy (Huang, Weng and Lin's Bradley-Terry model of teams)."""
    result = np.full((len(positive), len(plus)), 1 / len(plus))
    momentum = np.zeros_like(result)
    unsettled = np.arange(len(positive))
    for _ in range(_MOST_ROUNDS):
        proba, wanted = result[unsettled], positive[unsettled]
        ours, theirs = proba @ plus, proba @ minus
        wins = (wanted / ours) @ plus.T + ((1 - wanted) / theirs) @ minus.T
        step = np.log(wins / ((1 / (ours + theirs)) @ (plus + minus).T))
        # The plain update creeps for rare classes. Momentum, dropped on overshooting, does not.
        momentum = step + 0.9 * np.clip(momentum, -0.5, 0.5) * (momentum * step > 0)
        moved = np.maximum(proba * np.exp(momentum), 1e-15)
        result[unsettled] = moved / moved.sum(axis=1, keepdims=True)
        moving = (np.abs(step) * np.sqrt(proba)).max(axis=1) > 1e-6
        unsettled, momentum = unsettled[moving], momentum[moving]
        if not len(unsettled):
            break
    return result
