"""Near-duplicates: one subject measured several times, with no column to say so."""

from collections.abc import Iterator, Set

import numpy as np
import scipy

from steelyard.auto.validation.fields import Field, depends_on
from steelyard.auto.validation.label_tests import FEWEST, clearly_better
from steelyard.auto.validation.table import TrainingTable
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.neighbours import Points, nearest

_FEWEST_ROWS = 100
_PROBES = 150
_LARGEST_CLUSTER = 128
_MOST_COLUMNS = 64
_MOST_CLASSES = 6
_LINKS = 12
_ROWS_PER_CELL = 5000
#: How many times its usual size a step between neighbours' distances must be, to be an edge.
_SURPRISE = 7.0
_LEAST_JUMP = np.log(1.4)
_MANY_CLUSTERED = 0.25


def group_near_duplicates(table: TrainingTable) -> Ints | None:
    sample, codes, recurring = table.sample, table.training.codes, table.recurring
    if sample.coincide:
        return None
    rows, fields = sample.rows, table.tested
    clusters = find_clusters(fields, recurring, sample.codes)
    if clusters is not None and len(rows) < len(sample.distinct):
        rows = sample.distinct
        fields = [field.take(rows) for field in table.fields.values()]
        clusters = find_clusters(fields, recurring, codes[rows])
    if clusters is None:
        return None
    sizes = np.bincount(clusters)
    table.say(
        f"{sizes[sizes > 1].sum():,} rows lie in {np.count_nonzero(sizes > 1):,} clusters of "
        "near-duplicates that share their labels, so each cluster is held out as a whole. To hold "
        "rows out otherwise, give --group (groups= in Python)."
    )
    groups = np.arange(len(codes)) + len(sizes)
    groups[rows] = clusters
    return groups[sample.originals]


def find_clusters(fields: list[Field], recurring: Set[str], codes: Ints) -> Ints | None:
    """Each row's cluster, if many rows have near-duplicates with the same labels.

    The rows must be distinct. Clusters that are the levels of an ordinary category do not count.
    """
    fields = [x for x in fields if x.kind != "other" and len(x.distinct) > 1]
    if len(codes) < _FEWEST_ROWS or len(fields) < 2:
        return None
    rng = np.random.default_rng(0)
    fields = [fields[at] for at in np.sort(rng.permutation(len(fields))[:_MOST_COLUMNS])]
    measured = [x for x in fields if x.kind != "category" and len(x.distinct) > 20]
    # Near-duplicates may differ in a category, such as the operator, which would part them.
    for view in [measured, fields] if 2 < len(measured) < len(fields) else [fields]:
        points = _points(view)
        if extent := _extent(points, codes, rng):
            clusters = _link(points, extent[0][codes], extent[1], rng)
            ordinary = (x for x in fields if x.name in recurring or x.named_as_category)
            named = Field("", "category", clusters.astype(np.float64))
            is_level = (depends_on(named, x) and depends_on(x, named) for x in ordinary)
            return None if any(is_level) else clusters
    return None


def _points(fields: list[Field]) -> Points:
    columns = [x.places if x.kind == "category" else _normal_scores(x) for x in fields]
    is_category = np.array([field.kind == "category" for field in fields])
    return Points.from_features(np.column_stack(columns).astype(np.float64), is_category)


def _normal_scores(field: Field) -> Floats:
    """So that no unit and no long tail rules the distance."""
    shares = (np.cumsum(field.counts) - field.counts / 2) / len(field.values)
    return np.asarray(scipy.stats.norm.ppf(shares)[field.places])


