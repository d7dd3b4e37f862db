"""From the outputs of two-class models, shaped (rows, columns of the code), back to classes."""

from collections.abc import Callable

import numpy as np

LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "hinge": lambda margins: np.maximum(1 - margins, 0),
    "logistic": lambda margins: np.logaddexp(0, -margins),
    "exponential": lambda margins: np.exp(np.minimum(-margins, 500)),
}
DECODINGS = ("hamming", "euclidean", "loss")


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


def code_scores(
    code: np.ndarray,
    margins: np.ndarray,
    decoding: str = "hamming",
    loss: str = "hinge",
    votes: np.ndarray | None = None,
) -> np.ndarray:
    """Scores whose first maximum is the decoded class: (rows, classes).

    Hamming decoding counts `votes`, by default the signs of the margins. Its ties go to the
    class with the largest sum of margins in its favour.
    """
    if decoding != "hamming":
        return -code_distances(code, margins, decoding, loss)
    support = margins @ code.T
    # Hamming distances differ by at least 1/2, which this term cannot bridge.
    tie_break = support / (np.abs(support) + 1) / 5
    return tie_break - code_distances(code, margins if votes is None else votes)
