"""Text becomes scores before the search, in such a way that no row's score knows its label.

Each split has a scorer of its own, fitted on its training rows. Those rows are scored by scorers
from inner folds, so that members learn how far to trust a score of a text that is new.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import column_at
from steelyard.auto.rows import Rows, SplitFeatures
from steelyard.auto.search.learners import paths
from steelyard.auto.search.learners.member import Member
from steelyard.auto.search.learners.views import scaled
from steelyard.estimator.runner import Runner
from steelyard.features.derived import Subset
from steelyard.features.kinds import Text
from steelyard.features.schema import TableSchema
from steelyard.features.text.characters import in_blocks
from steelyard.features.text.scorer import Corpus, TextScorer, scored_classes
from steelyard.numerics.arrays import Ints

_INNER_FOLDS = 4
_DEFAULT_SECONDS = 30.0
_SHARE_OF_A_BUDGET = 0.5
# To fit one classifier, for each n-gram of each row.
_SECONDS_A_GRAM = 1.2e-8
_FEWEST_GRAMS, _MOST_GRAMS = 300_000, 50_000_000


def budget_for_members(schema: TableSchema, budget: float | None) -> float | None:
    has_text = any(isinstance(column, Text) for column in schema.columns)
    return budget * (1 - _SHARE_OF_A_BUDGET) if budget and has_text else budget


def score_texts(
    schema: TableSchema, features: Any, rows: Rows, budget: float | None, runner: Runner, seed: int
) -> tuple[TableSchema, Rows]:
    """The schema with a scorer for each text column, and the rows with scores for fingerprints."""
    texts = {at: column for at, column in enumerate(schema.columns) if isinstance(column, Text)}
    if not texts:
        return schema, rows
    seconds = (_SHARE_OF_A_BUDGET * budget if budget else _DEFAULT_SECONDS) / len(texts)
    columns, scores = list(schema.columns), []
    for at, column in texts.items():
        scorer, own = _fit_scorers(column, column_at(features, at), rows, seconds, runner, seed)
        columns[at] = replace(column, words=scorer)
        scores.append(own)

    # A text's last feature was its fingerprint. It makes way for as many as there are scores.
    widths = np.ones(rows.matrix.shape[1], np.intp)
    widths[np.searchsorted(schema.sources, list(texts), side="right") - 1] = scores[0].shape[2]
    sources = np.repeat(np.arange(len(widths)), widths)
    scored, values = np.flatnonzero(widths[sources] > 1), np.concatenate(scores, axis=2)
    matrix = rows.matrix.take(sources, axis=1)
    matrix[:, scored] = values[-1]
    rows = rows.with_features(matrix, rows.level_counts[sources], rows.signs[sources])
    ids, recurring = (tuple(sources.searchsorted(x).tolist()) for x in (rows.ids, rows.recurring))
    rows = replace(rows, by_split=SplitFeatures(scored, values[:-1]), ids=ids, recurring=recurring)
    return TableSchema(tuple(columns)), rows


def text_members(rows: Rows) -> tuple[Member, ...]:
    """The scorers as a member in their own right: a linear model of their scores alone."""
    if rows.by_split is None:
        return ()
    views = (partial(_only, rows.by_split.features), scaled("standard"))
    return (Member("text", paths.logistic, views, monotone=True),)


def _only(features: Ints, rows: Rows, seed: int) -> tuple[Subset, Rows]:
    return Subset(features), rows.with_features(rows.matrix[:, features])


def _fit_scorers(
    column: Text, cells: pd.Series, rows: Rows, seconds: float, runner: Runner, seed: int
) -> tuple[TextScorer, np.ndarray]:
    """The final scorer, and (splits + 1, rows, scores) values, of which the last are for it."""
    given = rows.originals
    trains = [*(train for train, _ in rows.splits), np.arange(len(rows))]
    n_scores, rng = len(scored_classes(rows.codes)), np.random.default_rng(seed)
    whole_fits = _INNER_FOLDS * sum(map(len, trains)) / len(rows)
    affordable = seconds / (_SECONDS_A_GRAM * n_scores * whole_fits)
    grams = int(np.clip(affordable, _FEWEST_GRAMS, _MOST_GRAMS))

    def texts(order: Ints) -> Any:
        return column.texts(map(cells.array.__getitem__, given[order].tolist()))

    # The classes take turns, so that the rare one is whole even if the corpus is cut short.
    order = rng.permutation(len(rows))
    turns = pd.Series(order).groupby(rows.codes[order]).cumcount().to_numpy()
    order = order[np.argsort(turns, kind="stable")]
    folds = rng.permutation(rows.units.max() + 1)[rows.units[order]] % _INNER_FOLDS
    corpus = Corpus.of(texts(order), rows.codes[order], rows.weights[order], folds, grams)
    order = order[: len(corpus.bags)]
    tasks = [np.intersect1d(order, train, return_indices=True)[1] for train in trains]
    fits = runner.run(f"Reading {column.name!r}", TextScorer.fit_transform, corpus, tasks)

    scores, start = np.empty((len(trains), len(rows), n_scores), np.float32), 0
    for block in in_blocks(texts(np.arange(len(rows)))):
        bags, stop = block.bags(), start + len(block.bounds) - 1
        for own, (scorer, _) in zip(scores, fits, strict=True):
            own[start:stop] = scorer.scores(*bags)
        start = stop
    for own, learnt, (_, inner) in zip(scores, tasks, fits, strict=True):
        own[order[learnt]] = inner
    return fits[-1][0], scores
