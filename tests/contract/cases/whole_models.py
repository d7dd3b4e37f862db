"""Models that need a table or a fit of their own, to hold the parts that the others lack."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from awkward_tables import ledger, ledger_tables

from steelyard import AutoCostClassifier, Costs, load
from steelyard.auto.predictor import encode
from steelyard.auto.search.blend import ReturningBlend
from steelyard.auto.search.learners.models import Linear, TransformedModel
from steelyard.cli import run
from steelyard.ensemble import UnderBaggingClassifier
from steelyard.features import TableEncoder
from steelyard.features.derived import Arithmetic, Crosses, Subset
from steelyard.features.scaling import Scaling
from steelyard.linear import FisherLDA
from steelyard.meta import MetaCostClassifier
from steelyard.modelfile.manifest import entries
from steelyard.multiclass import OneVsRestClassifier
from steelyard.oneclass import DensityDescription
from steelyard.trees import TreeClassifier

X, y = ledger(150)
NUMBERS = ["amount", "risk"]
FIXED = Costs.binary(positive=1, fn=5, fp=1)
BY_AMOUNT = Costs.binary(positive=1, fn="0.5*amount+1", fp=4, tp=4)


def auto(costs=FIXED, method="logistic", **options):
    return AutoCostClassifier(costs, method=method, random_state=0, **options)


def every_member():
    X, y = ledger(80, seed=8)  # A table on which no member is left out.
    return auto(BY_AMOUNT, "auto").fit(X[["amount", "risk", "channel", "abroad"]], y)


def three_classes():
    costs = Costs.matrix([[0, 1, 2], [4, 0, 1], [9, 3, 0]], ["a", "b", "c"])
    labels = np.array(["a", "b", "c"])[y * (1 + X["abroad"])]
    return auto(costs, capacity=0.25, default_decision="a").fit(X, labels)


def with_a_prior():
    """A member is the prior only where its rows have one class, which no small table leads to."""
    model = auto().fit(X, y)
    (member,) = model.blend_.members
    prior = entries()["auto.Prior"].import_class()(np.log([0.7, 0.3]))
    model.blend_ = replace(model.blend_, members=(replace(member, models=(*member.models, prior)),))
    return model


def with_a_formula():
    model = auto().fit(X[NUMBERS], y)
    ratio, (member,) = Arithmetic(np.array([[1, 1, 0]]), np.zeros(1)), model.blend_.members
    scaling = Scaling.fit(ratio.transform(encode(model, X)), np.zeros(3, int), "log")
    own = TransformedModel(scaling, Linear(np.ones((1, scaling.width)), np.zeros(1)))
    model.blend_ = replace(model.blend_, members=(replace(member, models=(own,)),), steps=(ratio,))
    return model


def with_crosses():
    """Only a wide table is narrowed, and no derived feature pays on so small a one."""
    model = auto().fit(X[["amount", "channel", "risk", "abroad"]], y)
    (member,) = model.blend_.members
    subset = Subset(np.array([1, 2, 3]))
    matrix = subset.transform(encode(model, X))
    levels, folds = model.schema_.level_counts[subset.features], np.arange(len(y)) % 5
    crosses, _ = Crosses.fit(matrix, {(0, 1): 5, (0, 1, 2): 5}, levels, y.to_numpy(), folds)
    rates = TransformedModel(
        Subset(np.arange(3, 7)), Linear(np.array([[1.0, 0.1, 0.5, -0.1]]), np.zeros(1))
    )
    crossed = TransformedModel(subset, TransformedModel(crosses, rates))
    model.blend_ = replace(
        model.blend_, members=(replace(member, models=(*member.models, crossed)),)
    )
    return model


def with_returning_ids():
    """No id pays on so small a table."""
    table = X[["risk", "code"]]
    model, second = (auto(recurring="code").fit(table, labels) for labels in (y, y | X["abroad"]))
    returning = ReturningBlend(second.blend_, np.array([1]), np.array([np.nan]), np.array([0.7]))
    model.blend_ = replace(model.blend_, returning=returning)
    return model


def from_the_command_line():
    with TemporaryDirectory() as folder:
        table, model = Path(folder, "ledger.csv"), Path(folder, "model.steelyard")
        X.assign(late=y).to_csv(table, index=False, na_rep="-999")
        options = "--target late --positive 1 --fn amount --fp 9 --method logistic --missing=-999"
        assert run(["fit", str(table), *options.split(), "--capacity=25%", "-o", str(model)]) == 0
        return load(model)


def on_numbers(estimator):
    def tables():
        gaps = ledger_tables()["gaps"][NUMBERS]
        return {"plain": gaps.fillna(0), "gaps": gaps}

    return lambda: estimator.fit(X[NUMBERS].fillna(0), y), tables


_ON_THE_LEDGER = {
    "every-member": every_member,
    "capacity-share": lambda: auto(capacity=0.25).fit(X, y),
    "capacity-count": lambda: auto(capacity=4).fit(X, y),
    "row-costs": lambda: auto(BY_AMOUNT, drop=["amount"], capacity=0.25).fit(X, y),
    "forward": lambda: auto(capacity=0.25).fit(X, y, times=X["opened"]),
    "novelty": lambda: auto(novelty=0, alarm_budget=0.2).fit(X, y),
    "requirements": lambda: auto(BY_AMOUNT, min_recall=0.8, audit=0.1).fit(X, y),
    "no-skill": lambda: auto().fit(X, y.to_numpy()[::-1]),
    "three-classes": three_classes,
    "recalibrated": lambda: auto(capacity=0.25).fit(X, y).recalibrate(*ledger(400, seed=5)),
    "prior": with_a_prior,
    "own-member": lambda: auto(estimators={"tree": TreeClassifier(max_depth=2)}).fit(X, y),
    "crosses": with_crosses,
    "monotone": lambda: auto(monotone={"risk": 1}).fit(X, y),
    "command-line": from_the_command_line,
    "ledger-encoder": lambda: TableEncoder().set_output(transform="pandas").fit(X),
    "text": lambda: auto(method="auto", budget=1).fit(X[["amount", "note"]], y),
    "ledger-tree": lambda: TreeClassifier(random_state=0).fit(X, y),
}

FITTED = {
    **{name: (fit, ledger_tables) for name, fit in _ON_THE_LEDGER.items()},
    "returning-ids": (with_returning_ids, ledger_tables),
    "formula": (with_a_formula, ledger_tables),
    "hashed-ids": (lambda: auto(recurring="code").fit(X[["risk", "code"]], y), ledger_tables),
    "model-committee": on_numbers(
        UnderBaggingClassifier(FisherLDA(), 3, oob_score=True, random_state=0)
    ),
    "filled-logistic": on_numbers(OneVsRestClassifier(random_state=0)),
    "constant-member": on_numbers(
        MetaCostClassifier(
            FisherLDA(), Costs.binary(1, fn=1, fp=1e9), n_estimators=3, random_state=0
        )
    ),
    "parzen": on_numbers(DensityDescription(method="parzen", random_state=0)),
}
