"""Simulated inputs of many shapes, by name. They need only NumPy, SciPy and pandas.

Peers have other releases of scikit-learn, so its generators would not give them the same rows.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse


class Shape(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def _labels(rng, rows, classes, rare):
    shares = np.array([1 - rare, rare]) if classes == 2 else 0.85 ** np.arange(classes)
    return rng.choice(classes, rows, p=shares / shares.sum())


def _split(X, y, rows):
    return Shape(X[:rows], y[:rows], X[rows:], y[rows:])


def clusters(rows, columns, rare=0.1, classes=2, test_rows=2000, dtype=np.float64):
    """Two Gaussian clusters a class, which differ in up to 30 correlated columns."""
    rng, total, useful = np.random.default_rng(0), rows + test_rows, min(columns, 30)
    y = _labels(rng, total, classes, rare)
    centres = rng.normal(size=(classes, 2, useful)) * (3 if classes > 2 else 2) / useful**0.5
    X = rng.normal(size=(total, columns))
    X[:, :useful] += centres[y, rng.integers(2, size=total)]
    X[:, :useful] += 0.5 * np.roll(X[:, :useful], 1, axis=1)
    return _split((X / X.std(axis=0)).astype(dtype), y, rows)


def counts(rows, columns):
    """Small whole numbers, with many ties."""
    rng, total = np.random.default_rng(0), rows + 2000
    y = _labels(rng, total, 2, 0.08)
    rates = rng.gamma(1, 2, columns) * np.exp(rng.normal(0, 0.12, (2, columns)))
    return _split(rng.poisson(rates[y]).astype(np.float64), y, rows)


def _sparse_rows(cells, n_columns):
    starts = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
    parts = np.ones(cells.size), cells.ravel().astype(np.int32), starts
    X = sparse.csr_matrix(parts, (len(cells), n_columns))
    X.sum_duplicates()
    return X


def documents(rows, words, classes=2):
    """Tf-idf of 70 words a row from a power law, with a few from the class's own list."""
    rng, total = np.random.default_rng(0), rows + 2000
    y = _labels(rng, total, classes, 0.05)
    cells = (8 * (words / 8 + 1) ** rng.random((total, 70)) - 8).astype(int)
    lists = rng.integers(30, min(words, 4000), (classes, 200))
    cells[:, :6] = lists[y[:, None], rng.integers(200, size=(total, 6))]
    X = _sparse_rows(cells, words)
    X.data *= np.log(total / np.bincount(X.indices)[X.indices]) + 1
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return _split(X, y, rows)


def _categories(rng, total, sizes):
    """Each column's codes, and the log odds that they add up to."""
    codes = [(size * rng.random(total) ** 2).astype(int) for size in sizes]
    effects = [rng.normal(0, 0.7, size)[own] for size, own in zip(sizes, codes, strict=True)]
    return np.column_stack(codes), sum(effects) + rng.logistic(size=total)


def one_hot(rows):
    sizes = np.array([3, 5, 8, 20, 40, 60, 150, 300, 500, 900])
    codes, odds = _categories(np.random.default_rng(0), rows + 2000, sizes)
    X = _sparse_rows(codes + np.cumsum(sizes) - sizes, sizes.sum())
    return _split(X, 1 * (odds > np.quantile(odds, 0.94)), rows)


def frame(rows, dtype):
    """Eight numbers and five categories, whose names start with `kind`."""
    rng, total = np.random.default_rng(0), rows + 2000
    codes, odds = _categories(rng, total, [2, 6, 25, 80, 400])
    X = pd.DataFrame(rng.normal(size=(total, 8))).add_prefix("number ")
    odds += X["number 0"].to_numpy() + np.abs(X["number 1"].to_numpy())
    kinds = pd.DataFrame(codes).add_prefix("kind ").map("type {}".format).astype(dtype)
    return _split(X.join(kinds), 1 * (odds > np.quantile(odds, 0.94)), rows)


SHAPES = {
    "300x10": partial(clusters, 300, 10, rare=0.15, test_rows=500),
    "4kx20": partial(clusters, 4000, 20),
    "20kx20": partial(clusters, 20_000, 20, rare=0.05, test_rows=10_000),
    "100kx30": partial(clusters, 100_000, 30, rare=0.02, test_rows=20_000),
    "50kx3": partial(clusters, 50_000, 3, rare=0.05),
    "5kx200": partial(clusters, 5000, 200),
    "20kx200": partial(clusters, 20_000, 200, rare=0.05),
    "2kx2k": partial(clusters, 2000, 2000, test_rows=1000),
    "float32": partial(clusters, 20_000, 50, rare=0.05, test_rows=10_000, dtype=np.float32),
    "20-classes": partial(clusters, 6000, 40, classes=20),
    "counts": partial(counts, 10_000, 80),
    "text": partial(documents, 20_000, 50_000),
    "short-text": partial(documents, 4000, 5000),
    "text-20-classes": partial(documents, 8000, 30_000, classes=20),
    "one-hot": partial(one_hot, 15_000),
    "categories": partial(frame, 15_000, "category"),
    "strings": partial(frame, 15_000, object),
}


@lru_cache(2)
def shape(name):
    return SHAPES[name]()
