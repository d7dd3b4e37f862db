"""The cases of the breadth benchmark: our estimator, its peers, and the shapes to try them on."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np


class New:
    """An estimator yet to be imported and built, since no one environment has every library."""

    def __init__(self, path, *arguments, **settings):
        self.path, self.arguments, self.settings = path, arguments, settings

    def __call__(self):
        module, _, name = self.path.rpartition(".")
        arguments = [_built(x) for x in self.arguments]
        settings = {key: _built(x) for key, x in self.settings.items()}
        made = getattr(import_module(module), name)(*arguments, **settings)
        is_seeded = "random_state" in getattr(made, "get_params", dict)()
        return made.set_params(random_state=0) if is_seeded else made

    @property
    def library(self):
        return self.path.partition(".")[0]


def _built(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_built, value))
    return value() if isinstance(value, New) else value


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    shape: str
    #: What is timed after the fit, or "fit_resample" in place of it.
    method: str
    ours: New
    peers: tuple[New, ...]
    #: Whether the time goes to our own engine, and not to a member that both sides share.
    own_engine: bool = True
    #: What the peer leaves out. Such a case is shown, and another has a peer that does it all.
    peer_skips: str = ""


class Outline:
    """A density or k-means model that rejects 5%: of its own rows, or of held-out ones."""

    def __init__(self, model, folds=0):
        self.model, self.folds = model, folds

    def fit(self, X):
        parts = np.arange(len(X)) % self.folds if self.folds else None
        held = [self._scores(X[parts == k], X[parts != k]) for k in range(self.folds)]
        self.model.fit(X)
        self.threshold = np.quantile(np.concatenate(held or [self._scores(X[:1000])]), 0.05)
        return self

    def _scores(self, X, training=None):
        model = self.model if training is None else self.model.fit(training)
        return (
            model.score_samples(X)
            if hasattr(model, "score_samples")
            else -model.transform(X).min(1)
        )

    def decision_function(self, X):
        return self._scores(X) - self.threshold


def ours(path, *arguments, **settings):
    return New(f"steelyard.{path}", *arguments, **settings)


def sklearn(path, *arguments, **settings):
    return New(f"sklearn.{path}", *arguments, **settings)


def cases(family, name, shapes, method, own, *peers, **more: Any):
    return [Case(family, name, x, method, own, peers, **more) for x in shapes.split()]


def logistic(**settings):
    return sklearn("linear_model.LogisticRegression", max_iter=1000, **settings)


def encoded(encoder, model):
    kinds = sklearn("compose.make_column_selector", "^kind")
    columns = sklearn("compose.make_column_transformer", (encoder, kinds), remainder="passthrough")
    return New("imblearn.pipeline.make_pipeline", columns, model)


def calibrated(model):
    return sklearn("calibration.CalibratedClassifierCV", model, ensemble=False)


def samplers():
    over, under, every = "over_sampling", "under_sampling", "300x10 2kx2k 50kx3 text 20-classes"
    for home, name, shapes, settings in [
        (over, "RandomOverSampler", "300x10 2kx2k text strings", {}),
        (under, "RandomUnderSampler", "300x10 2kx2k text categories", {}),
        (over, "SMOTE", f"{every} 100kx30 float32 one-hot", {}),
        (over, "BorderlineSMOTE", f"{every} counts", {}),
        (over, "ADASYN", "300x10 20kx200 text float32", {}),
        (over, "SVMSMOTE", "300x10 5kx200", {}),
        (over, "KMeansSMOTE", "300x10 20kx200", {"cluster_balance_threshold": 0.01}),
        (over, "SMOTENC", "categories", {"categorical_features": "auto"}),
        (over, "SMOTEN", "counts", {}),
        (under, "TomekLinks", "300x10 2kx2k 50kx3 20kx20 short-text 20-classes", {}),
        (under, "EditedNearestNeighbours", "300x10 2kx2k 50kx3 float32 short-text counts", {}),
        (under, "NearMiss", f"{every} one-hot", {}),
        (under, "AllKNN", "300x10 5kx200", {}),
        (under, "NeighbourhoodCleaningRule", "300x10 5kx200", {}),
        (under, "OneSidedSelection", "300x10 5kx200", {}),
        (under, "CondensedNearestNeighbour", "300x10", {}),
        (under, "ClusterCentroids", "300x10 5kx200", {}),
        (under, "InstanceHardnessThreshold", "300x10", {}),
        ("combine", "SMOTEENN", "300x10 5kx200", {}),
        ("combine", "SMOTETomek", "300x10 5kx200 short-text", {}),
    ]:
        sides = ours(f"sampling.{name}", **settings), New(f"imblearn.{home}.{name}", **settings)
        yield from cases("Samplers", name, shapes, "fit_resample", *sides)


def machines():
    def peers(linear, **settings):
        same = {"class_weight": "balanced", **settings}
        if linear:
            return [sklearn("svm.LinearSVC", loss="hinge", **same)]
        return [sklearn("svm.SVC", **same), New("sklearnex.svm.SVC", **same)]

    def machine(name, shapes, method="decision_function", **settings):
        own, linear = ours("svm.BiasedPenaltySVC", **settings), settings.get("kernel") == "linear"
        same = {k: x for k, x in settings.items() if not linear or k == "C"}
        return cases("SVMs", name, shapes, method, own, *peers(linear, **same))

    yield from machine("RBF", "300x10 4kx20 2kx2k 5kx200 short-text")
    yield from machine("RBF", "20-classes", "predict")
    yield from machine("RBF, C=100", "300x10 4kx20", C=100)
    yield from machine("Polynomial", "300x10 4kx20", kernel="poly")
    yield from machine("Sigmoid", "4kx20", kernel="sigmoid")
    yield from machine("Linear", "300x10 4kx20 2kx2k float32 text one-hot", kernel="linear")
    yield from machine("Linear, C=100", "text", kernel="linear", C=100)
    many = "20-classes text-20-classes"
    yield from machine("Linear, one-vs-rest", many, "predict", kernel="linear", multiclass="ovr")
    hinge = ours("svm.CostSensitiveHingeSVC")
    yield from cases("SVMs", "Hinge", "300x10 4kx20", "decision_function", hinge, *peers(False))


def one_class():
    def outline(name, shapes, own, peer, **more):
        return cases("One class", name, shapes, "outline", own, peer, **more)

    plain = {"nu": 0.05, "gamma": "scale"}
    peer, shapes = sklearn("svm.OneClassSVM", **plain), "300x10 2kx2k 5kx200 float32 short-text"
    yield from outline("OneClassSVM", shapes, ours("oneclass.OneClassSVM", **plain), peer)
    yield from outline("SVDD", "300x10 4kx20", ours("oneclass.SVDD", **plain), peer)
    mixture = ours("oneclass.DensityDescription", method="mixture", n_components=4)
    parzen = ours("oneclass.DensityDescription", method="parzen", bandwidth=0.5)
    gaussian = sklearn("mixture.GaussianMixture", init_params="random")
    for name, shapes, own, model in [
        ("Gaussian", "300x10 20kx200", ours("oneclass.DensityDescription"), gaussian),
        ("Mixture", "300x10 20kx20", mixture, sklearn("mixture.GaussianMixture", 4)),
        ("k-means", "300x10 20kx200", ours("oneclass.ClusterDescription", n_clusters=8),
         sklearn("cluster.KMeans", 8)),
    ]:  # fmt: skip
        own_rows, folds = (New(f"{__name__}.Outline", model, count) for count in (0, 5))
        yield from outline(name, shapes, own, own_rows, peer_skips="a held-out reject rate")
        yield from outline(f"{name}, held out", shapes, own, folds)
    density = sklearn("neighbors.KernelDensity", bandwidth=0.5, rtol=1e-4)
    yield from outline("Parzen", "300x10 4kx20", parzen, New(f"{__name__}.Outline", density))
    own = ours("oneclass.OneClassClassifier", ours("oneclass.OneClassSVM", **plain))
    tuned = New(f"{__name__}.Outline", peer, 5)
    yield from outline("OneClassClassifier", "300x10 4kx20", own, tuned)


def linear_models():
    def linear(name, shapes, own, *peers, **more):
        return cases("Linear models", name, shapes, "predict_proba", own, *peers, **more)

    newton, lbfgs = ours("linear.NewtonLogisticRegression"), logistic()
    onedal = New("sklearnex.linear_model.LogisticRegression", max_iter=1000)
    dense = "300x10 100kx30 20kx200 float32 counts"
    yield from linear("Logistic", dense, newton, lbfgs, logistic(solver="newton-cholesky"), onedal)
    yield from linear("Logistic", "text one-hot", newton, lbfgs, logistic(solver="liblinear"))
    early = "convergence: it stops 4% above the least loss"
    yield from linear("Logistic", "2kx2k", newton, lbfgs, peer_skips=early)
    yield from linear("Logistic, converged", "2kx2k", newton, logistic(tol=1e-7))
    lasso = ours("linear.NewtonLogisticRegression", l1_ratio=1)
    yield from linear(
        "Logistic, L1", "5kx200 text", lasso, logistic(l1_ratio=1, solver="liblinear")
    )
    many = "20-classes text-20-classes"
    yield from linear("Logistic", many, newton, lbfgs, logistic(solver="newton-cg"))
    own = sklearn("pipeline.make_pipeline", ours("features.TableEncoder"), newton)
    hot = sklearn("preprocessing.OneHotEncoder", handle_unknown="ignore")
    yield from linear("Logistic, encoded", "categories strings", own, encoded(hot, lbfgs))
    solvers = [
        sklearn("discriminant_analysis.LinearDiscriminantAnalysis", x) for x in ("lsqr", "svd")
    ]
    yield from linear(
        "LDA", "300x10 20kx200 20-classes float32", ours("linear.FisherLDA"), *solvers
    )


def wrappers():
    def wrapper(name, shapes, method, own, peer, **more):
        return cases("Wrappers", name, shapes, method, own, peer, own_engine=False, **more)

    for title, member in (("logistic", logistic()), ("LinearSVC", sklearn("svm.LinearSVC"))):
        for name in ("OneVsOne", "OneVsRest"):
            sides = (side(f"multiclass.{name}Classifier", member) for side in (ours, sklearn))
            yield from wrapper(f"{name} of {title}", "20-classes", "predict", *sides)
        own = ours("multiclass.ECOCClassifier", member, n_columns=30)
        peer = sklearn("multiclass.OutputCodeClassifier", member, code_size=1.5)
        yield from wrapper(f"ECOC of {title}", "20-classes", "predict", own, peer)

    member, both = logistic(), "300x10 20kx20"
    own = ours("meta.LeastCostClassifier", member)
    yield from wrapper("LeastCost", f"{both} text", "predict_proba", own, calibrated(member))
    tuned = sklearn("model_selection.TunedThresholdClassifierCV", member)
    yield from wrapper(
        "Threshold", both, "predict", ours("meta.ThresholdClassifier", member), tuned
    )
    own, weighted = ours("meta.CostWeightedClassifier", member), logistic(class_weight="balanced")
    yield from wrapper("CostWeighted", both, "predict", own, weighted, peer_skips="calibration")
    yield from wrapper("CostWeighted, calibrated", both, "predict_proba", own, calibrated(weighted))
    own = ours("meta.ResampledClassifier", ours("sampling.SMOTE"), member, calibrate=False)
    peer = New("imblearn.pipeline.make_pipeline", New("imblearn.over_sampling.SMOTE"), member)
    yield from wrapper("Resampled", both, "predict_proba", own, peer)

    tree = sklearn("tree.DecisionTreeClassifier", max_depth=5)
    members = [("linear", member), ("bayes", sklearn("naive_bayes.GaussianNB")), ("tree", tree)]
    sides = (side("ensemble.StackingClassifier", members) for side in (ours, sklearn))
    yield from wrapper("Stacking", both, "predict_proba", *sides)
    for own_name, kind in (("vote", "hard"), ("mean", "soft")):
        own = ours("ensemble.StackingClassifier", members, own_name)
        peer = sklearn("ensemble.VotingClassifier", members, voting=kind)
        yield from wrapper(f"Voting, {kind}", both, "predict", own, peer)
    yield from wrapper("Voting, calibrated", both, "predict_proba", own, calibrated(peer))


def ensembles():
    def ensemble(name, count, shapes, libraries, title="", theirs=None, member=None, **more):
        same = {"n_estimators": count} | ({"estimator": member} if member else {})
        own = ours(f"ensemble.{name}Classifier", **same)
        peer_name, settings = theirs or (name, {})
        peers = [
            New(f"{library}.ensemble.{peer_name}Classifier", **same, **settings)
            for library in libraries.split()
        ]
        more["own_engine"] = member is None
        return cases("Ensembles", name + title, shapes, "predict_proba", own, *peers, **more)

    forest = "BalancedRandomForest"
    yield from ensemble(forest, 100, "300x10 2kx2k 20-classes counts", "imblearn imbens")
    yield from ensemble(forest, 100, "100kx30 float32 short-text text one-hot", "imblearn")
    codes = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    peer = New(f"imblearn.ensemble.{forest}Classifier")
    peer = encoded(sklearn("preprocessing.OrdinalEncoder", **codes), peer)
    own = ours(f"ensemble.{forest}Classifier")
    yield from cases("Ensembles", forest, "categories strings", "predict_proba", own, peer)
    shapes = "300x10 20kx20 20-classes short-text"
    yield from ensemble("BalancedBagging", 10, shapes, "imblearn")
    yield from ensemble("UnderBagging", 10, shapes, "imbens")
    yield from ensemble("AsymmetricBagging", 10, "20kx20", "imbens", theirs=("UnderBagging", {}))
    yield from ensemble("SelfPacedEnsemble", 10, "300x10 5kx200 20-classes", "imbens")
    yield from ensemble("EasyEnsemble", 5, "300x10 4kx20 20-classes short-text", "imblearn")
    stage = {"estimator": sklearn("ensemble.AdaBoostClassifier", n_estimators=10)}
    yield from ensemble(
        "BalanceCascade", 5, "300x10 20kx20", "imbens", "", ("BalanceCascade", stage)
    )
    yield from ensemble("RUSBoost", 20, "300x10 20kx200", "imblearn")
    early = "the rounds after a member no better than chance"
    yield from ensemble("RUSBoost", 20, "20-classes", "imblearn", peer_skips=early)
    yield from ensemble("SMOTEBoost", 10, "300x10 4kx20 20-classes", "imbens")
    yield from ensemble("SMOTEBagging", 5, "300x10 4kx20", "imbens")
    yield from ensemble("OverBagging", 5, "300x10 4kx20", "imbens")
    yield from ensemble("AdaBoost", 20, "300x10 20kx20 short-text one-hot", "sklearn")
    yield from ensemble("AdaCost", 20, "300x10 20kx20", "imbens")
    for title, member in [
        (" of logistic", logistic()),
        (" of trees", sklearn("tree.DecisionTreeClassifier", max_depth=8)),
    ]:
        yield from ensemble(
            "BalancedBagging", 10, "300x10 20kx20", "imblearn", title, member=member
        )
    near, skips = sklearn("neighbors.KNeighborsClassifier"), "calibration"
    yield from ensemble(
        "BalancedBagging", 10, "4kx20", "imblearn", " of k-NN", member=near, peer_skips=skips
    )
    out_of_bag = "BalancedBagging", {"oob_score": True}
    yield from ensemble(
        "BalancedBagging", 10, "4kx20", "imblearn", " of k-NN, out of bag", out_of_bag, near
    )


def all_cases():
    families = samplers, machines, one_class, linear_models, wrappers, ensembles
    return [case for family in families for case in family()]
