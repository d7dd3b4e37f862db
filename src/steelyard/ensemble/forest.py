"""The balanced random forest."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from steelyard.decisions.costs import Costs
from steelyard.ensemble.bagged import Bagged, Draw
from steelyard.ensemble.base import RareEnsemble
from steelyard.ensemble.draws import apportion, bag_size, balanced_bag, class_sizes, draw_rows
from steelyard.ensemble.extending import Extensible
from steelyard.ensemble.recorded import Undersampled
from steelyard.ensemble.trainers import Bag, MemberRows, Trainer
from steelyard.errors import InputError
from steelyard.estimator.parameters import check_class_weight, parameters
from steelyard.sampling import Plan
from steelyard.sampling.strategy import UNDER
from steelyard.trees import TreeClassifier


@parameters
class BalancedRandomForestClassifier(Bagged, Extensible, Undersampled, RareEnsemble):
    """A random forest in which each tree gets an equal draw from every class.

    Chen, Liaw and Breiman (2004).

    Parameters
    ----------
    n_estimators : int, default=100
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in `TreeClassifier`.
    max_features, max_leaf_nodes, min_impurity_decrease, splitter
        As in `TreeClassifier`, but `max_features` is "sqrt" by default.
    sampling_strategy : str, float, dict or callable, default="all"
        The rows to draw of each class, as in `RandomUnderSampler`.
    replacement : bool, default=True
    bootstrap : bool, default=False
        Whether each tree gets a bootstrap sample of that draw, again within each class.
    max_samples : int, float or None, default=None
        With `bootstrap`, the most rows in that sample: a count, or a share of the table.
    class_weight : dict, "balanced", "balanced_subsample" or None, default=None
        Multiplies the weights after the draw. "balanced" goes by the table's class sizes, and so
        favours the rare class a second time. "balanced_subsample" goes by the tree's.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, or None, default=None
        For each column, the way in which the second class's probability may move. With this or
        `ccp_alpha`, the trees are scikit-learn's, which take only numbers and cannot be saved.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and adds to them.
    verbose : int, default=0
        Whether to print how many members were fitted, and in what time.
    costs, drop, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.

    Attributes
    ----------
    estimators_samples_ : list of ndarray
        The rows of each tree. Like the next two, it is not saved to a model file.
    samplers_ : list of RandomUnderSampler
        Their `sample_indices_` are the trees' draws. Fitted again, they draw other rows.
    pipelines_ : list of Pipeline
        Each tree behind its sampler.
    estimator_, base_sampler_ : the unfitted tree and sampler
    n_classes_, n_outputs_ : int

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = BalancedRandomForestClassifier(20, random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    splitter: str = "best"
    sampling_strategy: Any = "all"
    replacement: bool = True
    bootstrap: bool = False
    max_samples: float | None = None
    class_weight: Any = None
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    warm_start: bool = False
    verbose: int = 0
    costs: Costs | None = None
    drop: Any = None
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None

    def _member(self) -> Any:
        names = TreeClassifier().get_params().keys() - {"random_state"}
        settings = {name: getattr(self, name) for name in names}
        if self.ccp_alpha == 0 and self.monotonic_cst is None:
            return TreeClassifier(**settings)
        return DecisionTreeClassifier(
            ccp_alpha=self.ccp_alpha, monotonic_cst=self.monotonic_cst, **settings
        )

    def _draw(self, trainer: Trainer) -> Draw:
        sizes, replace = class_sizes(trainer, self.sampling_strategy, UNDER, self.replacement)
        final = self._bootstrap_sizes(trainer, sizes)
        by_tree = self.class_weight == "balanced_subsample"
        asked, counts = ("balanced", final) if by_tree else (self.class_weight, trainer.counts)
        factors = np.repeat(check_class_weight(asked, self.classes_, counts), final)

        def draw(_: int, rng: Generator) -> Bag:
            rows = kept = draw_rows(trainer.pools, sizes, replace, rng)
            if self.bootstrap:
                rows = draw_rows(np.split(kept, np.cumsum(sizes)[:-1]), final, True, rng)
            bag = balanced_bag(trainer, Plan.of_rows(rows))
            return Bag(bag.plan, bag.weights * factors, origin=MemberRows(rows, kept))

        return draw

    def _bootstrap_sizes(self, trainer: Trainer, sizes: np.ndarray) -> np.ndarray:
        if self.max_samples is None:
            return sizes
        if not self.bootstrap:
            raise InputError(
                "max_samples needs bootstrap=True. Or set the rows by sampling_strategy."
            )
        return apportion(min(bag_size(trainer, self.max_samples), sizes.sum()), sizes)

    @property
    def n_outputs_(self) -> int:
        """Always 1: there is one target."""
        return self.classes_.ndim

    def apply(self, X: Any) -> np.ndarray:
        """(rows, trees): the number of the leaf that each row reaches in each tree."""
        return np.column_stack([tree.apply(X) for tree in self.estimators_])

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """(rows, nodes) with 1 where a row passes a node, and where each tree's nodes begin."""
        paths = [tree.decision_path(X) for tree in self.estimators_]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(x.shape[1] for x in paths)])
