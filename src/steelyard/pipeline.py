"""Pipelines whose steps may be samplers, which act only while fitting."""

import time
from typing import Any, Self

import numpy as np
from sklearn import get_config, pipeline
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import MetadataRequest, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from steelyard.errors import InputError
from steelyard.sampling import Sampler, is_sampler
from steelyard.sampling.base import follow_rows, resample_requests

__all__ = ["Pipeline", "make_pipeline"]

#: Arguments of `fit` that have a value for each row.
_BY_ROW = ("sample_weight", "groups", "times")


def _last_step_has(*methods: str) -> Any:
    def check(whole: "Pipeline") -> bool:
        last = whole.steps[-1][1]
        if last in (None, "passthrough"):
            return "transform" in methods or "fit_resample" in methods
        return any(hasattr(last, method) for method in methods)

    return available_if(check)


def _without_samplers(method: str) -> Any:
    """A method for new rows, which is that of scikit-learn's pipeline of the other steps."""

    def call(self: "Pipeline", *given: Any, **named: Any) -> Any:
        return getattr(self._plain(), method)(*given, **named)

    call.__name__, call.__doc__ = method, f"The pipeline's `{method}`, with samplers passed over."
    return available_if(lambda whole: hasattr(whole._plain(), method))(call)


class Pipeline(pipeline.Pipeline):
    """scikit-learn's `Pipeline`, in which a step may be anything with `fit_resample`.

    A later step's `sample_weight`, `groups` and `times` follow the rows through each sampler.
    Probabilities are the last step's own, and so speak of the resampled rows:
    `steelyard.meta.ResampledClassifier` gives those of the real population.

    Parameters
    ----------
    steps : list of (name, estimator)
    transform_input : list of str or None, default=None
        With metadata routing, arguments of `fit` to transform as `X` is. They are not resampled.
    memory : str, joblib.Memory or None, default=None
        Where to cache the fitted transformers and samplers, which are then clones.
    verbose : bool, default=False
        Whether to print the time that each step takes.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from steelyard.sampling import SMOTE
    >>> model = Pipeline([("smote", SMOTE()), ("bayes", GaussianNB())])
    >>> model.fit(np.arange(20.0)[:, None], [0] * 14 + [1] * 6)["bayes"].class_count_.tolist()
    [14.0, 14.0]
    """

    steps: list[tuple[str, Any]]

    def __init__(
        self, steps: Any, *, transform_input: Any = None, memory: Any = None, verbose: bool = False
    ) -> None:
        # Spelled out, since scikit-learn's own default for `transform_input` varies by release.
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step on what the one before gives."""
        self._run("fit", X, y, params)
        return self

    @_last_step_has("transform", "fit_transform")
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the rows as resampled and transformed."""
        return self._run("fit_transform", X, y, params)

    @_last_step_has("fit_predict")
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return what the last step predicts for the resampled rows."""
        return self._run("fit_predict", X, y, params)

    @_last_step_has("fit_resample")
    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return what the last step, a sampler, does; if it is "passthrough", X and y."""
        return self._run("fit_resample", X, y, params)

    predict = _without_samplers("predict")
    predict_proba = _without_samplers("predict_proba")
    predict_log_proba = _without_samplers("predict_log_proba")
    decision_function = _without_samplers("decision_function")
    score_samples = _without_samplers("score_samples")
    score = _without_samplers("score")
    transform = _without_samplers("transform")
    inverse_transform = _without_samplers("inverse_transform")
    get_feature_names_out = _without_samplers("get_feature_names_out")

    def get_metadata_routing(self) -> Any:
        """How arguments reach the steps. A sampler's are checked as those of a `fit`."""
        router, mapping = self._plain().get_metadata_routing(), MethodMapping()
        for caller in ("fit", "fit_transform", "fit_predict"):
            mapping.add(caller=caller, callee="fit")
        for name, step in self.steps:
            if _is_single_sampler(step):
                request = MetadataRequest(owner=name)
                for argument, alias in resample_requests(step).items():
                    request.fit.add_request(param=argument, alias=alias)
                router.add(method_mapping=mapping, **{name: request})
        return router

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Refused: scikit-learn has no public way to call them."""
        raise InputError("set_callbacks is not supported here. Set them on the steps.")

    def _plain(self) -> pipeline.Pipeline:
        return pipeline.Pipeline([(name, _for_new_rows(step)) for name, step in self.steps])

    def _run(self, method: str, X: Any, y: Any, params: dict[str, Any]) -> Any:
        self._check(params)
        self.steps = list(self.steps)
        for at, (name, step) in enumerate(self.steps):
            started, is_last = time.perf_counter(), at == len(self.steps) - 1
            if method == "fit_resample" and step in (None, "passthrough"):
                result = X, y
            elif not _is_single_sampler(step):
                result = X = self._fit_step(at, method if is_last else None, X, y, params)
            else:
                result = self._resample(at, X, y, params)
                X, y = result[:2]
            if self.verbose:
                seconds = time.perf_counter() - started
                place = f"step {at + 1} of {len(self.steps)}"
                print(f"[Pipeline] ({place}) Processing {name}, total={seconds:6.1f}s")
        return result

    def _fit_step(self, at: int, method: str | None, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Through a pipeline of this step alone, which checks, routes and caches as usual."""
        name, step = self.steps[at]
        if method == "fit_resample":
            return step.fit_resample(X, y, **_addressed_to(name, params))
        steps = [(name, step)] if method else [(name, step), (f"after {name}", "passthrough")]
        alone, method = pipeline.Pipeline(steps, memory=self.memory), method or "fit_transform"
        if _is_routing():
            own = alone.get_metadata_routing().consumes(method, params)
        else:
            own = [key for key in params if key.startswith(f"{name}__")]
        result = getattr(alone, method)(X, y, **{key: params[key] for key in own})
        self.steps[at] = alone.steps[0]
        if at < len(self.steps) - 1:
            for key in params.keys() & set(self.transform_input or ()):
                if isinstance(params[key], tuple):
                    params[key] = tuple(map(alone.transform, params[key]))
                else:
                    params[key] = alone.transform(params[key])
        return result

    def _resample(self, at: int, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, ...]:
        name, sampler = self.steps[at]
        own, later = _addressed_to(name, params), [step for step, _ in self.steps[at + 1 :]]
        requests = resample_requests(sampler) if _is_routing() else {}
        for argument, alias in requests.items():
            key = argument if alias is True else alias
            if key in params:
                own[argument] = params[key]
        following = [
            key
            for key, values in params.items()
            if key.rpartition("__")[2] in _BY_ROW
            and np.ndim(values)
            and (_is_routing() or key.partition("__")[0] in later)
        ]
        weights = [params[key] for key in following if key.endswith("sample_weight")]
        if weights and isinstance(sampler, Sampler):  # It leaves out the rows of no weight.
            own.setdefault("sample_weight", weights[-1])
        if self.memory is None:
            result = sampler.fit_resample(X, y, **own)
        else:
            sampler, result = check_memory(self.memory).cache(_fitted)(clone(sampler), X, y, own)
            self.steps[at] = name, sampler
        for key in following:
            params[key] = follow_rows(params[key], sampler, len(result[1]), key)
        return tuple(result)

    def _check(self, params: dict[str, Any]) -> None:
        names = [name for name, _ in self.steps]
        if not names or len(set(names)) < len(names) or any("__" in name for name in names):
            raise InputError(f"A pipeline needs steps with distinct names without __, not {names}.")
        for name, step in self.steps[:-1]:
            if _holds_sampler(step):
                raise TypeError(f"Step {name!r} is a pipeline with a sampler. List its steps here.")
            if is_sampler(step) and hasattr(step, "transform"):
                raise TypeError(f"Step {name!r} has both transform and fit_resample. Keep one.")
        if _is_routing():
            process_routing(self, "fit", **params)
        elif self.transform_input is not None:
            raise InputError(
                "transform_input needs sklearn.set_config(enable_metadata_routing=True)."
            )
        elif odd := [key for key in params if key.partition("__")[0] not in names or key in names]:
            raise InputError(
                f"Pipeline.fit does not accept the {odd[0]} parameter. Name its step, as in "
                f"{names[-1]}__{odd[0].rpartition('__')[2]}."
            )


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False
) -> Pipeline:
    """A `Pipeline` whose steps are named after their classes, in lower case.

    Parameters
    ----------
    *steps : estimators
    memory, transform_input, verbose : as in `Pipeline`

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from steelyard.sampling import SMOTE
    >>> list(make_pipeline(SMOTE(), GaussianNB()).named_steps)
    ['smote', 'gaussiannb']
    """
    named = pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)


def _is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def _addressed_to(name: str, params: dict[str, Any]) -> dict[str, Any]:
    prefix = f"{name}__"
    return {key.removeprefix(prefix): x for key, x in params.items() if key.startswith(prefix)}


def _is_single_sampler(step: Any) -> bool:
    """A pipeline may have `fit_resample` too."""
    return is_sampler(step) and not isinstance(step, pipeline.Pipeline)


def _holds_sampler(step: Any) -> bool:
    return isinstance(step, pipeline.Pipeline) and any(
        is_sampler(inner) or _holds_sampler(inner) for _, inner in step.steps
    )


def _for_new_rows(step: Any) -> Any:
    if not _is_single_sampler(step):
        return step
    if isinstance(step, Sampler) and getattr(step, "drop", None) is not None:
        return FunctionTransformer(
            step.kept_columns, feature_names_out=lambda _, names: step.get_feature_names_out(names)
        )
    return "passthrough"


def _fitted(sampler: Any, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    return sampler, sampler.fit_resample(X, y, **params)
