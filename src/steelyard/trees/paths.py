"""The nodes that rows pass on their way down one tree."""

import numpy as np
from scipy import sparse

from steelyard.trees.forest import Forest
from steelyard.trees.layout import FEATURE, FIRST_SET, GAPS_RIGHT, LEFT, RULE


def paths(tree: Forest, X: np.ndarray) -> sparse.csr_matrix:
    """(rows, nodes). Splits keep their numbers; leaves follow, even those that share values."""
    n_splits, links = len(tree.splits), tree.splits[:, LEFT:]
    children = np.where(links < 0, n_splits - 1 + np.cumsum(links < 0).reshape(-1, 2), links)
    rows, nodes = [np.arange(len(X))], [np.zeros(len(X), np.intp)]
    while (at_split := nodes[-1] < n_splits).any():
        going, splits = rows[-1][at_split], nodes[-1][at_split]
        values = X[going, tree.splits[splits, FEATURE]]
        rows.append(going)
        nodes.append(children[splits, 1 * _goes_right(tree, splits, values)])
    cells = np.concatenate(rows), np.concatenate(nodes)
    return sparse.csr_matrix((np.ones(len(cells[0]), np.intp), cells), (len(X), 2 * n_splits + 1))


def _goes_right(tree: Forest, splits: np.ndarray, values: np.ndarray) -> np.ndarray:
    rules = tree.splits[splits, RULE]
    right = np.where(np.isnan(values), rules == GAPS_RIGHT, values > tree.thresholds[splits])
    right |= rules >= FIRST_SET
    listed = (rules >= FIRST_SET) & (values >= 0) & (values < 8 * tree.category_sets.shape[1])
    codes = values[listed].astype(np.intp)
    right[listed] = (
        tree.category_sets[rules[listed] - FIRST_SET, codes >> 3] >> (codes & 7) & 1 == 0
    )
    return right
