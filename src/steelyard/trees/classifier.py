"""One decision tree as a scikit-learn classifier."""

import math
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags

from steelyard._support.frames import in_canonical_format
from steelyard._support.state import require, require_array
from steelyard.estimator.base import Classifier
from steelyard.estimator.parameters import (
    check_count,
    check_number,
    check_option,
    is_share,
    parameters,
    seeds,
)
from steelyard.features import TableSchema
from steelyard.trees.binning import bin_table
from steelyard.trees.forest import Forest
from steelyard.trees.growing import Growth, grow_tree
from steelyard.trees.walking import LEFT

_MOST_DENSE_CELLS, _MOST_DENSE_CELLS_A_NONZERO = 2**18, 10


@parameters
class TreeClassifier(Classifier):
    """A decision tree grown on histograms.

    It takes numbers, text, dates and missing values as they are. A number has at most 255 bins, in
    which every class is seen in equal detail. A category is split by subsets of its levels.

    Parameters
    ----------
    max_depth : int or None, default=None
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits remove. The last two are the same.
    min_samples_leaf, min_samples_split : int or float, default=1 and 2
        The fewest rows in a leaf, and in a node that is split, whatever their weights. A float is
        a share of the rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the whole weight in a leaf.
    min_impurity_decrease : float, default=0.0
        The least that a split must take off the whole tree's impurity.
    max_leaf_nodes : int or None, default=None
        With a limit, the splits that gain most are made first.
    max_features : int, float, "sqrt", "log2" or None, default=None
        How many features, or what share of them, each split chooses from. None means all.
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold for each feature, as extra-trees do.
    random_state : int, RandomState, Generator or None, default=None
        Draws the features and thresholds, and breaks ties between features.

    Attributes
    ----------
    forest_ : Forest
        The tree, whose leaves hold the weighted class shares.
    schema_ : TableSchema
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the impurity that the tree removed.

    Examples
    --------
    >>> TreeClassifier().fit([[1], [2], [8], [9]], [0, 0, 1, 1]).predict([[7]]).tolist()
    [1]
    """

    _: KW_ONLY
    max_depth: int | None = None
    criterion: str = "gini"
    min_samples_leaf: float = 1
    min_samples_split: float = 2
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = None
    splitter: str = "best"
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = self._start_fit(X, y, sample_weight)
        schema = TableSchema.fit(training.features, training.codes, to_be_saved=True)
        growth = self.growth(len(schema.sources))
        matrix = tree_matrix(schema, training.features)
        table = bin_table(matrix, schema.level_counts, training.codes, training.weights)
        self.schema_ = schema
        self.forest_, gains = grow_tree(table, growth, seeds(self.random_state, 1)[0])
        self.feature_importances_ = column_importances(gains, schema)
        return self

    def with_tree(
        self, inputs: dict[str, Any], schema: TableSchema, tree: Forest, importances: np.ndarray
    ) -> Self:
        """A clone with a tree that an ensemble grew. `inputs` has `classes_` and the columns."""
        new = clone(self)
        vars(new).update(inputs, schema_=schema, forest_=tree, feature_importances_=importances)
        return new

    def predict_proba(self, X: Any) -> np.ndarray:
        """The class shares in each row's leaf."""
        features = self._features(X)
        return self.forest_.scores(tree_matrix(self.schema_, features))

    def growth(self, n_features: int) -> Growth:
        """The checked parameters, as the grower takes them."""
        check_option("splitter", self.splitter, ("best", "random"))
        check_option("criterion", self.criterion, ("gini", "entropy", "log_loss"))
        return Growth(
            entropy=self.criterion != "gini",
            min_samples_split=_rows("min_samples_split", self.min_samples_split, 2),
            min_weight=check_number(
                "min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5
            ),
            min_gain=check_number("min_impurity_decrease", self.min_impurity_decrease, 0),
            max_features=_feature_count(self.max_features, n_features),
            min_samples_leaf=_rows("min_samples_leaf", self.min_samples_leaf, 1),
            max_depth=_limit("max_depth", self.max_depth, 1),
            max_leaf_nodes=_limit("max_leaf_nodes", self.max_leaf_nodes, 2),
            random_thresholds=self.splitter == "random",
        )

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """(rows, nodes): 1 where a row passes a node. Splits come first, and then leaves."""
        nodes = self.apply(X)
        children, size = _children(self.forest_), 2 * len(self.forest_.splits) + 1
        parents = np.full(size, -1)
        parents[children] = np.arange(len(children))[:, None]
        passed = [np.stack([np.arange(len(nodes)), nodes])]
        while (below_root := passed[-1][:, passed[-1][1] > 0]).size:
            passed.append(np.stack([below_root[0], parents[below_root[1]]]))
        cells = np.hstack(passed)
        return sparse.csr_matrix((np.ones_like(cells[0]), cells), (len(nodes), size))

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches."""
        features = self._features(X)
        leaves = _numbering_leaves(self.forest_).scores(tree_matrix(self.schema_, features))
        return leaves[:, 0].astype(np.intp)

    def get_n_leaves(self) -> int:
        return len(self.forest_.splits) + 1

    def get_depth(self) -> int:
        return self.forest_.depth()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.feature_importances_, "importances", shape=(self.n_features_in_,))
        require_forest(self.forest_, self.schema_, self.n_features_in_, len(self.classes_))


def tree_matrix(schema: TableSchema, X: Any) -> Any:
    """The schema's matrix. Sparse rows stay sparse, unless they are few or hardly sparse."""
    if not (sparse.issparse(X) and schema.takes_numbers_as_they_are):
        return schema.encode(X)
    if math.prod(X.shape) <= max(_MOST_DENSE_CELLS, _MOST_DENSE_CELLS_A_NONZERO * X.nnz):
        return schema.encode(X)
    return in_canonical_format(sparse.csr_array(X, dtype=np.float64))