def _extent(points: Points, codes: Ints, rng: np.random.Generator) -> tuple[Floats, int] | None:
    """How far apart each class's near-duplicates lie (squared), and the most that a cluster has."""
    count = int(np.clip(len(codes) // 25, 8, _LARGEST_CLUSTER))
    largest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
    reaches, sizes, losses = np.full(codes.max() + 1, np.nan), [], []
    for code in largest:
        probes = rng.permutation(np.flatnonzero(codes == code))[:_PROBES]
        if len(probes) < 2 * FEWEST:
            continue
        found, squares = nearest(points, probes, np.arange(len(codes)), count)
        inside = _cluster_sizes(squares)
        clustered = np.flatnonzero(inside)
        if len(clustered) < _MANY_CLUSTERED * len(probes):
            reaches[code] = -1.0
            continue
        inside = inside[clustered]
        same = codes[found[clustered]] == code
        within = np.arange(count) < inside[:, None]
        # Against the rows just outside: a smooth signal makes those agree nearly as well.
        beyond = ~within & (np.arange(count) < 4 * inside[:, None])
        shares = [((same * x).sum(axis=1) + 0.5) / (x.sum(axis=1) + 1) for x in (within, beyond)]
        losses.append(-np.log(shares))
        reaches[code] = 2.5 * np.quantile(squares[clustered, inside - 1], 0.9)
        sizes.append(np.quantile(inside, 0.9))
    # Rows that are merely alike, as those of one shop are, tell a little of each other too.
    by_inside, by_beyond = np.hstack([np.empty((2, 0)), *losses])
    if not clearly_better(by_inside, than=by_beyond, by=0.5):
        return None
    return np.nan_to_num(reaches, nan=np.nanmax(reaches)), int(1.5 * max(sizes)) + 2


def _cluster_sizes(squares: Floats) -> Ints:
    """For each row, how many of its neighbours lie before a clear edge; 0 if there is none.

    Among scattered points in d dimensions, j * log(distance j+1 / distance j) is exponential with
    mean 1 / d whatever j is (Levina and Bickel 2004). An edge is a step far beyond that.
    """
    jumps = np.diff(np.log(squares + 1e-12), axis=1) / 2
    steps = jumps * np.arange(1, squares.shape[1])
    # On a grid of few values most distances tie, and the median says nothing.
    scale = np.median(steps) / np.log(2) or steps.mean()
    edges = (steps > _SURPRISE * scale) & (jumps > _LEAST_JUMP)
    return np.where(edges.any(axis=1), (jumps * edges).argmax(axis=1) + 1, 0)


def _link(points: Points, reaches: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Join the nearest rows first. The cap on a cluster's size keeps a dense core from chaining."""
    rows, links = np.arange(len(points)), []
    # A large table is searched cell by cell, and twice, since a border may cut through a cluster.
    for _ in range(1 if len(rows) <= _ROWS_PER_CELL else 2):
        for cell in _cells(points.numbers, rng.permutation(rows), rng):
            queries = cell[reaches[cell] >= 0]
            found, squares = nearest(points, queries, cell, min(most, _LINKS))
            near = np.nonzero(squares <= reaches[queries, None])
            links.append((queries[near[0]], found[near], squares[near]))
    starts, ends, lengths = map(np.concatenate, zip(*links, strict=True))
    order = np.argsort(lengths, kind="stable")
    return np.unique(_join(starts[order], ends[order], len(rows), most), return_inverse=True)[1]


def _cells(numbers: Floats, rows: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """The rows, halved along random directions until each part is small."""
    if len(rows) <= _ROWS_PER_CELL or not numbers.shape[1]:
        yield rows
        return
    order = np.argsort(numbers[rows] @ rng.normal(size=numbers.shape[1]), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _cells(numbers, half, rng)


@compiled
def _join(starts: Ints, ends: Ints, n_rows: int, most: int) -> Ints:
    roots, sizes = np.arange(n_rows), np.ones(n_rows, dtype=np.intp)
    for link in range(len(starts)):
        one, other = starts[link], ends[link]
        while roots[one] != one:
            one = roots[one]
        while roots[other] != other:
            other = roots[other]
        if one != other and sizes[one] + sizes[other] <= most:
            roots[max(one, other)] = min(one, other)
            sizes[min(one, other)] = sizes[one] + sizes[other]
    for row in range(n_rows):  # A root comes before its rows.
        roots[row] = roots[roots[row]]
    return roots
