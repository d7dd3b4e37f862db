"""The classic methods by name. One line here offers one to `fit`, `compare` and `resample`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from steelyard import ensemble, meta, multiclass, oneclass, sampling, svm
from steelyard.auto.search.learners.estimators import costed, plain
from steelyard.auto.search.learners.member import Member
from steelyard.auto.search.learners.views import scaled
from steelyard.linear import NewtonLogisticRegression
from steelyard.trees import TreeClassifier


@dataclass(frozen=True)
class Method:
    """A classifier or a sampler, and what it needs.

    Attributes
    ----------
    build : makes it, with its default settings.
    learns_costs : costs shape what it learns, and not only its decisions.
    needs_numbers : its features must be encoded and scaled first.
    compared : `compare` runs it without being asked for it by name.
    given_costs : `compare` hands it the costs, if it takes any.
    seconds, power : roughly how long one fit takes on 10,000 rows of 30 columns, and how that
        grows with the rows. They only serve to skip what would take far too long.
    """

    name: str
    family: str
    build: Callable[..., Any]
    learns_costs: bool = False
    needs_numbers: bool = False
    compared: bool = True
    given_costs: bool = True
    seconds: float = 1.0
    power: float = 1.0

    def as_member(self) -> Member:
        """The method as the search's only learner. A sampler feeds logistic regression."""
        model = self.build()
        if self.family == "samplers":
            model = meta.ResampledClassifier(model, calibrate=False)
        path = partial(costed, self.build) if self.learns_costs else partial(plain, model)
        if self.needs_numbers:
            return Member(self.name, path, (scaled("log"),), most_rows=20_000)
        return Member(self.name, path, most_rows=100_000)


def _sampler(name: str, sampler: Any, **needs: Any) -> Method:
    return Method(name, "samplers", sampler, needs_numbers=True, **needs)


def _ensemble(name: str, build: Any, **needs: Any) -> Method:
    return Method(name, "ensembles", build, **needs)


def _costed(name: str, family: str, build: Any, **needs: Any) -> Method:
    return Method(name, family, build, learns_costs=True, needs_numbers=True, **needs)


def _one_class(name: str, detector: Any, **needs: Any) -> Method:
    return _costed(name, "one-class", partial(oneclass.OneClassClassifier, detector()), **needs)


def _reduction(name: str, reduction: Any) -> Method:
    build = partial(reduction, NewtonLogisticRegression())
    return Method(name, "many classes", build, needs_numbers=True, compared=False)


def _stack() -> Any:
    forest = ensemble.BalancedRandomForestClassifier()
    return ensemble.StackingClassifier(
        [("logistic", NewtonLogisticRegression()), ("forest", forest)]
    )


_weighted = partial(meta.CostWeightedClassifier, calibrate=False)
_KERNEL: dict[str, Any] = {"seconds": 0.5, "power": 2.0}
_ON_REQUEST: dict[str, Any] = {"compared": False, "power": 2.0}

METHODS = (
    _sampler("smote", sampling.SMOTE),
    _sampler("borderline-smote", sampling.BorderlineSMOTE, power=1.5),
    _sampler("adasyn", sampling.ADASYN, power=1.5),
    _sampler("svm-smote", sampling.SVMSMOTE, **_ON_REQUEST),
    _sampler("kmeans-smote", sampling.KMeansSMOTE, compared=False),
    Method("smote-nc", "samplers", partial(sampling.SMOTENC, "auto"), compared=False),
    Method("smote-n", "samplers", sampling.SMOTEN, compared=False),
    _sampler("smote-enn", sampling.SMOTEENN, **_ON_REQUEST),
    _sampler("smote-tomek", sampling.SMOTETomek, **_ON_REQUEST),
    _sampler("random-over", sampling.RandomOverSampler),
    _sampler("random-under", sampling.RandomUnderSampler),
    _sampler("near-miss", sampling.NearMiss, power=1.5, compared=False),
    _sampler("tomek-links", sampling.TomekLinks, power=1.5),
    _sampler("edited-nearest-neighbours", sampling.EditedNearestNeighbours, power=2.0),
    _sampler("repeated-enn", sampling.RepeatedEditedNearestNeighbours, **_ON_REQUEST),
    _sampler("all-knn", sampling.AllKNN, **_ON_REQUEST),
    _sampler("neighbourhood-cleaning", sampling.NeighbourhoodCleaningRule, **_ON_REQUEST),
    _sampler("condensed-nearest-neighbour", sampling.CondensedNearestNeighbour, **_ON_REQUEST),
    _sampler("one-sided-selection", sampling.OneSidedSelection, **_ON_REQUEST),
    _sampler("cluster-centroids", sampling.ClusterCentroids, **_ON_REQUEST),
    _sampler("instance-hardness", sampling.InstanceHardnessThreshold, compared=False),
    _sampler("cost-proportionate", sampling.CostProportionateSampler, learns_costs=True),
    _costed("cost-weighted", "weights", _weighted, compared=False),
    Method("metacost", "MetaCost", meta.MetaCostClassifier, learns_costs=True),
    _costed("biased-penalty-svm", "SVMs", svm.BiasedPenaltySVC, **_KERNEL),
    _costed("hinge-svm", "SVMs", svm.CostSensitiveHingeSVC, **_KERNEL),
    _one_class("one-class-svm", oneclass.OneClassSVM, **_KERNEL),
    _one_class("svdd", oneclass.SVDD, compared=False, **_KERNEL),
    _one_class("density", oneclass.DensityDescription),
    _one_class("clusters", oneclass.ClusterDescription, compared=False),
    Method("tree", "plain", partial(TreeClassifier, min_samples_leaf=10), compared=False),
    _ensemble("bagging", ensemble.BaggingClassifier, compared=False),
    _ensemble("under-bagging", ensemble.UnderBaggingClassifier),
    _ensemble("over-bagging", ensemble.OverBaggingClassifier, compared=False),
    _ensemble("smote-bagging", ensemble.SMOTEBaggingClassifier),
    _ensemble("asymmetric-bagging", ensemble.AsymmetricBaggingClassifier, compared=False),
    _ensemble("balanced-bagging", ensemble.BalancedBaggingClassifier, compared=False),
    _ensemble("balanced-forest", ensemble.BalancedRandomForestClassifier),
    _ensemble("adaboost", ensemble.AdaBoostClassifier, compared=False),
    _ensemble("smoteboost", ensemble.SMOTEBoostClassifier, compared=False),
    _ensemble("rusboost", ensemble.RUSBoostClassifier),
    _ensemble("adacost", ensemble.AdaCostClassifier, learns_costs=True, compared=False),
    _ensemble("easy-ensemble", ensemble.EasyEnsembleClassifier),
    _ensemble("balance-cascade", ensemble.BalanceCascadeClassifier, compared=False),
    _ensemble("self-paced", ensemble.SelfPacedEnsembleClassifier),
    _ensemble("stacking", _stack, needs_numbers=True, compared=False),
    _reduction("one-vs-one", multiclass.OneVsOneClassifier),
    _reduction("one-vs-rest", multiclass.OneVsRestClassifier),
    _reduction("ecoc", multiclass.ECOCClassifier),
)

SAMPLERS = {method.name: method.build for method in METHODS if method.family == "samplers"}
#: What `fit` and `compare` can run. They have no way to hand costs to a sampler.
LEARNERS = [method for method in METHODS if not (method.name in SAMPLERS and method.learns_costs)]