def require_forest(forest: Forest, schema: TableSchema, n_columns: int, n_classes: int) -> None:
    require(
        isinstance(forest, Forest)
        and isinstance(schema, TableSchema)
        and len(schema.columns) == n_columns
        and forest.n_features == len(schema.sources)
        and forest.n_outputs == forest.values.shape[1] == n_classes,
        "the trees fit the columns and the classes",
    )


def column_importances(gains: np.ndarray, schema: TableSchema) -> np.ndarray:
    """Gains by feature as shares by column; zeros if nothing was gained."""
    return np.bincount(schema.sources, gains) / (gains.sum() or 1.0)


def _rows(name: str, value: Any, least: int) -> float:
    if is_share(value):
        return float(value)
    return check_count(name, value, least, otherwise="a share of the rows or ")


def _limit(name: str, value: Any, least: int) -> int | None:
    return None if value is None else check_count(name, value, least)


def _feature_count(value: Any, n_features: int) -> int | None:
    if isinstance(value, str):
        check_option("max_features", value, ("sqrt", "log2"))
        return max(1, int((math.sqrt if value == "sqrt" else math.log2)(n_features)))
    if is_share(value):
        return max(1, int(float(value) * n_features))
    return _limit("max_features, unless it is a share of at most 1.0,", value, 1)


def _children(tree: Forest) -> np.ndarray:
    """(splits, 2). Splits keep their numbers; leaves follow, even those that share values."""
    links = tree.splits[:, LEFT:]
    return np.where(links < 0, len(links) - 1 + np.cumsum(links < 0).reshape(-1, 2), links)


def _numbering_leaves(tree: Forest) -> Forest:
    """The same tree, whose one score is the number of the leaf."""
    splits, children, n = tree.splits.copy(), _children(tree), len(tree.splits)
    splits[:, LEFT:] = np.where(children < n, children, ~(children - n))
    sizes = np.array([[n, n + 1, len(tree.category_sets)]], np.int32)
    numbers = np.arange(n, 2 * n + 1.0)[:, None]
    return replace(tree, n_outputs=1, sizes=sizes, splits=splits, values=numbers)
