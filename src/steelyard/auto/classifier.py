"""The estimator that takes a raw table and its costs, and decides at the least cost."""

from dataclasses import KW_ONLY
from typing import Any

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from steelyard._support.frames import as_records
from steelyard.auto.fitting import FittingMixin
from steelyard.auto.predictor import Predictor, encode
from steelyard.auto.provenance import TrainingSource
from steelyard.auto.recalibration import RecalibrationMixin, recent_rows
from steelyard.auto.refit import RefitMixin, compare_with_old, refit
from steelyard.decisions.costs import Costs
from steelyard.decisions.results import Decisions
from steelyard.estimator.base import share_right
from steelyard.estimator.inputs import as_labels
from steelyard.estimator.parameters import parameters
from steelyard.estimator.runner import Runner
from steelyard.evaluation.findings import Findings
from steelyard.numerics.arrays import Floats
from steelyard.values.records import read_records


@parameters
class AutoCostClassifier(FittingMixin, RefitMixin, RecalibrationMixin):
    """Blends several learners, calibrates them, and decides by least expected cost.

    Parameters
    ----------
    costs : Costs, optional
        By default balanced: missing class k costs n / (K * n_k).
    drop : list of str, optional
        Columns that are not features. A cost column is one unless it is named here.
    keep : list of str, optional
        Columns that stay features although a check would leave them out.
    recurring : list of str, optional
        Columns such as a customer's id whose levels will return in new rows.
    text : list of str, optional
        Columns of free text, besides those that are found.
    time : str or False, optional
        The column that puts rows in order, or False if they are exchangeable. By default one
        is looked for.
    entities : list of str, optional
        In a log, the columns such as a card or a machine whose history is learnt from. The scoring
        methods then need `history=`: a frame of earlier rows with their labels, a pair (rows,
        labels), or "none" for a cold start.
    label_delay : str, timedelta or number, optional
        How long after its row a label becomes known, such as "7d". Earlier labels are then part of
        the history.
    label_time : str, optional
        In place of one delay, the column with the time at which each label became known.
    method : str, default="auto"
        The blend, or the name of one learner to calibrate and use alone.
    capacity : int, float, str, dict or list, optional
        At most this count (int) or share (float) of the rows in a call gets flagged. A limit can
        be for a period or an action, `"100/day"` or `{"review": 0.05}`; a list gives several.
    default_decision : label or action, optional
        What an unflagged row gets: that of the negative class, or with a matrix of the commonest.
    min_recall, min_precision, max_fpr : float, optional
        Requirements on the flags in new rows, alone or with costs and a capacity. The last is the
        false positive rate. Any that cannot be met are refused, with the best that can.
    confidence : float or None, default=0.9
        How sure it must be that they all hold. None asks that only of the held-out rows.
    audit : float, optional
        The share of rows that `decisions` marks at random, to be followed up whatever is decided.
    budget : float, optional
        About how many seconds the fit may take on one core. By default effort follows the table's
        size.
    monotone : dict, optional
        Column name -> 1 if the positive class's probability may only rise with it, -1 if only fall.
    estimators : dict, optional
        Name -> a scikit-learn classifier, to be cross-fitted and blended with the other members.
    novelty : label, optional
        The normal class. A row that would pass as normal but lies outside that class gets the
        cheapest label given that it is not normal, or the action of least worst-case regret.
    novelty_action : label or action, optional
        What such a row gets instead.
    alarm_budget : float, default=0.02
        The share of truly normal rows that `novelty` may divert.
    n_jobs : int, optional
        How many members and folds are fitted at once. It does not change the model.
    random_state : int, optional
        One seed gives one model.

    Attributes
    ----------
    promise_ : Assessment
        Cost, baseline, saving and interval, on rows held out from all that decided them.
    promise_in_order_ : Assessment or None
        Under a capacity, the same for rows that are decided as they come.
    without_ : dict
        If one column carries most of the saving, its name and a quick model's `Assessment` without
        it: what is left if that column is not known in time.
    returning_ : Assessment or None
        If the model keeps the rates of ids, the same for rows whose ids it knows. `promise_` is
        for new ids.
    held_out_ : LabelledRows
        Those rows' probabilities and decisions. Not kept in a model file.
    findings_ : Findings or None
        What `fit_large` found with `incumbent` and `by`. Not kept in a model file.
    member_weights_ : dict
        Each member's share of the blend. Empty if none did better than the class shares alone.
    derived_features_ : list of str
        The formulas, such as `sales / assets`, and crosses, such as `shop & hour`, that it found.
    column_importances_ : dict
        Each feature's share of the change in the probabilities when it is shuffled, largest first.
    policy_ : Policy
        The costs, the default decision and the capacity of the fit.
    gain_cut_ : float or None
        Under one limit, the expected gain that a held-out row had to exceed to be flagged.
    cuts_ : dict
        The same for each of several limits.
    schema_ : TableSchema
        The features; `schema_.kinds` gives the kind of each.
    identifiers_ : list of str
        The columns that were left out for naming the rows.
    missing_words_ : tuple of str
        The codes for no value, such as `-999`, that the training file was read with. Later rows
        are read with them too.
    cost_habits_ : dict
        How each cost column was written, such as its decimal mark, to read a lone cell alike.
    fit_options_ : dict
        The columns that gave the `group` and the `time`, and those read as `categories` on request.
    label_map_ : LabelMap
        Finds the class of a label in any spelling.
    pooled_labels_ : dict
        The class of each label, if `--positive` made two classes of more labels.
    validation_ : dict
        `kind` (stratified, grouped or forward), `folds`, `repeats`, `copies` merged, the `clock`,
        the `entities` found and those `suggested`, the `half_life` of a row's weight, the columns
        `left_out` with the reason for each, and the `choices` in sentences.
    clock_ : Date, Number or None
        The time column.
    recipe_ : Recipe or None
        With `entities`, the features of the history that were kept; `recipe_.names` lists them.
    effects_ : dict
        For the main columns, how the log odds move with their values.
    origin_, recalibration_ : Origin or None
        The rows of the fit, and of the last `recalibrate`: how many, from when, and the version.
    warnings_ : list of str

    Examples
    --------
    >>> from steelyard import Costs
    >>> from steelyard.datasets import simulate_payments
    >>> X = simulate_payments(1000)
    >>> y = X.pop("outcome")
    >>> costs = Costs.binary(positive="fraud", fn="amount", fp=5, tp=5)
    >>> model = AutoCostClassifier(costs, method="logistic", random_state=0).fit(X, y)
    >>> model.predict(X.head(2)).tolist()
    ['ok', 'ok']
    """

    _not_saved = ("held_out_", "findings_")

    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    keep: Any = None
    recurring: Any = None
    text: Any = None
    time: Any = None
    entities: Any = None
    label_delay: Any = None
    label_time: Any = None
    method: str = "auto"
    capacity: Any = None
    default_decision: Any = None
    min_recall: float | None = None
    min_precision: float | None = None
    max_fpr: float | None = None
    confidence: float | None = 0.9
    audit: float | None = None
    budget: float | None = None
    monotone: Any = None
    estimators: Any = None
    novelty: Any = None
    novelty_action: Any = None
    alarm_budget: float = 0.02
    n_jobs: int | None = None
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        runner: Runner | None = None,
        source: TrainingSource | None = None,
    ) -> "AutoCostClassifier":
        """Learn from labelled rows, and estimate the cost on new ones as `promise_`.

        Parameters
        ----------
        X : frame or array
        y : labels
            With `entities`, a missing label marks a row that is only history.
        sample_weight : array, optional
            How many real rows each row stands for.
        groups : array, optional
            Rows with one value are held out together.
        times : array of dates or numbers, optional
            Each period is held out after those before it. To name a column, use `time`.
        runner : Runner, optional
            Runs the folds and members, such as a `DaskRunner` on its cluster.
        source : TrainingSource, optional
            How the rows were read from a file. `fit_large` and the commands give it.
        """
        if records := as_records(X):
            X = read_records(records)
        given = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups, "times": times}
        self._fit(given, runner or Runner(self.n_jobs), source or TrainingSource())
        return self

    def recalibrate(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, history: Any = None
    ) -> "AutoCostClassifier":
        """Refresh the calibration, the thresholds and `promise_` from recent rows, in place.

        The members are not refitted. Give rows that they were not fitted on. A model of a log
        leaves out the rows whose labels are missing or still due.

        Parameters
        ----------
        X, y, sample_weight, groups : as in `fit`.
        history : as in `decisions`.
        """
        X = self._as_table(X)
        predictor = Predictor(self, like=X)
        self._check_history(history)
        recent = recent_rows(predictor, X, y, sample_weight, groups, history)
        self.recalibrate_scored(predictor.policy, recent)
        return self

    def refit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> "AutoCostClassifier":
        """A new model of these rows, with all of this one's settings and ways of reading columns.

        Its report compares it with this one, on the rows that this one has not seen.

        Parameters
        ----------
        X, y : all the rows to learn from, old and new.
            X may be what `predict` wrote, and y may have missing labels.
        sample_weight, groups : as in `fit`. By default the groups are the same column's.
        """
        X = self._as_table(X)
        new = refit(self, X, y, sample_weight, groups)
        if comparison := compare_with_old(new, self, X, y):
            new.keep_findings(Findings({"against": comparison}))
        return new

    def predict_proba(self, X: Any, *, history: Any = None) -> Floats:
        """Calibrated probabilities for the real population, a column for each of `classes_`.

        Parameters
        ----------
        X, history : as in `decisions`.
        """
        X = self._as_table(X)
        matrix = encode(self, X, self._history_values(X, history))
        return self.blend_.probabilities(matrix)

    def predict(self, X: Any, *, in_order: bool = False, history: Any = None) -> NDArray[Any]:
        """The cheapest decision for each row, within the capacity if there is one.

        Parameters
        ----------
        X, in_order, history : as in `decisions`.
        """
        X = self._as_table(X)
        predictor = Predictor(self, like=X)
        _, codes = predictor.choose(X, None, in_order, self._history_values(X, history))
        return predictor.decision_names[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, history: Any = None) -> float:
        """The share of rows for which `predict` gives the label, or the action that suits it.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`.
        history : as in `decisions`.
        """
        decided = self.predict(X, history=history)
        right = self._right_decisions(X, self.label_map_.as_classes(as_labels(y)))
        return share_right(right, decided, sample_weight)

    def decisions(
        self,
        X: Any,
        costs: Costs | None = None,
        capacity: Any = None,
        *,
        min_gain: float | None = None,
        audit: float | None = None,
        in_order: bool = False,
        history: Any = None,
    ) -> Decisions:
        """Decisions with their figures. Given 30 rows or more, it warns of what `drift` finds.

        Rows that are too few to compete for the capacity are each flagged if their gain, the
        expected saving from a flag, is above the stored threshold.

        Parameters
        ----------
        X : frame or array, or a dict for one row
        costs, capacity, audit : in place of the model's own, for this call.
        min_gain : float, optional
            Flag every row whose gain is above this, with no limit.
        in_order : bool, default=False
            Decide each row as it comes: against the thresholds, until its period is full.
        history : frame, pair of rows and labels, or "none"
            The earlier rows, for a model with `entities`.
        """
        X = self._as_table(X)
        predictor = Predictor(self, costs, capacity, X, audit)
        return predictor.decide(X, min_gain, in_order, self._history_values(X, history))

    def reasons(
        self,
        X: Any,
        count: int = 3,
        *,
        decisions: Decisions | None = None,
        costs: Costs | None = None,
        codes: bool = False,
        history: Any = None,
    ) -> NDArray[Any]:
        """For each flagged row, the columns that raised its risk most, as in `age = 19`.

        The strongest is first, and a stake that decided the row is last. Texts are empty for an
        unflagged row, or where there are fewer reasons.

        Parameters
        ----------
        X, history : as in `decisions`.
        count : int, default=3
            How many texts a row.
        decisions, costs : decisions to explain in place of the model's own, and their costs.
        codes : bool, default=False
            Give each reason as its stable code, such as `age:low`.
        """
        X = self._as_table(X)
        predictor = Predictor(self, costs, like=X)
        history_values = self._history_values(X, history)
        decisions = decisions or predictor.decide(X, history_values=history_values)
        found = predictor.reasons(X, count, decisions, history_values)
        return found.codes if codes else found.texts

    def contributions(self, X: Any, *, history: Any = None) -> pd.DataFrame:
        """A frame with `base` and a column for each feature, which add up to each row's log odds.

        The odds are of the positive class; with many, of any but the one that the default is for.

        Parameters
        ----------
        X, history : as in `decisions`.
        """
        X = self._as_table(X)
        return Predictor(self, like=X).contributions(X, self._history_values(X, history))

    def drift(self, X: Any, *, history: Any = None) -> list[str]:
        """How these rows differ from the training rows, in sentences; none if they do not.

        Parameters
        ----------
        X, history : as in `decisions`.
        """
        X = self._as_table(X)
        predictor = Predictor(self, like=X)
        return predictor.drift(X, predictor.score(X, self._history_values(X, history))).warnings()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
